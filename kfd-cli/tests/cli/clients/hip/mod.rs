//! HIP programs of our own, on AMD's HIP and ROCr, and on our library.

mod differences;
mod loading;
mod services;

use std::path::{Path, PathBuf};
use std::process::Command;

use super::hip_library::Library;
use super::{TARGETS, named_by};
use crate::sim::{Ended, sim};
use crate::timeline::spans_of;

/// Builds a program for all targets, as hipcc would.
fn build(name: &str) -> PathBuf {
    build_with(name, "plain", &TARGETS, &[])
}

fn build_with(name: &str, variant: &str, targets: &[&str], flags: &[&str]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/clients/hip").join(name);
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("hip-{name}-{variant}"));
    let mut clang = Command::new("clang++-22");
    clang.args(["-O2", "-std=c++17", "-no-hip-rt", "-Wl,--allow-shlib-undefined"]);
    clang.args(flags).args(targets.iter().map(|target| format!("--offload-arch={target}")));
    clang.arg(format!("--rocm-path={}", named_by("KFD_HIP_HEADERS").display()));
    clang.arg(format!("--rocm-device-lib-path={}", named_by("KFD_DEVICE_LIBRARIES").display()));
    clang.arg(source.with_extension("hip")).args(["-x", "none"]);
    Ended::of(clang.arg(named_by("KFD_ROCM").join("lib/libamdhip64.so.6")).arg("-o").arg(&program))
        .expect(0, &[]);
    program
}

/// AMD's library has a race of its own in the set-up for `malloc`, which a test below shows.
fn amds_checks(mallocs: bool) -> &'static str {
    if mallocs { "memory,init,waits" } else { "all" }
}

/// Under AMD's library, and under ours.
fn run(program: &Path, target: &str, mallocs: bool) -> [Ended; 2] {
    [(Library::Amds, amds_checks(mallocs)), (Library::Ours, "all")]
        .map(|(it, checks)| it.run(it.checking(checks, &[target], 120).arg(program)))
}

fn passes_everywhere(name: &str, checks: usize, last: &str) {
    let program = build(name);
    for target in TARGETS {
        println!("{name} on {target}");
        let [amds, ours] =
            run(&program, target, name == "kernels").map(|ended| ended.expect(0, &[]));
        assert!(!amds.stderr.contains("kfd sim:"), "{}", amds.stderr);
        let lines: Vec<_> = amds.stdout.lines().collect();
        assert_eq!((lines.len(), lines.last()), (checks, Some(&last)), "{lines:?}");
        assert_eq!((&*ours.stdout, &*ours.stderr), (&*amds.stdout, ""));
    }
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn each_kind_of_memory_stream_and_graph_works() {
    passes_everywhere("calls", 9, "ok threads");
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn device_code_computes_what_the_host_does() {
    passes_everywhere("kernels", 10, "ok malloc");
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn copies_streams_graphs_and_printf_work() {
    passes_everywhere("host", 6, "ok printf -1");
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn a_failed_assertion_ends_the_program_with_its_message() {
    let program = build("assertion");
    for target in TARGETS {
        println!("on {target}");
        // AMD's library aborts, and ours returns an error.
        for (ended, report) in
            run(&program, target, false).into_iter().zip(["0x1016", "hipErrorAssert"])
        {
            let ended = ended.expect(139, &["assertion `threadIdx.x < limit' failed", report]);
            assert!(ended.stdout.lines().filter(|line| line.starts_with("ok")).eq(["ok 64"]));
        }
    }
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn a_timeline_shows_what_the_queues_of_amds_runtime_did() {
    let (program, folder) =
        (build_with("host", "timed", &["gfx1100"], &[]), tempfile::tempdir().unwrap());
    let mut command = sim("--timeout 120 --timeline t.json");
    command.arg(program).env("LD_LIBRARY_PATH", named_by("KFD_ROCM").join("lib"));
    Ended::of(command.current_dir(&folder)).expect(0, &[]);
    let spans = spans_of(&std::fs::read_to_string(folder.path().join("t.json")).unwrap());
    let count = |span: &str| spans.iter().filter(|it| *it == span).count();
    // Two uploads and a download of the large buffer, and the last kernel.
    assert_eq!(count("SDMA copy copy bytes=2097152 true"), 3, "{spans:#?}");
    assert_eq!(count("compute launch _Z5greetPKc groups=1,1,1 block=1,1,1 true"), 1);
    assert!(count("compute launch _Z4stepPjj groups=16,1,1 block=64,1,1 true") >= 12);
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn a_race_is_reported_with_its_lines_under_either_runtime() {
    let program = build_with("race", "lines", &["gfx1100"], &["-g"]);
    for ended in run(&program, "gfx1100", false) {
        ended.expect(139, &["hazard (race)", "race.hip:8:", "race.hip:6:"]);
    }
}

/// One wave fills in the heap's fields while others clear them. Later versions of
/// `__ockl_dm_init_v1` have a fence and a barrier between the two.
#[test]
#[ignore = "needs HIP and clang 22"]
fn the_race_in_the_heap_set_up_of_rocm_6_3_is_found() {
    let program = build_with("kernels", "heap", &["gfx1030"], &[]);
    let ended = Library::Amds.run(Library::Amds.checking("races", &["gfx1030"], 120).arg(program));
    ended.expect(139, &["a write races with a write by another wave", "__amd_rocclr_initHeap"]);
}
