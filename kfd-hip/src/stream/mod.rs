//! Streams.
//!
//! Work goes straight to a hardware queue, unless it must wait for the host: for a host function, or
//! for a mark that is not set. The stream then has a *backlog*, which a thread of its own works
//! off. So a host function that blocks holds back only what depends on it.
//!
//! Locks, in order: the null stream, another stream, then a queue, a capture or a list.

mod backlog;
mod null;

use std::collections::VecDeque;
use std::ffi::c_uint;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};

use kfd::{ArgumentBytes, Fence, Grid};

pub(crate) use self::null::DeviceStreams;
use crate::capture::Capture;
use crate::code::Function;
use crate::error::{Result, unpoisoned};
use crate::gpu::Gpu;
use crate::handles::unique_id;
use crate::queues::QueueUser;
use crate::sys::*;
use crate::work::{Command, Launch, Mark, Work};

pub(crate) struct Stream {
    pub(crate) id: u64,
    pub(crate) gpu: &'static Gpu,
    pub(crate) flags: c_uint,
    pub(crate) priority: i32,
    all: &'static DeviceStreams,
    is_null: bool,
    /// How much of the null stream's work it already follows.
    null_work_seen: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Chosen at its first work, so that an unused stream costs nothing.
    queue: Option<QueueUser>,
    backlog: Option<VecDeque<Work>>,
    /// The first error of work from the backlog, until a mark reports it.
    failure: Option<hipError_t>,
    capture: Option<Arc<Capture>>,
    /// The null stream knows that it must wait for this one.
    is_listed: bool,
}

impl State {
    fn capture(&mut self) -> Option<&Arc<Capture>> {
        self.capture.take_if(|capture| capture.status() == hipStreamCaptureStatusNone);
        self.capture.as_ref()
    }
}

impl Stream {
    pub(crate) fn new(all: &'static DeviceStreams, flags: c_uint, priority: i32) -> Self {
        let (id, gpu, state) = (unique_id(), all.gpu, Mutex::default());
        Self { id, gpu, flags, priority, all, is_null: false, null_work_seen: 0.into(), state }
    }

    pub(crate) fn is_null(&self) -> bool {
        self.is_null
    }

