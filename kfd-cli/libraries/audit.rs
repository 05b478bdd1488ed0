//! Named in `LD_AUDIT`, the library has the loader take the files beside it for every `libamdhip64`.
//! `LD_LIBRARY_PATH` would lose to a program's `DT_RPATH`, and to a `dlopen` of a whole path.

use std::ffi::{CStr, CString, c_char, c_uint};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

/// For HIP 6 and HIP 7, as their sonames end. A name with no version is taken for 6.
static PATHS: LazyLock<Option<[CString; 2]>> = LazyLock::new(|| {
    // This crate is compiled as a program, so it cannot take the address of what it exports.
    static INSIDE: u8 = 0;
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the call fills `info` in, with the name under which this library was loaded.
    let own = unsafe {
        let is_found = libc::dladdr((&raw const INSIDE).cast(), info.as_mut_ptr()) != 0;
        is_found.then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    let stem = own.to_bytes().strip_suffix(b"6")?;
    Some([own.into(), CString::new([stem, b"7"].concat()).ok()?])
});

#[unsafe(no_mangle)]
extern "C" fn la_version(loaders: c_uint) -> c_uint {
    loaders
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char) -> *const c_char {
    // SAFETY: the loader passes a C string.
    let path = unsafe { CStr::from_ptr(name) }.to_bytes();
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let release = match file.strip_prefix(b"libamdhip64.so") {
        Some([] | [b'.', b'6'] | [b'.', b'6', b'.', ..]) => 0,
        Some([b'.', b'7'] | [b'.', b'7', b'.', ..]) => 1,
        _ => return name,
    };
    PATHS.as_ref().map_or(name, |paths| paths[release].as_ptr())
}
