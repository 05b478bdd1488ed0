//! Kernels linked with AMD's device libraries do the same under our runtime as under AMD's.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{TARGETS, amds_checks, build_with};
use crate::clients::hip_library::Library;
use crate::sim::Ended;

/// A kernel of `services.hip`, its workgroups and threads, and how many lines it prints.
type Launch = (&'static str, u32, u32, usize);

const PRINTING: [Launch; 2] = [("greet", 2, 70, 140), ("formats", 1, 1, 3)];
const SILENT: [Launch; 2] = [("heap", 1, 64, 0), ("barrier", 5, 96, 0)];

fn ours(program: &Path, target: &str, (kernel, groups, threads, _): Launch, out: &Path) -> Ended {
    let mut kfd = Command::new(env!("CARGO_BIN_EXE_kfd"));
    kfd.args(["launch", "--strict", "--timeout=120", &format!("--device=sim:{target}")]);
    kfd.args([format!("--grid={groups}"), format!("--block={threads}")]);
    kfd.args((kernel == "barrier").then_some("--cooperative")).arg(program).arg(kernel);
    Ended::of(kfd.arg(format!("out:{}:{}", out.display(), 4 * groups * threads)))
}

fn compare(program: &Path, targets: &[&str], launches: &[Launch]) {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    // Waves print in any order.
    let results = |ended: Ended| {
        let mut lines: Vec<_> = ended.expect(0, &[]).stdout.lines().map(String::from).collect();
        lines.sort();
        let words = fs::read(&out).unwrap();
        fs::remove_file(&out).unwrap();
        (lines, words)
    };
    for target in targets {
        for &launch @ (kernel, groups, threads, lines) in launches {
            println!("{kernel} on {target}");
            let mut amds = Library::Amds.checking(amds_checks(kernel == "heap"), &[target], 120);
            amds.arg(program).args([kernel, &groups.to_string(), &threads.to_string()]).arg(&out);
            let expected = results(Ended::of(&mut amds));
            assert_eq!(expected.0.len(), lines);
            assert!(lines != 0 || expected.1.iter().any(|&byte| byte != 0));
            assert_eq!(results(ours(program, target, launch, &out)), expected);
            let mut on_our_library = Library::Ours.on(&[target], 120);
            on_our_library.arg(program).args([kernel, &groups.to_string(), &threads.to_string()]);
            assert_eq!(results(Library::Ours.run(on_our_library.arg(&out))), expected);
        }
    }
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn printf_malloc_the_grid_barrier_and_assert_do_what_they_do_under_amds_runtime() {
    let program = build_with("services", "hostcall", &TARGETS, &[]);
    compare(&program, &TARGETS, &[PRINTING, SILENT].concat());
    for target in TARGETS {
        let folder = tempfile::tempdir().unwrap();
        let ended = ours(&program, target, ("insist", 1, 64, 0), &folder.path().join("out"));
        let ended = ended.expect(1, &["aborted"]);
        // Once as the kernel's own text, and once in the fault.
        assert_eq!(ended.stderr.matches("assertion `thread_index() != 3' failed").count(), 2);
    }
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn buffered_printf_prints_what_it_does_under_amds_runtime() {
    let targets = ["gfx1100", "gfx942"];
    let program = build_with("services", "buffered", &targets, &["-mprintf-kind=buffered"]);
    compare(&program, &targets, &PRINTING);
}
