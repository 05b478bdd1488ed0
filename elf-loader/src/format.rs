//! Telling code objects and their containers apart by their first bytes.

use object::elf::ELFMAG;

pub(crate) const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(crate) const BINARY_MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
pub(crate) const COMPRESSED_MAGIC: [u8; 4] = *b"CCOB";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Elf,
    Bundle,
    CompressedBundle,
    OffloadBinary,
}

impl Format {
    /// The first four bytes of each.
    pub(crate) const MAGIC: [([u8; 4], Self); 4] = [
        (ELFMAG, Self::Elf),
        (*BUNDLE_MAGIC.first_chunk().unwrap(), Self::Bundle),
        (COMPRESSED_MAGIC, Self::CompressedBundle),
        (BINARY_MAGIC, Self::OffloadBinary),
    ];

    /// Whether a file of under four bytes may be one of these, cut off.
    pub(crate) fn could_start_with(bytes: &[u8]) -> bool {
        Self::MAGIC.iter().any(|(magic, _)| magic.starts_with(bytes))
    }

    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        let start = bytes.first_chunk()?;
        let (_, format) = Self::MAGIC.into_iter().find(|(magic, _)| magic == start)?;
        // A file cut off inside the long magic is still a bundle.
        let is_whole_magic = bytes.iter().zip(BUNDLE_MAGIC).all(|(byte, magic)| byte == magic);
        (format != Self::Bundle || is_whole_magic).then_some(format)
    }
}
