//! The null stream's rules: its work follows that of all blocking streams, and theirs follows its.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::{State, Stream};
use crate::capture::Captures;
use crate::error::{Result, unpoisoned};
use crate::gpu::Gpu;
use crate::sys::*;
use crate::work::{Mark, Work};

/// What the streams of one device share.
pub(crate) struct DeviceStreams {
    pub(crate) gpu: &'static Gpu,
    captures: &'static Captures,
    null: OnceLock<Arc<Stream>>,
    /// Counts the null stream's work. It changes under that stream's lock.
    null_work: AtomicU64,
    /// The null stream has something to wait for or to refuse. One load spares it the lists.
    has_news: AtomicBool,
    busy: Mutex<Busy>,
    pub(super) with_backlog: Mutex<BTreeMap<u64, Arc<Stream>>>,
}

/// The blocking streams that have had work since the null stream last had any.
#[derive(Default)]
struct Busy {
    streams: BTreeMap<u64, Arc<Stream>>,
    /// The ends of those that were destroyed.
    ends: Vec<Mark>,
}

impl DeviceStreams {
    pub(crate) fn new(gpu: &'static Gpu, captures: &'static Captures) -> Self {
        Self {
            gpu,
            captures,
            null: OnceLock::new(),
            null_work: 0.into(),
            has_news: false.into(),
            busy: Mutex::default(),
            with_backlog: Mutex::default(),
        }
    }

    pub(crate) fn null(&'static self) -> &'static Arc<Stream> {
        let new = || Arc::new(Stream { is_null: true, ..Stream::new(self, hipStreamDefault, 0) });
        self.null.get_or_init(new)
    }

    /// A capture has begun.
    pub(crate) fn note_capture(&self) {
        self.has_news.store(true, Release);
    }

    /// Waits for the work of all streams.
    pub(crate) fn synchronize(&'static self) -> Result {
        let held: Vec<_> = unpoisoned(self.with_backlog.lock()).values().cloned().collect();
        let marks: Vec<_> = held.iter().map(|it| it.mark_locked(&mut it.lock())).collect();
        let submitted = marks.iter().map(|mark| mark.wait_until_set().map(drop));
        submitted.fold(Ok(()), Result::and).and(self.gpu.finish())
    }

    /// The device is idle, and its other streams are gone.
    pub(crate) fn reset(&'static self) {
        drop(take(&mut *unpoisoned(self.busy.lock())));
        *self.null().lock() = State::default();
    }
}

impl Stream {
    /// Locks it for one more piece of work.
    #[inline]
    pub(super) fn begin_work(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        self.gpu.check()?;
        let mut state = self.follow_null_rules()?;
        if self.is_null {
            self.all.null_work.store(self.all.null_work.load(Relaxed) + 1, Release);
        } else if !state.is_listed && self.is_blocking() {
            state.is_listed = true;
            unpoisoned(self.all.busy.lock()).streams.insert(self.id, self.clone());
            self.all.has_news.store(true, Release);
        }
        Ok(state)
    }

    /// Locks it, and has it wait for all that its next work must follow.
    #[inline]
    pub(super) fn follow_null_rules(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        if self.is_null {
            let mut state = self.lock();
            if self.all.has_news.load(Acquire) {
                self.follow_blocking_streams(&mut state)?;
            }
            return Ok(state);
        }
        let is_behind = self.all.null_work.load(Acquire) != self.null_work_seen.load(Acquire);
        if is_behind && self.is_blocking() { self.follow_null_stream() } else { Ok(self.lock()) }
    }

    #[cold]
    fn follow_blocking_streams(self: &Arc<Self>, state: &mut State) -> Result {
        self.all.has_news.swap(false, Acquire);
        let forbidden = self.all.captures.forbid(
            |capture| capture.is_blocking && capture.device == self.gpu.ordinal,
            hipErrorStreamCaptureImplicit,
        );
        forbidden.inspect_err(|_| self.all.note_capture())?;
        let Busy { streams, mut ends } = take(&mut *unpoisoned(self.all.busy.lock()));
        ends.extend(streams.values().map(|stream| {
            let mut state = stream.lock();
            state.is_listed = false;
            stream.mark_locked(&mut state)
        }));
        ends.into_iter().map(|end| self.append(state, Work::Wait(end))).fold(Ok(()), Result::and)
    }

    #[cold]
    fn follow_null_stream(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        let null = self.all.null();
        let (mut null_state, mut state) = (null.lock(), self.lock());
        if state.capture().is_none() {
            self.append(&mut state, Work::Wait(null.mark_locked(&mut null_state)))?;
            self.null_work_seen.store(self.all.null_work.load(Relaxed), Release);
        }
        Ok(state)
    }

    /// The program is done with it. Its work goes on, and the null stream still waits for that.
    pub(crate) fn retire(&self) {
        self.all.captures.abandon_of(self.id);
        let mut state = self.lock();
        let mut busy = unpoisoned(self.all.busy.lock());
        if busy.streams.remove(&self.id).is_some() {
            if busy.ends.len().is_power_of_two() {
                busy.ends.retain(|end| end.is_reached() == Ok(false));
            }
            busy.ends.push(self.mark_locked(&mut state));
        }
    }
}
