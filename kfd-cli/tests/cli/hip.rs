//! `kfd hip` and its libraries, with a C program that needs none of HIP's headers.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::sim::{Ended, sim};

const KFD: &str = env!("CARGO_BIN_EXE_kfd");

const PROGRAM: &str = r#"
#include <stdio.h>
int hipRuntimeGetVersion(int *), hipGetDeviceCount(int *), hipSetDevice(int), hipGetLastError(void);
int hipIpcCloseMemHandle(void *);

int main(void) {
    int version, count = -1;
    hipRuntimeGetVersion(&version);
    int status = hipGetDeviceCount(&count);
    hipSetDevice(99);
    hipSetDevice(0);
    int last = hipGetLastError();
    hipIpcCloseMemHandle(0);
    printf("%d %d %d %d %d\n", version / 10000000, status, count, last, hipIpcCloseMemHandle(0));
    return 7;
}
"#;

/// Links the program in `folder`, against the libraries that the command writes there.
fn build(folder: &Path, release: u8) -> Command {
    Ended::of(Command::new(KFD).args(["hip", "--write-libraries"]).arg(folder)).expect(0, &[]);
    fs::write(folder.join("main.c"), PROGRAM).unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(folder).args(["main.c", "-L.", &format!("-l:libamdhip64.so.{release}")]);
    Ended::of(&mut cc).expect(0, &[]);
    let mut kfd = Command::new(KFD);
    kfd.args(["hip", "--device=sim:gfx90a", "./a.out"]).current_dir(folder);
    kfd
}

#[test]
fn each_soname_has_its_own_last_error_and_a_missing_function_is_named_once() {
    for (release, printed) in [(6, "6 0 1 0 801\n"), (7, "7 0 1 101 801\n")] {
        let folder = tempfile::tempdir().unwrap();
        let ended = Ended::of(&mut build(folder.path(), release)).expect(7, &[]);
        assert_eq!(ended.stdout, printed);
        assert_eq!(ended.stderr, "kfd-hip: hipIpcCloseMemHandle is not supported\n");
    }
}

#[test]
fn the_search_path_and_the_lists_of_devices_are_honoured() {
    let folder = tempfile::tempdir().unwrap();
    build(folder.path(), 6);
    let run = |program: &[&str], visible| {
        let mut command = sim("--gpu gfx1100 --gpu gfx1201");
        command.args(program).current_dir(&folder).env("LD_LIBRARY_PATH", ".");
        Ended::of(command.env("HIP_VISIBLE_DEVICES", visible)).expect(7, &[]).stdout
    };
    assert_eq!(run(&["./a.out"], "1,0"), "6 0 2 0 801\n");
    assert_eq!(run(&["./a.out"], "2"), "6 100 0 100 801\n");
    assert_eq!(run(&[KFD, "hip", "--device=1", "./a.out"], "1,0"), "6 0 1 0 801\n");
}

#[test]
fn the_libraries_need_libc_alone() {
    for library in [env!("CARGO_BIN_EXE_libkfd-hip6"), env!("CARGO_BIN_EXE_libkfd-hip7")] {
        let dynamic = Ended::of(Command::new("readelf").args(["--dynamic", library])).stdout;
        let needed =
            dynamic.lines().filter(|line| line.contains("NEEDED") && !line.contains("[ld-"));
        let needed: Vec<_> =
            needed.filter_map(|line| line.split_once('[')).map(|it| it.1).collect();
        assert_eq!(needed, ["libc.so.6]"]);
    }
}

#[test]
fn a_program_that_cannot_run_or_does_not_end_is_told_apart() {
    let run = |arguments: &[&str]| {
        Ended::of(sim("").args([KFD, "hip"]).args(arguments).env_remove("KFD_DEVICE"))
    };
    run(&["/no/such"]).expect(125, &["kfd hip: cannot run \"/no/such\""]);
    run(&["--timeout=0.1", "sleep", "60"]).expect(124, &["was killed"]);
}
