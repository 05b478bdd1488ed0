//! The driver's signal events, on which threads sleep.

use kfd_abi::GpuAddr;
use kfd_hal::{EventId, EventKind, EventReset};

use super::Driver;
use super::connection::Connection;
use super::wakeup::{Age, Sleepers};
use crate::error::Result;

/// An auto-reset signal event. It only says "look again": the truth is in memory.
pub(crate) struct Event {
    connection: Connection,
    pub(crate) id: EventId,
    /// Its word in the event page, which a GPU writes before it interrupts.
    pub(crate) slot: GpuAddr,
    pub(crate) age: Age,
    pub(crate) sleepers: Sleepers,
}

impl Event {
    pub(crate) fn new(connection: &Connection, driver: &Driver) -> Result<Self> {
        let id = connection.kfd().create_event(EventKind::Signal, EventReset::Auto)?;
        // An event's id is the index of its slot.
        let slot = driver.event_page.wrapping_add(u64::from(id.0) * size_of::<u64>() as u64);
        Ok(Self {
            connection: connection.clone(),
            id,
            slot,
            age: Age::new(),
            sleepers: Sleepers::default(),
        })
    }

    /// Call after a store that a sleeper may be waiting for.
    pub(crate) fn wake_sleepers(&self) -> Result<()> {
        if self.sleepers.any() {
            self.connection.kfd().set_event(self.id)?;
        }
        Ok(())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and whoever sleeps on it or raises it holds it.
        self.connection
            .release(&mut || unsafe { self.connection.kfd().destroy_event(self.id) }.is_ok());
    }
}
