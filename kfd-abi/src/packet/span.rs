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

    /// Cuts off and returns the start: at most `limit` bytes, rounded down to whole dwords. `None`
    /// if that is nothing.
    pub fn take_front(&mut self, limit: u64) -> Option<Self> {
        let front = Self { bytes: self.bytes.min(limit & !3), ..*self };
        self.dst = self.dst.wrapping_add(front.bytes);
        if let Source::Memory(src) = &mut self.src {
            *src = src.wrapping_add(front.bytes);
        }
        self.bytes -= front.bytes;
        (front.bytes > 0).then_some(front)
    }
}
