//! The two counts that keep a thread from sleeping through a change. `tests/loom.rs` checks them.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};

use kfd_hal::EventWait;

use crate::primitives::{AtomicU32, AtomicU64, fence};

/// The latest age of an event that any thread has seen.
///
/// The driver counts an event's signals, and a wait that names an older count returns at once.
/// So a thread that reads the age, *then* tests its condition, then waits, cannot miss a signal.
pub(crate) struct Age(AtomicU64);

impl Age {
    pub(crate) fn new() -> Self {
        Self(AtomicU64::new(EventWait::FIRST_AGE))
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    pub(crate) fn advance(&self, seen: u64) {
        self.0.fetch_max(seen, AcqRel);
    }
}

/// The threads that may sleep on an event. With none, neither the host nor a GPU need set it.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Sleepers(AtomicU32);

impl Sleepers {
    /// Announces a thread that will test its condition and then sleep.
    pub(crate) fn add(&self) {
        self.0.fetch_add(1, Relaxed);
        // Pairs with `any`: either it sees us, or we see what was stored before it.
        fence(SeqCst);
    }

    pub(crate) fn remove(&self) {
        self.0.fetch_sub(1, Relaxed);
    }

    /// Whether a thread may have missed this one's earlier stores.
    pub(crate) fn any(&self) -> bool {
        fence(SeqCst);
        self.0.load(Relaxed) != 0
    }
}
