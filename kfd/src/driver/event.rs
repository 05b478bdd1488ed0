//! The driver's signal events, on which threads sleep.

use kfd_abi::GpuAddr;
use kfd_hal::{EventId, EventKind, EventReset};

use super::Driver;
use super::connection::Connection;
use super::heap::Block;
use super::wakeup::{Age, Sleepers};
use crate::error::Result;

/// An auto-reset signal event. It only says "look again": the truth is in memory.
pub(crate) struct Event {
    connection: Connection,
    pub(crate) id: EventId,
    /// Its word in the event page, which a GPU writes before it interrupts.
    pub(crate) slot: GpuAddr,
    pub(crate) age: Age,
    sleepers: Sleepers,
    /// Holds the count of sleepers instead, where a GPU is to read it.
    shared: Option<Block>,
}

impl Event {
    pub(crate) fn new(connection: &Connection, driver: &Driver) -> Result<Self> {
        let id = connection.kfd().create_event(EventKind::Signal, EventReset::Auto)?;
        Ok(Self {
            connection: connection.clone(),
            id,
            slot: driver.slot_of(id),
            age: Age::new(),
            sleepers: Sleepers::default(),
            shared: None,
        })
    }

    /// Counts the sleepers in `block`, which is coherent host memory.
    pub(crate) fn shared_in(mut self, block: Block) -> Self {
        // SAFETY: the block is mapped, and nobody else has it yet.
        unsafe { block.start().write(&0u32.to_ne_bytes()) };
        self.shared = Some(block);
        self
    }

    /// Where a GPU finds the count of sleepers, if it can.
    pub(crate) fn sleepers_address(&self) -> Option<GpuAddr> {
        self.shared.as_ref().map(Block::address)
    }

    /// It is not for a forked child.
    pub(crate) fn sleepers(&self) -> &Sleepers {
        // SAFETY: the count is one atomic word, for which the block is aligned and stays mapped.
        self.shared.as_ref().map_or(&self.sleepers, |block| unsafe { &*block.start().as_ptr() })
    }

    /// Call after a store that a sleeper may be waiting for.
    pub(crate) fn wake_sleepers(&self) -> Result<()> {
        if self.sleepers().any() {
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
