//! The program's pointers. Only the entry points make these types, on the caller's promise that the
//! pointer is null or as HIP's header describes it. So the functions behind them are safe code.

use std::ffi::{CStr, c_char, c_void};
use std::{io, ptr, slice};

use crate::error::{Result, valid};
use crate::sys::hipErrorInvalidValue;

/// An argument of a C function, as its Rust function takes it.
pub(crate) trait FromC<C> {
    /// # Safety
    ///
    /// `value` is as HIP's header describes the parameter.
    unsafe fn from_c(value: C) -> Self;
}

impl<T> FromC<T> for T {
    unsafe fn from_c(value: T) -> T {
        value
    }
}

impl<T: Copy> FromC<*const T> for Option<T> {
    unsafe fn from_c(pointer: *const T) -> Self {
        // SAFETY: the caller's promise.
        (!pointer.is_null()).then(|| unsafe { pointer.read_unaligned() })
    }
}

impl FromC<*const c_char> for Option<&CStr> {
    unsafe fn from_c(text: *const c_char) -> Self {
        // SAFETY: the caller's promise.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
    }
}

/// Where a result goes.
#[derive(Clone, Copy)]
pub(crate) struct Out<T>(*mut T);

impl<T> FromC<*mut T> for Out<T> {
    unsafe fn from_c(pointer: *mut T) -> Self {
        Self(pointer)
    }
}

impl<T> Out<T> {
    pub(crate) const NULL: Self = Self(ptr::null_mut());

    /// For one function to call another, which does not keep it.
    pub(crate) fn to(variable: &mut T) -> Self {
        Self(variable)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// For a call that must refuse a null pointer before it does anything.
    pub(crate) fn check(&self) -> Result {
        valid(!self.is_null())
    }

    pub(crate) fn set(&self, value: T) -> Result {
        // SAFETY: it is not null, so it is valid.
        self.check().map(|()| unsafe { self.0.write_unaligned(value) })
    }

    pub(crate) fn set_if_wanted(&self, value: T) {
        let _ = self.set(value);
    }

    /// For a parameter that is read too.
    pub(crate) fn get(&self) -> Result<T>
    where
        T: Copy,
    {
        // SAFETY: it is not null, so it is valid.
        self.check().map(|()| unsafe { self.0.read_unaligned() })
    }

    /// # Safety
    ///
    /// It points to an array that has this element.
    pub(crate) unsafe fn element(&self, index: usize) -> Self {
        Self(if self.is_null() { self.0 } else { self.0.wrapping_add(index) })
    }

    /// # Safety
    ///
    /// It points to a `U`.
    pub(crate) unsafe fn cast<U>(&self) -> Out<U> {
        Out(self.0.cast())
    }
}

/// A `void *`, to memory of any kind. If it is plain host memory, the call may use as much of it as
/// its other arguments say.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Address(usize);

impl FromC<*const c_void> for Address {
    unsafe fn from_c(pointer: *const c_void) -> Self {
        Self(pointer.expose_provenance())
    }
}

impl FromC<*mut c_void> for Address {
    unsafe fn from_c(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }
}

impl From<kfd::GpuAddr> for Address {
    fn from(address: kfd::GpuAddr) -> Self {
        Self(address.get() as usize)
    }
}

impl Address {
    /// For a pointer that the program passed inside a struct or an array.
    pub(crate) fn of(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    pub(crate) fn get(self) -> usize {
        self.0
    }

    pub(crate) fn is_null(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn as_ptr<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }

    pub(crate) fn add(self, bytes: usize) -> Result<Self> {
        self.0.checked_add(bytes).map(Self).ok_or(hipErrorInvalidValue)
    }

    /// Fails unless the host may read, or write, all of these bytes.
    pub(crate) fn probe(self, bytes: usize, writes: bool) -> Result {
        // SAFETY: it only reads a constant of the process.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (start, end) = (self.0 / page * page, self.add(bytes)?.0);
        let advice = if writes { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
        loop {
            // SAFETY: this only faults the pages in, as using them would.
            if unsafe { libc::madvise(Self(start).as_ptr(), end - start, advice) } == 0 {
                return Ok(());
            }
            valid(io::Error::last_os_error().kind() == io::ErrorKind::Interrupted)?;
        }
    }

    /// # Safety
    ///
    /// They are readable host memory, which nothing changes while the result is used.
    pub(crate) unsafe fn bytes<'a>(self, len: usize) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.as_ptr(), len) }
    }

    /// # Safety
    ///
    /// They are writable host memory, which nothing else touches while the result is used.
    pub(crate) unsafe fn bytes_mut<'a>(self, len: usize) -> &'a mut [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.as_ptr(), len) }
    }
}
