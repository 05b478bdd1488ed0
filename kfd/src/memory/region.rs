//! A range of bytes in an allocation: a buffer with its type erased.

use alloc::sync::Arc;
use core::fmt;
use core::ops::{Bound, Range, RangeBounds};

use kfd_abi::GpuAddr;

use super::allocation::Allocation;
use super::allocator::GpuAllocator;
use crate::driver::heap::Block;
use crate::driver::mapped::Mapped;
use crate::driver::memory_kind::Memory;
use crate::error::{Result, error};
use crate::sync::uses::{Access, Use};

#[derive(Clone)]
pub struct Region {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) address: GpuAddr,
    pub(crate) bytes: usize,
    /// A use on one queue waits for conflicting uses on the others.
    pub(crate) ordered: bool,
    /// It is a variable of loaded code. Every launch of that code counts as a read and may be a
    /// write, so even a read of the variable must conflict with them.
    pub(crate) is_global: bool,
}

impl Region {
    /// Memory for `len` elements of `size` bytes.
    pub(crate) fn allocate(
        gpu: &GpuAllocator,
        len: usize,
        size: usize,
        memory: Memory,
    ) -> Result<Self> {
        let bytes = Self::check_request(gpu, len, size, memory)?;
        Ok(Self::new(gpu, gpu.block(bytes, memory)?, 0..bytes, false))
    }

    /// The same for a user's buffer.
    pub(crate) fn allocate_buffer(
        gpu: &GpuAllocator,
        len: usize,
        size: usize,
        memory: Memory,
    ) -> Result<Self> {
        let bytes = Self::check_request(gpu, len, size, memory)?;
        Ok(Self::new(gpu, gpu.guarded_block(bytes, memory, true)?, 0..bytes, false))
    }

    /// The bytes that are asked for.
    pub(super) fn check_request(
        gpu: &GpuAllocator,
        len: usize,
        size: usize,
        memory: Memory,
    ) -> Result<usize> {
        let Some(bytes) = len.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize)
        else {
            return Err(error!(Invalid, "{len} elements of {size} bytes overflow an address"));
        };
        if memory.is_vram() && memory.is_host_visible() && !gpu.node().has_large_bar() {
            return Err(error!(
                Unsupported,
                "GPU {} has a small BAR, so the host cannot reach its VRAM; use Memory::gtt, or \
                 turn on resizable BAR",
                gpu.index
            ));
        }
        gpu.connection().check().map(|()| bytes)
    }

    /// A new allocation, made of the bytes at the offsets `data` of `block`.
    pub(crate) fn new(
        gpu: &GpuAllocator,
        block: Block,
        data: Range<usize>,
        holds_globals: bool,
    ) -> Self {
        let (address, bytes) = (block.address().wrapping_add(data.start as u64), data.len());
        let allocation = Allocation::new(gpu, block, data, holds_globals);
        Self { allocation, address, bytes, ordered: true, is_global: false }
    }

    /// For work that needs the memory to stay, and is not hurt if a fault has spoilt it.
    pub(crate) fn without_contents(&self) -> Self {
        Self { bytes: 0, ..self.clone() }
    }

    pub(crate) fn addresses(&self) -> Range<u64> {
        self.address.get()..self.address.get() + self.bytes as u64
    }

    /// What `access` counts as.
    #[inline(always)]
    pub(crate) fn counted(&self, access: Access) -> Access {
        if access == Access::Read && self.is_global { Access::Write } else { access }
    }

    pub(crate) fn usage(&self, access: Access) -> Use {
        Use { access: self.counted(access), ordered: self.ordered, addresses: self.addresses() }
    }

    /// Fails if this is a forked child, or a fault has spoilt any of the bytes.
    pub(crate) fn check_intact(&self) -> Result<()> {
        let Allocation { uses, owner, .. } = &*self.allocation;
        owner.connection().check()?;
        uses.check_intact(owner.os(), &self.addresses())
    }

    /// The host has overwritten the bytes.
    pub(crate) fn repair(&self) {
        self.allocation.uses.repair(self.allocation.owner.os(), None, &self.addresses());
    }

    pub(crate) fn clear_fault(&self) -> Result<()> {
        let Allocation { uses, owner, .. } = &*self.allocation;
        owner.connection().check().map(|()| uses.clear_fault(owner.os()))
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

    pub(crate) fn element(&self, index: usize, size: usize) -> Result<Self> {
        self.slice(index..=index, size)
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

    /// Where the host reaches the first byte, if it can.
    pub(crate) fn host(&self) -> Option<Mapped> {
        self.allocation.block().object.host(self.address.get())
    }

    pub(crate) fn expose(&self) -> GpuAddr {
        self.allocation.expose();
        self.address
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let end = |region: &Self| region.address.wrapping_add(region.bytes as u64);
        self.address < end(other) && other.address < end(self)
    }

    pub(crate) fn map_on(&self, gpu: &GpuAllocator) -> Result<()> {
        self.allocation.admit(gpu, Access::Read).map(drop)
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of {} at {}", self.bytes, self.allocation.memory().name(), self.address)
    }
}
