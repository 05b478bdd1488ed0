//! The functions that open a path or look at it.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use libc::{DIR, FILE};

use crate::hook::{Outcome, fail, hooks};
use crate::paths::{choose, disguise, redirect};
use crate::{model, status};

type Text = *const c_char;
type Opaque = *mut c_void;

/// The two ways to hold an open file.
trait Handle: Outcome + Copy + PartialEq {
    unsafe fn descriptor(self) -> c_int;
    unsafe fn close(self);
}

impl Handle for c_int {
    unsafe fn descriptor(self) -> c_int {
        self
    }

    unsafe fn close(self) {
        // SAFETY: the caller owns the descriptor.
        unsafe { libc::close(self) };
    }
}

impl Handle for *mut FILE {
    unsafe fn descriptor(self) -> c_int {
        // SAFETY: the caller has the stream open.
        unsafe { libc::fileno(self) }
    }

    unsafe fn close(self) {
        // SAFETY: the caller owns the stream.
        unsafe { libc::fclose(self) };
    }
}

/// Whether the path's last part names a device node, in whichever directory.
unsafe fn names_node(path: Text) -> bool {
    // SAFETY: the caller passes null or a C string.
    let path = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } }.to_bytes();
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    name == b"kfd" || name.starts_with(b"renderD")
}

/// Opens `path` with `open`. If that finds a node's stand-in, the driver takes the descriptor over.
unsafe fn open_with<T: Handle>(path: Text, flags: c_int, open: impl FnOnce(Text, c_int) -> T) -> T {
    const CHANGES: c_int = libc::O_CREAT | libc::O_TRUNC;
    let writes = flags & (libc::O_ACCMODE | CHANGES) != libc::O_RDONLY;
    // SAFETY: the caller passes null or a C string, and an `open` whose result is then ours.
    unsafe {
        let is_node = names_node(path) && flags & libc::O_PATH == 0;
        let handle = choose(path, |path, is_shown| match is_shown {
            false => open(path, flags),
            // Permissions would not keep root from changing the files.
            true if writes && !is_node => fail(libc::EACCES),
            true => open(path, flags & !CHANGES),
        });
        if !is_node || handle == T::FAILURE {
            return handle;
        }
        let Some(number) = status::device(handle.descriptor()) else { return handle };
        match model::open(number, handle.descriptor()) {
            Ok(()) => handle,
            Err(errno) => {
                handle.close();
                fail(errno)
            }
        }
    }
}

unsafe fn fopen_with(
    path: Text,
    mode: Text,
    fopen: impl FnOnce(Text, Text) -> *mut FILE,
) -> *mut FILE {
    // SAFETY: the caller passes C strings, and `fopen`.
    unsafe {
        let asked = match CStr::from_ptr(mode).to_bytes() {
            [b'r', rest @ ..] if rest.contains(&b'+') => libc::O_RDWR,
            [b'r', ..] => libc::O_RDONLY,
            _ => libc::O_RDWR | libc::O_CREAT,
        };
        open_with(path, asked, |path, flags| {
            fopen(path, if flags == asked { mode } else { c"r+".as_ptr() })
        })
    }
}

/// Takes the session's folder off the front of a resolved path, in place.
unsafe fn disguised(resolved: *mut c_char) -> *mut c_char {
    // SAFETY: the caller passes null or a writable C string. What is moved is a part of it.
    unsafe {
        let shown =
            resolved.as_ref().and_then(|_| disguise(CStr::from_ptr(resolved).to_bytes_with_nul()));
        if let Some(len) = shown.map(<[u8]>::len) {
            resolved.copy_from(resolved.add(libc::strlen(resolved) + 1 - len), len);
        }
    }
    resolved
}

hooks! {
    fn [open, open64] (path: Text, flags: c_int, mode: c_uint) -> c_int =
        |next| open_with(path, flags, |path, flags| next(path, flags, mode));
    fn [openat, openat64] (at: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int =
        |next| open_with(path, flags, |path, flags| next(at, path, flags, mode));
    fn [__open_2, __open64_2] (path: Text, flags: c_int) -> c_int =
        |next| open_with(path, flags, |path, flags| next(path, flags));
    fn [__openat_2, __openat64_2] (at: c_int, path: Text, flags: c_int) -> c_int =
        |next| open_with(path, flags, |path, flags| next(at, path, flags));
    fn [fopen, fopen64] (path: Text, mode: Text) -> *mut FILE =
        |next| fopen_with(path, mode, |path, mode| next(path, mode));

    fn [opendir] (path: Text) -> *mut DIR = |next| redirect(path, |path| next(path));
    fn [scandir, scandir64] (path: Text, list: Opaque, filter: Opaque, order: Opaque) -> c_int =
        |next| redirect(path, |path| next(path, list, filter, order));
    fn [chdir] (path: Text) -> c_int = |next| redirect(path, |path| next(path));

    fn [access, eaccess, euidaccess] (path: Text, mode: c_int) -> c_int =
        |next| redirect(path, |path| next(path, mode));
    fn [faccessat] (at: c_int, path: Text, mode: c_int, flags: c_int) -> c_int =
        |next| redirect(path, |path| next(at, path, mode, flags));

    fn [readlink] (path: Text, target: Opaque, len: usize) -> isize =
        |next| redirect(path, |path| next(path, target, len));
    fn [readlinkat] (at: c_int, path: Text, target: Opaque, len: usize) -> isize =
        |next| redirect(path, |path| next(at, path, target, len));
    fn [__readlink_chk] (path: Text, target: Opaque, len: usize, room: usize) -> isize =
        |next| redirect(path, |path| next(path, target, len, room));
    fn [realpath] (path: Text, resolved: *mut c_char) -> *mut c_char =
        |next| disguised(redirect(path, |path| next(path, resolved)));
    fn [__realpath_chk] (path: Text, resolved: *mut c_char, room: usize) -> *mut c_char =
        |next| disguised(redirect(path, |path| next(path, resolved, room)));

    // `ls -l` asks for these.
    fn [getxattr, lgetxattr] (path: Text, name: Text, value: Opaque, len: usize) -> isize =
        |next| redirect(path, |path| next(path, name, value, len));
    fn [listxattr, llistxattr] (path: Text, names: Opaque, len: usize) -> isize =
        |next| redirect(path, |path| next(path, names, len));
}
