//! Libraries whose GPU code has been moved into ROCm's `.kpack` archives.

use crate::metadata::msgpack::Reader;
use crate::{Error, Name};

pub(super) const MAGIC: &[u8] = b"KPAK";
/// Where a library names its archives.
pub(super) const REFERENCE_SECTION: &[u8] = b".rocm_kpack_ref\0";

/// The error for a library with this reference and no code.
pub(super) fn code_elsewhere(reference: &[u8]) -> Option<Error> {
    let mut reader = Reader::new(reference);
    for _ in 0..reader.map().ok()? {
        if reader.string().ok()? == b"kpack_search_paths" {
            reader.array().ok().filter(|&paths| paths != 0)?;
            return Some(Error::CodeInArchive { archive: Name::new(reader.string().ok()?).into() });
        }
        reader.skip().ok()?;
    }
    None
}

#[cfg(not(feature = "compression"))]
impl super::Walker<'_> {
    pub(super) fn kpack(&mut self, _: super::Place<'_>) -> Result<(), Error> {
        Err(Error::CompressionDisabled)
    }
}
