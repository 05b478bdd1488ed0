//! The standard streams, and text that is safe to show on a terminal.

use std::fmt;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::Path;

use anyhow::Result;
use kfd_elf_loader::Name;

/// Lets `write` print a result piece by piece. Any `io::Error` of it must be the output's.
///
/// A reader that has gone away, as `head` does, is no failure, and gives `None`.
pub fn stream<T>(
    write: impl FnOnce(&mut BufWriter<StdoutLock<'_>>) -> Result<T>,
) -> Result<Option<T>> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let (written, flushed) = (write(&mut out), out.flush());
    let error = match written.and_then(|value| Ok(flushed.map(|()| value)?)) {
        Ok(value) => return Ok(Some(value)),
        Err(error) => error,
    };
    match error.downcast::<io::Error>() {
        Ok(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
        Ok(error) => Err(anyhow::Error::new(error).context("cannot write to standard output")),
        Err(other) => Err(other),
    }
}

/// Prints a whole result, as [`stream`] does.
pub fn print(text: &str) -> Result<()> {
    stream(|out| Ok(out.write_all(text.as_bytes())?)).map(drop)
}

/// Prints a line to standard error, even if that is closed or full, where `eprintln!` would panic.
/// The result and the status matter more than a message that nobody can read.
pub fn message(line: fmt::Arguments<'_>) {
    _ = writeln!(io::stderr(), "{line}");
}

/// Keeps text from files from steering the terminal.
pub fn escaped(text: &str) -> String {
    Name::new(text.as_bytes()).to_string()
}

/// `path`, with control characters escaped.
pub fn printable(path: &Path) -> Name<'_> {
    Name::new(path.as_os_str().as_encoded_bytes())
}
