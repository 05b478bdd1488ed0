//! What the use records are built from, as loom's models. `tests/loom.rs` checks the real lock.

pub(crate) mod primitives {
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};

    pub(crate) trait Os {}

    impl Os for () {}
}

pub(crate) mod error {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Error;

    pub(crate) type Result<T> = std::result::Result<T, Error>;
}

pub(crate) mod rank {
    pub(crate) enum Rank {
        UseRecord,
        BatchRecord,
        Loss,
    }
}

pub(crate) mod lock {
    pub(crate) use loom::sync::MutexGuard as Guard;

    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(_: super::rank::Rank, value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self, _: &dyn super::primitives::Os) -> Guard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

/// A GPU that finishes work only when a test says so.
pub(crate) mod counter {
    use std::sync::atomic::Ordering::{Acquire, Release};

    use loom::sync::atomic::AtomicU64;

    #[derive(Default)]
    pub(crate) struct Counter(AtomicU64);

    impl Counter {
        pub(crate) fn has_reached(&self, value: u64) -> bool {
            value == 0 || self.0.load(Acquire) >= value
        }

        pub(crate) fn latest(&self, _: u64) -> u64 {
            self.0.load(Acquire)
        }

        pub(crate) fn advance_to(&self, value: u64) {
            self.0.store(value, Release);
        }
    }
}
