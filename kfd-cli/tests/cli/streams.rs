//! Results that go to descriptors and pipes, and messages that cannot be written.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::command::text;

/// `launch PLACE` writes "AAA\n" there, and `copy_out PLACE` "BBB\n".
const PRELUDE: &str = r#"
    kfd() { "$KFD" "$@"; }
    printf 'AAA\n' > a; printf 'BBB\n' > b
    launch() {
        kfd launch "$CRATE/tests/generated/launch.hsaco" reverse --grid 1 --block 1 --lds 4 \
            "out:$1:4" in:a bytes:00000000 null
    }
    copy_out() {
        kfd run --memfs --copy-in b --copy-out "b:$1" "$CRATE/generated/run/exercise.hsaco" recurse 1
    }
"#;

/// Runs a shell script in a new folder, and gives the folder and what the script printed.
fn script(script: &str) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("{PRELUDE}{script}")])
        .envs([("KFD", env!("CARGO_BIN_EXE_kfd")), ("CRATE", env!("CARGO_MANIFEST_DIR"))])
        .env("KFD_DEVICE", "sim")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", text(&output.stderr));
    (folder, text(&output.stdout))
}

#[test]
fn every_name_of_a_descriptor_is_written_at_its_position() {
    for (place, number) in [
        ("/dev/stdout", 1),
        ("/dev/stderr", 2),
        ("/dev/fd/7", 7),
        ("/proc/self/fd/1", 1),
        ("/proc/thread-self/fd/1", 1),
        ("/dev/../dev//stdout", 1),
        ("link", 1),
        ("folder/7", 7),
    ] {
        let (_, printed) = script(&format!(
            "set -e; ln -s /dev/stdout first; ln -s first link; ln -s /dev/fd folder
             {{ echo head >&{number}; launch {place}; copy_out {place}; echo tail >&{number}; }} {number}> log
             launch {place} {number}>> log
             cat log"
        ));
        // The program's own last words go to standard error.
        assert_eq!(printed.replace("the end\n", ""), "head\nAAA\nBBB\ntail\nAAA\n", "{place}");
    }
}

#[test]
fn another_processs_descriptor_is_added_to() {
    let (_, printed) = script("exec 7>> log; echo head >&7; launch /proc/$$/fd/7; cat log");
    assert_eq!(printed, "head\nAAA\n");
}

#[test]
fn a_descriptor_that_was_not_given_for_writing_is_refused() {
    let (_, printed) = script(
        "launch /dev/stdin < b 2>&1; echo $?; cat b
         for number in 3 4 5; do launch /dev/fd/$number 3>&- 4>&- 5>&- 2>&1; done | grep -c 'not open'",
    );
    let refusal = "error: cannot write /dev/stdin: descriptor 0 is open only for reading";
    assert_eq!(printed, format!("{refusal}\n1\nBBB\n3\n"));
}

#[test]
fn a_named_pipe_is_opened_once() {
    let (_, printed) = script("mkfifo pipe; cat pipe & copy_out pipe; wait");
    assert_eq!(printed, "BBB\n");
}

#[test]
fn two_copies_to_one_file_are_refused() {
    let (_, printed) = script(
        r#"kfd run --memfs --copy-out x:b --copy-out y:./b "$CRATE/generated/run/exercise.hsaco" 2>&1
           cat b"#,
    );
    assert_eq!(printed, "error: two files would both be copied out to ./b\nBBB\n");
}

#[test]
fn frames_follow_one_another_on_a_descriptor() {
    let (folder, _) = script(
        r#"set -e; toy() { kfd toy "$CRATE/tests/generated/toy-card-plain.hsaco" --size 8x4 "$@"; }
           echo head | tee expected > found
           toy --frames 2 --out f.png; cat f-0000.png f-0001.png >> expected
           ln -s /dev/stdout link; toy --frames 2 --out link >> found"#,
    );
    let [expected, found] =
        ["expected", "found"].map(|it| fs::read(folder.path().join(it)).unwrap());
    assert_eq!(found, expected);
}

#[test]
fn a_message_that_cannot_be_written_changes_neither_status_nor_result() {
    // The pipe's only reader closes before anything is written.
    for broken in ["exec 2> /dev/full", "mkfifo pipe; exec 8<> pipe 2> pipe 8<&-", "exec 2>&-"] {
        let (_, printed) = script(&format!(
            r#"{broken}
            kfd inspect missing; echo $?
            kfd frobnicate; echo $?
            kfd run missing; echo $?
            kfd sim -- ./missing; echo $?
            kfd reg lookup COMPUTE_PGM_LO --target gfx11-generic > /dev/null; echo $?
            kfd toy rings --size 8x8 --out a.png; echo $? *.png"#
        ));
        assert_eq!(printed, "1\n2\n125\n125\n0\n0 a.png\n", "{broken}");
    }
}
