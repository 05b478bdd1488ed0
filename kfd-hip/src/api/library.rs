//! Versions, errors, and finding functions by name.

use super::prelude::*;

pub(crate) fn hipInit(_: &Runtime, flags: c_uint) -> Result {
    valid(flags == 0)
}

/// Programs ask before they know whether there is a GPU.
pub(crate) fn hipRuntimeGetVersion(version: Out<c_int>) -> hipError_t {
    const MAJOR: u32 = 10_000_000;
    crate::boundary::finish(version.set(by_release(HIP_VERSION, 7 * MAJOR) as c_int))
}

pub(crate) use hipRuntimeGetVersion as hipDriverGetVersion;

pub(crate) fn hipGetLastError() -> hipError_t {
    THREAD.with(|thread| thread.last_error.replace(hipSuccess))
}

pub(crate) fn hipPeekAtLastError() -> hipError_t {
    THREAD.with(|thread| thread.last_error.get())
}

pub(crate) fn hipExtGetLastError() -> hipError_t {
    THREAD.with(|thread| by_release(&thread.last_error, &thread.last_status).replace(hipSuccess))
}

pub(crate) fn hipGetErrorName(error: hipError_t) -> *const c_char {
    error.texts().or(hipErrorUnknown.texts()).unwrap_or_default().0.as_ptr()
}

pub(crate) fn hipGetErrorString(error: hipError_t) -> *const c_char {
    error.texts().or(hipErrorUnknown.texts()).unwrap_or_default().1.as_ptr()
}

fn describe(error: hipError_t, text: *const c_char, out: Out<*const c_char>) -> hipError_t {
    out.set(text).and(valid(error.texts().is_some())).err().unwrap_or(hipSuccess)
}

pub(crate) fn hipDrvGetErrorName(error: hipError_t, name: Out<*const c_char>) -> hipError_t {
    describe(error, hipGetErrorName(error), name)
}

pub(crate) fn hipDrvGetErrorString(error: hipError_t, text: Out<*const c_char>) -> hipError_t {
    describe(error, hipGetErrorString(error), text)
}

/// It finds no missing function, so that a program which probes for one does without.
pub(crate) fn hipGetProcAddress(
    name: Option<&CStr>,
    address: Out<*mut c_void>,
    version: c_int,
    _flags: u64,
    status: Out<hipDriverProcAddressQueryResult>,
) -> hipError_t {
    let found = name.map(|name| match name.to_str().unwrap_or_default() {
        "hipGetDeviceProperties" if version >= 600 => "hipGetDevicePropertiesR0600",
        name => name,
    });
    let found = found.and_then(super::exports::address_of);
    status.set_if_wanted(match found {
        Some(_) => HIP_GET_PROC_ADDRESS_SUCCESS,
        None => HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND,
    });
    crate::boundary::finish(address.set(found.unwrap_or_default()).and(valid(found.is_some())))
}

pub(crate) fn hipCreateChannelDesc(
    x: c_int,
    y: c_int,
    z: c_int,
    w: c_int,
    f: hipChannelFormatKind,
) -> hipChannelFormatDesc {
    hipChannelFormatDesc { x, y, z, w, f }
}

/// Older compilers call this and the next for `_Float16` on the host, and find them in this library.
pub(crate) fn __gnu_h2f_ieee(bits: u16) -> f32 {
    half::f16::from_bits(bits).to_f32()
}

pub(crate) fn __gnu_f2h_ieee(value: f32) -> u16 {
    half::f16::from_f32(value).to_bits()
}
