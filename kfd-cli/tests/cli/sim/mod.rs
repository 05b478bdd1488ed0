//! `kfd sim`, with the shell, coreutils and this test binary as its clients.

mod client;
mod driver;
mod launcher;
mod paths;

use std::process::{Command, Output};

/// `kfd sim OPTIONS --`, which still needs its program.
pub(crate) fn sim(options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    command.arg("sim").args(options.split_whitespace()).arg("--");
    command.env_remove("KFD_SIM_LIBRARY").env("LC_ALL", "C");
    command
}

/// How a command ended.
#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    pub(crate) fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: status.code().unwrap(), stdout: text(&stdout), stderr: text(&stderr) }
    }

    /// Checks the status, and that stderr holds each of `messages`.
    #[track_caller]
    pub(crate) fn expect(self, status: i32, messages: &[&str]) -> Self {
        let is_right = self.status == status && messages.iter().all(|it| self.stderr.contains(it));
        let Self { status: found, stdout, stderr } = &self;
        assert!(is_right, "wanted {status} and {messages:?}, got {found}\n{stdout}\n{stderr}");
        self
    }
}

fn shell(options: &str, script: &str) -> Ended {
    Ended::of(sim(options).args(["sh", "-c", script]))
}
