//! The submissions of one queue, in order, and how they ended.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::counter::Counter;
use crate::error::{Error, Result};
use crate::lock::Mutex;
use crate::primitives::{AtomicBool, AtomicU64, Os, fence};
use crate::rank::Rank;

const NOTHING_LOST: u64 = u64::MAX;

pub(crate) struct Timeline {
    pub(crate) counter: Arc<Counter>,
    /// The slot that it takes in a use record, unless another has that.
    pub(crate) home_slot: u8,
    submitted: AtomicU64,
    /// The submission that has begun but has no fence in the ring yet; or 0.
    unflushed: AtomicU64,
    first_lost: AtomicU64,
    cause: Mutex<Option<Error>>,
    is_retired: AtomicBool,
    /// Some use record has revoked what the queue owned.
    is_revoked: AtomicBool,
    /// The queue must not submit as usual: it is new or broken, its epoch has ended, code has been
    /// loaded, or memory has become untracked.
    pub(crate) needs_refresh: AtomicBool,
}

impl Timeline {
    /// `counter` stands at `start`.
    pub(crate) fn new(counter: Arc<Counter>, start: u64) -> Self {
        Self {
            counter,
            home_slot: 0,
            submitted: AtomicU64::new(start),
            unflushed: AtomicU64::new(0),
            first_lost: AtomicU64::new(NOTHING_LOST),
            cause: Mutex::new(Rank::Loss, None),
            is_retired: AtomicBool::new(false),
            is_revoked: AtomicBool::new(false),
            needs_refresh: AtomicBool::new(true),
        }
    }

    /// Tells live timelines apart, and is not zero.
    #[inline]
    pub(crate) fn key(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    /// The latest submission. All of its marks are visible to whoever reads this.
    #[inline]
    pub(crate) fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    #[inline]
    pub(crate) fn set_submitted(&self, value: u64) {
        self.submitted.store(value, Release);
    }

    pub(crate) fn set_unflushed(&self, value: Option<u64>) {
        self.unflushed.store(value.unwrap_or(0), Release);
    }

    /// Fails if a wait for `value` might never end.
    pub(crate) fn check_flushed(&self, value: u64) -> Result<()> {
        if self.unflushed.load(Acquire) == value && !self.is_settled(value) {
            return Err(Error::unflushed());
        }
        Ok(())
    }

    pub(super) fn note_revocation(&self) {
        // Not a store, so that whoever takes it has seen every revocation so far.
        self.is_revoked.swap(true, AcqRel);
    }

    /// Whether a use record may have missed the marks that the queue has just stored as an owner.
    #[inline(always)]
    pub(crate) fn take_revocation(&self) -> bool {
        fence(SeqCst);
        self.is_revoked.load(Relaxed) && self.is_revoked.swap(false, AcqRel)
    }

    /// The latest value reached, while the queue lives.
    pub(crate) fn completed(&self) -> u64 {
        self.counter.latest(self.submitted())
    }

    /// Whether the GPU is done with the work up to `value`: it finished, or it never will.
    #[inline]
    pub(crate) fn is_settled(&self, value: u64) -> bool {
        self.counter.has_reached(value) || self.is_broken()
    }

    /// Whether the queue has been stopped, and will reach no further value.
    #[inline]
    pub(crate) fn is_broken(&self) -> bool {
        self.first_lost.load(Acquire) != NOTHING_LOST
    }

    /// How a settled submission ended.
    #[inline]
    pub(crate) fn outcome(&self, os: &dyn Os, value: u64) -> Result<()> {
        if value < self.first_lost.load(Acquire) { Ok(()) } else { self.check(os) }
    }

    /// Fails if it is broken.
    #[cold]
    pub(crate) fn check(&self, os: &dyn Os) -> Result<()> {
        if self.is_broken() { self.cause.lock(os).clone().map_or(Ok(()), Err) } else { Ok(()) }
    }

    /// Gives up on all unfinished work. The hardware queue must have been stopped.
    pub(crate) fn break_off(&self, os: &dyn Os, cause: Error) {
        *self.cause.lock(os) = Some(cause);
        self.first_lost.store(self.completed() + 1, Release);
        self.needs_refresh.store(true, Release);
    }

    /// Whether the queue is gone. Everything is then settled, and no mark will be added.
    #[inline]
    pub(crate) fn is_retired(&self) -> bool {
        self.is_retired.load(Acquire)
    }

    /// Readies the counter for the next queue. Everything must be settled.
    pub(crate) fn retire(&self) {
        self.counter.advance_to(self.submitted());
        self.is_retired.store(true, Release);
    }
}

/// One submission on one timeline.
#[derive(Clone)]
pub(crate) struct Point {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) value: u64,
}

impl Point {
    pub(crate) fn is_settled(&self) -> bool {
        self.timeline.is_settled(self.value)
    }

    pub(crate) fn is_on(&self, timeline: &Timeline) -> bool {
        self.timeline.key() == timeline.key()
    }
}
