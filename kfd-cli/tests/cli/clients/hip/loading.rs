//! How programs come by our library, and what `kfd hip` tells of them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use super::build_with;
use crate::clients::hip_library::{KFD, Library};
use crate::clients::named_by;
use crate::sim::{Ended, sim};
use crate::timeline::spans_of;

fn symbols(library: &Path) -> BTreeSet<String> {
    let mut nm = Command::new("llvm-nm-22");
    let listed = Ended::of(nm.args(["-D", "--defined-only", "-j"]).arg(library)).expect(0, &[]);
    listed.stdout.lines().filter(|line| !line.starts_with("hip_")).map(String::from).collect()
}

#[test]
#[ignore = "needs HIP and LLVM 22"]
fn every_symbol_of_amds_library_is_there_with_its_version() {
    let amds = symbols(&named_by("KFD_ROCM").join("lib/libamdhip64.so.6"));
    assert!(amds.contains("hipGetDevicePropertiesR0600@@hip_6.0"));
    assert_eq!(&amds - &symbols(env!("CARGO_BIN_EXE_libkfd-hip6").as_ref()), BTreeSet::new());
    let lacking = &amds - &symbols(env!("CARGO_BIN_EXE_libkfd-hip7").as_ref());
    assert!(lacking.iter().eq(amds.iter().filter(|name| name.starts_with("hiprtc"))));
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn a_run_path_to_amds_library_does_not_win_and_both_kinds_of_gpu_give_a_timeline() {
    let run_path = format!("-Wl,--disable-new-dtags,-rpath,{}/lib", named_by("KFD_ROCM").display());
    let program = build_with("host", "run-path", &["gfx1100"], &[&run_path]);
    let mut as_if_real = sim("--strict");
    as_if_real.args([KFD, "hip"]);
    let mut software = Command::new(KFD);
    software.args(["hip", "--device=sim"]);
    for mut command in [as_if_real, software] {
        let folder = tempfile::tempdir().unwrap();
        command.args(["--timeout=120", "--timeline=t.json"]).arg(&program).env_remove("KFD_DEVICE");
        Library::Ours.run(command.current_dir(&folder)).expect(0, &[]);
        let spans = spans_of(&fs::read_to_string(folder.path().join("t.json")).unwrap());
        let count = |span: &str| spans.iter().filter(|it| it.contains(span)).count();
        assert_eq!(
            (count("launch _Z4stepPjj"), count("launch _Z5greetPKc")),
            (16, 1),
            "{spans:#?}"
        );
    }
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn an_overrun_by_one_word_and_code_for_another_gpu_are_named() {
    let program = build_with("overrun", "lines", &["gfx90a"], &["-g"]);
    let run = |arguments: &[&str]| {
        let mut kfd = Command::new(KFD);
        kfd.args(["hip", "--timeout=120", "--check=all", "--stats"]).env_remove("KFD_DEVICE");
        Ended::of(kfd.arg(&program).args(arguments))
    };
    assert_eq!(run(&[]).expect(0, &["overrun.hip:6"]).stdout, "ok count\n");
    run(&["wrong"]).expect(139, &["400", "overrun.hip:6"]);
    let mut on_another = Library::Ours.on(&["gfx1100"], 120);
    Ended::of(on_another.arg(&program)).expect(1, &["kfd-hip: ", "gfx90a", "NoBinaryForGpu"]);
}
