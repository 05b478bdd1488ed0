//! The header of a compressed offload bundle (`CCOB`), versions 1 to 3.

use super::offload::Fields;
use super::{Place, Walker};
use crate::Error;
use crate::bytes::{at_most, range};
use crate::format::COMPRESSED_MAGIC;
use crate::limits;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Zlib,
    Zstd,
}

#[cfg_attr(not(feature = "compression"), expect(dead_code, reason = "only unpacking reads it all"))]
pub(super) struct Compressed<'a> {
    pub(super) method: Method,
    /// The compressed stream. In version 1, all that follows it too.
    pub(super) stream: &'a [u8],
    pub(super) unpacked_size: u64,
    header_size: usize,
    /// Version 1 does not state it.
    total_size: Option<u64>,
}

impl<'a> Compressed<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        const WHAT: &str = "a compressed bundle";
        let unsupported =
            |what, number| Error::UnsupportedContainer { what, number: number as u32 };
        let mut header = Fields::new(bytes, COMPRESSED_MAGIC.len() as u64, WHAT);
        let (version, method) = (header.integer(2)?, header.integer(2)?);
        let (total_size, unpacked_size) = match version {
            1 => (None, header.integer(4)?),
            2 => (Some(header.integer(4)?), header.integer(4)?),
            3 => (Some(header.integer(8)?), header.integer(8)?),
            _ => return Err(unsupported("compressed bundle version", version)),
        };
        let method = match method {
            0 => Method::Zlib,
            1 => Method::Zstd,
            _ => return Err(unsupported("compression method", method)),
        };
        // Part of an MD5 sum, which LLVM does not check either.
        let _hash = header.take(8)?;
        let header_size = header.position as usize;
        let whole = range(bytes, 0, total_size.unwrap_or(bytes.len() as u64), WHAT)?;
        let stream = whole.get(header_size..);
        let stream =
            stream.ok_or(Error::Malformed("a compressed bundle is smaller than its header"))?;
        Ok(Self { method, stream, unpacked_size, header_size, total_size })
    }

    pub(super) fn stated_size(&self) -> Result<usize, Error> {
        let what = "compressed bundle of unstated size, version";
        let size = self.total_size.ok_or(Error::UnsupportedContainer { what, number: 1 })?;
        Ok(size as usize)
    }
}

impl Walker<'_> {
    pub(super) fn compressed_bundle(
        &mut self,
        bytes: &[u8],
        place: Place<'_>,
    ) -> Result<usize, Error> {
        let compressed = Compressed::parse(bytes)?;
        at_most(compressed.unpacked_size, limits::UNPACKED_BYTES, "bytes in a compressed bundle")?;
        self.unpacked.spend(compressed.unpacked_size)?;
        self.unpack_and_walk(&compressed, place)
    }

    #[cfg(feature = "compression")]
    fn unpack_and_walk(
        &mut self,
        compressed: &Compressed<'_>,
        place: Place<'_>,
    ) -> Result<usize, Error> {
        let (unpacked, stream_size) =
            super::unpack::unpack(compressed.method, compressed.stream, compressed.unpacked_size)?;
        if unpacked.starts_with(crate::format::BUNDLE_MAGIC) {
            self.bundle(&unpacked, place)?;
        } else {
            self.entry(&unpacked, place)?;
        }
        Ok(compressed.total_size.map_or(compressed.header_size + stream_size, |size| size as usize))
    }

    #[cfg(not(feature = "compression"))]
    fn unpack_and_walk(&mut self, _: &Compressed<'_>, _: Place<'_>) -> Result<usize, Error> {
        Err(Error::CompressionDisabled)
    }
}
