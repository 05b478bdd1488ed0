//! State that every `Context` of a process shares.
//!
//! The driver lets a process do some things only once, so [`Driver`] lives as long as the `Os`.
//! [`Process`] holds the pools and caches, and goes when the last handle does.

pub(crate) mod driver;
pub(crate) mod fault_events;
pub(crate) mod faults;
pub(crate) mod link;
pub(crate) mod startup;

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Release;
use core::sync::atomic::{AtomicBool, AtomicU64};

use kfd_hal::Os;

use self::driver::{Driver, Gpu};
use self::faults::Ledger;
use self::link::Link;
use crate::code::symbols::CodeMap;
use crate::device::{DeviceState, NO_TIMEOUT};
use crate::lock::Mutex;
use crate::memory::reclaim::Pools;
use crate::sync::event::Event;
use crate::sync::timeline::{Point, Timeline};
use crate::{Memory, Result};

/// Events that all signals share. More would only save some needless wake-ups.
const SIGNAL_EVENTS: usize = 8;

#[derive(Default)]
struct Timelines {
    all: Vec<Arc<Timeline>>,
    idle: Vec<IdleTimeline>,
}

/// A use record's pass for a timeline implies that the memory is mapped on its GPU, and that its
/// queue has waited for the other users. Both must hold for the next queue too.
struct IdleTimeline {
    timeline: Arc<Timeline>,
    gpu: usize,
    /// What the last queue had yet to wait for when it went.
    unmet: Vec<Point>,
}

#[derive(Default)]
struct SignalEvents {
    events: Vec<Arc<Event>>,
    next: usize,
}

/// Locks are taken in the order: a device's transfer queue, `ledger`, a use record, a batch's
/// record, `pools`, a driver allocation. The others are held alone or last.
pub(crate) struct Process {
    pub(crate) driver: Arc<Driver>,
    pub(crate) pools: Mutex<Pools>,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) code: Mutex<CodeMap>,
    pub(crate) devices: Mutex<Box<[Weak<DeviceState>]>>,
    /// Each device's, in nanoseconds. They outlast the handles to it.
    pub(crate) timeouts: Box<[AtomicU64]>,
    /// Whether each device's mover may use a copy engine.
    pub(crate) sdma_transfers: Box<[AtomicBool]>,
    timelines: Mutex<Timelines>,
    signal_events: Mutex<SignalEvents>,
    pub(crate) fault_count: AtomicU64,
    /// Some timeline has lost work, by a fault or an abort.
    pub(crate) has_losses: AtomicBool,
    #[cfg(feature = "std")]
    pub(crate) reactor: crate::completion::reactor::Handle,
    // Last: it keeps the `Os` alive for the fields above.
    pub(crate) link: Link,
}

impl Process {
    fn new(link: Link, driver: Arc<Driver>) -> Self {
        Self {
            devices: Mutex::new(driver.gpus.iter().map(|_| Weak::new()).collect()),
            timeouts: driver.gpus.iter().map(|_| AtomicU64::new(NO_TIMEOUT)).collect(),
            sdma_transfers: driver.gpus.iter().map(|_| AtomicBool::new(true)).collect(),
            driver,
            pools: Mutex::default(),
            ledger: Mutex::default(),
            code: Mutex::default(),
            timelines: Mutex::default(),
            signal_events: Mutex::default(),
            fault_count: AtomicU64::new(0),
            has_losses: AtomicBool::new(false),
            #[cfg(feature = "std")]
            reactor: Default::default(),
            link,
        }
    }

    #[inline]
    pub(crate) fn os(&self) -> &dyn Os {
        &*self.link.os
    }

    #[inline]
    pub(crate) fn gpu(&self, index: usize) -> &Gpu {
        &self.driver.gpus[index]
    }

    pub(crate) fn new_event(&self) -> Result<Event> {
        Event::new(&self.link, self.driver.event_page)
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

    /// A timeline with nothing pending, for a new queue on `gpu`.
    pub(crate) fn take_timeline(&self, gpu: usize) -> Result<Arc<Timeline>> {
        let mut timelines = self.timelines.lock(self.os());
        let fits =
            |idle: &IdleTimeline| idle.gpu == gpu && idle.unmet.iter().all(Point::is_settled);
        if let Some(index) = timelines.idle.iter().position(fits) {
            return Ok(timelines.idle.swap_remove(index).timeline);
        }
        drop(timelines);
        let event = self.new_event()?;
        let words = self.allocate_block(gpu, Timeline::BYTES, Memory::MAILBOX)?;
        let all = &mut self.timelines.lock(self.os()).all;
        let timeline = Arc::new(Timeline::new(words, event, all.len()));
        all.push(timeline.clone());
        Ok(timeline)
    }

    pub(crate) fn return_timeline(&self, gpu: usize, timeline: Arc<Timeline>, unmet: Vec<Point>) {
        self.timelines.lock(self.os()).idle.push(IdleTimeline { timeline, gpu, unmet });
    }

    /// Makes every queue invalidate its instruction caches before its next submission.
    pub(crate) fn announce_code(&self) {
        let timelines = self.timelines.lock(self.os());
        timelines.all.iter().for_each(|timeline| timeline.attention.store(true, Release));
    }

    /// The latest submission of every queue that has unfinished work.
    pub(crate) fn all_pending(&self) -> Vec<Point> {
        let timelines = self.timelines.lock(self.os());
        let latest = timelines.all.iter().map(|timeline| Point::at_most(timeline, u64::MAX));
        latest.filter(|point| !point.is_settled()).collect()
    }
}
