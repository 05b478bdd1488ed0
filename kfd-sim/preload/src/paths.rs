//! Sends the paths of the driver's files to the session's folder.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use kfd_sim::__private::session::{self, Session};

use crate::hook::{Outcome, at_load, fail};

type Path = heapless::Vec<u8, { libc::PATH_MAX as usize }>;

/// The session's folder. It is copied early, as the program may clear its environment.
fn folder() -> Option<&'static [u8]> {
    static FOLDER: OnceLock<Option<Path>> = OnceLock::new();
    let read = || {
        // SAFETY: the name is a C string, and the result is null or one too.
        let value = unsafe {
            libc::getenv(session::VARIABLE.as_ptr()).as_ref().map(|it| CStr::from_ptr(it))
        };
        Path::from_slice(value?.to_bytes()).ok()
    };
    FOLDER.get_or_init(read).as_deref()
}

at_load!(folder());

pub(crate) fn session() -> Option<Session> {
    folder().map(|folder| Session(OsStr::from_bytes(folder).into()))
}

/// The path by which the program knows `path`, if that is in the session's folder.
pub(crate) fn disguise(path: &[u8]) -> Option<&[u8]> {
    let rest = path.strip_prefix(folder()?)?.strip_prefix(b"/")?;
    rest.strip_prefix(session::FILES.as_bytes()).filter(|rest| rest.starts_with(b"/"))
}

fn parts(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|&part| !matches!(part, b"" | b"."))
}

/// Calls `call` with the path to use, and whether that is one of the machine's.
///
/// # Safety
///
/// `path` is null or a C string.
pub(crate) unsafe fn choose<T: Outcome>(
    path: *const c_char,
    call: impl FnOnce(*const c_char, bool) -> T,
) -> T {
    // SAFETY: the caller says so.
    let bytes = if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
    match (bytes.first(), parts(bytes).next(), folder()) {
        (Some(b'/'), Some(b"dev" | b"sys" | b"proc"), Some(folder)) => {
            relocate(folder, path, bytes, call)
        }
        _ => call(path, false),
    }
}

/// As [`choose`], for calls that treat all files alike.
pub(crate) unsafe fn redirect<T: Outcome>(
    path: *const c_char,
    call: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: the contract is the same.
    unsafe { choose(path, |path, _| call(path)) }
}

/// Stands apart so that other calls do not pay for its buffer, on what may be a small stack.
#[inline(never)]
fn relocate<T: Outcome>(
    folder: &[u8],
    original: *const c_char,
    bytes: &[u8],
    call: impl FnOnce(*const c_char, bool) -> T,
) -> T {
    let mut buffer = Path::new();
    match resolve(folder, original, bytes, &mut buffer) {
        Some((path, is_shown)) => call(path, is_shown),
        None => fail(libc::ENAMETOOLONG),
    }
}

/// The path to use, which is `original` or lies in `path`, and whether it is one of the machine's.
/// `None` if it is too long.
fn resolve(
    folder: &[u8],
    original: *const c_char,
    bytes: &[u8],
    path: &mut Path,
) -> Option<(*const c_char, bool)> {
    let mut fits = [folder, b"/", session::FILES.as_bytes()]
        .iter()
        .all(|it| path.extend_from_slice(it).is_ok());
    let root = path.len();
    let mut has_entered = false;
    for part in parts(bytes) {
        if part == b".." {
            has_entered |= session::is_shown(&path[root..]);
            path.truncate(root + path[root..].iter().rposition(|&byte| byte == b'/').unwrap_or(0));
        } else {
            fits &= path.push(b'/').is_ok() && path.extend_from_slice(part).is_ok();
        }
    }
    let is_shown = session::is_shown(&path[root..]);
    // The host may lack a directory that the path only passes through.
    if !is_shown && !has_entered {
        return Some((original, false));
    }
    let end: &[u8] = if bytes.ends_with(b"/") || path.len() == root { b"/\0" } else { b"\0" };
    (fits && path.extend_from_slice(end).is_ok())
        .then(|| (path[if is_shown { 0 } else { root }..].as_ptr().cast(), is_shown))
}
