//! The host's copies into and out of buffers.
//!
//! Invariants:
//! - A copy first waits for every use so far, and is complete when it returns.
//! - The host stores to VRAM only where it can then flush the HDP, and never loads from it.
//! - Bytes that a fault has spoilt are never read.
//!
//! Locks: `TransferQueue`, which is held while waiting for the GPU; and `HostAccess`.

mod queue;

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};
use core::time::Duration;

use self::queue::TransferQueue;
use crate::driver::mapped::Mapped;
use crate::error::Result;
use crate::lock::Mutex;
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::rank::Rank;
use crate::submit::channel::write_back_stopped;

const NO_TIMEOUT: u64 = u64::MAX;

/// One GPU's settings, which outlast the handles to it.
pub(crate) struct Settings {
    timeout_nanos: AtomicU64,
    may_use_sdma: AtomicBool,
    pub(crate) prefers_aql: AtomicBool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout_nanos: NO_TIMEOUT.into(),
            may_use_sdma: true.into(),
            prefers_aql: false.into(),
        }
    }
}

/// Copies for one GPU's buffers.
pub(crate) struct Transfers {
    /// Made on first use.
    queue: Mutex<Option<TransferQueue>>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) gpu: GpuAllocator,
}

impl Transfers {
    pub(crate) fn new(gpu: GpuAllocator, settings: Arc<Settings>) -> Self {
        Self { queue: Mutex::new(Rank::TransferQueue, None), settings, gpu }
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        let nanos = self.settings.timeout_nanos.load(Relaxed);
        (nanos != NO_TIMEOUT).then(|| Duration::from_nanos(nanos))
    }

    pub(crate) fn set_timeout(&self, timeout: Option<Duration>) {
        let nanos = timeout.and_then(|timeout| timeout.as_nanos().try_into().ok());
        self.settings.timeout_nanos.store(nanos.unwrap_or(NO_TIMEOUT), Relaxed);
    }

    pub(crate) fn allow_sdma(&self, allowed: bool) {
        if self.settings.may_use_sdma.swap(allowed, Relaxed) != allowed {
            self.release_queue();
        }
    }

    /// Frees the queue, and returns whether there was one.
    pub(crate) fn release_queue(&self) -> bool {
        self.gpu.connection().fork_word.is_ours() && self.queue.lock(self.gpu.os()).take().is_some()
    }

    /// Waits until no GPU will write the region any more.
    fn wait_idle(&self, region: &Region) -> Result<()> {
        region.allocation.wait_idle(self.timeout())?;
        write_back_stopped(&self.gpu, self.timeout())
    }

    /// Runs `work` on an idle queue, and waits for what it submits.
    fn with_queue(&self, work: &mut dyn FnMut(&mut TransferQueue) -> Result<()>) -> Result<()> {
        let mut queue = self.queue.lock(self.gpu.os());
        queue.take_if(|queue| queue.channel.check().is_err());
        let queue = match &mut *queue {
            Some(queue) => queue,
            none => none
                .insert(TransferQueue::new(&self.gpu, self.settings.may_use_sdma.load(Relaxed))?),
        };
        queue.channel.timeout = self.timeout();
        queue.finish()?;
        work(queue)?;
        queue.finish()
    }

    /// Waits for the GPU, then calls `direct` with the host's address if stores there reach the
    /// memory, and `staged` if not.
    fn overwrite(
        &self,
        region: &Region,
        direct: &dyn Fn(Mapped),
        staged: &mut dyn FnMut(&mut TransferQueue) -> Result<()>,
    ) -> Result<()> {
        self.wait_idle(region)?;
        if region.bytes == 0 {
            return Ok(());
        }
        let is_vram = region.allocation.memory().is_vram();
        let flush = match region.host() {
            Some(_) if is_vram => self.gpu.gpu().flush_register(self.gpu.connection())?,
            _ => None,
        };
        let Some(host) = region.host().filter(|_| !is_vram || flush.is_some()) else {
            return self.with_queue(staged);
        };
        let alone = region.allocation.block().object.host_access.lock(self.gpu.os());
        direct(host);
        if let Some(register) = flush {
            register.flush();
            // The store only asks for the flush. A read pushes it out, as in the driver's
            // `amdgpu_hdp_generic_flush`, before another GPU's doorbell can overtake it.
            // SAFETY: the region is mapped and not empty, and the lock keeps other threads out.
            unsafe { host.add(region.bytes - 1).as_ptr::<u8>().read_volatile() };
        }
        drop(alone);
        region.repair();
        Ok(())
    }

    /// `data` is as long as the region.
    pub(crate) fn write(&self, region: &Region, data: &[u8]) -> Result<()> {
        assert_eq!(data.len(), region.bytes);
        // SAFETY: the region is mapped, and `overwrite` keeps other threads out.
        let direct = |host: Mapped| unsafe { host.write_racing(data) };
        self.overwrite(region, &direct, &mut |queue| queue.write(region, data))
    }

    /// Only for a new allocation.
    pub(crate) fn zero(&self, region: &Region) -> Result<()> {
        // SAFETY: the region is mapped, and nobody else has it yet.
        let direct = |host: Mapped| unsafe { host.as_ptr::<u8>().write_bytes(0, region.bytes) };
        self.overwrite(region, &direct, &mut |queue| queue.zero(region))
    }

    /// `data` is as long as the region.
    pub(crate) fn read(&self, region: &Region, data: &mut [u8]) -> Result<()> {
        assert_eq!(data.len(), region.bytes);
        self.wait_idle(region)?;
        region.check_intact()?;
        // The CPU reads VRAM uncached, and through a cache of the GPU's that we cannot invalidate.
        match region.host().filter(|_| !region.allocation.memory().is_vram()) {
            _ if data.is_empty() => Ok(()),
            Some(host) => {
                let _alone = region.allocation.block().object.host_access.lock(self.gpu.os());
                // SAFETY: the region is mapped, and the lock keeps other threads out.
                unsafe { host.read_racing(data) };
                Ok(())
            }
            None => self.with_queue(&mut |queue| queue.read(region, data)),
        }
    }
}
