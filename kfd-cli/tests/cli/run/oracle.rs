//! The programs of kernels/run/libc, and what they do on the host.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Outcome, kfd_run, names_in};

pub(super) fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../kernels/run/libc/{name}.c"))
}

#[track_caller]
pub(super) fn compile(compiler: &mut Command) {
    let outcome = Outcome::of(compiler);
    assert_eq!(outcome.status, Some(0), "{compiler:?}: {}", outcome.stderr);
}

/// An executable in a folder of its own.
pub(super) struct Built(TempDir);

impl Built {
    pub(super) fn by(compiler: &mut Command) -> Self {
        let built = Self(tempfile::tempdir().unwrap());
        compile(compiler.arg("-o").arg(built.path()));
        built
    }

    pub(super) fn path(&self) -> PathBuf {
        self.0.path().join("program")
    }

    pub(super) fn run(&self, target: &str, options: &str, arguments: &[&str]) -> Outcome {
        Outcome::of(kfd_run(target, self.0.path(), options, self.path()).args(arguments))
    }
}

/// What a program printed, in order or not, and the files that it left.
type Effects = (Outcome, Vec<(String, Vec<u8>)>);

fn effects(in_order: bool, command: impl FnOnce(&Path) -> Command) -> Effects {
    let directory = tempfile::tempdir().unwrap();
    let mut command = command(directory.path());
    command.current_dir(&directory).args(["one", "", "t w o"]).env("GREETING", "hello");
    let outcome = Outcome::fed(&mut command, "first line\nand no newline");
    assert!(!outcome.stdout.is_empty(), "{}", outcome.stderr);
    let read = |name: String| (name.clone(), std::fs::read(directory.path().join(name)).unwrap());
    let files = names_in(directory.path()).into_iter().map(read).collect();
    (if in_order { outcome } else { outcome.sorted() }, files)
}

/// Checks that `program`, run with each of `option_sets`, does what `name` does on the host.
pub(super) fn assert_equals_host(name: &str, program: &Built, target: &str, option_sets: &[&str]) {
    let native = Built::by(Command::new("cc").arg(source(name)));
    let in_order = name != "threads";
    let expected = effects(in_order, |_| Command::new(native.path()));
    for options in option_sets {
        let found =
            effects(in_order, |directory| kfd_run(target, directory, options, program.path()));
        assert_eq!(found, expected, "{name} on {target} with {options:?}");
    }
}

/// Checks `endings.c`, whose C library prints `last_words` when it aborts.
pub(super) fn assert_endings(program: &Built, target: &str, last_words: &str) {
    program.run(target, "", &["return"]).expect(255, "so far\n", &[]);
    program.run(target, "", &["exit"]).expect(42, "so far\n", &[]);
    program.run(target, "", &["abort"]).expect(134, &format!("so far\n{last_words}"), &["abort"]);
    program.run(target, "", &["fault"]).expect(139, "so far\n", &["store_to", "+0x", "0x2000"]);
}
