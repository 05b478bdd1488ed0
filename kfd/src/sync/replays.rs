//! The one use record that all of a batch's buffers share, so that a replay visits none of them.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use kfd_hal::Os;

use super::timeline::{Point, Timeline};
use crate::lock::Mutex;

/// Work on other queues that shares memory with a batch.
#[derive(Default)]
struct Rivals {
    submissions: Vec<Point>,
    batches: Vec<Arc<Replays>>,
}

#[repr(align(64))]
pub(crate) struct Replays {
    timeline: Arc<Timeline>,
    latest: AtomicU64,
    has_rivals: AtomicBool,
    /// The batch is gone, so `latest` is final.
    retired: AtomicBool,
    rivals: Mutex<Rivals>,
}

impl Replays {
    pub(crate) fn new(timeline: Arc<Timeline>) -> Self {
        Self {
            timeline,
            latest: AtomicU64::new(0),
            has_rivals: AtomicBool::new(false),
            retired: AtomicBool::new(false),
            rivals: Mutex::default(),
        }
    }

    pub(crate) fn is_on(&self, timeline: &Arc<Timeline>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }

    #[inline]
    pub(crate) fn latest(&self) -> (&Arc<Timeline>, u64) {
        (&self.timeline, self.latest.load(Acquire))
    }

    #[inline]
    pub(crate) fn set_latest(&self, value: u64) {
        self.latest.store(value, Release);
    }

    /// The latest replay that really was submitted.
    pub(crate) fn latest_point(&self) -> Point {
        Point::at_most(&self.timeline, self.latest.load(Acquire))
    }

    /// Whether the GPU is done with every replay so far.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.timeline.is_settled(self.latest.load(Acquire).min(self.timeline.submitted()))
    }

    /// Orders the next replay after a submission.
    pub(crate) fn wait_once_for(&self, os: &dyn Os, timeline: &Arc<Timeline>, value: u64) {
        if self.is_on(timeline) {
            return;
        }
        let submissions = &mut self.rivals.lock(os).submissions;
        match submissions.iter_mut().find(|point| Arc::ptr_eq(&point.timeline, timeline)) {
            Some(point) => point.value = point.value.max(value),
            None => submissions.push(Point { timeline: timeline.clone(), value }),
        }
        self.has_rivals.store(true, Release);
    }

    /// Orders every replay after the latest replay of `other`.
    pub(crate) fn always_wait_for(&self, os: &dyn Os, other: &Arc<Self>) {
        if self.is_on(&other.timeline) {
            return;
        }
        let batches = &mut self.rivals.lock(os).batches;
        if !batches.iter().any(|known| Arc::ptr_eq(known, other)) {
            batches.push(other.clone());
        }
        self.has_rivals.store(true, Release);
    }

    #[inline]
    pub(crate) fn has_rivals(&self) -> bool {
        self.has_rivals.load(Acquire)
    }

    /// Adds the work that the next replay must wait for.
    pub(crate) fn rivals(&self, os: &dyn Os, wait_for: &mut Vec<Point>) {
        let mut rivals = self.rivals.lock(os);
        rivals.submissions.retain(|point| !point.is_settled());
        rivals.batches.retain(|batch| !(batch.retired.load(Acquire) && batch.is_idle()));
        let submissions = rivals.submissions.iter().map(|point| (&point.timeline, point.value));
        let all = submissions.chain(rivals.batches.iter().map(|batch| batch.latest()));
        let points = all.map(|(timeline, value)| Point::at_most(timeline, value));
        wait_for.extend(points.filter(|point| !point.is_settled()));
        let any = !(rivals.submissions.is_empty() && rivals.batches.is_empty());
        self.has_rivals.store(any, Release);
    }

    /// Call once no buffer links here any more. Rival batches refer to each other; this breaks
    /// the cycle.
    pub(crate) fn retire(&self, os: &dyn Os) {
        self.retired.store(true, Release);
        *self.rivals.lock(os) = Rivals::default();
    }
}
