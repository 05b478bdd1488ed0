//! `--check`, `--stats` and `--findings`.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::command::kfd;
use crate::sim::Ended;

fn launch(options: &str) -> (TempDir, Command) {
    let folder = TempDir::new().unwrap();
    let code = concat!(env!("CARGO_MANIFEST_DIR"), "/../kfd/tests/generated/bugs-buggy.hsaco");
    fs::copy(code, folder.path().join("bugs")).unwrap();
    fs::write(folder.path().join("in"), [0; 400]).unwrap();
    fs::write(folder.path().join("cut"), [0; 399]).unwrap();
    fs::write(folder.path().join("empty"), []).unwrap();
    let mut command = kfd(&format!("launch bugs {options} --grid 1 --block 128"));
    command.env("KFD_DEVICE", "sim").current_dir(&folder);
    (folder, command)
}

#[test]
fn an_input_that_is_too_short_fails_and_writes_nothing() {
    for (input, words) in
        [("cut", "1 byte past argument 1, a buffer of 399 bytes"), ("empty", "a buffer of 0 bytes")]
    {
        let (folder, mut command) =
            launch(&format!("launches_overlap out:o:400 in:{input} u32:100"));
        Ended::of(&mut command).expect(1, &["out-of-bounds", words, "bugs.c:"]);
        assert!(!folder.path().join("o").exists());
    }
}

#[test]
fn a_race_is_found_only_on_request_and_has_both_sides_in_json() {
    let arguments = "later_wave_reads_lds out:o:400 in:in u32:100 --findings f.json";
    let findings = |folder: &TempDir| {
        serde_json::from_slice::<Value>(&fs::read(folder.path().join("f.json")).unwrap()).unwrap()
    };
    let (folder, mut command) = launch(arguments);
    Ended::of(&mut command).expect(0, &[]);
    assert_eq!(findings(&folder), Value::Array(Vec::new()));

    let (folder, mut command) = launch(&format!("{arguments} --check init,races"));
    Ended::of(&mut command).expect(1, &["hazard (race)", "the other access"]);
    let race = &findings(&folder)[0];
    assert_eq!([&race["cause"], &race["kernel"]], ["race", "later_wave_reads_lds"]);
    assert_eq!([&race["wave"], &race["other"]["wave"]], [1, 0]);
    let line = |side: &Value| side["source"][0]["line"].as_u64().unwrap();
    assert_eq!(line(race), line(&race["other"]) + 2);
}

#[test]
fn counts_go_to_stderr() {
    let (_folder, mut command) = launch("launches_overlap out:o:400 in:in u32:100 --stats");
    let ended = Ended::of(&mut command)
        .expect(0, &["kernel launches_overlap: 1 launch", "bugs.c:", "not GPU time"]);
    assert_eq!(ended.stdout, "");
}

#[test]
fn a_wrong_request_says_what_is_possible() {
    let (_folder, mut command) = launch("launches_overlap --check race");
    Ended::of(&mut command).expect(2, &["no check \"race\"", "memory, init, races, waits, all"]);
    let (_folder, mut command) = launch("launches_overlap --stats --device 0");
    Ended::of(&mut command).expect(1, &["need the software GPU"]);
}

#[test]
fn a_trap_is_given_its_line() {
    let (_folder, mut command) = launch("traps out:o:400 in:in u32:100");
    Ended::of(&mut command).expect(1, &["aborted", "traps+0x", "bugs.c:", "in fail", "inlined at"]);
}

/// Under `kfd sim` the command takes its GPU for a real one, and has only the trap handler's word.
#[test]
fn a_real_gpus_trap_is_given_its_line() {
    let (folder, _) = launch("");
    let mut command = crate::sim::sim("--gpu gfx1030");
    command.arg(env!("CARGO_BIN_EXE_kfd")).current_dir(&folder);
    command.args("launch --device 0 bugs traps --grid 1 --block 128 null null u32:100".split(' '));
    let stderr = Ended::of(&mut command).stderr;
    let own = stderr.split_once("error: ").unwrap().1;
    assert!(
        own.contains("aborted at traps+0x") && own.contains("in fail\n    inlined at"),
        "{stderr}"
    );
}
