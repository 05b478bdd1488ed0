//! A block of memory with the record of its uses.

use alloc::sync::Arc;
use core::mem::ManuallyDrop;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};
use core::time::Duration;

use kfd_abi::GpuAddr;
use kfd_hal::Note;

use super::allocator::GpuAllocator;
use crate::driver::heap::Block;
use crate::driver::memory_kind::Memory;
use crate::error::{Result, error};
use crate::sync::uses::{Access, UseRecord};

/// What buffers, signals, code, scratch and batches are made of. Dropping it defers the free.
pub(crate) struct Allocation {
    pub(crate) uses: UseRecord,
    /// Where and how the batch that last named it keeps it; 0 for none.
    pub(crate) batch_tag: AtomicU64,
    pub(crate) owner: GpuAllocator,
    block: ManuallyDrop<Block>,
    /// Its address was given out, so work may use it without saying so.
    exposed: AtomicBool,
    /// It is in the allocator's directory.
    pub(super) is_listed: AtomicBool,
}

impl AsRef<UseRecord> for Allocation {
    fn as_ref(&self) -> &UseRecord {
        &self.uses
    }
}

impl Allocation {
    /// The bytes at the offsets `data` of `block` are the ones that hold anything.
    pub(super) fn new(
        owner: &GpuAllocator,
        block: Block,
        data: Range<usize>,
        holds_globals: bool,
    ) -> Arc<Self> {
        let address = |offset: usize| block.address().get() + offset as u64;
        Arc::new(Self {
            uses: UseRecord::new(address(data.start)..address(data.end), holds_globals),
            batch_tag: AtomicU64::new(0),
            owner: owner.clone(),
            block: ManuallyDrop::new(block),
            exposed: AtomicBool::new(false),
            is_listed: AtomicBool::new(false),
        })
    }

    #[inline]
    pub(crate) fn block(&self) -> &Block {
        &self.block
    }

    pub(crate) fn memory(&self) -> Memory {
        self.block.object.memory()
    }

    pub(crate) fn expose(&self) {
        if !self.exposed.load(Acquire) {
            if self.memory().is_cached() {
                self.owner.all.note_untracked();
            }
            self.owner.connection().note(|| Note::Exposed(self.block.address()));
            self.exposed.store(true, Release);
        }
    }

    /// Checks that `user` may make `access`, and maps the memory there. Returns the register that
    /// it must then write for the owner to see the data, if there is one.
    pub(crate) fn admit(&self, user: &GpuAllocator, access: Access) -> Result<Option<GpuAddr>> {
        self.owner.connection().check()?;
        if !self.owner.shares_context(user) {
            return Err(error!(Invalid, "the memory belongs to a Context on another `Os`"));
        }
        if access.writes() && !self.memory().is_writable() {
            return Err(error!(Invalid, "the GPU cannot write a read-only buffer"));
        }
        if user.index == self.owner.index {
            return Ok(None);
        }
        self.block.object.map_on(user.gpu())?;
        let link = user.node().link_to(self.owner.node().node());
        let over_pcie = self.memory().is_vram() && !link.is_some_and(kfd_hal::Link::is_xgmi);
        let register = || self.owner.gpu().flush_register_for(user.connection(), user.gpu());
        (over_pcie && access.writes()).then(register).transpose()
    }

    /// Waits until no queue uses the memory.
    pub(crate) fn wait_idle(&self, timeout: Option<Duration>) -> Result<()> {
        self.owner.connection().check()?;
        let pending = self.uses.pending(self.owner.os());
        self.owner.waiter().settle(&pending, timeout, "a buffer's last use")
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is the field's last use.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        if self.owner.connection().fork_word.is_ours() {
            self.owner.all.directory.remove(self);
            let until = match *self.exposed.get_mut() {
                true => self.owner.all.timelines.all_pending(self.owner.os()),
                false => self.uses.pending(self.owner.os()),
            };
            self.owner.all.free(block, until);
        }
    }
}
