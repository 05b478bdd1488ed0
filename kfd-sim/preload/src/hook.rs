//! Replacing a function of the C library, and calling the one that was replaced.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The definition of a function that follows ours: another preloaded library's, or libc's.
pub(crate) struct Next {
    /// Ends in a zero byte.
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Next {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicPtr::new(null_mut()) }
    }

    /// Null if the C library is too old to have the function.
    pub(crate) fn address(&self) -> *mut c_void {
        let mut address = self.address.load(Relaxed);
        if let (true, Ok(name)) =
            (address.is_null(), CStr::from_bytes_until_nul(self.name.as_bytes()))
        {
            // SAFETY: the name is a C string.
            address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
            // SAFETY: this only clears an error, which the program would take for its own.
            address.is_null().then(|| unsafe { libc::dlerror() });
            self.address.store(address, Relaxed);
        }
        address
    }
}

/// A C function's result.
pub(crate) trait Outcome {
    const FAILURE: Self;
}

impl Outcome for c_int {
    const FAILURE: Self = -1;
}

impl Outcome for isize {
    const FAILURE: Self = -1;
}

impl<T> Outcome for *mut T {
    const FAILURE: Self = null_mut();
}

pub(crate) fn errno() -> c_int {
    // SAFETY: the thread's own `errno` is always there.
    unsafe { *libc::__errno_location() }
}

pub(crate) fn set_errno(errno: c_int) {
    // SAFETY: the thread's own `errno` is always there.
    unsafe { *libc::__errno_location() = errno };
}

pub(crate) fn fail<T: Outcome>(errno: c_int) -> T {
    set_errno(errno);
    T::FAILURE
}

/// Runs an expression when the library is loaded. Other libraries may call a hook even earlier.
macro_rules! at_load {
    ($action:expr) => {
        const _: () = {
            extern "C" fn run() {
                let _ = $action;
            }
            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_LOAD: extern "C" fn() = run;
        };
    };
}

/// Defines functions in place of the C library's. The body is unsafe code, and gets the replaced one.
///
/// A trailing `...` is written as one more argument: on x86-64 and AArch64 it is passed the same way.
/// The functions may unwind because `pthread_cancel` does.
macro_rules! hooks {
    ($(fn [$($name:ident),+] $arguments:tt -> $result:ty = |$next:ident| $body:expr;)*) => {
        $($($crate::hook::hooks!(@one $name $arguments $result, $next, $body);)+)*
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty, $next:ident, $body:expr) => {
        const _: () = {
            use $crate::hook::{Next, at_load, fail};
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;

            static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));
            // `dlsym` is not safe in a signal handler, which may be the first to call.
            at_load!(NEXT.address());

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the address is null, or that of the C function with this signature.
                let next = unsafe { std::mem::transmute::<*mut std::ffi::c_void, Option<Function>>(NEXT.address()) };
                let Some($next) = next else { return fail(libc::ENOSYS) };
                // SAFETY: the caller keeps the C function's contract, which is all that a body needs.
                unsafe { $body }
            }
        };
    };
}

pub(crate) use {at_load, hooks};
