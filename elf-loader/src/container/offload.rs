//! Clang's offload bundle, and LLVM's offload binary (`llvm/Object/OffloadBinary.h`).

use super::{Place, Walker};
use crate::bytes::{at_most, integer, range, string};
use crate::{Error, Name, limits};

pub(super) const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const BINARY_MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];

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
        let mut label = None;
        let mut strings =
            Fields::new(binary.bytes, binary.strings_offset, "an offload binary's strings");
        for _ in 0..binary.string_count {
            self.records.spend(1)?;
            let (key, value) = (strings.integer(8)?, strings.integer(8)?);
            if label.is_none() && range(binary.bytes, key, 5, "").is_ok_and(|key| key == b"arch\0")
            {
                label = Some(string(binary.bytes, value)?);
            }
        }
        self.entry(binary.image, Place { label, ..place })?;
        Ok(binary.bytes.len())
    }
}

pub(super) struct OffloadBinary<'a> {
    pub(super) bytes: &'a [u8],
    image: &'a [u8],
    strings_offset: u64,
    string_count: u64,
}

impl<'a> OffloadBinary<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        const WHAT: &str = "an offload binary";
        let mut header = Fields::new(bytes, BINARY_MAGIC.len() as u64, WHAT);
        let version = header.integer(4)? as u32;
        if version != 1 {
            return Err(Error::UnsupportedContainer {
                what: "offload binary version",
                number: version,
            });
        }
        let bytes = range(bytes, 0, header.integer(8)?, WHAT)?;
        let mut entry = Fields::new(bytes, header.integer(8)?, WHAT);
        let _kinds_and_flags = entry.take(8)?;
        let (strings_offset, string_count) = (entry.integer(8)?, entry.integer(8)?);
        let image =
            range(bytes, entry.integer(8)?, entry.integer(8)?, "an offload binary's image")?;
        Ok(Self { bytes, image, strings_offset, string_count })
    }
}