    /// Whether it and the null stream wait for each other.
    pub(crate) fn is_blocking(&self) -> bool {
        self.flags & hipStreamNonBlocking == 0
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.state.lock())
    }

    pub(crate) fn capture(&self) -> Option<Arc<Capture>> {
        self.lock().capture().cloned()
    }

    /// Returns the capture that it is then part of, which is an earlier one if it has one.
    pub(crate) fn join_capture(&self, capture: impl FnOnce() -> Arc<Capture>) -> Arc<Capture> {
        let mut state = self.lock();
        state.capture();
        state.capture.get_or_insert_with(capture).clone()
    }

    pub(crate) fn submit(self: &Arc<Self>, work: Work) -> Result {
        let mut state = self.begin_work()?;
        match state.capture() {
            Some(capture) => capture.push(self.id, work),
            None => self.append(&mut state, work),
        }
    }

    /// As [`Self::submit`], with no allocation if the launch can go straight to the queue.
    #[inline]
    pub(crate) fn launch(
        self: &Arc<Self>,
        function: &Arc<Function>,
        grid: Grid,
        arguments: &[u8],
    ) -> Result {
        let mut state = self.begin_work()?;
        if state.capture.is_none() && state.backlog.is_none() {
            // SAFETY: what a kernel touches is the promise of the program that launched it.
            let launched = self.queue(&mut state)?.submit(|queue| unsafe {
                queue.enqueue(&function.kernel, grid, ArgumentBytes(arguments))
            });
            return launched.map_err(|error| self.gpu.fail(error));
        }
        drop(state);
        function.kernel.prepare(grid)?;
        let launch = Launch { function: function.clone(), grid, arguments: arguments.into() };
        self.submit(Work::Command(Command::Launch(launch)))
    }

    /// The end of its work so far, and of what the null stream's rules put before that.
    pub(crate) fn mark(self: &Arc<Self>) -> Result<Mark> {
        if let Some(capture) = self.capture() {
            return Err(capture.refuse(hipErrorStreamCaptureUnsupported));
        }
        Ok(self.mark_locked(&mut *self.follow_null_rules()?))
    }

    pub(crate) fn is_idle(self: &Arc<Self>) -> Result<bool> {
        // A mark for each of a program's polls would make a backlog grow without end.
        let is_held = self.capture().is_none() && self.follow_null_rules()?.backlog.is_some();
        Ok(!is_held && self.mark()?.is_reached()?)
    }

    pub(crate) fn synchronize(self: &Arc<Self>) -> Result {
        self.mark()?.wait()
    }

    /// Blocks until nothing before its next work is left for the host to do.
    pub(crate) fn wait_for_host_functions(self: &Arc<Self>) -> Result {
        let has_backlog = self.follow_null_rules()?.backlog.is_some();
        if has_backlog { self.mark()?.wait_until_set().map(drop) } else { Ok(()) }
    }

    fn mark_locked(&self, state: &mut State) -> Mark {
        let mark = Mark::new(self.gpu);
        match &mut state.backlog {
            Some(backlog) => backlog.push_back(Work::Set(mark.clone())),
            None => mark.set(self.report(state)),
        }
        mark
    }

    /// What a mark is set to.
    fn report(&self, state: &mut State) -> Result<Option<Fence>> {
        state.failure.take().map_or_else(|| self.fence(state), Err)
    }

    fn fence(&self, state: &State) -> Result<Option<Fence>> {
        let fence = state.queue.as_ref().map_or(Ok(None), QueueUser::fence);
        fence.map_err(|error| self.gpu.fail(error))
    }

    #[inline]
    fn queue<'a>(&self, state: &'a mut State) -> Result<&'a QueueUser> {
        Ok(match &mut state.queue {
            Some(queue) => queue,
            none => none.insert(self.gpu.queues.join(&self.gpu.device, self.priority)?),
        })
    }

    fn append(self: &Arc<Self>, state: &mut State, work: Work) -> Result {
        let needs_host = match &work {
            Work::Host(_) => true,
            Work::Wait(mark) => !mark.is_set(),
            _ => false,
        };
        match &mut state.backlog {
            Some(backlog) => backlog.push_back(work),
            None if needs_host => self.start_backlog(state, work)?,
            None => self.send(state, &work)?,
        }
        Ok(())
    }

    /// Gives a hardware queue work that needs nothing more of the host.
    fn send(&self, state: &mut State, work: &Work) -> Result {
        match work {
            Work::Command(command) => self.queue(state)?.submit(|queue| command.submit(queue)),
            Work::Replay(graph) => graph.replay(self.queue(state)?),
            Work::Timestamp(word) => {
                self.queue(state)?.submit(|queue| queue.timestamp(&mut word.clone(), 0).map(drop))
            }
            Work::Wait(mark) => match mark.fence()? {
                Some(fence) => self.queue(state)?.submit(|queue| queue.wait_fence(fence)),
                None => Ok(()),
            },
            Work::Cooperative(launch) => {
                let (before, own) = (self.fence(state)?, self.queue(state)?);
                let launched = self.gpu.with_cooperative_queue(|queue| {
                    before.map_or(Ok(()), |fence| queue.wait_fence(&fence))?;
                    Command::Launch(launch.clone()).submit(queue)?;
                    queue.flush()
                });
                launched.and_then(|fence| own.submit(|queue| queue.wait_fence(&fence)))
            }
            Work::Set(mark) => {
                mark.set(self.report(state));
                Ok(())
            }
            Work::Keep(_) | Work::Host(_) => Ok(()),
        }
        .map_err(|error| self.gpu.fail(error))
    }
}
