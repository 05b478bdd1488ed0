//! The one loop in which the runtime blocks.

use alloc::vec::Vec;
use core::time::Duration;

use kfd_hal::{EventId, EventWait, WaitFor};

use super::event::Event;
use super::timeline::Point;
use super::wakeup::Age;
use crate::Result;
use crate::error::error;
use crate::process::Process;

/// A short kernel ends sooner than an interrupt can wake a thread.
const SPIN: Duration = Duration::from_micros(30);
/// The driver drops interrupts when its buffer is full, and kernels raise none.
pub(crate) const RECHECK: Duration = Duration::from_millis(100);

/// The list for one `WAIT_EVENTS`: the caller's events, the alarm, and the two fault events.
pub(crate) struct Sleep<'a> {
    process: &'a Process,
    events: &'a [&'a Event],
    list: Vec<EventWait>,
}

impl<'a> Sleep<'a> {
    pub(crate) fn new(process: &'a Process, events: &'a [&'a Event]) -> Self {
        events.iter().for_each(|event| event.sleepers.add());
        Self { process, events, list: Vec::with_capacity(events.len() + 3) }
    }

    fn signals(&self) -> impl Iterator<Item = (EventId, &'a Age)> + use<'a> {
        let driver = &*self.process.driver;
        let events = self.events.iter().map(|event| (event.id, &event.age));
        events.chain([(driver.alarm, &driver.alarm_age)])
    }

    /// Notes the events' ages. Test the condition after this, and before [`Self::sleep`].
    pub(crate) fn arm(&mut self) {
        let driver = &self.process.driver;
        self.list.clear();
        self.list.extend(self.signals().map(|(id, age)| EventWait::signal(id, age.get())));
        self.list.extend(driver.fault_events.for_sleep());
    }

    /// Sleeps until an event fires or `limit` is over, and latches any fault.
    pub(crate) fn sleep(&mut self, limit: Duration) -> Result<()> {
        let process = self.process;
        let alarm_age = self.list[self.events.len()].age();
        let fired = process.link.kfd().wait_events(&mut self.list, WaitFor::Any, Some(limit))?;
        for ((_, age), data) in self.signals().zip(&self.list) {
            age.advance(data.age());
        }
        let alarm = self.events.len();
        let read = process.read_fault_events(&self.list[alarm + 1..]);
        if !fired || self.list[alarm].age() != alarm_age {
            process.latch_queue_faults();
        }
        read
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        self.events.iter().for_each(|event| event.sleepers.remove());
    }
}

impl Process {
    /// Blocks until `done` says so or fails. `events` are those that fire when its answer may
    /// have changed. A zero timeout still asks the driver for faults once.
    pub(crate) fn wait(
        &self,
        events: &[&Event],
        timeout: Option<Duration>,
        what: &'static str,
        done: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<()> {
        self.link.check()?;
        if done()? {
            return Ok(());
        }
        let started = self.os().now();
        let elapsed = || self.os().now().saturating_sub(started);
        let spin = timeout.map_or(SPIN, |timeout| timeout.min(SPIN));
        while elapsed() < spin {
            (0..32).for_each(|_| core::hint::spin_loop());
            if done()? {
                return Ok(());
            }
        }
        let mut sleep = Sleep::new(self, events);
        let mut expired = false;
        loop {
            sleep.arm();
            if done()? {
                return Ok(());
            }
            if let Some(after) = timeout.filter(|_| expired) {
                let ms = u64::try_from(after.as_millis()).unwrap_or(u64::MAX);
                return Err(error!(Timeout, "timed out after {ms} ms of waiting for {what}"));
            }
            let left = timeout.map_or(RECHECK, |timeout| timeout.saturating_sub(elapsed()));
            expired = left.is_zero();
            sleep.sleep(left.min(RECHECK))?;
        }
    }

    /// Blocks until the GPU is done with every point, whether it finished them or lost them.
    pub(crate) fn settle(
        &self,
        points: &[Point],
        timeout: Option<Duration>,
        what: &'static str,
    ) -> Result<()> {
        let events: Vec<&Event> = points.iter().map(|point| &*point.timeline.event).collect();
        self.wait(&events, timeout, what, &mut || Ok(points.iter().all(Point::is_settled)))
    }
}
