//! ROCm's `.kpack` archives, which hold the GPU code that was moved out of its libraries.
//!
//! After a header come the code objects, plain or as one zstd frame each, and then a table of
//! contents in MessagePack (`kpack.py` and `compression.cpp` of ROCm's rocm-kpack).

use alloc::vec::Vec;

use super::compressed::Method;
use super::kpack::MAGIC;
use super::offload::Fields;
use super::unpack::unpack;
use super::{Place, Walker};
use crate::bytes::{at_most, range};
use crate::metadata::msgpack::Reader;
use crate::{Error, Name, limits};

const WHAT: &str = "a kpack archive";

/// The value of `key` in the map that `map` is at.
fn field<'a>(mut map: Reader<'a>, key: &str) -> Result<Reader<'a>, Error> {
    for _ in 0..map.map()? {
        if map.string()? == key.as_bytes() {
            return Ok(map);
        }
        map.skip()?;
    }
    Err(Error::Malformed("a kpack archive's table of contents lacks a field"))
}

fn number(map: Reader<'_>, key: &str) -> Result<u64, Error> {
    Ok(field(map, key)?.wide_number()?)
}

/// The stored bytes of each object, and whether they are compressed.
fn blobs<'a>(file: &'a [u8], contents: Reader<'a>) -> Result<(Vec<&'a [u8]>, bool), Error> {
    let count = |count| at_most(count, limits::OBJECTS, "code objects");
    match field(contents, "compression_scheme")?.string()? {
        b"none" => {
            let mut list = field(contents, "blobs")?;
            let blobs = (0..count(list.array()?.into())?).map(|_| {
                let blob = range(file, number(list, "offset")?, number(list, "size")?, WHAT);
                list.skip()?;
                blob
            });
            Ok((blobs.collect::<Result<_, _>>()?, false))
        }
        b"zstd-per-kernel" => {
            let (at, size) = (number(contents, "zstd_offset")?, number(contents, "zstd_size")?);
            let mut frames = Fields::new(range(file, at, size, WHAT)?, 0, WHAT);
            let blobs = (0..count(frames.integer(4)?)?)
                .map(|_| frames.integer(4).and_then(|size| frames.take(size)));
            Ok((blobs.collect::<Result<_, _>>()?, true))
        }
        _ => Err(Error::Malformed("a kpack archive has an unknown compression scheme")),
    }
}

impl Walker<'_> {
    /// What one bundle of one library held counts as a bundle.
    pub(super) fn kpack(&mut self, place: Place<'_>) -> Result<(), Error> {
        let (file, mut header) = (self.file, Fields::new(self.file, MAGIC.len() as u64, WHAT));
        if let number @ (0 | 2..) = header.integer(4)? as u32 {
            return Err(Error::UnsupportedContainer { what: "kpack version", number });
        }
        let before = range(file, 0, header.integer(8)?, WHAT)?;
        let contents = Reader::new(&file[before.len()..]);
        let ((mut blobs, are_compressed), mut table) =
            (blobs(file, contents)?, field(contents, "toc")?);
        for _ in 0..table.map()? {
            table.skip()?;
            let bundle = Some(self.bundles);
            self.bundles += 1;
            for _ in 0..table.map()? {
                let place = Place { bundle, label: Some(Name::new(table.string()?)), ..place };
                // Entries that share bytes would let a small file cost any amount of work.
                let index = usize::try_from(number(table, "ordinal")?).unwrap_or(usize::MAX);
                let blob = blobs.get_mut(index).map(core::mem::take).filter(|it| !it.is_empty());
                let blob = blob.ok_or(Error::Malformed("a kpack entry has no bytes of its own"))?;
                let size = if are_compressed {
                    number(table, "original_size")?
                } else {
                    blob.len() as u64
                };
                self.unpacked.spend(at_most(
                    size,
                    limits::UNPACKED_BYTES,
                    "bytes in a kpack entry",
                )?)?;
                match are_compressed {
                    true => self.entry(&unpack(Method::Zstd, blob, size)?.0, place)?,
                    false => self.entry(blob, place)?,
                }
                table.skip()?;
            }
        }
        Ok(())
    }
}
