//! A copy or a fill of any length, to be cut into packets.

use super::EncodeError;
use crate::GpuAddr;

/// Where the bytes of a [`Span`] come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Memory.
    Memory(GpuAddr),
    /// One dword, repeated.
    Pattern(u32),
}

/// A checked copy or fill, whichever engine does it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    dst: GpuAddr,
    src: Source,
    bytes: u64,
}

impl Span {
    /// A copy at any alignment. The two sides may not overlap.
    pub fn copy(dst: GpuAddr, src: GpuAddr, bytes: u64) -> Result<Self, EncodeError> {
        let start = dst.max(src);
        start.checked_add(bytes).ok_or(EncodeError::Wraps { start, bytes })?;
        if dst.get().abs_diff(src.get()) < bytes {
            return Err(EncodeError::Overlap { dst, src, bytes });
        }
        Ok(Self { dst, src: Source::Memory(src), bytes })
    }

    /// A fill of whole, aligned dwords.
    pub fn fill(dst: GpuAddr, pattern: u32, bytes: u64) -> Result<Self, EncodeError> {
        EncodeError::aligned("a fill's address", dst.get(), 4)?;
        EncodeError::aligned("a fill's length", bytes, 4)?;
        dst.checked_add(bytes).ok_or(EncodeError::Wraps { start: dst, bytes })?;
        Ok(Self { dst, src: Source::Pattern(pattern), bytes })
    }

    /// The first byte written.
    pub const fn dst(&self) -> GpuAddr {
        self.dst
    }

    /// What is written.
    pub const fn src(&self) -> Source {
        self.src
    }

    /// The length.
    pub const fn bytes(&self) -> u64 {
        self.bytes
    }

    /// How many chunks of at most `chunk_bytes` it takes.
    pub fn chunks(&self, chunk_bytes: u32) -> usize {
        usize::try_from(self.bytes.div_ceil(whole_dwords(chunk_bytes))).unwrap_or(usize::MAX)
    }

    /// Cuts off and returns the start: at most that many chunks. `None` if that is nothing.
    pub fn take_chunks(&mut self, chunks: usize, chunk_bytes: u32) -> Option<Self> {
        let limit = whole_dwords(chunk_bytes).saturating_mul(chunks as u64);
        let front = Self { bytes: self.bytes.min(limit), ..*self };
        self.dst = self.dst.wrapping_add(front.bytes);
        if let Source::Memory(src) = &mut self.src {
            *src = src.wrapping_add(front.bytes);
        }
        self.bytes -= front.bytes;
        (front.bytes > 0).then_some(front)
    }
}

/// A chunk is at least one dword, and ends where the next one of a fill may start.
fn whole_dwords(bytes: u32) -> u64 {
    (bytes & !3).max(4).into()
}
