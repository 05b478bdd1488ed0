//! Finds a buffer's memory by its address.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use core::sync::atomic::Ordering::{Acquire, Release};

use kfd_abi::GpuAddr;
use kfd_hal::Os;

use super::allocation::Allocation;
use super::region::Region;
use crate::lock::Mutex;
use crate::rank::Rank;
use crate::usage::Usage;

static LISTING: Usage = Usage::new();

/// The allocations whose address a buffer has given out, by their first byte.
pub(crate) struct Directory(Mutex<BTreeMap<u64, Entry>>);

#[derive(Clone)]
struct Entry {
    allocation: Weak<Allocation>,
    is_global: bool,
}

impl Directory {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Rank::Directory, BTreeMap::new()))
    }

    /// Enters the region's allocation, the first time.
    pub(crate) fn add(&self, region: &Region) {
        let Region { allocation, is_global, .. } = region;
        let owner = &allocation.owner;
        if !allocation.is_listed.load(Acquire) && owner.connection().fork_word.is_ours() {
            LISTING.note();
            let entry = Entry { allocation: Arc::downgrade(allocation), is_global: *is_global };
            self.0.lock(owner.os()).insert(allocation.uses.addresses().start, entry);
            allocation.is_listed.store(true, Release);
        }
    }

    /// Must come before the addresses are reused.
    pub(super) fn remove(&self, allocation: &Allocation) {
        if allocation.is_listed.load(Acquire) && LISTING.is_noted() {
            self.0.lock(allocation.owner.os()).remove(&allocation.uses.addresses().start);
        }
    }

    /// The bytes from `address` to the end of the allocation that holds it.
    pub(crate) fn find(&self, os: &dyn Os, address: GpuAddr) -> Option<Region> {
        // Dropping the allocation takes the lock, so it is upgraded outside.
        let Entry { allocation, is_global } =
            self.0.lock(os).range(..=address.get()).next_back()?.1.clone();
        let allocation = allocation.upgrade()?;
        let object = &allocation.block().object;
        let backed = object.address().get() + object.backed_bytes() as u64;
        let end = allocation.uses.addresses().end.min(backed);
        let bytes = end.checked_sub(address.get()).filter(|&bytes| bytes > 0)? as usize;
        Some(Region { allocation, address, bytes, ordered: true, is_global })
    }
}
