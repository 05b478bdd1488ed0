//! Running the command.

use std::process::Command;

/// `kfd` with the words of `line`, untouched by the tester's own device and display.
pub(crate) fn kfd(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    command.args(line.split_whitespace()).env_remove("KFD_DEVICE").env_remove("DISPLAY");
    command
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
