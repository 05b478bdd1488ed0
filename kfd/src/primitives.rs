//! What the lock, the wake-up counts and the use records are built from. The loom tests compile
//! those over loom's models of the same names.

pub(crate) use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};

pub(crate) use kfd_hal::Os;

/// Most holders of a lock leave within a few dozen instructions.
pub(crate) const LOCK_SPINS: usize = 100;
