//! How failures and panics become a number and a text.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// `KFD_OK`, or one of the `KFD_ERROR_` numbers. Later versions may add more.
pub type kfd_status = i32;

/// The call succeeded.
pub const KFD_OK: kfd_status = 0;
/// A pointer is null, or a value is out of range.
pub const KFD_ERROR_INVALID: kfd_status = 1;
/// A handle is null, released, of another type, or inherited through fork.
pub const KFD_ERROR_HANDLE: kfd_status = 2;
/// There is no driver, no permission, or no such GPU.
pub const KFD_ERROR_NO_DEVICE: kfd_status = 3;
/// The GPU, its driver or this build lacks the feature.
pub const KFD_ERROR_UNSUPPORTED: kfd_status = 4;
/// Memory or queues have run out.
pub const KFD_ERROR_EXHAUSTED: kfd_status = 5;
/// The file holds no code that the GPU can load.
pub const KFD_ERROR_CODE: kfd_status = 6;
/// The code has no kernel or global of that name.
pub const KFD_ERROR_NOT_FOUND: kfd_status = 7;
/// The arguments or the grid do not fit the kernel. Nothing was submitted.
pub const KFD_ERROR_LAUNCH: kfd_status = 8;
/// A wait ran out of time. The work goes on.
pub const KFD_ERROR_TIMEOUT: kfd_status = 9;
/// The GPU faulted, or the work was abandoned.
pub const KFD_ERROR_FAULT: kfd_status = 10;
/// The driver or the system refused a request.
pub const KFD_ERROR_SYSTEM: kfd_status = 11;
/// A bug in this library.
pub const KFD_ERROR_INTERNAL: kfd_status = 12;
/// Only for a callback: its watch was released first. The work goes on.
pub const KFD_ERROR_CANCELLED: kfd_status = 13;

#[derive(Debug)]
pub(crate) struct Failure(pub(crate) kfd_status, pub(crate) String);

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

pub(crate) fn invalid(message: String) -> Failure {
    Failure(KFD_ERROR_INVALID, message)
}

impl From<kfd::Error> for Failure {
    fn from(error: kfd::Error) -> Self {
        use kfd::ErrorKind::*;
        let status = match error.kind() {
            Invalid | OutOfBounds => KFD_ERROR_INVALID,
            Forked => KFD_ERROR_HANDLE,
            Open | Topology | NoDevice => KFD_ERROR_NO_DEVICE,
            Unsupported => KFD_ERROR_UNSUPPORTED,
            OutOfMemory | NoQueue => KFD_ERROR_EXHAUSTED,
            Load => KFD_ERROR_CODE,
            NoSymbol => KFD_ERROR_NOT_FOUND,
            Arguments | Geometry => KFD_ERROR_LAUNCH,
            Timeout => KFD_ERROR_TIMEOUT,
            Fault | Abandoned => KFD_ERROR_FAULT,
            _ => KFD_ERROR_SYSTEM,
        };
        Self(status, error.to_string())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static IS_IN_OUTPUT: Cell<bool> = const { Cell::new(false) };
}

/// Runs a C function inside a call that may yet succeed, and so must leave the caller's text alive.
pub(crate) fn keeping_last_error(function: impl FnOnce()) {
    let kept = LAST_ERROR.try_with(RefCell::take);
    function();
    let _ = kept.and_then(|kept| LAST_ERROR.try_with(|text| text.replace(kept)));
}

/// Runs an output function. The runtime's locks are held, so a call from it could hang.
pub(crate) fn refusing_calls(output: impl FnOnce()) {
    IS_IN_OUTPUT.set(true);
    keeping_last_error(output);
    IS_IN_OUTPUT.set(false);
}

/// Why this thread's latest failed call failed; empty if none has. It is never null, and lasts
/// until another call fails on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_last_error() -> *const c_char {
    LAST_ERROR
        .try_with(|text| text.borrow().as_ptr())
        .unwrap_or(c"the thread is exiting, so the cause was not kept".as_ptr())
}

/// Runs the body of an exported function.
pub(crate) fn guard(body: impl FnOnce() -> Result) -> kfd_status {
    let body = || match IS_IN_OUTPUT.get() {
        true => Err(invalid("a kfd_output function cannot call the library".into())),
        false => body(),
    };
    // What a panic leaves half changed is behind a poisoned lock, which `lock` refuses.
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Failure(KFD_ERROR_INTERNAL, format!("a bug in kfd, please report it: {text}")))
    });
    let Err(Failure(status, message)) = outcome else { return KFD_OK };
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    // In an exit handler, the thread's storage is already gone.
    let _ = LAST_ERROR.try_with(|text| text.replace(message));
    status
}

pub(crate) fn lock<T>(object: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    object.lock().map_err(|_| {
        Failure(KFD_ERROR_INTERNAL, "an earlier call on this object met a bug; release it".into())
    })
}

/// For a lock under which nothing is ever half changed.
pub(crate) fn lock_anyway<T>(object: &Mutex<T>) -> MutexGuard<'_, T> {
    object.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_and_its_object_is_refused_from_then_on() {
        let object = Mutex::new(());
        let status = guard(|| {
            let _held = lock(&object)?;
            panic!("index {} is\0out", 7)
        });
        assert_eq!(status, KFD_ERROR_INTERNAL);
        LAST_ERROR.with_borrow(|text| assert!(text.to_bytes().ends_with(b"index 7 is\\0out")));
        assert_eq!(guard(|| lock(&object).map(drop)), KFD_ERROR_INTERNAL);
    }
}
