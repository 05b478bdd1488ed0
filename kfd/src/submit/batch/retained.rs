//! The memory that a batch keeps alive.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use crate::error::{Result, error};
use crate::memory::allocation::Allocation;
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::submit::uses::{Flushes, User, Uses};
use crate::sync::batch_uses::BatchUses;
use crate::sync::timeline::Timeline;
use crate::sync::uses::Access;

// An allocation's tag spares a launch the look-up. It has, from the top: the batch's id, a bit for
// each thing that its link does *not* claim, and the index of its entry.
const INDEX_BITS: u32 = 21;
const INDEX: u64 = (1 << INDEX_BITS) - 1;
const NO_READS: u64 = 1 << INDEX_BITS;
const NO_WRITES: u64 = 2 << INDEX_BITS;
const NO_ORDER: u64 = 4 << INDEX_BITS;
const OWNER_SHIFT: u32 = INDEX_BITS + 3;
const OWNER: u64 = u64::MAX << OWNER_SHIFT;

/// Each allocation once, linked for as long as a command names it.
pub(crate) struct Retained {
    pub(super) uses: BatchUses<Allocation>,
    /// For each index, how many commands are known to name it.
    holds: Vec<usize>,
    /// In place for a tag. If the id does not fit, this is a value that matches no tag.
    owner: u64,
    pub(super) flushes: Flushes,
    pub(super) gpu: GpuAllocator,
}

impl Retained {
    /// `id` is not zero.
    pub(super) fn new(gpu: GpuAllocator, timeline: Arc<Timeline>, id: u64) -> Self {
        let owner = id.checked_mul(1 << OWNER_SHIFT).unwrap_or(1);
        let (uses, flushes) = (BatchUses::new(id, timeline), Flushes::default());
        Self { uses, holds: Vec::new(), owner, flushes, gpu }
    }

    /// The index of a kernel's argument, if its link claims all that any such use could need.
    #[inline(always)]
    pub(super) fn linked(&self, region: &Region, access: Access) -> Option<u32> {
        let writes = if region.counted(access).writes() { NO_WRITES } else { 0 };
        self.tagged(&region.allocation, NO_READS | NO_ORDER | writes)
    }

    #[inline(always)]
    fn tagged(&self, allocation: &Allocation, needs: u64) -> Option<u32> {
        let tag = allocation.batch_tag.load(Relaxed);
        (tag & (OWNER | needs) == self.owner).then_some((tag & INDEX) as u32)
    }

    /// All that can fail before [`Self::link`].
    pub(super) fn admit(&mut self, region: &Region, access: Access) -> Result<()> {
        let register = region.allocation.admit(&self.gpu, region.counted(access))?;
        self.flushes.add(register);
        Ok(())
    }

    /// Links memory that has been admitted, and returns its index. Unless that is
    /// [counted](Self::count) first, any [`release`](Self::release) may let it go.
    pub(super) fn link(&mut self, region: &Region, access: Access) -> u32 {
        let (usage, allocation) = (region.usage(access), &region.allocation);
        let bits = |reads, writes, ordered| {
            u64::from(reads) * NO_READS
                + u64::from(writes) * NO_WRITES
                + u64::from(ordered) * NO_ORDER
        };
        let needs = bits(region.bytes != 0, usage.access.writes(), usage.ordered);
        if let Some(index) = self.tagged(allocation, needs) {
            return index;
        }
        let (index, claim) = self.uses.link(self.gpu.os(), allocation, &usage);
        self.holds.resize(self.uses.len() as usize, 0);
        if u64::from(index) <= INDEX && self.owner & OWNER != 0 {
            let lacks = bits(!claim.reads, !claim.writes, !claim.ordered);
            allocation.batch_tag.store(self.owner | lacks | u64::from(index), Relaxed);
        }
        index
    }

    /// Admits and links a new buffer for a launch that is recorded already, perhaps before signals.
    pub(super) fn replace(
        &mut self,
        region: &Region,
        access: Access,
        has_signals: bool,
    ) -> Result<u32> {
        let register = region.allocation.admit(&self.gpu, region.counted(access))?;
        if has_signals && register.is_some_and(|it| !self.flushes.registers().contains(&it)) {
            return Err(error!(
                Unsupported,
                "the batch's signals would not cover a write to this peer's VRAM; record it again"
            ));
        }
        self.flushes.add(register);
        let index = self.link(region, access);
        self.uses.forget_overwrites(self.gpu.os(), index);
        Ok(index)
    }

    pub(super) fn count(&mut self, index: u32) {
        self.holds[index as usize] += 1;
    }

    /// Links memory that has been admitted, for as long as the batch lives.
    pub(super) fn hold(&mut self, region: &Region, access: Access) {
        let index = self.link(region, access);
        self.count(index);
    }

    pub(super) fn release(&mut self, index: u32) {
        self.holds[index as usize] -= 1;
        if self.holds[index as usize] == 0 {
            self.unlink(index);
        }
    }

    fn unlink(&mut self, index: u32) {
        if let Some(allocation) = self.uses.unlink(self.gpu.os(), index) {
            allocation.batch_tag.store(0, Relaxed);
        }
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        if self.gpu.connection().fork_word.is_ours() {
            (0..self.uses.len()).for_each(|index| self.unlink(index));
        }
    }
}

/// The uses of a replay, or of a part of one.
pub(super) struct Replay<'a> {
    pub(super) retained: &'a mut Retained,
    /// It is the last part.
    pub(super) completes: bool,
}

impl Uses for Replay<'_> {
    #[inline(always)]
    fn are_checked(&self, _: &User) -> bool {
        self.retained.uses.are_checked() && self.retained.flushes.registers().is_empty()
    }

    fn check(&mut self, user: &mut User) -> Result<()> {
        self.retained.flushes.registers().iter().for_each(|&it| user.flushes.add(Some(it)));
        self.retained.uses.check(user.gpu.os(), &mut user.waits)
    }

    #[inline(always)]
    fn mark(&self, user: &User, value: u64, _: bool) {
        self.retained.uses.mark(value);
        if self.completes {
            self.retained.uses.repair(user.gpu.os());
        }
    }
}
