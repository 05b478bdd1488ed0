//! What the host does for running kernels, and who does it.
//!
//! A GPU that wants something raises the alarm, which is in every sleep. Whoever wakes polls all
//! services: any thread that waits, and with `std` the completion thread.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::cell::Cell;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};
use core::time::Duration;

use kfd_hal::Os;
use kfd_hostcall::rocm::OutputStream;

use super::waiter::Waiter;
use crate::driver::event::Event;
use crate::error::{Error, Result};
use crate::lock::Mutex;
use crate::rank::Rank;

pub(crate) trait Service: Send + Sync {
    /// Does what is waiting. One thread at a time calls it.
    fn poll(&self);

    /// Takes in what a stopped queue has left. It never waits for a GPU.
    fn salvage(&self) {}
}

/// What a service of the caller's found, in [`Fence::wait_serving`](crate::Fence::wait_serving).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polled<T> {
    /// Nothing to do.
    Idle,
    /// It did some work, so more may follow at once.
    Busy,
    /// The wait is to end, with this.
    Stop(T),
}

/// The turns of one call follow each other closely, so a poller stays awake for this long.
const EAGER: Duration = Duration::from_micros(500);
/// After that, a nap is this fraction of the time since the last work.
const NAP_FRACTION: u32 = 8;
/// The driver counts in milliseconds.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(10);

pub(crate) type Output = Arc<dyn Fn(OutputStream, &[u8]) + Send + Sync>;

const POLLING: u8 = 1;
/// Another thread woke meanwhile, perhaps for something that the poll has missed.
const ASKED: u8 = 2;

pub(crate) struct Services {
    has_any: AtomicBool,
    state: AtomicU8,
    list: Mutex<Vec<Weak<dyn Service>>>,
    output: Mutex<Option<Output>>,
}

impl Services {
    pub(super) fn new() -> Self {
        Self {
            has_any: AtomicBool::new(false),
            state: AtomicU8::new(0),
            list: Mutex::new(Rank::ServiceList, Vec::new()),
            output: Mutex::new(Rank::ServiceList, None),
        }
    }

    /// Polls `service` for as long as it lives.
    pub(crate) fn add<S: Service + 'static>(&self, os: &dyn Os, service: S) -> Arc<S> {
        let (service, mut list) = (Arc::new(service), self.list.lock(os));
        list.retain(|it| it.strong_count() != 0);
        list.push(Arc::<S>::downgrade(&service));
        self.has_any.store(true, Release);
        service
    }

    fn each(&self, os: &dyn Os, visit: fn(&dyn Service)) {
        let live: Vec<_> = self.list.lock(os).iter().filter_map(Weak::upgrade).collect();
        live.iter().for_each(|service| visit(&**service));
    }

    pub(crate) fn set_output(&self, os: &dyn Os, output: Output) {
        // Dropping the old one may run anything, so it comes after the lock.
        let old = self.output.lock(os).replace(output);
        drop(old);
    }

    pub(crate) fn print(&self, os: &dyn Os, stream: OutputStream, text: &[u8]) {
        let output = self.output.lock(os).clone();
        #[cfg(feature = "std")]
        {
            let output = output.as_deref().unwrap_or(&write_to_process);
            // The wave must be answered whatever happens.
            let _ =
                std::panic::catch_unwind(core::panic::AssertUnwindSafe(|| output(stream, text)));
        }
        #[cfg(not(feature = "std"))]
        output.into_iter().for_each(|output| output(stream, text));
    }
}

/// Not through `std::io::stdout`, whose lock a thread may hold while it waits for the kernel.
#[cfg(feature = "std")]
fn write_to_process(stream: OutputStream, text: &[u8]) {
    use std::io::{Write, stderr, stdout};
    use std::os::fd::AsFd;
    let fd = match stream {
        OutputStream::Stdout => stdout().as_fd().try_clone_to_owned(),
        OutputStream::Stderr => stderr().as_fd().try_clone_to_owned(),
    };
    // As with C's `printf`, a closed stream is no reason to stop.
    let _ = fd.and_then(|fd| std::fs::File::from(fd).write_all(text));
}

impl Waiter {
    /// Polls every service, unless another thread is doing so.
    pub(crate) fn serve(&self) {
        let Services { has_any, state, .. } = &self.services;
        if !has_any.load(Acquire) {
            return;
        }
        let enter = |state| Some(if state == 0 { POLLING } else { state | ASKED });
        if state.fetch_update(AcqRel, Acquire, enter) == Ok(0) {
            self.services.each(self.os(), |service| service.poll());
            // Polling again here could keep this thread past its deadline.
            if state.swap(0, AcqRel) & ASKED != 0 {
                self.driver.raise_alarm(&self.connection);
            }
        }
    }

    /// Waits for `done`, while polling a service whose kernel raises no alarm.
    pub(crate) fn wait_serving<T>(
        &self,
        events: &[&Event],
        service: &mut dyn FnMut() -> Polled<T>,
        done: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<Option<T>> {
        let (os, nap, mut stop) = (self.os(), Cell::new(Duration::ZERO), None);
        let mut last_work = os.now();
        self.wait_paced(events, (None, "a fence"), &|| nap.get(), &mut || {
            // Short naps are taken here, but the driver is asked for faults between them too.
            let mut since = None;
            loop {
                // The last poll comes after the kernel's end.
                let outcome = done();
                let (polled, now) = (service(), os.now());
                match polled {
                    Polled::Idle => {}
                    Polled::Busy => last_work = now,
                    Polled::Stop(value) => stop = Some(value),
                }
                if stop.is_some() || outcome? {
                    return Ok(true);
                }
                let idle = now.saturating_sub(last_work);
                let wanted = LONGEST_NAP.min(idle / NAP_FRACTION);
                nap.set(if wanted < SHORTEST_SLEEP { Duration::ZERO } else { wanted });
                if wanted >= SHORTEST_SLEEP || now >= *since.get_or_insert(now) + LONGEST_NAP {
                    return Ok(false);
                } else if idle >= EAGER {
                    os.futex_wait(&AtomicU32::new(0), 0, Some(wanted));
                } else if !idle.is_zero() {
                    #[cfg(feature = "std")]
                    std::thread::yield_now();
                }
            }
        })?;
        Ok(stop)
    }

    /// For whoever is about to report `error`, which may be a fault.
    pub(crate) fn salvage(&self, error: &Error) {
        if error.fault().is_some() {
            self.services.each(self.os(), |service| service.salvage());
        }
    }
}
