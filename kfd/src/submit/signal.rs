//! A signal's word, and the rule that keeps 32-bit waits honest.
//!
//! Copy engines and GFX9 compare 32 bits. Such a wait and a value of 2^32 or more must not meet, so
//! whichever comes second is refused while the signal is in use.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::driver::event::Event;
use crate::driver::memory_kind::Memory;
use crate::error::{Result, error};
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;

pub(crate) struct SignalState {
    pub(crate) region: Region,
    pub(crate) event: Arc<Event>,
    /// A queue has been given a 32-bit wait for it.
    pub(super) has_narrow_wait: AtomicBool,
    /// A queue has been given an update that takes it to 2^32 or more.
    pub(super) has_wide_update: AtomicBool,
}

pub(super) fn is_wide(value: u64) -> bool {
    value > u32::MAX.into()
}

impl SignalState {
    pub(crate) fn new(gpu: &GpuAllocator, initial: u64) -> Result<Self> {
        gpu.connection().check()?;
        let event = gpu.waiter().signal_event()?;
        let region = Region { ordered: false, ..Region::allocate(gpu, 1, 8, Memory::MAILBOX)? };
        let signal =
            Self { region, event, has_narrow_wait: false.into(), has_wide_update: false.into() };
        signal.word()?.store(initial, SeqCst);
        Ok(signal)
    }

    pub(crate) fn gpu(&self) -> &GpuAllocator {
        &self.region.allocation.owner
    }

    pub(crate) fn word(&self) -> Result<&AtomicU64> {
        self.gpu().connection().check()?;
        // SAFETY: the block is aligned, host-visible, and mapped in this process while `self` lives.
        Ok(unsafe { self.region.allocation.block().start().atomic_u64() })
    }

    fn is_pending(&self, flag: &AtomicBool) -> bool {
        flag.load(SeqCst) && self.region.allocation.uses.is_in_use(self.gpu().os())
    }

    /// Fails if a queue might not see `value` as it is.
    pub(crate) fn check_value(&self, value: u64) -> Result<()> {
        if is_wide(value) && self.is_pending(&self.has_narrow_wait) {
            return Err(error!(
                Unsupported,
                "the signal cannot become {value:#x}: a queue that compares only 32 bits may be \
                 waiting for it"
            ));
        }
        Ok(())
    }

    pub(super) fn check_narrow_wait(&self) -> Result<()> {
        if is_wide(self.word()?.load(SeqCst)) || self.is_pending(&self.has_wide_update) {
            return Err(error!(
                Unsupported,
                "this queue compares only 32 bits, and the signal is or will be 2^32 or more; wait \
                 on the host, or on a compute queue of GFX10 or later"
            ));
        }
        Ok(())
    }
}
