//! Handles are keys into tables, so one that is stale or made up is an error and no crash.

use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, RwLock};

use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use crate::error::unpoisoned;

/// The objects behind the handles `*mut H`. No handle is below 2^32, where HIP has special ones.
pub(crate) struct Handles<H, T>(RwLock<SlotMap<DefaultKey, Arc<T>>>, Marker<H>);

type Marker<H> = std::marker::PhantomData<fn() -> H>;

impl<H, T> Default for Handles<H, T> {
    fn default() -> Self {
        Self(RwLock::default(), Marker::default())
    }
}

fn key<H>(handle: *mut H) -> Option<DefaultKey> {
    let key = KeyData::from_ffi(handle.addr() as u64);
    // Reading a key rounds its version.
    (key.as_ffi() == handle.addr() as u64).then(|| key.into())
}

impl<H, T> Handles<H, T> {
    pub(crate) fn insert(&self, object: impl Into<Arc<T>>) -> *mut H {
        let key = unpoisoned(self.0.write()).insert(object.into());
        ptr::without_provenance_mut(key.data().as_ffi() as usize)
    }

    pub(crate) fn get(&self, handle: *mut H) -> Option<Arc<T>> {
        unpoisoned(self.0.read()).get(key(handle)?).cloned()
    }

    pub(crate) fn remove(&self, handle: *mut H) -> Option<Arc<T>> {
        unpoisoned(self.0.write()).remove(key(handle)?)
    }

    pub(crate) fn remove_all(&self, is_gone: impl Fn(&T) -> bool) {
        unpoisoned(self.0.write()).retain(|_, object| !is_gone(object));
    }
}

/// A number above 0 that nothing else in the process has.
pub(crate) fn unique_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}
