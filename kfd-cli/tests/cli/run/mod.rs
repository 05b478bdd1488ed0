//! `kfd run`, on the software GPU.

mod files;
mod gcc;
mod launcher;
mod llvm;
mod oracle;

use std::path::Path;
use std::process::{Command, Stdio};

/// kernels/run/exercise.c, which needs no C library.
const EXERCISE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/generated/run/exercise.hsaco");
const TARGETS: [&str; 5] = ["gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

#[derive(Debug, PartialEq, Eq)]
struct Outcome {
    /// `None` after a signal.
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        Self::fed(command, "")
    }

    fn fed(command: &mut Command, stdin: &str) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        crate::command::feed(&mut child, stdin.as_bytes());
        let done = child.wait_with_output().unwrap();
        let [stdout, stderr] = [done.stdout, done.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { status: done.status.code(), stdout, stderr }
    }

    /// Checks the status, all of stdout, and some parts of stderr.
    #[track_caller]
    fn expect(&self, status: i32, stdout: &str, messages: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(status), stdout), "{}", self.stderr);
        for message in messages {
            assert!(self.stderr.contains(message), "{message:?} is not in {:?}", self.stderr);
        }
    }

    /// With stdout's lines in order, as threads print in any.
    fn sorted(self) -> Self {
        let mut lines: Vec<_> = self.stdout.split_inclusive('\n').collect();
        lines.sort_unstable();
        Self { stdout: lines.concat(), ..self }
    }
}

/// `kfd run` on the software `target`, working in `directory`. `options` are split at spaces.
fn kfd_run(target: &str, directory: &Path, options: &str, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    command.current_dir(directory).env("RUST_BACKTRACE", "0");
    command.args(["--device", &format!("sim:{target}"), "run"]);
    if !options.contains("--timeout") {
        command.args(["--timeout", "300"]);
    }
    command.args(options.split_whitespace()).arg(program.as_ref());
    command
}

/// Our own program on gfx1100.
fn exercise(directory: &Path, options: &str, arguments: &[&str]) -> Outcome {
    Outcome::of(kfd_run("gfx1100", directory, options, EXERCISE).args(arguments))
}

fn names_in(directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Has a program copy `bytes` random bytes from the file `from` to `to`, and compares them.
fn assert_copies(bytes: usize, copy: impl FnOnce(&Path) -> Command) {
    let directory = tempfile::tempdir().unwrap();
    let mut data = vec![0; bytes];
    fastrand::Rng::with_seed(6).fill(&mut data);
    std::fs::write(directory.path().join("from"), &data).unwrap();
    Outcome::of(copy(directory.path()).args(["from", "to"])).expect(0, "", &[]);
    assert!(std::fs::read(directory.path().join("to")).unwrap() == data, "the copy differs");
}
