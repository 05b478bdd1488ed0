//! Everything that asks the driver for something, and the owners of what it hands out.
//!
//! Invariants:
//! - No other layer makes a request of `/dev/kfd`.
//! - Each owner holds a [`Connection`] and frees itself when dropped, except in a forked child. It
//!   never waits: whoever drops it knows that no GPU uses it any more.
//! - A GPU address is reserved in the host's address space too, lies within the GPUs' limits, and
//!   has an unmapped page on either side, unless the caller chose the address.
//! - What the driver grants once for each process is in [`Driver`], and is never given back.
//!
//! Locks: `Startup`, `Gpu`, `Pieces`, `Mappings`, `HostAccess`.

pub(crate) mod connection;
pub(crate) mod event;
mod fault_events;
pub(crate) mod gpu;
pub(crate) mod heap;
pub(crate) mod mapped;
pub(crate) mod memory_kind;
pub(crate) mod object;
pub(crate) mod queue;
pub(crate) mod reservation;
pub(crate) mod sleep;
pub(crate) mod startup;
pub(crate) mod svm;
mod trap_code;
pub(crate) mod wakeup;

use alloc::boxed::Box;
use core::sync::atomic::AtomicBool;

use kfd_abi::GpuAddr;
use kfd_hal::{EventId, SkippedNode, Version};

use self::connection::Connection;
use self::fault_events::FaultEvents;
use self::gpu::Gpu;
use self::wakeup::Age;

/// It holds no `Os`, because the `Os` holds it.
pub(crate) struct Driver {
    pub(crate) version: Version,
    pub(crate) gpus: Box<[Gpu]>,
    pub(crate) skipped: Box<[SkippedNode]>,
    pub(crate) xnack: AtomicBool,
    /// GPUs may reach cached memory that no use record covers. SVM settings outlast every handle.
    pub(crate) has_untracked: AtomicBool,
    event_page: GpuAddr,
    /// In every wait. The driver sets it when a queue fails, a GPU when it wants a service, and we
    /// when a fault is latched.
    alarm: EventId,
    pub(crate) alarm_age: Age,
    fault_events: FaultEvents,
}

impl Driver {
    /// What a GPU needs in order to raise the alarm: its word in the event page, and its id.
    pub(crate) fn alarm(&self) -> (GpuAddr, EventId) {
        (self.slot_of(self.alarm), self.alarm)
    }

    /// An event's id is the index of its word.
    fn slot_of(&self, event: EventId) -> GpuAddr {
        self.event_page.wrapping_add(u64::from(event.0) * size_of::<u64>() as u64)
    }

    /// Wakes every sleeper of the process. If that fails, they look again within 100 ms.
    pub(crate) fn raise_alarm(&self, connection: &Connection) {
        let _ = connection.kfd().set_event(self.alarm);
    }
}
