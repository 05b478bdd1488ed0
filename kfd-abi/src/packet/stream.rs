//! Reading a stream packet by packet.

use core::fmt;
use core::iter::FusedIterator;
use core::marker::PhantomData;

use zerocopy::{FromBytes, IntoBytes};

use super::{DecodeError, Describe, Fields, StreamError, Value};
use crate::Target;

/// The packets of one engine. Only `kfd-pm4`, `kfd-sdma` and `kfd-aql` may implement it.
pub trait Decode<'a>: Sized {
    /// The length of the packet at the start of `stream`, which need not hold all of it.
    ///
    /// # Errors
    ///
    /// [`DecodeError::Truncated`] says how many dwords it takes to tell: at most nine.
    fn length(target: Target, stream: &[u32]) -> Result<usize, DecodeError>;

    /// Reads a packet of exactly [`length`](Self::length) dwords. Prefer [`decode`](Self::decode).
    #[doc(hidden)]
    fn parse(target: Target, dwords: &'a [u32]) -> Result<Self, DecodeError>;

    /// Lists the bits of `dwords`, from which this packet was read, that it does not keep.
    #[doc(hidden)]
    fn describe_rest(&self, dwords: &[u32], fields: &mut Fields<'_>);

    /// Reads the packet at the start of `stream`.
    ///
    /// Only its shape is checked, and fields are kept as they are:
    /// [`Encode::check`](super::Encode::check) finds a misaligned address, or a form that the
    /// target lacks.
    fn decode(target: Target, stream: &'a [u32]) -> Result<Decoded<'a, Self>, DecodeError> {
        target.properties()?;
        let needed = Self::length(target, stream)?;
        let dwords = stream
            .get(..needed)
            .ok_or(DecodeError::Truncated { needed, available: stream.len() })?;
        Ok(Decoded { packet: Self::parse(target, dwords)?, dwords, offset: 0, target })
    }
}

/// The generated layout at the start of `dwords`, and the dwords after it. Dwords that are missing
/// read as zero.
pub fn read_layout<L: FromBytes + IntoBytes>(dwords: &[u32]) -> (L, &[u32]) {
    let (head, tail) = dwords.split_at(dwords.len().min(size_of::<L>() / 4));
    let mut layout = L::new_zeroed();
    layout.as_mut_bytes()[..size_of_val(head)].copy_from_slice(head.as_bytes());
    (layout, tail)
}

/// A packet and the dwords it came from. It displays as one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decoded<'a, P> {
    /// The packet.
    pub packet: P,
    /// All its dwords, the header first.
    pub dwords: &'a [u32],
    /// Dwords before it in the stream.
    pub offset: usize,
    target: Target,
}

impl<'a, P: Decode<'a> + Describe> Decoded<'a, P> {
    /// Gives `visit` the packet's fields, and then the bits that [`packet`](Self::packet) does not
    /// keep: flags of the header, and reserved bits. Only a NOP's body is left out.
    pub fn describe(&self, visit: &mut dyn FnMut(&'static str, Value<'_>)) {
        let fields = &mut Fields::new(self.target, visit);
        self.packet.describe(fields);
        self.packet.describe_rest(self.dwords, fields);
    }
}

impl<'a, P: Decode<'a> + Describe> fmt::Display for Decoded<'a, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = f.write_str(self.packet.name());
        self.describe(&mut |name, value| {
            result = result.and_then(|()| write!(f, " {name}={value}"));
        });
        result
    }
}

/// The packets of a stream, in order. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Decoder<'a, P> {
    target: Target,
    rest: &'a [u32],
    offset: usize,
    packets: PhantomData<P>,
}

impl<'a, P: Decode<'a>> Decoder<'a, P> {
    /// Reads `stream` as `target` would.
    pub const fn new(target: Target, stream: &'a [u32]) -> Self {
        Self { target, rest: stream, offset: 0, packets: PhantomData }
    }
}

impl<'a, P: Decode<'a>> Iterator for Decoder<'a, P> {
    type Item = Result<Decoded<'a, P>, StreamError>;

    fn next(&mut self) -> Option<Self::Item> {
        let (stream, offset) = (core::mem::take(&mut self.rest), self.offset);
        if stream.is_empty() {
            return None;
        }
        Some(match P::decode(self.target, stream) {
            Ok(decoded) => {
                self.rest = &stream[decoded.dwords.len()..];
                self.offset += decoded.dwords.len();
                Ok(Decoded { offset, ..decoded })
            }
            Err(cause) => Err(StreamError { offset, cause }),
        })
    }
}

impl<'a, P: Decode<'a>> FusedIterator for Decoder<'a, P> {}
