//! The memory that a batch keeps alive.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use kfd_hal::Os;

use crate::memory::allocation::Allocation;
use crate::memory::region::Region;
use crate::sync::replays::Replays;
use crate::sync::uses::Access;
use crate::{Device, Result};

// An allocation's tag has, from the top: the address of the batch's record, which no other live
// batch shares; a bit for each thing that the link does *not* cover; and the index of its entry.
const INDEX_BITS: u32 = 21;
const INDEX: u64 = (1 << INDEX_BITS) - 1;
const NO_WRITES: u64 = 1 << INDEX_BITS;
const NO_ORDER: u64 = 2 << INDEX_BITS;
const OWNER_SHIFT: u32 = INDEX_BITS + 2;
const OWNER: u64 = u64::MAX << OWNER_SHIFT;

struct Entry {
    /// `None` while the entry is vacant.
    allocation: Option<Arc<Allocation>>,
    holds: usize,
    /// [`NO_WRITES`] and [`NO_ORDER`], for all the holds together.
    lacks: u64,
}

/// Each allocation once, linked to the batch's use record for as long as a command names it.
pub(crate) struct Retained {
    entries: Vec<Entry>,
    vacant: Vec<u32>,
    /// In place for a tag. If the address does not fit, this is a value that matches no tag.
    owner: u64,
    pub(super) replays: Arc<Replays>,
    device: Device,
}

impl Retained {
    pub(super) fn new(device: Device, replays: Replays) -> Self {
        let replays = Arc::new(replays);
        let address = (Arc::as_ptr(&replays).addr() / align_of::<Replays>()) as u64;
        let owner = address.checked_mul(1 << OWNER_SHIFT).unwrap_or(1);
        Self { entries: Vec::new(), vacant: Vec::new(), owner, replays, device }
    }

    pub(super) fn device(&self) -> &Device {
        &self.device
    }

    /// Links a buffer and returns its index. Unless that is [counted](Self::count) first, any
    /// [`release`](Self::release) may let the buffer go.
    #[inline(always)]
    pub(super) fn link(&mut self, region: &Region, access: Access) -> Result<u32> {
        let writes = if access == Access::Write { NO_WRITES } else { 0 };
        // Asking for order either way keeps the mask constant.
        match self.tagged(&region.allocation, writes | NO_ORDER) {
            Some(index) => Ok(index),
            None => Ok(self.link_slowly(
                &region.allocation,
                writes | if region.ordered { NO_ORDER } else { 0 },
            )?),
        }
    }

    pub(super) fn count(&mut self, index: u32) {
        self.entries[index as usize].holds += 1;
    }

    /// Links a buffer for as long as the batch lives.
    pub(super) fn hold(&mut self, region: &Region, access: Access) -> Result<()> {
        let index = self.link(region, access)?;
        self.count(index);
        Ok(())
    }

    /// Likewise for memory that no other queue's work needs to be ordered against.
    pub(super) fn keep(&mut self, allocation: &Arc<Allocation>) -> Result<()> {
        self.link_slowly(allocation, 0).map(|index| self.count(index))
    }

    #[inline(always)]
    fn tagged(&self, allocation: &Allocation, needs: u64) -> Option<u32> {
        let tag = allocation.batch_tag.load(Relaxed);
        (tag & (OWNER | needs) == self.owner).then_some((tag & INDEX) as u32)
    }

    #[cold]
    fn link_slowly(&mut self, allocation: &Arc<Allocation>, needs: u64) -> Result<u32> {
        if let Some(index) = self.tagged(allocation, needs) {
            return Ok(index);
        }
        let process = self.device.process()?;
        let access = |writes| if writes { Access::Write } else { Access::Read };
        allocation.admit(process, self.device.index(), access(needs & NO_WRITES != 0))?;
        let known = allocation.uses.link_index(process.os(), &self.replays);
        let index = known.or_else(|| self.vacant.pop()).unwrap_or_else(|| {
            self.entries.push(Entry { allocation: None, holds: 0, lacks: 0 });
            self.entries.len() as u32 - 1
        });
        let entry = &mut self.entries[index as usize];
        if known.is_none() {
            (entry.allocation, entry.lacks) = (Some(allocation.clone()), NO_WRITES | NO_ORDER);
        }
        if known.is_none() || entry.lacks & needs != 0 {
            entry.lacks &= !needs;
            let how = (access(entry.lacks & NO_WRITES == 0), entry.lacks & NO_ORDER == 0);
            allocation.uses.link(process.os(), &self.replays, how, index);
        }
        if u64::from(index) <= INDEX && self.owner & OWNER != 0 {
            allocation.batch_tag.store(self.owner | entry.lacks | u64::from(index), Relaxed);
        }
        Ok(index)
    }

    /// This is not a forked child.
    pub(super) fn release(&mut self, index: u32) {
        let entry = &mut self.entries[index as usize];
        entry.holds -= 1;
        if let Some(allocation) = entry.allocation.take_if(|_| entry.holds == 0) {
            self.unlink(self.device.0.process.os(), &allocation);
            self.vacant.push(index);
        }
    }

    fn unlink(&self, os: &dyn Os, allocation: &Allocation) {
        allocation.batch_tag.store(0, Relaxed);
        allocation.uses.unlink(os, &self.replays);
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        if let Ok(process) = self.device.process() {
            let held = self.entries.iter().filter_map(|entry| entry.allocation.as_ref());
            held.for_each(|allocation| self.unlink(process.os(), allocation));
            self.replays.retire(process.os());
        }
    }
}
