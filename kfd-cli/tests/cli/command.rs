//! Running the command.

use std::io::{ErrorKind, Write};
use std::process::{Child, Command};

/// `kfd` with the words of `line`, untouched by the tester's own device and display.
pub(crate) fn kfd(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    command.args(line.split_whitespace()).env_remove("KFD_DEVICE").env_remove("DISPLAY");
    command
}

/// Writes and closes the child's standard input. It is free to end without reading that.
pub(crate) fn feed(child: &mut Child, bytes: &[u8]) {
    if let Err(error) = child.stdin.take().unwrap().write_all(bytes) {
        assert_eq!(error.kind(), ErrorKind::BrokenPipe, "{error}");
    }
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
