//! What every call from C goes through.

use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::Result;
pub(crate) use crate::pointers::FromC;
use crate::runtime::Runtime;
use crate::sys::*;
use crate::thread::THREAD;

/// What a function returns if it panics.
pub(crate) trait Failure {
    fn failure() -> Self;
}

macro_rules! failures {
    ($($result:ty => $value:expr,)*) => {$(
        impl Failure for $result {
            fn failure() -> Self {
                $value
            }
        }
    )*};
}

failures! {
    () => {},
    hipError_t => hipErrorUnknown,
    c_int => -1,
    u16 => 0,
    f32 => f32::NAN,
    *const c_char => c"".as_ptr(),
    *mut *mut c_void => std::ptr::null_mut(),
    hipChannelFormatDesc => Self::default(),
}

#[inline]
pub(crate) fn guard<T: Failure>(function: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(function)).unwrap_or_else(|_| T::failure())
}

/// Starts the runtime if need be, and keeps the result as the thread's last error.
pub(crate) fn call(function: impl Fn(&'static Runtime) -> Result) -> hipError_t {
    // Not generic, or each of some 200 entry points would compile a copy.
    #[inline(never)]
    fn shared(function: &dyn Fn(&'static Runtime) -> Result) -> hipError_t {
        finish(guard(|| Runtime::get().and_then(function).err().unwrap_or(hipSuccess)).result())
    }
    shared(&function)
}

/// Keeps the result as the thread's last error.
#[inline]
pub(crate) fn finish(result: Result) -> hipError_t {
    let status = result.err().unwrap_or(hipSuccess);
    THREAD.with(|thread| thread.note(status));
    status
}

#[cold]
pub(crate) fn report_missing(name: &str, once: &std::sync::Once) {
    once.call_once(|| crate::error::say(format_args!("{name} is not supported")));
    THREAD.with(|thread| thread.note(hipErrorNotSupported));
}

/// Defines functions that only link. The caller clears its arguments away, so they need name none.
macro_rules! missing {
    ($result:ty = $value:expr; $($name:ident)*) => {$(
        const _: () = {
            #[unsafe(no_mangle)]
            extern "C" fn $name() -> $result {
                static ONCE: std::sync::Once = std::sync::Once::new();
                crate::boundary::report_missing(stringify!($name), &ONCE);
                $value
            }
        };
    )*};
}

pub(crate) use missing;
