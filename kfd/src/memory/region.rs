//! A range of bytes in an allocation: a buffer with its type erased.

use alloc::sync::Arc;
use core::fmt;
use core::ops::{Bound, RangeBounds};

use kfd_abi::GpuAddr;

use super::allocation::Allocation;
use super::mapped::Mapped;
use crate::error::error;
use crate::sync::uses::Access;
use crate::{Device, Memory, Result};

#[derive(Clone)]
pub struct Region {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) address: GpuAddr,
    pub(crate) bytes: usize,
    /// A use on one queue waits for conflicting uses on the others.
    pub(crate) ordered: bool,
}

impl Region {
    /// Memory for `len` elements of `size` bytes.
    pub(crate) fn allocate(
        device: &Device,
        len: usize,
        size: usize,
        memory: Memory,
    ) -> Result<Self> {
        let Some(bytes) = len.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize)
        else {
            return Err(error!(Invalid, "{len} elements of {size} bytes overflow an address"));
        };
        if memory.is_vram() && memory.is_host_visible() && !device.node().has_large_bar() {
            return Err(error!(
                Unsupported,
                "GPU {} has a small BAR, so the host cannot reach its VRAM; use Memory::gtt, or \
                 turn on resizable BAR",
                device.index()
            ));
        }
        Ok(Self::of(Allocation::new(device, bytes, memory)?, bytes))
    }

    /// The first `bytes` of an allocation.
    pub(crate) fn of(allocation: Arc<Allocation>, bytes: usize) -> Self {
        Self { address: allocation.block().address(), allocation, bytes, ordered: true }
    }

    /// The byte offset and length of `range`, which counts elements of `size` bytes.
    pub(crate) fn locate(
        &self,
        range: impl RangeBounds<usize>,
        size: usize,
    ) -> Result<(usize, usize)> {
        let len = self.bytes / size;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(error!(
                OutOfBounds,
                "elements {start}..{end} are not inside a buffer of {len}"
            ));
        }
        Ok((start * size, (end - start) * size))
    }

    /// The address of element `index`.
    pub(crate) fn element(&self, index: usize, size: usize) -> Result<GpuAddr> {
        let (offset, _) = self.locate(index..=index, size)?;
        Ok(self.address.wrapping_add(offset as u64))
    }

    pub(crate) fn slice(&self, range: impl RangeBounds<usize>, size: usize) -> Result<Self> {
        let (offset, bytes) = self.locate(range, size)?;
        Ok(Self { address: self.address.wrapping_add(offset as u64), bytes, ..self.clone() })
    }

    /// The same bytes, if they make whole and aligned elements of another type.
    pub(crate) fn cast(&self, size: usize, align: usize) -> Result<Self> {
        if self.bytes.is_multiple_of(size) && self.address.is_aligned(align as u64) {
            return Ok(self.clone());
        }
        Err(error!(
            Invalid,
            "{} bytes at {} are not whole elements of {size} bytes aligned to {align}",
            self.bytes,
            self.address
        ))
    }

    pub(crate) fn host(&self) -> Option<Mapped> {
        self.allocation.host(self.address.get())
    }

    pub(crate) fn expose(&self) -> GpuAddr {
        self.allocation.expose();
        self.address
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let end = |region: &Self| region.address.wrapping_add(region.bytes as u64);
        self.address < end(other) && other.address < end(self)
    }

    pub(crate) fn map_on(&self, device: &Device) -> Result<()> {
        self.allocation.admit(device.process()?, device.index(), Access::Read)
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of {} at {}", self.bytes, self.allocation.memory().name(), self.address)
    }
}
