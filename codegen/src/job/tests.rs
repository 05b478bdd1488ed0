use std::path::PathBuf;

use super::*;
use crate::lock::Lock;
use crate::source::MESA;

const OUTPUT: &str = "crate/generated/table.txt";

const SHOUT: Job = Job {
    name: "shout",
    generate: |cx| {
        let input = cx.read(&MESA, "table.h")?;
        cx.emit_bytes(OUTPUT, input.text.to_uppercase().into())
    },
};

const NOT_SERVED: Job = Job {
    name: "shout",
    generate: |_| Err(NotServed { what: "table.h".into(), why: "404".into() }.into()),
};

/// A repository and a source tree in one folder, after a first run of [`SHOUT`].
struct Fixture {
    folder: tempfile::TempDir,
    locked: Section,
}

impl Fixture {
    fn new() -> Self {
        let mut fixture = Self { folder: tempfile::tempdir().unwrap(), locked: Section::default() };
        fixture.write("table.h", "// SPDX-License-Identifier: GPL-2.0 OR MIT\nabc");
        assert_eq!(fixture.run(&SHOUT, Mode::Write), Ok(Outcome::Written));
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn output(&self) -> String {
        fs::read_to_string(self.path(OUTPUT)).unwrap()
    }

    fn run(&mut self, job: &Job, mode: Mode) -> Result<Outcome, String> {
        let mut store = Store::new(self.path("cache"), vec![("mesa", self.path(""))]);
        job.run(mode, self.folder.path(), &mut store, &mut self.locked)
            .map_err(|error| error.to_string())
    }
}

#[test]
fn the_lock_holds_each_inputs_hash_origin_and_licence() {
    let mut fixture = Fixture::new();
    assert_eq!(fixture.locked.inputs["mesa:table.h"].licence, "GPL-2.0 OR MIT");
    fixture.write("table.h", "abc");
    fixture.run(&SHOUT, Mode::Update).unwrap();
    let mut lock = Lock::default();
    *lock.section("shout") = fixture.locked;
    // The SHA-256 of "abc", from FIPS 180-2.
    let line = "input  ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad \
                mesa:table.h source-tree MIT\n";
    assert!(lock.to_string().contains(line), "{lock}");
    assert_eq!(lock.to_string().parse::<Lock>().unwrap(), lock);
}

#[test]
fn a_lock_that_names_a_file_outside_a_generated_folder_is_refused() {
    for path in ["kfd/src/lib.rs", "/etc/generated/x", "a/generated/../../../x"] {
        let text = format!("[job]\noutput {} {path}", "0".repeat(64));
        assert!(text.parse::<Lock>().unwrap_err().to_string().starts_with("line 2"));
    }
}

#[test]
fn a_changed_input_is_taken_only_when_asked() {
    let mut fixture = Fixture::new();
    assert_eq!(fixture.run(&SHOUT, Mode::Check), Ok(Outcome::Unchanged));
    fixture.write("table.h", "new");
    for mode in [Mode::Check, Mode::Write] {
        assert!(fixture.run(&SHOUT, mode).unwrap_err().contains("is not the locked file"));
        assert!(fixture.output().ends_with("ABC"));
    }
    assert_eq!(fixture.run(&SHOUT, Mode::Update), Ok(Outcome::Written));
    assert_eq!(fixture.output(), "NEW");
}

#[test]
fn a_hand_edit_fails_the_check_whether_or_not_the_inputs_are_served() {
    let mut fixture = Fixture::new();
    let skipped = Outcome::NotRegenerated("table.h is not served: 404".into());
    assert_eq!(fixture.run(&NOT_SERVED, Mode::Check), Ok(skipped));
    assert!(fixture.run(&NOT_SERVED, Mode::Write).is_err());
    fixture.write(OUTPUT, "edited");
    for job in [&SHOUT, &NOT_SERVED] {
        assert!(fixture.run(job, Mode::Check).unwrap_err().contains("table.txt was edited"));
    }
    assert_eq!(fixture.output(), "edited");
}

#[test]
fn an_edit_with_a_matching_hash_in_the_lock_still_fails_the_check() {
    let mut fixture = Fixture::new();
    fixture.write(OUTPUT, "edited");
    fixture.locked.outputs.insert(OUTPUT.into(), lock::sha256(b"edited"));
    assert!(fixture.run(&SHOUT, Mode::Check).unwrap_err().starts_with("out of date: crate/"));
}

#[test]
fn a_job_that_fails_midway_writes_nothing_and_is_not_skipped() {
    let broken = Job {
        name: "shout",
        generate: |cx| {
            cx.emit_bytes(OUTPUT, b"half".into())?;
            anyhow::bail!("broken")
        },
    };
    let mut fixture = Fixture::new();
    for mode in [Mode::Write, Mode::Check] {
        assert_eq!(fixture.run(&broken, mode), Err("broken".into()));
    }
    assert!(fixture.output().ends_with("ABC"));
}

#[test]
fn a_file_that_is_no_longer_generated_is_removed() {
    let moved =
        Job { name: "shout", generate: |cx| cx.emit_bytes("crate/generated/other", vec![1]) };
    let mut fixture = Fixture::new();
    assert_eq!(fixture.run(&moved, Mode::Write), Ok(Outcome::Written));
    assert!(!fixture.path(OUTPUT).exists() && fixture.path("crate/generated/other").exists());
}
