//! A block of memory with the record of its uses.

use alloc::sync::Arc;
use core::mem::ManuallyDrop;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};
use core::time::Duration;

use super::heap::Block;
use super::mapped::Mapped;
use crate::error::error;
use crate::process::Process;
use crate::sync::uses::{Access, Uses};
use crate::{Device, Memory, Result};

/// What buffers, signals, code, scratch and batches are made of. Dropping it defers the free.
pub(crate) struct Allocation {
    pub(crate) uses: Uses,
    /// Where and how the batch that last named it keeps it; 0 for none.
    pub(crate) batch_tag: AtomicU64,
    pub(crate) device: Device,
    block: ManuallyDrop<Block>,
    /// Its address was given out, so work may use it without saying so.
    exposed: AtomicBool,
}

impl Allocation {
    pub(crate) fn new(device: &Device, bytes: usize, memory: Memory) -> Result<Arc<Self>> {
        let block = device.process()?.allocate_block(device.index(), bytes, memory)?;
        Ok(Self::of(device, block))
    }

    pub(crate) fn of(device: &Device, block: Block) -> Arc<Self> {
        Arc::new(Self {
            uses: Uses::default(),
            batch_tag: AtomicU64::new(0),
            device: device.clone(),
            block: ManuallyDrop::new(block),
            exposed: AtomicBool::new(false),
        })
    }

    #[inline]
    pub(crate) fn block(&self) -> &Block {
        &self.block
    }

    pub(crate) fn memory(&self) -> Memory {
        self.block.object.memory()
    }

    /// Where the host reaches the byte at GPU address `address`, if it can.
    pub(crate) fn host(&self, address: u64) -> Option<Mapped> {
        self.block.object.host(address)
    }

    pub(crate) fn expose(&self) {
        self.exposed.store(true, Relaxed);
    }

    /// Checks that GPU `gpu` of `process` may make `access`, and maps the memory there.
    pub(crate) fn admit(&self, process: &Process, gpu: usize, access: Access) -> Result<()> {
        if !core::ptr::eq(self.device.process()?, process) {
            return Err(error!(Invalid, "the memory belongs to a Context on another `Os`"));
        }
        if access == Access::Write && !self.memory().is_writable() {
            return Err(error!(Invalid, "the GPU cannot write a read-only buffer"));
        }
        self.block.object.map_on(process.gpu(gpu))
    }

    /// Waits until no queue uses the memory.
    pub(crate) fn wait_idle(&self, timeout: Option<Duration>) -> Result<()> {
        let process = self.device.process()?;
        process.settle(&self.uses.pending(process.os()), timeout, "a buffer's last use")
    }

    /// Fails if the latest write was cut short.
    pub(crate) fn check_intact(&self) -> Result<()> {
        let process = self.device.process()?;
        let writes = self.uses.doubtful_writes(process.os());
        writes.iter().try_for_each(|write| process.outcome(&write.timeline, write.value))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is the field's last use.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        if let Ok(process) = self.device.process() {
            let until = match *self.exposed.get_mut() {
                true => process.all_pending(),
                false => self.uses.pending(process.os()),
            };
            process.free_block(block, until);
        }
    }
}
