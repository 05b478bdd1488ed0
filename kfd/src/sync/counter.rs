//! The words in which a GPU counts finished submissions.
//!
//! Values have 64 bits, but a GPU writes and compares only 32. So each *epoch* of 2^32 values has
//! a word of its own: the host presets the high half and the GPU writes the low half. A finished
//! epoch's word keeps its last value, so a late waiter never sees the count wrap.

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use kfd_abi::GpuAddr;

use crate::driver::event::Event;
use crate::driver::heap::Block;

/// Words in use before the first is used again.
const EPOCHS: usize = 32;

/// Counters are pooled and only ever grow: the next queue goes on where the last one stopped, so a
/// wait that is still in some ring stays right.
pub(crate) struct Counter {
    pub(crate) words: Block,
    /// Raised after a submission, unless the GPU sees that nobody sleeps.
    pub(crate) event: Arc<Event>,
}

impl Counter {
    pub(crate) const BYTES: usize = EPOCHS * size_of::<u64>();

    /// `words` is [`Self::BYTES`] of coherent host memory.
    pub(crate) fn new(words: Block, event: Event) -> Self {
        let counter = Self { words, event: Arc::new(event) };
        (0..EPOCHS as u64).for_each(|epoch| counter.word(epoch << 32).store(0, Release));
        counter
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
    pub(crate) fn has_reached(&self, value: u64) -> bool {
        self.word(value).load(Acquire) >= value
    }

    /// The latest value reached, given the latest that was submitted.
    pub(crate) fn latest(&self, submitted: u64) -> u64 {
        match self.word(submitted).load(Acquire) {
            zero if zero != 0 && zero as u32 == 0 => self.word(zero - 1).load(Acquire),
            reached => reached,
        }
    }

    /// Does what the GPU would have done, for a queue that is gone.
    pub(crate) fn advance_to(&self, submitted: u64) {
        let reached = self.latest(submitted);
        if reached >> 32 != submitted >> 32 {
            self.word(reached).store(reached | u64::from(u32::MAX), Release);
        }
        self.word(submitted).store(submitted, Release);
    }
}
