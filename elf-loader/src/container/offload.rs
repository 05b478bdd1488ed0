//! Clang's offload bundle, and LLVM's offload binary (`llvm/Object/OffloadBinary.h`).

use super::{Place, Walker};
use crate::bytes::{Budget, at_most, integer, range, string};
use crate::format::{BINARY_MAGIC, BUNDLE_MAGIC};
use crate::{Error, Name, limits};

/// Reads consecutive little-endian fields.
pub(super) struct Fields<'a> {
    bytes: &'a [u8],
    pub(super) position: u64,
    what: &'static str,
}

impl<'a> Fields<'a> {
    pub(super) fn new(bytes: &'a [u8], position: u64, what: &'static str) -> Self {
        Self { bytes, position, what }
    }

    #[inline(never)]
    pub(super) fn integer(&mut self, width: u64) -> Result<u64, Error> {
        integer(self.take(width)?, 0, width, self.what)
    }

    pub(super) fn take(&mut self, size: u64) -> Result<&'a [u8], Error> {
        let taken = range(self.bytes, self.position, size, self.what)?;
        self.position += size;
        Ok(taken)
    }
}

/// Whether a bundle's entry with this ID is the host's, which is there as a placeholder.
pub(super) fn is_host_entry(id: &[u8]) -> bool {
    id.starts_with(b"host-")
}

struct Entry<'a> {
    id: Name<'a>,
    bytes: &'a [u8],
    /// Where `bytes` end in the bundle.
    end: u64,
}

/// The table of a bundle's entries.
struct Entries<'a> {
    fields: Fields<'a>,
    left: u64,
}

impl<'a> Entries<'a> {
    fn new(bundle: &'a [u8]) -> Result<Self, Error> {
        let mut fields =
            Fields::new(bundle, BUNDLE_MAGIC.len() as u64, "a bundle's table of entries");
        let left = at_most(fields.integer(8)?, limits::OBJECTS, "entries in a bundle")?;
        Ok(Self { fields, left })
    }

    fn next(&mut self) -> Result<Option<Entry<'a>>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let (offset, size) = (self.fields.integer(8)?, self.fields.integer(8)?);
        let id_length =
            at_most(self.fields.integer(8)?, limits::NAME_BYTES, "bytes in an entry's ID")?;
        let id = Name::new(self.fields.take(id_length)?);
        let bytes = range(self.fields.bytes, offset, size, "a bundle's entry")?;
        Ok(Some(Entry { id, bytes, end: offset + size }))
    }
}

impl Walker<'_> {
    /// Checks a bundle's table, and gives the bundle's size, which the format does not state.
    pub(super) fn bundle_size(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let mut entries = Entries::new(bytes)?;
        let (mut end, mut contents) = (0, 0_u64);
        while let Some(entry) = entries.next()? {
            self.records.spend(1)?;
            end = end.max(entry.end);
            contents = contents.saturating_add(entry.bytes.len() as u64);
        }
        end = end.max(entries.fields.position);
        // Entries that share bytes would let a small file cost any amount of work.
        if contents > end - entries.fields.position {
            return Err(Error::Malformed("a bundle's entries overlap"));
        }
        Ok(end as usize)
    }

    pub(super) fn bundle(&mut self, bytes: &[u8], mut place: Place<'_>) -> Result<usize, Error> {
        let size = self.bundle_size(bytes)?;
        if place.bundle.is_none() {
            place.bundle = Some(self.bundles);
            self.bundles += 1;
        }
        let mut entries = Entries::new(bytes)?;
        while let Some(Entry { id, bytes, .. }) = entries.next()? {
            if !is_host_entry(id.as_bytes()) {
                self.entry(bytes, Place { label: Some(id), ..place })?;
            }
        }
        Ok(size)
    }

    pub(super) fn offload_binary(
        &mut self,
        bytes: &[u8],
        place: Place<'_>,
    ) -> Result<usize, Error> {
        let binary = OffloadBinary::parse(bytes)?;
        let mut images =
            Budget::new(binary.bytes.len() as u64, "bytes in an offload binary's images");
        for index in 0..binary.entry_count {
            let BinaryEntry { image, flags, mut strings, string_count } = binary.entry(index)?;
            self.records.spend(string_count.saturating_add(1))?;
            images.spend(image.len() as u64)?;
            let mut label = None;
            for _ in 0..string_count {
                let (key, value) = (strings.integer(8)?, strings.integer(8)?);
                let size = (binary.version > 1).then(|| strings.integer(8)).transpose()?;
                if label.is_none()
                    && range(binary.bytes, key, 5, "").is_ok_and(|it| it == b"arch\0")
                {
                    let sized = |size| range(binary.bytes, value, size, BINARY).map(Name::new);
                    label = Some(size.map_or_else(|| string(binary.bytes, value), sized)?);
                }
            }
            if binary.version == 1 || flags & METADATA_ONLY == 0 {
                self.entry(image, Place { label, ..place })?;
            }
        }
        Ok(binary.bytes.len())
    }
}

const BINARY: &str = "an offload binary";
const ENTRY_BYTES: u64 = 40;
/// `OIF_Metadata`.
const METADATA_ONLY: u64 = 1;

/// Version 1 has one entry. Version 2 has any number, and gives the size of each string.
pub(super) struct OffloadBinary<'a> {
    pub(super) bytes: &'a [u8],
    version: u32,
    entries_offset: u64,
    entry_count: u64,
}

struct BinaryEntry<'a> {
    image: &'a [u8],
    flags: u64,
    strings: Fields<'a>,
    string_count: u64,
}

impl<'a> OffloadBinary<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut header = Fields::new(bytes, BINARY_MAGIC.len() as u64, BINARY);
        let version = header.integer(4)? as u32;
        if !matches!(version, 1 | 2) {
            return Err(Error::UnsupportedContainer {
                what: "offload binary version",
                number: version,
            });
        }
        let (bytes, entries_offset) =
            (range(bytes, 0, header.integer(8)?, BINARY)?, header.integer(8)?);
        let entry_count = if version == 1 { 1 } else { header.integer(8)? };
        range(bytes, entries_offset, entry_count.saturating_mul(ENTRY_BYTES), BINARY)?;
        let binary = Self { bytes, version, entries_offset, entry_count };
        binary.entry(0).map(|_| binary)
    }

    fn entry(&self, index: u64) -> Result<BinaryEntry<'a>, Error> {
        let mut entry = Fields::new(self.bytes, self.entries_offset + index * ENTRY_BYTES, BINARY);
        let (_kinds, flags) = (entry.take(4)?, entry.integer(4)?);
        let strings = Fields::new(self.bytes, entry.integer(8)?, "an offload binary's strings");
        let string_count = entry.integer(8)?;
        let image =
            range(self.bytes, entry.integer(8)?, entry.integer(8)?, "an offload binary's image")?;
        Ok(BinaryEntry { image, flags, strings, string_count })
    }
}
