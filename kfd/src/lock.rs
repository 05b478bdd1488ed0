//! A mutex on the [`Os`]'s futex, so that the runtime needs no `std`.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::primitives::{AtomicU32, LOCK_SPINS, Os};
use crate::rank::Rank;

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// Library mutexes reach their futex through a global; ours is behind a trait object.
pub(crate) struct Mutex<T> {
    state: AtomicU32,
    rank: Rank,
    value: UnsafeCell<T>,
}

// SAFETY: `state` lets one thread at a time reach `value`.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub(crate) fn new(rank: Rank, value: T) -> Self {
        Self { state: AtomicU32::new(FREE), rank, value: UnsafeCell::new(value) }
    }

    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn lock<'a>(&'a self, os: &'a dyn Os) -> Guard<'a, T> {
        self.rank.enter();
        if self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            contend(&self.state, os);
        }
        Guard { mutex: self, os }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

#[cold]
fn contend(state: &AtomicU32, os: &dyn Os) {
    for _ in 0..LOCK_SPINS {
        if state.load(Relaxed) == FREE
            && state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
        {
            return;
        }
        core::hint::spin_loop();
    }
    while state.swap(CONTENDED, Acquire) != FREE {
        os.futex_wait(state, CONTENDED, None);
    }
}

pub(crate) struct Guard<'a, T> {
    mutex: &'a Mutex<T>,
    os: &'a dyn Os,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: a guard exists only while its thread holds the lock.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and `&mut self` rules out another borrow from this guard.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.mutex.rank.leave();
        if self.mutex.state.swap(FREE, Release) == CONTENDED {
            self.os.futex_wake(&self.mutex.state, 1);
        }
    }
}
