//! The table behind handles. A handle is a key and never an address, so a bad one is found out
//! without being followed.

use std::any::Any;
use std::cell::Cell;
use std::mem::{self, MaybeUninit};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use crate::pointers::required;
use crate::status::{Failure, KFD_ERROR_HANDLE, Result, guard, kfd_status, lock_anyway};

#[derive(Clone)]
struct Entry {
    kind: &'static str,
    object: Arc<dyn Any + Send + Sync>,
    close: fn(u64, &dyn Any) -> Result,
}

type Table = SlotMap<DefaultKey, Entry>;

/// Never held while an object is used or dropped, as either may block.
static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(|| {
    // SAFETY: the handlers are functions of this library, which is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    Mutex::default()
});

fn table() -> MutexGuard<'static, Table> {
    lock_anyway(&TABLE)
}

thread_local! {
    /// A child must not inherit the lock from a thread that it does not have.
    static HELD_OVER_FORK: Cell<Option<MutexGuard<'static, Table>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    let _ = HELD_OVER_FORK.try_with(|held| held.set(Some(table())));
}

extern "C" fn in_parent() {
    let _ = HELD_OVER_FORK.try_with(Cell::take);
}

/// The objects are the parent's, and their own locks may be held.
extern "C" fn in_child() {
    if let Ok(Some(mut table)) = HELD_OVER_FORK.try_with(Cell::take) {
        table.drain().for_each(mem::forget);
    }
}

/// `None` if no key has these bits.
fn key(id: u64) -> Option<DefaultKey> {
    Some(KeyData::from_ffi(id)).filter(|key| key.as_ffi() == id).map(DefaultKey::from)
}

pub(crate) fn unknown(kind: &str, id: u64) -> Failure {
    let message = match id {
        0 => format!("the {kind} is null"),
        _ => format!("{kind} {id:#x} was released, was never made, or is the parent process's"),
    };
    Failure(KFD_ERROR_HANDLE, message)
}

pub(crate) trait Handle: Copy {
    type Object: Any + Send + Sync;
    const KIND: &str;

    fn from_id(id: u64) -> Self;
    fn id(self) -> u64;

    /// What releasing must do itself, and not leave to whichever thread drops the object. If it
    /// fails, the handle stays.
    fn close(self, _object: &Self::Object) -> Result {
        Ok(())
    }

    fn new(object: Self::Object) -> Self {
        let close = |id, object: &dyn Any| {
            object.downcast_ref().map_or(Ok(()), |object| Self::from_id(id).close(object))
        };
        let entry = Entry { kind: Self::KIND, object: Arc::new(object), close };
        Self::from_id(table().insert(entry).data().as_ffi())
    }

    /// The object stays alive even if another thread releases the handle meanwhile.
    fn get(self) -> Result<Arc<Self::Object>> {
        let (id, wanted, table) = (self.id(), Self::KIND, table());
        let Entry { kind, object, .. } =
            key(id).and_then(|key| table.get(key)).ok_or_else(|| unknown(wanted, id))?;
        object.clone().downcast().map_err(|_| {
            Failure(KFD_ERROR_HANDLE, format!("{id:#x} is a {kind}, but a {wanted} is needed"))
        })
    }
}

macro_rules! handle {
    ($handle:ident => $object:ty $(, $close:path)?) => {
        impl $crate::handles::Handle for $handle {
            type Object = $object;
            const KIND: &str = stringify!($handle);

            fn from_id(id: u64) -> Self {
                Self { id }
            }

            fn id(self) -> u64 {
                self.id
            }

            $(fn close(self, object: &$object) -> $crate::status::Result {
                $close(self, object)
            })?
        }
    };
}

pub(crate) use handle;

/// The body of a function that makes an object. On failure, the handle is null.
pub(crate) fn create<H: Handle>(
    out: Option<&mut MaybeUninit<H>>,
    make: impl FnOnce() -> Result<H::Object>,
) -> kfd_status {
    guard(|| {
        let out = required(out, "out")?.write(H::from_id(0));
        *out = H::new(make()?);
        Ok(())
    })
}

pub(crate) fn remove(id: u64) -> Result {
    let entry = key(id).and_then(|key| table().remove(key));
    entry.map(drop).ok_or_else(|| unknown("handle", id))
}

/// Releases the handle, of any type, whose `id` this is.
///
/// Any order will do: whatever other objects or unfinished work need stays alive, except
/// registered memory (see `kfd_buffer_register`). Releasing a queue waits for its work, and
/// destroys it if the device's time-out passes first.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_release(id: u64) -> kfd_status {
    guard(|| {
        let entry = key(id).and_then(|key| table().get(key).cloned());
        let Entry { object, close, .. } = entry.ok_or_else(|| unknown("handle", id))?;
        close(id, &*object)?;
        remove(id)
    })
}
