//! Lets link-time optimisation drop what a program never starts.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// Whether a part of the library has ever been started. In a `static` that a program never
/// [notes](Self::note), it is a constant, and the code behind it is dead.
pub(crate) struct Usage(AtomicBool);

impl Usage {
    pub(crate) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// It orders nothing, so it must come before whatever publishes the part's state.
    #[inline]
    pub(crate) fn note(&self) {
        self.0.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_noted(&self) -> bool {
        self.0.load(Relaxed)
    }
}
