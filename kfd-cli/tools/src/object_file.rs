//! Opens a file of GPU code without copying it: libraries over 1 GB exist.

use std::fs::File;
use std::io::Read;
use std::ops::Deref;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kfd_elf_loader::{Error, for_each_object};
use memmap2::{Mmap, UncheckedAdvice};

use crate::output::printable;

/// The most that is read from a pipe, which cannot be mapped.
const LONGEST_STREAM: u64 = 4 << 30;

/// The bytes of a code object, bundle or library.
#[derive(Debug)]
pub enum ObjectFile {
    /// A regular file.
    Mapped(Mmap),
    /// All that a pipe brought.
    Streamed(Vec<u8>),
}

impl ObjectFile {
    /// The error names the path.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path).with_context(|| format!("cannot read {}", printable(path)))
    }

    /// Hands the pages read so far back to the kernel's cache, so that they stop counting as ours.
    pub(crate) fn release_pages(&self) {
        if let Self::Mapped(mapping) = self {
            // SAFETY: the mapping is of a file and was never written, so a later read gets the
            // same bytes again. If the advice is refused, the pages merely stay.
            let _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }

    fn read(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            // SAFETY: the mapping is read-only and only bounds-checked code reads it. As with any
            // linker or debugger, the user must not rewrite the file while we run.
            if let Ok(mapping) = unsafe { Mmap::map(&file) } {
                return Ok(Self::Mapped(mapping));
            }
        }
        // The first bytes are enough to turn an endless stream such as /dev/zero away.
        let mut bytes = Vec::new();
        (&file).take(64).read_to_end(&mut bytes)?;
        if !matches!(for_each_object(&bytes, |_| Ok(())), Err(Error::UnknownFormat { .. })) {
            file.take(LONGEST_STREAM).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= LONGEST_STREAM, "over 4 GiB; save it as a file first");
        }
        Ok(Self::Streamed(bytes))
    }
}

impl Deref for ObjectFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping,
            Self::Streamed(bytes) => bytes,
        }
    }
}
