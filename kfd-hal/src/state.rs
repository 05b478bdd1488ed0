//! A lock-free home for per-process state.

use alloc::boxed::Box;
use core::any::Any;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

/// What a [`StateSlot`] holds.
pub type State = dyn Any + Send + Sync;

/// Holds one value, which can be read and replaced without a lock.
///
/// The current value is dropped with the slot. A replaced value is leaked: references to it
/// stay good, and a forked child can abandon its parent's state without running destructors
/// that might wait for threads which the child does not have.
///
/// ```
/// let slot = kfd_hal::StateSlot::new();
/// let first = slot.replace(None, Box::new(1_u32)).unwrap();
/// assert!(slot.replace(None, Box::new(2_u32)).is_err(), "the slot is no longer empty");
/// slot.replace(Some(first), Box::new(3_u32)).unwrap();
/// assert_eq!(slot.get().unwrap().downcast_ref(), Some(&3_u32));
/// assert_eq!(first.downcast_ref(), Some(&1_u32));
/// ```
#[derive(Debug, Default)]
pub struct StateSlot {
    /// Null, or from `Box::into_raw`. Boxed twice because an atomic holds only a thin pointer.
    current: AtomicPtr<Box<State>>,
}

impl StateSlot {
    /// An empty slot.
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()) }
    }

    /// The current value.
    pub fn get(&self) -> Option<&State> {
        self.load().1
    }

    /// Installs `new` if the slot still holds `expected`, which is compared by address.
    ///
    /// # Errors
    ///
    /// Gives `new` back if another thread came first.
    pub fn replace(&self, expected: Option<&State>, new: Box<State>) -> Result<&State, Box<State>> {
        let address = |state: Option<&State>| state.map(|state| ptr::from_ref(state).cast::<()>());
        let (old, held) = self.load();
        if address(held) != address(expected) {
            return Err(new);
        }
        let new = Box::into_raw(Box::new(new));
        // Nothing is freed while the slot is shared, so an equal pointer means the same value.
        match self.current.compare_exchange(old, new, Ordering::Release, Ordering::Relaxed) {
            // SAFETY: `new` is a live box, which only the slot's own drop frees.
            Ok(_) => Ok(unsafe { &**new }),
            // SAFETY: `new` came from `into_raw` above and was never published.
            Err(_) => Err(*unsafe { Box::from_raw(new) }),
        }
    }

    fn load(&self) -> (*mut Box<State>, Option<&State>) {
        // Pairs with the release in `replace`.
        let pointer = self.current.load(Ordering::Acquire);
        // SAFETY: a published box is never written again, and only the slot's own drop frees it.
        (pointer, unsafe { pointer.as_ref() }.map(|state| &**state))
    }
}

impl Drop for StateSlot {
    fn drop(&mut self) {
        let pointer = *self.current.get_mut();
        if !pointer.is_null() {
            // SAFETY: it came from `into_raw`, and `&mut self` shows that no borrow is left.
            drop(unsafe { Box::from_raw(pointer) });
        }
    }
}
