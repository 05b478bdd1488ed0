//! Writing packets into a caller's buffer.

use super::{Encode, EncodeError, Full};
use crate::Target;

/// The end of a stream that is being written into a caller's buffer.
///
/// Whatever fails to write leaves the cursor and the buffer as they were.
///
/// ```
/// # use kfd_abi::packet::Cursor;
/// let mut buffer = [0; 3];
/// let mut out = Cursor::new(&mut buffer);
/// out.extend(&[1, 2]).unwrap();
/// assert!(out.extend(&[3, 4]).is_err());
/// assert_eq!(out.written(), [1, 2]);
/// ```
#[derive(Debug)]
pub struct Cursor<'a> {
    buffer: &'a mut [u32],
    len: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor at the start of `buffer`.
    #[inline]
    pub const fn new(buffer: &'a mut [u32]) -> Self {
        Self { buffer, len: 0 }
    }

    /// Dwords written so far.
    #[inline]
    pub const fn position(&self) -> usize {
        self.len
    }

    /// Dwords that still fit.
    #[inline]
    pub const fn remaining(&self) -> usize {
        self.buffer.len() - self.len
    }

    /// The stream so far.
    #[inline]
    pub fn written(&self) -> &[u32] {
        &self.buffer[..self.len]
    }

    /// The finished stream.
    #[inline]
    pub fn finish(self) -> &'a mut [u32] {
        &mut self.buffer[..self.len]
    }

    /// Fails unless `dwords` more would fit.
    #[inline]
    pub const fn ensure(&self, dwords: usize) -> Result<(), Full> {
        if dwords <= self.remaining() { Ok(()) } else { Err(Full::new(dwords, self.remaining())) }
    }

    /// Advances over `dwords`, which the caller then fills.
    #[inline]
    pub fn reserve(&mut self, dwords: usize) -> Result<&mut [u32], Full> {
        let (start, end) = (self.len, self.len.wrapping_add(dwords));
        if end < start || end > self.buffer.len() {
            return Err(Full::new(dwords, self.remaining()));
        }
        self.len = end;
        Ok(&mut self.buffer[start..end])
    }

    /// As [`reserve`](Self::reserve), for a length known at compile time.
    #[inline]
    #[doc(hidden)] // For `kfd-pm4` and `kfd-sdma`.
    pub fn reserve_array<const N: usize>(&mut self) -> Result<&mut [u32; N], Full> {
        self.reserve(N)?.first_chunk_mut().ok_or(Full::new(N, 0))
    }

    /// Appends dwords that are already encoded.
    #[inline]
    pub fn extend(&mut self, dwords: &[u32]) -> Result<(), Full> {
        self.reserve(dwords.len())?.copy_from_slice(dwords);
        Ok(())
    }

    /// Checks `packet` against `target` and appends it.
    #[inline]
    pub fn push(&mut self, target: Target, packet: &impl Encode) -> Result<(), EncodeError> {
        packet.encode(target, self)
    }
}
