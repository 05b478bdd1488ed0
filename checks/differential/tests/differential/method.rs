//! The comparison itself: its reference is the host's, and it notices what it should.

use std::fs;
use std::process::{Command, Output};

use differential::expected;

fn command(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_differential")).args(arguments).output().unwrap()
}

/// The messages about a file with one case, which must fail.
fn complaint_about(body: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("wrong.c");
    fs::write(&file, format!("#include \"harness.h\"\nGROUP_CASE(wrong) {{\n{body}\n}}")).unwrap();
    let output =
        command(&["cases", file.to_str().unwrap(), "--target", "gfx900", "--flags", "-O2"]);
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[ignore = "needs gcc"]
fn the_committed_digests_are_the_hosts() {
    let committed = fs::read_to_string(expected::PATH).unwrap();
    assert!(committed == expected::from_host().unwrap(), "run `cargo xtask differential expected`");
}

#[test]
#[ignore = "needs gcc and clang-22"]
fn one_wrong_bit_in_one_thread_is_reported_with_its_line() {
    let complaint = complaint_about("PUT(in->a);\nPUT(GPU_OR(thread == 77, 0) * (u64)4);");
    assert!(
        complaint.contains("wrong.c:4: value 1 of thread 77 is 0x4, the host's 0x0"),
        "{complaint}"
    );
    assert!(complaint.contains("--only wrong --target gfx900 --flags '-O2'"), "{complaint}");
}

#[test]
#[ignore = "needs gcc and clang-22"]
fn undefined_behaviour_is_refused_not_compared() {
    let complaint = complaint_about("PUT((i32)in->i + (i32)in->j);");
    assert!(complaint.contains("signed integer overflow"), "{complaint}");
}

#[test]
#[ignore = "needs gcc and clang-22"]
fn a_hazard_fails_a_case_whose_values_are_right() {
    let body = "SHARED volatile u32 cells[4]; PUT(1); GPU_OR(cells[2000 + thread], 0);";
    let complaint = complaint_about(body);
    assert!(complaint.contains("hazard") && complaint.contains("LDS"), "{complaint}");
}

#[test]
fn a_seed_names_one_program() {
    let show = |seed| command(&["show", seed]).stdout;
    assert_eq!(show("7"), show("7"));
    let renamed = String::from_utf8(show("8")).unwrap().replace("_8", "_7");
    assert_ne!(show("7"), renamed.into_bytes());
}
