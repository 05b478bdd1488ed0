//! The one loop in which the runtime blocks.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::any::Any;
use core::time::Duration;

use kfd_hal::Os;

use super::fault_log::FaultLog;
use super::services::Services;
use super::timeline::Point;
use crate::driver::Driver;
use crate::driver::connection::Connection;
use crate::driver::event::Event;
use crate::driver::sleep::Sleep;
use crate::error::{Result, error};
use crate::lock::Mutex;
use crate::rank::Rank;

/// A short kernel ends sooner than an interrupt can wake a thread.
const SPIN: Duration = Duration::from_micros(30);
/// The driver drops interrupts when its buffer is full, and kernels raise none.
pub(crate) const RECHECK: Duration = Duration::from_millis(100);
/// How often to look when no event will tell.
const POLL: Duration = Duration::from_millis(1);
/// Events that all signals share. More would only save some needless wake-ups.
const SIGNAL_EVENTS: usize = 8;

#[derive(Default)]
struct SignalEvents {
    events: Vec<Arc<Event>>,
    next: usize,
}

/// All that a thread needs in order to sleep, and to hear of faults meanwhile.
pub(crate) struct Waiter {
    pub(crate) faults: FaultLog,
    pub(crate) services: Services,
    /// The log of the timeline that is being recorded. Its type belongs to a later layer.
    pub(crate) recorder: Mutex<Option<Weak<dyn Any + Send + Sync>>>,
    signal_events: Mutex<SignalEvents>,
    pub(crate) driver: Arc<Driver>,
    pub(crate) connection: Connection,
}

impl Waiter {
    pub(crate) fn new(connection: Connection, driver: Arc<Driver>) -> Self {
        let faults = FaultLog::new(connection.clone(), driver.clone());
        let signal_events = Mutex::new(Rank::SignalEvents, SignalEvents::default());
        let (services, recorder) = (Services::new(), Mutex::new(Rank::Recorder, None));
        Self { faults, services, recorder, signal_events, driver, connection }
    }

    #[inline]
    pub(crate) fn os(&self) -> &dyn Os {
        self.connection.os()
    }

    pub(crate) fn new_event(&self) -> Result<Event> {
        Event::new(&self.connection, &self.driver)
    }

    /// The event for a new signal.
    pub(crate) fn signal_event(&self) -> Result<Arc<Event>> {
        let mut pool = self.signal_events.lock(self.os());
        while pool.events.len() < SIGNAL_EVENTS {
            pool.events.push(Arc::new(self.new_event()?));
        }
        pool.next = (pool.next + 1) % SIGNAL_EVENTS;
        Ok(pool.events[pool.next].clone())
    }

    /// Blocks until `done` says so or fails. `events` are those that fire when its answer may
    /// have changed; with none, it polls. A zero timeout still asks the driver for faults once.
    pub(crate) fn wait(
        &self,
        events: &[&Event],
        timeout: Option<Duration>,
        what: &'static str,
        done: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<()> {
        let recheck = if events.is_empty() { POLL } else { RECHECK };
        self.wait_paced(events, (timeout, what), &|| recheck, done)
    }

    /// [`Self::wait`], with sleeps no longer than `nap` says each time.
    pub(crate) fn wait_paced(
        &self,
        events: &[&Event],
        (timeout, what): (Option<Duration>, &'static str),
        nap: &dyn Fn() -> Duration,
        done: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<()> {
        self.connection.check()?;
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
        let mut sleep = Sleep::new(&self.connection, &self.driver, events);
        let mut expired = false;
        loop {
            sleep.arm();
            self.serve();
            if done()? {
                return Ok(());
            }
            if let Some(after) = timeout.filter(|_| expired) {
                let ms = u64::try_from(after.as_millis()).unwrap_or(u64::MAX);
                return Err(error!(Timeout, "timed out after {ms} ms of waiting for {what}"));
            }
            let left = timeout.map_or(RECHECK, |timeout| timeout.saturating_sub(elapsed()));
            expired = left.is_zero();
            sleep.sleep(left.min(nap()), &self.faults)?;
        }
    }

    /// Blocks until the GPU is done with every point, whether it finished them or lost them.
    pub(crate) fn settle(
        &self,
        points: &[Point],
        timeout: Option<Duration>,
        what: &'static str,
    ) -> Result<()> {
        points.iter().try_for_each(|point| point.timeline.check_flushed(point.value))?;
        let events: Vec<&Event> =
            points.iter().map(|point| &*point.timeline.counter.event).collect();
        self.wait(&events, timeout, what, &mut || Ok(points.iter().all(Point::is_settled)))
    }
}
