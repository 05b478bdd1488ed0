//! What the host does for running kernels, and who does it.
//!
//! A GPU that wants something raises the alarm, which is in every sleep. Whoever wakes polls all
//! services: any thread that waits, and with `std` the completion thread.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicU8};

use kfd_hal::Os;
use kfd_hostcall::rocm::OutputStream;

use super::waiter::Waiter;
use crate::lock::Mutex;
use crate::rank::Rank;

pub(crate) trait Service: Send + Sync {
    /// Does what is waiting. One thread at a time calls it.
    fn poll(&self);

    /// Takes in what a stopped queue has left. It never waits for a GPU.
    fn salvage(&self) {}
}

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

    /// For whoever is about to report a fault.
    pub(crate) fn salvage(&self) {
        self.services.each(self.os(), |service| service.salvage());
    }
}
