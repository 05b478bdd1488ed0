//! The memory that a batch keeps alive.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use crate::memory::allocation::Allocation;
use crate::memory::region::Region;
use crate::sync::replays::Replays;
use crate::sync::uses::Access;
use crate::{Device, Result};

struct Entry {
    /// `None` while the entry is vacant.
    allocation: Option<Arc<Allocation>>,
    holds: usize,
    /// [`WRITES`] and [`ORDERED`], for all the holds together.
    usage: u8,
}

const WRITES: u8 = 1;
const ORDERED: u8 = 2;

/// Each allocation once, linked to the batch's use record for as long as a command names it.
pub(crate) struct Retained {
    entries: Vec<Entry>,
    vacant: Vec<usize>,
    pub(super) replays: Arc<Replays>,
    device: Device,
}

impl Retained {
    pub(super) fn new(device: Device, replays: Replays) -> Self {
        Self { entries: Vec::new(), vacant: Vec::new(), replays: Arc::new(replays), device }
    }

    /// Returns the index to [`release`](Self::release).
    #[inline(always)]
    pub(super) fn hold(&mut self, region: &Region, access: Access) -> Result<usize> {
        let usage = if access == Access::Write { WRITES } else { 0 }
            | if region.ordered { ORDERED } else { 0 };
        self.hold_as(&region.allocation, usage)
    }

    /// Holds memory that no other queue's work needs to be ordered against.
    pub(super) fn keep(&mut self, allocation: &Arc<Allocation>) -> Result<usize> {
        self.hold_as(allocation, 0)
    }

    #[inline(always)]
    fn hold_as(&mut self, allocation: &Arc<Allocation>, usage: u8) -> Result<usize> {
        let hint = allocation.batch_index.load(Relaxed);
        match self.entries.get_mut(hint) {
            Some(Entry { allocation: Some(held), holds, usage: covered })
                if Arc::ptr_eq(held, allocation) && usage & !*covered == 0 =>
            {
                *holds += 1;
                Ok(hint)
            }
            _ => self.link(allocation, usage),
        }
    }

    #[cold]
    fn link(&mut self, allocation: &Arc<Allocation>, usage: u8) -> Result<usize> {
        let process = self.device.process()?;
        let access = |usage| if usage & WRITES != 0 { Access::Write } else { Access::Read };
        allocation.admit(process, self.device.index(), access(usage))?;
        let known = allocation.uses.link_index(process.os(), &self.replays);
        let index = known.or_else(|| self.vacant.pop()).unwrap_or_else(|| {
            self.entries.push(Entry { allocation: None, holds: 0, usage: 0 });
            self.entries.len() - 1
        });
        let entry = &mut self.entries[index];
        if known.is_none() || usage & !entry.usage != 0 {
            entry.usage |= usage;
            let how = (access(entry.usage), entry.usage & ORDERED != 0);
            allocation.uses.link(process.os(), &self.replays, how, index);
            entry.allocation = Some(allocation.clone());
        }
        entry.holds += 1;
        allocation.batch_index.store(index, Relaxed);
        Ok(index)
    }

    /// This is not a forked child.
    pub(super) fn release(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        entry.holds -= 1;
        if let Some(allocation) = entry.allocation.take_if(|_| entry.holds == 0) {
            allocation.uses.unlink(self.device.0.process.os(), &self.replays);
            entry.usage = 0;
            self.vacant.push(index);
        }
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        if let Ok(process) = self.device.process() {
            for allocation in self.entries.iter().filter_map(|entry| entry.allocation.as_ref()) {
                allocation.uses.unlink(process.os(), &self.replays);
            }
            self.replays.retire(process.os());
        }
    }
}
