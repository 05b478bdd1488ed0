//! A queue's count of finished submissions.
//!
//! Values have 64 bits, but a GPU writes and compares only 32. So each *epoch* of 2^32 values has
//! a word of its own: the host presets the high half and the GPU writes the low half. A finished
//! epoch's word keeps its last value, so a late waiter never sees the count wrap.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use kfd_abi::GpuAddr;

use super::event::Event;
use crate::memory::heap::Block;

/// Words in use before the first is used again.
const EPOCHS: usize = 32;

/// All that recording a use needs to know of a timeline.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) key: usize,
    lane: u8,
}

impl Stamp {
    /// Spreads timelines over a use record's read passes.
    #[inline(always)]
    pub(crate) fn lane(self) -> usize {
        usize::from(self.lane) % Timeline::LANES
    }
}

/// Timelines are pooled: the next queue goes on counting where the last one stopped, so old
/// fences and use records stay right.
#[repr(align(64))]
pub(crate) struct Timeline {
    words: Block,
    lane: u8,
    /// Raised after every submission.
    pub(crate) event: Arc<Event>,
    submitted: AtomicU64,
    /// The present queue will reach no further value.
    broken: AtomicBool,
    /// Some values were settled by the host and not reached by the GPU.
    has_losses: AtomicBool,
    /// The last submission of the latest queue that broke.
    last_lost: AtomicU64,
    /// The queue must not submit as usual: it is new, it is broken, or code has been loaded.
    pub(crate) attention: AtomicBool,
}

impl Timeline {
    pub(crate) const BYTES: usize = EPOCHS * size_of::<u64>();

    pub(crate) const LANES: usize = 4;

    /// `words` is [`Self::BYTES`] of coherent host memory, and `serial` counts timelines.
    pub(crate) fn new(words: Block, event: Event, serial: usize) -> Self {
        let timeline = Self {
            words,
            lane: serial as u8,
            event: Arc::new(event),
            submitted: AtomicU64::new(0),
            broken: AtomicBool::new(false),
            has_losses: AtomicBool::new(false),
            last_lost: AtomicU64::new(u64::MAX),
            attention: AtomicBool::new(true),
        };
        (0..EPOCHS as u64).for_each(|epoch| timeline.word(epoch << 32).store(0, Release));
        timeline
    }

    /// Tells timelines apart. Its low six bits are zero.
    #[inline]
    pub(crate) fn key(&self) -> usize {
        core::ptr::from_ref(self).addr()
    }

    pub(crate) fn stamp(&self) -> Stamp {
        Stamp { key: self.key(), lane: self.lane }
    }

    pub(crate) fn memory(&self) -> &Block {
        &self.words
    }

    #[inline]
    const fn offset(value: u64) -> usize {
        (value >> 32) as usize % EPOCHS * size_of::<u64>()
    }

    #[inline]
    fn word(&self, value: u64) -> &AtomicU64 {
        // SAFETY: the offset is inside `words`, which is aligned and lives as long as `self`.
        unsafe { self.words.start().add(Self::offset(value)).atomic_u64() }
    }

    /// Where the GPU writes the low half of `value`.
    pub(crate) fn address(&self, value: u64) -> GpuAddr {
        self.words.address().wrapping_add(Self::offset(value) as u64)
    }

    /// Prepares the word of the epoch after `last`, and returns that epoch's zero, which no
    /// submission ever gets.
    pub(crate) fn begin_epoch(&self, last: u64) -> u64 {
        let zero = ((last >> 32) + 1) << 32;
        self.word(zero).store(zero, Release);
        zero
    }

    #[inline]
    pub(crate) fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    #[inline]
    pub(crate) fn set_submitted(&self, value: u64) {
        self.submitted.store(value, Release);
    }

    /// The latest value reached.
    pub(crate) fn completed(&self) -> u64 {
        let submitted = self.submitted();
        match self.word(submitted).load(Acquire) {
            zero if zero != 0 && zero as u32 == 0 => self.word(zero - 1).load(Acquire),
            reached => reached,
        }
    }

    /// Whether the GPU is done with the work up to `value`: it finished, or it never will.
    #[inline]
    pub(crate) fn is_settled(&self, value: u64) -> bool {
        self.word(value).load(Acquire) >= value || self.is_broken()
    }

    #[inline]
    pub(crate) fn is_broken(&self) -> bool {
        self.broken.load(Acquire)
    }

    #[inline]
    pub(crate) fn has_losses(&self) -> bool {
        self.has_losses.load(Acquire)
    }

    /// Whether nothing has been submitted since a queue broke.
    pub(crate) fn ends_in_loss(&self) -> bool {
        self.last_lost.load(Acquire) == self.submitted()
    }

    /// Gives up on all unfinished work, and returns the first value lost. The hardware queue must
    /// have been stopped.
    pub(crate) fn break_off(&self) -> u64 {
        let first_lost = self.completed() + 1;
        self.has_losses.store(true, Release);
        self.broken.store(true, Release);
        self.attention.store(true, Release);
        first_lost
    }

    /// Settles everything submitted, for the next queue. The hardware queue must be gone.
    pub(crate) fn mend(&self) {
        let (completed, submitted) = (self.completed(), self.submitted());
        if self.is_broken() {
            self.last_lost.store(submitted, Release);
        }
        if completed >> 32 != submitted >> 32 {
            self.word(completed).store(completed | u64::from(u32::MAX), Release);
        }
        self.word(submitted).store(submitted, Release);
        self.broken.store(false, Release);
        self.attention.store(true, Release);
    }

    /// Moves an idle timeline forward within its epoch.
    #[cfg(test)]
    pub(crate) fn skip_to(&self, value: u64) {
        self.set_submitted(value);
        self.mend();
    }
}

/// One submission on one timeline.
#[derive(Clone)]
pub(crate) struct Point {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) value: u64,
}

impl Point {
    /// The point at `value`, or the latest one if `value` is yet to be submitted.
    ///
    /// Uses are recorded just before their submission, which may still fail or be under way on
    /// another thread. Waiting for it could hang, or close a cycle of queues.
    pub(crate) fn at_most(timeline: &Arc<Timeline>, value: u64) -> Self {
        Self { timeline: timeline.clone(), value: value.min(timeline.submitted()) }
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.timeline.is_settled(self.value)
    }

    /// Whether reaching this point means that `other` has been reached.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.timeline.key() == other.timeline.key() && self.value >= other.value
    }
}
