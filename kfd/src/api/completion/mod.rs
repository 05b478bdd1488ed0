//! Completions for event loops: futures, descriptors and callbacks.

pub(super) mod reactor;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::pin::Pin;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Acquire;
use core::task::{Context, Poll, Waker};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, OnceLock};

use kfd_hal::Errno;
use rustix::event::{EventfdFlags, eventfd};

use self::reactor::{Ticket, lock};
use super::process::Process;
use crate::driver::event::Event;
use crate::error::error;
use crate::{Condition, Fence, Result, Signal};

/// What a completion stands for.
#[derive(Clone, Debug)]
enum Source {
    Fence(Fence),
    /// With the process's count of faults when the wait began.
    Signal(Signal, Condition, u64),
}

impl Source {
    fn process(&self) -> &Arc<Process> {
        match self {
            Self::Fence(fence) => &fence.source.process,
            Self::Signal(signal, ..) => &signal.device.0.process,
        }
    }

    fn event(&self) -> &Arc<Event> {
        match self {
            Self::Fence(fence) => &fence.source.timeline.counter.event,
            Self::Signal(signal, ..) => &signal.state.event,
        }
    }

    /// Whether it is a signal whose value does not meet its condition. This reads one word, where
    /// [`Self::outcome`] follows several pointers. It is not for a forked child.
    fn is_unmet_signal(&self) -> bool {
        let Self::Signal(signal, condition, _) = self else { return false };
        let word =
            core::ptr::with_exposed_provenance_mut(signal.state.region.address.get() as usize);
        // SAFETY: a signal is aligned host memory at its GPU address, mapped while it lives.
        !condition.holds(unsafe { AtomicU64::from_ptr(word) }.load(Acquire))
    }

    /// `None` while it is pending. It makes no system call.
    fn outcome(&self) -> Option<Result<()>> {
        let done = self.process().waiter().connection.check().and_then(|()| match self {
            Self::Fence(fence) => fence.check(),
            Self::Signal(signal, condition, faults) => {
                Ok(signal.check(*condition, *faults)?.is_some())
            }
        });
        done.map(|done| done.then_some(())).transpose()
    }
}

#[derive(Default)]
struct Mailbox {
    outcome: Option<Result<()>>,
    waker: Option<Waker>,
}

/// A [`Fence`], or a condition on a [`Signal`], as an event loop wants it: await it on any
/// executor, turn it into a [descriptor](Self::into_fd), or give it a [callback](Self::on_done).
/// Each way gives what the blocking wait would, faults included.
///
/// `/dev/kfd` cannot be polled, so one thread serves all of a process's completions. It starts
/// when the first has to wait. Dropping a completion forgets it, and the GPU's work goes on.
///
/// ```
/// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
/// # futures_lite::future::block_on(async {
/// let mut buffer = gpu.alloc::<u32>(1000)?;
/// let mut queue = gpu.compute_queue()?;
/// queue.fill(&mut buffer, 7)?.await?;
/// # assert_eq!(buffer.to_vec()?, [7; 1000]);
/// # Ok::<(), kfd::Error>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a completion does nothing until it is awaited, or given a descriptor or a callback"]
pub struct Completion {
    source: Source,
    waiting: Option<(Ticket, Arc<Mutex<Mailbox>>)>,
}

impl Fence {
    /// The fence, for an event loop. Awaiting a fence does the same.
    pub fn completion(&self) -> Completion {
        self.clone().into_future()
    }
}

impl IntoFuture for Fence {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        Completion { source: Source::Fence(self), waiting: None }
    }
}

impl IntoFuture for &Fence {
    type Output = Result<()>;
    type IntoFuture = Completion;

    fn into_future(self) -> Completion {
        self.completion()
    }
}

impl Signal {
    /// Completes once the signal is seen to meet `condition`, or fails as [`wait`](Self::wait)
    /// does.
    pub fn completion(&self, condition: Condition) -> Completion {
        let faults = self.device.0.process.waiter().faults.count();
        Completion { source: Source::Signal(self.clone(), condition, faults), waiting: None }
    }
}

