//! What the lock and the wake-up counts are built from. `tests/loom.rs` compiles those two over
//! loom's models of the same names.

pub(crate) use core::sync::atomic::{AtomicU32, AtomicU64, fence};

pub(crate) use kfd_hal::Os;

/// Most holders of a lock leave within a few dozen instructions.
pub(crate) const LOCK_SPINS: usize = 100;
