//! Points on a queue's timeline.

use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;

use super::process::Process;
use crate::sync::timeline::{Point, Timeline};
use crate::{Polled, Result};

/// What one queue's fences have in common.
pub(super) struct FenceSource {
    pub(super) process: Arc<Process>,
    pub(super) timeline: Arc<Timeline>,
}

/// The end of one submission, and of everything before it on its queue.
///
/// A fence is a small value that costs no system call, and it outlives its queue. Dropping it
/// neither waits nor cancels. With the `std` feature it can be awaited.
#[derive(Clone)]
pub struct Fence {
    pub(super) source: Arc<FenceSource>,
    pub(super) value: u64,
}

impl Fence {
    /// Its place on the queue's timeline. Later submissions have higher values.
    pub fn value(&self) -> u64 {
        self.value
    }

    pub(super) fn point(&self) -> Point {
        Point { timeline: self.source.timeline.clone(), value: self.value }
    }

    /// Whether the work has finished, as far as memory shows.
    pub(super) fn check(&self) -> Result<bool> {
        let FenceSource { process, timeline } = &*self.source;
        if !timeline.is_settled(self.value) {
            return timeline.check_flushed(self.value).map(|()| false);
        }
        timeline.outcome(process.waiter().os(), self.value).map(|()| true)
    }

    /// Whether the work has finished. It never blocks; if the answer is no, it has asked the
    /// driver whether the GPU failed.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait).
    pub fn is_done(&self) -> Result<bool> {
        match self.wait_for(Some(Duration::ZERO)) {
            Err(error) if error.is_timeout() => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Sleeps until the work has finished.
    ///
    /// # Errors
    ///
    /// [`Fault`](crate::ErrorKind::Fault) or [`Abandoned`](crate::ErrorKind::Abandoned) if
    /// it never will.
    pub fn wait(&self) -> Result<()> {
        self.wait_for(None)
    }

    /// Sleeps until the work has finished, for at most `timeout`.
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait), and [`Timeout`](crate::ErrorKind::Timeout).
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.wait_for(Some(timeout))
    }

    /// As [`wait`](Self::wait), while this thread polls `service`. It is for protocols of your own
    /// over a [`SharedBuffer`](crate::SharedBuffer), such as those of `kfd-hostcall`.
    ///
    /// The thread polls without a pause for 0.5 ms after the last work, and then ever more rarely,
    /// down to every 10 ms. It returns what `service` stopped with, or `None` once the work has
    /// finished and `service` has been polled once more.
    ///
    /// ```
    /// # use kfd::{Condition, Polled};
    /// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
    /// let (mut queue, answer) = (gpu.compute_queue()?, gpu.context().signal(0)?);
    /// let fence = queue.wait_signal(&answer, Condition::Equal(7))?;
    /// assert_eq!(fence.wait_serving(|| Polled::Stop("early"))?, Some("early"));
    /// let answering = || answer.store(7).map_or_else(Polled::Stop, |()| Polled::Busy);
    /// assert!(fence.wait_serving(answering)?.is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`wait`](Self::wait).
    pub fn wait_serving<T>(&self, mut service: impl FnMut() -> Polled<T>) -> Result<Option<T>> {
        let (waiter, events) =
            (self.source.process.waiter(), [&*self.source.timeline.counter.event]);
        let waited = waiter.wait_serving(&events, &mut service, &mut || self.check());
        waited.inspect_err(|error| waiter.salvage(error))
    }

    pub(super) fn wait_for(&self, timeout: Option<Duration>) -> Result<()> {
        let FenceSource { process, timeline } = &*self.source;
        let (waiter, events) = (process.waiter(), [&*timeline.counter.event]);
        let waited = waiter.wait(&events, timeout, "a fence", &mut || self.check());
        waited.inspect_err(|error| waiter.salvage(error))
    }
}

impl fmt::Debug for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fence").field("value", &self.value).finish_non_exhaustive()
    }
}