impl crate::Context {
    /// Fails with the next fault on any GPU of the process, and never succeeds. With
    /// [`on_done`](Completion::on_done), it is a fault handler.
    ///
    /// # Errors
    ///
    /// As [`signal`](Self::signal).
    pub fn next_fault(&self) -> Result<Completion> {
        Ok(self.signal(0)?.completion(Condition::Less(0)))
    }
}

impl Completion {
    /// A descriptor that becomes readable when this completes, for poll, epoll or io_uring.
    ///
    /// # Errors
    ///
    /// If the process can have no more descriptors or threads.
    pub fn into_fd(self) -> Result<CompletionFd> {
        let fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(|errno| {
            error!(
                Unsupported,
                "cannot make an eventfd: {}",
                Errno::new(errno.raw_os_error() as u16)
            )
        })?;
        let shared = Arc::new((fd, OnceLock::new()));
        let theirs = shared.clone();
        let complete = move |outcome| {
            theirs.1.get_or_init(|| outcome);
            // It can fail only when the count is about to overflow, and then it is readable.
            let _ = rustix::io::write(&theirs.0, &1u64.to_ne_bytes());
        };
        let ticket = match self.source.outcome() {
            Some(outcome) => {
                complete(outcome);
                None
            }
            None => Some(reactor::watch(self.source.clone(), Box::new(complete))?),
        };
        Ok(CompletionFd { shared, ticket })
    }

    /// Calls `callback` once with the outcome, on the completion thread, even if that is already
    /// known.
    ///
    /// The callback may use the library and may block, but other completions wait meanwhile, so it
    /// must not block on one. A panic in it ends only the callback.
    ///
    /// # Errors
    ///
    /// If the thread cannot start, or this is a forked child.
    pub fn on_done(self, callback: impl FnOnce(Result<()>) + Send + 'static) -> Result<Callback> {
        reactor::watch(self.source.clone(), Box::new(callback)).map(Callback)
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some(outcome) = self.source.outcome() {
            return Poll::Ready(outcome);
        }
        if let Some((_, mailbox)) = &self.waiting {
            let mut mailbox = lock(mailbox);
            mailbox.waker = Some(context.waker().clone());
            // A signal may have met its condition and moved on.
            return mailbox.outcome.clone().map_or(Poll::Pending, Poll::Ready);
        }
        let mailbox =
            Arc::new(Mutex::new(Mailbox { outcome: None, waker: Some(context.waker().clone()) }));
        let theirs = mailbox.clone();
        let complete = move |outcome| {
            let mut mailbox = lock(&theirs);
            mailbox.outcome = Some(outcome);
            let waker = mailbox.waker.take();
            drop(mailbox);
            waker.into_iter().for_each(Waker::wake);
        };
        self.waiting = Some((reactor::watch(self.source.clone(), Box::new(complete))?, mailbox));
        Poll::Pending
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        if let Some((ticket, _)) = &self.waiting {
            ticket.withdraw();
        }
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Completion").field(&self.source).finish()
    }
}

/// An eventfd that is readable once a [`Completion`] has its outcome. There is no need to read it.
#[derive(Debug)]
pub struct CompletionFd {
    shared: Arc<(OwnedFd, OnceLock<Result<()>>)>,
    ticket: Option<Ticket>,
}

impl CompletionFd {
    /// How it ended; `None` until the descriptor is readable.
    pub fn outcome(&self) -> Option<Result<()>> {
        self.shared.1.get().cloned()
    }
}

impl AsFd for CompletionFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.0.as_fd()
    }
}

impl AsRawFd for CompletionFd {
    fn as_raw_fd(&self) -> RawFd {
        self.shared.0.as_raw_fd()
    }
}

impl Drop for CompletionFd {
    fn drop(&mut self) {
        // Waiting makes sure that the descriptor is closed when this returns.
        self.ticket.take().map(Callback).map(Callback::cancel);
    }
}

/// A callback that [`Completion::on_done`] has set. Dropping this leaves it set.
#[derive(Debug)]
pub struct Callback(Ticket);

impl Callback {
    /// Returns `true` if the callback will now never run, and `false` if it has run. If it is
    /// running on another thread, this waits for it.
    pub fn cancel(self) -> bool {
        self.0.withdraw() || {
            self.0.wait_until_not_running();
            false
        }
    }
}
