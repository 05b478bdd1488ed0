//! The driver's signal events, on which threads sleep.

use core::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};

use kfd_abi::GpuAddr;
use kfd_hal::{EventId, EventKind, EventReset, EventWait};

use crate::Result;
use crate::process::link::Link;

/// The latest age of an event that any thread has seen.
///
/// The driver counts an event's signals, and a wait that names an older count returns at once.
/// So a thread that reads the age, *then* tests its condition, then waits, cannot miss a signal.
pub(crate) struct Age(AtomicU64);

impl Age {
    pub(crate) const fn new() -> Self {
        Self(AtomicU64::new(EventWait::FIRST_AGE))
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    pub(crate) fn advance(&self, seen: u64) {
        self.0.fetch_max(seen, AcqRel);
    }
}

/// An auto-reset signal event. It only says "look again": the truth is in memory.
pub(crate) struct Event {
    link: Link,
    pub(crate) id: EventId,
    /// Its word in the event page, which a GPU writes before it interrupts.
    pub(crate) slot: GpuAddr,
    pub(crate) age: Age,
    sleepers: AtomicU32,
}

impl Event {
    pub(crate) fn new(link: &Link, event_page: GpuAddr) -> Result<Self> {
        let id = link.kfd().create_event(EventKind::Signal, EventReset::Auto)?;
        // An event's id is the index of its slot.
        let slot = event_page.wrapping_add(u64::from(id.0) * size_of::<u64>() as u64);
        Ok(Self { link: link.clone(), id, slot, age: Age::new(), sleepers: AtomicU32::new(0) })
    }

    /// Announces a thread that will test its condition and then sleep here.
    pub(crate) fn add_sleeper(&self) {
        self.sleepers.fetch_add(1, SeqCst);
        // Pairs with `wake_sleepers`: either it sees us, or we see what it stored.
        fence(SeqCst);
    }

    pub(crate) fn remove_sleeper(&self) {
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Call after a sequentially consistent store that a sleeper may be waiting for.
    pub(crate) fn wake_sleepers(&self) -> Result<()> {
        if self.sleepers.load(SeqCst) != 0 {
            self.link.kfd().set_event(self.id)?;
        }
        Ok(())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and whoever sleeps on it or raises it holds it.
        self.link.release(&mut || unsafe { self.link.kfd().destroy_event(self.id) }.is_ok());
    }
}
