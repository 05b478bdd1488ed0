//! Checks what can be checked of C's pointers.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::slice;

use crate::status::{Result, invalid};

pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| invalid(format!("`{name}` is null")))
}

/// Writes a result that the caller may not want.
pub(crate) fn give<T>(out: Option<&mut MaybeUninit<T>>, value: T) -> Result {
    if let Some(out) = out {
        out.write(value);
    }
    Ok(())
}

pub(crate) fn check_array<T>(start: *const T, count: usize, name: &str) -> Result {
    required((!start.is_null()).then_some(()), name)?;
    let fits = |bytes| bytes <= isize::MAX as usize && start.addr().checked_add(bytes).is_some();
    if start.is_aligned() && count.checked_mul(size_of::<T>()).is_some_and(fits) {
        return Ok(());
    }
    Err(invalid(format!("`{name}` at {start:p} cannot be an array of {count} elements")))
}

/// # Safety
///
/// Unless it is null or `count` is 0, `start` has `count` elements for the length of the call.
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check_array(start, count, name)?;
    // SAFETY: the caller's promise, and the checks above.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// Zeroes the bytes, as C's may be uninitialised.
///
/// # Safety
///
/// As [`array`], and nothing else uses the bytes.
pub(crate) unsafe fn output<'a>(start: *mut u8, size: usize, name: &str) -> Result<&'a mut [u8]> {
    if size == 0 {
        return Ok(&mut []);
    }
    check_array(start, size, name)?;
    // SAFETY: the caller's promise, and the checks above.
    unsafe {
        start.write_bytes(0, size);
        Ok(slice::from_raw_parts_mut(start, size))
    }
}

/// # Safety
///
/// `text` is null or a C string.
pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    required((!text.is_null()).then_some(()), name)?;
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(text) };
    text.to_str().map_err(|_| invalid(format!("`{name}` is not UTF-8: {text:?}")))
}
