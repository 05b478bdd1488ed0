//! Recording what streams are given, in place of running it.
//!
//! The nodes are kept in the order of the calls, which satisfies every dependency between them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::error::{Result, ensure, unpoisoned};
use crate::handles::unique_id;
use crate::sys::*;
use crate::thread::{self, THREAD};
use crate::work::Work;

/// For each stream, how many of its nodes lie before some point.
pub(crate) type Progress = HashMap<u64, usize>;

pub(crate) struct Capture {
    pub(crate) id: u64,
    pub(crate) device: usize,
    /// The stream that began it.
    origin: u64,
    /// The null stream would have to wait for that one.
    pub(crate) is_blocking: bool,
    mode: hipStreamCaptureMode,
    thread: usize,
    state: Mutex<State>,
}

struct State {
    status: hipStreamCaptureStatus,
    nodes: Vec<Work>,
    /// What each stream's next node follows.
    streams: HashMap<u64, Progress>,
}

impl Capture {
    pub(crate) fn status(&self) -> hipStreamCaptureStatus {
        unpoisoned(self.state.lock()).status
    }

    /// Spoils the capture, and returns `error`.
    pub(crate) fn refuse(&self, error: hipError_t) -> hipError_t {
        let mut state = unpoisoned(self.state.lock());
        if state.status == hipStreamCaptureStatusActive {
            state.status = hipStreamCaptureStatusInvalidated;
        }
        error
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> Result<T> {
        let mut state = unpoisoned(self.state.lock());
        ensure(state.status == hipStreamCaptureStatusActive, hipErrorStreamCaptureInvalidated)?;
        Ok(change(&mut state))
    }

    pub(crate) fn push(&self, stream: u64, node: Work) -> Result {
        self.change(|state| {
            state.nodes.push(node);
            *state.streams.entry(stream).or_default().entry(stream).or_default() += 1;
        })
    }

    pub(crate) fn progress(&self, stream: u64) -> Result<Progress> {
        self.change(|state| state.streams.get(&stream).cloned().unwrap_or_default())
    }

    /// Makes the stream's later nodes follow `point`.
    pub(crate) fn follow(&self, stream: u64, point: &Progress) -> Result {
        self.change(|state| {
            let own = state.streams.entry(stream).or_default();
            for (&other, &count) in point {
                own.entry(other).and_modify(|it| *it = count.max(*it)).or_insert(count);
            }
        })
    }
}

/// The captures that have not ended.
#[derive(Default)]
pub(crate) struct Captures(Mutex<Vec<Arc<Capture>>>);

impl Captures {
    pub(crate) fn begin(
        &self,
        (origin, device, is_blocking): (u64, usize, bool),
        mode: hipStreamCaptureMode,
    ) -> Arc<Capture> {
        let status = hipStreamCaptureStatusActive;
        let state = Mutex::new(State { status, nodes: Vec::new(), streams: HashMap::new() });
        let (id, thread) = (unique_id(), thread::key());
        let capture = Arc::new(Capture { id, device, origin, is_blocking, mode, thread, state });
        unpoisoned(self.0.lock()).push(capture.clone());
        capture
    }

    pub(crate) fn end(&self, capture: &Capture, stream: u64) -> Result<Vec<Work>> {
        ensure(stream == capture.origin, hipErrorStreamCaptureUnmatched)?;
        let is_relaxed = capture.mode == hipStreamCaptureModeRelaxed;
        ensure(is_relaxed || capture.thread == thread::key(), hipErrorStreamCaptureWrongThread)?;
        let nodes = capture.change(|State { nodes, streams, .. }| {
            let count = |by, of| streams.get(by).and_then(|it: &Progress| it.get(of));
            let is_joined = streams.keys().all(|it| count(&stream, it) == count(it, it));
            ensure(is_joined, hipErrorStreamCaptureUnjoined).map(|()| std::mem::take(nodes))
        });
        self.abandon(|other| other.id == capture.id);
        nodes?
    }

    /// Ends the captures that `stream` began.
    pub(crate) fn abandon_of(&self, stream: u64) {
        self.abandon(|capture| capture.origin == stream);
    }

    pub(crate) fn abandon(&self, is_over: impl Fn(&Capture) -> bool) {
        for capture in unpoisoned(self.0.lock()).extract_if(.., |capture| is_over(capture)) {
            let mut state = unpoisoned(capture.state.lock());
            (state.status, state.nodes) = (hipStreamCaptureStatusNone, Vec::new());
        }
    }

    pub(crate) fn any(&self, is_meant: impl Fn(&Capture) -> bool) -> bool {
        unpoisoned(self.0.lock()).iter().any(|capture| is_meant(capture))
    }

    /// Fails with `error` if a call conflicts with any capture, and spoils those.
    pub(crate) fn forbid(&self, conflicts: impl Fn(&Capture) -> bool, error: hipError_t) -> Result {
        let all = unpoisoned(self.0.lock());
        let mut outcome = Ok(());
        for capture in all.iter().filter(|capture| conflicts(capture)) {
            outcome = Err(capture.refuse(error));
        }
        outcome
    }

    /// For a call such as `hipMalloc`, which a replay would not repeat.
    pub(crate) fn forbid_side_effect(&self) -> Result {
        let own = THREAD.with(|thread| thread.capture_mode.get());
        let conflicts = |capture: &Capture| match (own, capture.mode) {
            (hipStreamCaptureModeRelaxed, _) | (_, hipStreamCaptureModeRelaxed) => false,
            (hipStreamCaptureModeGlobal, hipStreamCaptureModeGlobal) => true,
            _ => capture.thread == thread::key(),
        };
        self.forbid(conflicts, hipErrorStreamCaptureUnsupported)
    }
}
