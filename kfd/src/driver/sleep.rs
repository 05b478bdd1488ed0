//! One thread's sleep in the driver.

use alloc::vec::Vec;
use core::time::Duration;

use kfd_hal::{EventId, EventWait, GpuId, WaitFor};

use super::Driver;
use super::connection::Connection;
use super::event::Event;
use super::wakeup::Age;
use crate::error::Result;
use crate::fault::FaultKind;

/// Whoever acts on the faults that a sleep hears of.
pub(crate) trait FaultSink {
    /// A memory fault or a reset has taken this GPU from the process.
    fn gpu_lost(&self, gpu: GpuId, kind: FaultKind);

    /// A queue's error word may have changed.
    fn look_at_queues(&self);
}

/// The list for one `WAIT_EVENTS`: the caller's events, the alarm, and the two fault events.
pub(crate) struct Sleep<'a> {
    connection: &'a Connection,
    driver: &'a Driver,
    events: &'a [&'a Event],
    list: Vec<EventWait>,
}

impl<'a> Sleep<'a> {
    pub(crate) fn new(
        connection: &'a Connection,
        driver: &'a Driver,
        events: &'a [&'a Event],
    ) -> Self {
        events.iter().for_each(|event| event.sleepers().add());
        Self { connection, driver, events, list: Vec::with_capacity(events.len() + 3) }
    }

    fn signals(&self) -> impl Iterator<Item = (EventId, &'a Age)> + use<'a> {
        let events = self.events.iter().map(|event| (event.id, &event.age));
        events.chain([(self.driver.alarm, &self.driver.alarm_age)])
    }

    /// Notes the events' ages. Test the condition after this, and before [`Self::sleep`].
    pub(crate) fn arm(&mut self) {
        self.list.clear();
        self.list.extend(self.signals().map(|(id, age)| EventWait::signal(id, age.get())));
        self.list.extend(self.driver.fault_events.for_sleep());
    }

    /// Sleeps until an event fires or `limit` is over.
    pub(crate) fn sleep(&mut self, limit: Duration, faults: &dyn FaultSink) -> Result<()> {
        let alarm = self.events.len();
        let alarm_age = self.list[alarm].age();
        let fired = self.connection.kfd().wait_events(&mut self.list, WaitFor::Any, Some(limit))?;
        for ((_, age), data) in self.signals().zip(&self.list) {
            age.advance(data.age());
        }
        let report = &mut |gpu, kind| faults.gpu_lost(gpu, kind);
        let read = self.driver.fault_events.read(self.connection, &self.list[alarm + 1..], report);
        if !fired || self.list[alarm].age() != alarm_age {
            faults.look_at_queues();
        }
        read
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        self.events.iter().for_each(|event| event.sleepers().remove());
    }
}
