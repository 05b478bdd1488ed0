//! The driver's events for memory faults and resets.
//!
//! An auto-reset event forgets a fault that arrives while a `WAIT_EVENTS` is on its way out, and
//! these have no age to make up for that (`set_event` and `free_waiters` in `kfd_events.c`). So
//! ours are manual-reset. Nothing can reset them: once one has fired it would end every sleep at
//! once, so from then on it is polled after each sleep instead, for the faults of other GPUs.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use kfd_hal::{EventId, EventWait, GpuId, HardwareException, MemoryFault, WaitFor};

use super::connection::Connection;
use crate::error::Result;
use crate::fault::FaultKind;

pub(crate) struct FaultEvents {
    memory: EventId,
    reset: EventId,
    has_fired: AtomicBool,
}

impl FaultEvents {
    pub(crate) fn new(memory: EventId, reset: EventId) -> Self {
        Self { memory, reset, has_fired: AtomicBool::new(false) }
    }

    fn entries(&self) -> [EventWait; 2] {
        [self.memory, self.reset].map(EventWait::exception)
    }

    /// The entries with which to end the list of a sleep.
    pub(crate) fn for_sleep(&self) -> impl Iterator<Item = EventWait> {
        (!self.has_fired.load(Relaxed)).then(|| self.entries()).into_iter().flatten()
    }

    /// Reports memory faults and resets. `slept_on` is what a sleep made of [`Self::for_sleep`].
    pub(crate) fn read(
        &self,
        connection: &Connection,
        slept_on: &[EventWait],
        report: &mut dyn FnMut(GpuId, FaultKind),
    ) -> Result<()> {
        let mut entries = self.entries();
        if slept_on.is_empty() {
            connection.kfd().wait_events(&mut entries, WaitFor::Any, Some(Duration::ZERO))?;
        } else {
            entries.copy_from_slice(slept_on);
        }
        let (memory, reset) = (entries[0].memory_fault(), entries[1].hardware_exception());
        if let Some(MemoryFault { gpu, address, read_only, ecc, .. }) = memory {
            let fault = FaultKind::Memory { address, read_only };
            report(gpu, if ecc { FaultKind::Reset { ecc } } else { fault });
        }
        if let Some(HardwareException { gpu, ecc, .. }) = reset {
            report(gpu, FaultKind::Reset { ecc });
        }
        if memory.is_some() || reset.is_some() {
            self.has_fired.store(true, Relaxed);
        }
        Ok(())
    }
}
