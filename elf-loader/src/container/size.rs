//! The size of a file that is known only by where it starts.

use super::Walker;
use super::compressed::Compressed;
use super::offload::OffloadBinary;
use crate::Error;
use crate::format::Format;

/// The size of the code object, bundle or offload binary that `start` begins, as its own tables
/// give it. HIP hands code over by a bare pointer.
///
/// ```
/// # let file = include_bytes!("../../generated/saxpy.hsaco");
/// let mut known = 4;
/// let size = loop {
///     match kfd_elf_loader::stated_size(&file[..known]) {
///         Err(kfd_elf_loader::Error::Truncated { needed, .. }) => known = needed as usize,
///         size => break size?,
///     }
/// };
/// assert_eq!(size, file.len());
/// # Ok::<(), kfd_elf_loader::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Truncated`] says how many bytes to call again with, which is never more than a sound
/// file has. Any other means that it is no such file, or a compressed bundle of version 1, which
/// states no size.
pub fn stated_size(start: &[u8]) -> Result<usize, Error> {
    let mut ignore = |_: &super::Found<'_>| Ok(());
    let mut walker = Walker::new(start, &mut ignore);
    match Format::of(start) {
        Some(Format::Bundle) => walker.bundle_size(start),
        Some(Format::CompressedBundle) => Compressed::parse(start)?.stated_size(),
        Some(Format::OffloadBinary) => OffloadBinary::parse(start).map(|it| it.bytes.len()),
        Some(Format::Elf) | None => walker.elf_size(start),
    }
}
