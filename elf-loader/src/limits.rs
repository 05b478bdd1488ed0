//! The most that a file may claim. Each limit is far above what real files need.

/// Bytes in a loaded image, bss included.
pub const IMAGE_BYTES: u64 = 4 << 30;
/// Alignment of a loaded image, in bytes.
pub const IMAGE_ALIGNMENT: u64 = 16 << 20;
/// Program headers in one code object.
pub const SEGMENTS: u64 = 64;
/// Symbols in one symbol table.
pub const SYMBOLS: u64 = 1 << 24;
/// Bytes in the name of a symbol or a section, or in the ID of a bundle entry.
pub const NAME_BYTES: u64 = 1 << 18;
/// Symbols in one bucket of a hash table.
pub const HASH_CHAIN: u64 = 512;
/// Steps spent on one object's kernels that the hash table or the metadata leaves out.
pub const SEARCH_STEPS: u64 = 1 << 26;
/// Bytes in one kernel's argument segment.
pub const KERNARG_BYTES: u64 = 1 << 20;
/// Arguments of one kernel, hidden ones included.
pub const ARGUMENTS: u64 = 1 << 16;
/// Bundle entries, sections and other container records in one file.
pub const RECORDS: u64 = 1 << 24;
/// Code objects in one file.
pub const OBJECTS: u64 = 1 << 20;
/// Containers inside one another.
pub const NESTING: u64 = 6;
/// Bytes that one compressed bundle unpacks to.
pub const UNPACKED_BYTES: u64 = 4 << 30;
/// All of a file's compressed bundles together may unpack to this many times its size, plus
/// [`UNPACKED_ALLOWANCE_BYTES`].
pub const UNPACKED_RATIO: u64 = 512;
/// Bytes that even the smallest file may unpack to.
pub const UNPACKED_ALLOWANCE_BYTES: u64 = 32 << 20;
