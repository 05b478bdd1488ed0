//! The `stat` family, which shows each stand-in as the character device that it stands for.

use std::ffi::{c_char, c_int, c_uint};
use std::mem::MaybeUninit;

use kfd_sim::__private::session::DeviceNumber;

use crate::hook::{errno, hooks, set_errno};
use crate::paths::redirect;

type Text = *const c_char;
type Status = *mut libc::stat;

const NODE_MODE: u32 = libc::S_IFCHR | 0o666;

/// The kernel's own answer, which leaves `errno` alone.
fn true_status(fd: c_int) -> Option<libc::stat> {
    let (mut status, before) = (MaybeUninit::<libc::stat>::uninit(), errno());
    // SAFETY: on 64-bit Linux the kernel's struct is the C library's.
    let failed = unsafe { libc::syscall(libc::SYS_fstat, fd, status.as_mut_ptr()) } != 0;
    set_errno(before);
    // SAFETY: the kernel has filled it in.
    (!failed).then(|| unsafe { status.assume_init() })
}

fn number(status: &libc::stat) -> Option<DeviceNumber> {
    DeviceNumber::of(status.st_mode, status.st_size as u64, status.st_mtime)
}

/// The device that `fd` stands for.
pub(crate) fn device(fd: c_int) -> Option<DeviceNumber> {
    number(&true_status(fd)?)
}

/// Whose a descriptor is, as far as can be told without a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Driver,
    /// It has no name, like the driver's dma-bufs.
    Unsure,
    Host,
}

pub(crate) fn owner(fd: c_int) -> Owner {
    match true_status(fd) {
        Some(status) if number(&status).is_some() => Owner::Driver,
        Some(status) if status.st_nlink == 0 && status.st_mode & libc::S_IFMT == libc::S_IFREG => {
            Owner::Unsure
        }
        _ => Owner::Host,
    }
}

unsafe fn amend(result: c_int, status: Status) -> c_int {
    // SAFETY: a call that succeeded has filled it in.
    let status = (result == 0).then(|| unsafe { &mut *status });
    if let Some(status) = status
        && let Some(DeviceNumber { major, minor }) = number(status)
    {
        status.st_mode = NODE_MODE;
        status.st_rdev = libc::makedev(major.into(), minor.into());
        status.st_nlink = 1;
    }
    result
}

unsafe fn amend_extended(result: c_int, status: *mut libc::statx) -> c_int {
    // SAFETY: a call that succeeded has filled it in.
    let status = (result == 0).then(|| unsafe { &mut *status });
    if let Some(status) = status
        && let Some(number) =
            DeviceNumber::of(status.stx_mode.into(), status.stx_size, status.stx_mtime.tv_sec)
    {
        status.stx_mode = NODE_MODE as u16;
        (status.stx_rdev_major, status.stx_rdev_minor) = (number.major.into(), number.minor.into());
        status.stx_nlink = 1;
    }
    result
}

hooks! {
    fn [stat, stat64, lstat, lstat64] (path: Text, status: Status) -> c_int =
        |next| amend(redirect(path, |path| next(path, status)), status);
    fn [fstat, fstat64] (fd: c_int, status: Status) -> c_int = |next| amend(next(fd, status), status);
    fn [fstatat, fstatat64] (at: c_int, path: Text, status: Status, flags: c_int) -> c_int =
        |next| amend(redirect(path, |path| next(at, path, status, flags)), status);
    fn [statx] (at: c_int, path: Text, flags: c_int, mask: c_uint, status: *mut libc::statx) -> c_int =
        |next| {
            let mask = mask | libc::STATX_TYPE | libc::STATX_MODE | libc::STATX_SIZE | libc::STATX_MTIME;
            amend_extended(redirect(path, |path| next(at, path, flags, mask, status)), status)
        };

    // What programs built against glibc 2.32 or older call instead.
    fn [__xstat, __xstat64, __lxstat, __lxstat64] (layout: c_int, path: Text, status: Status) -> c_int =
        |next| amend(redirect(path, |path| next(layout, path, status)), status);
    fn [__fxstat, __fxstat64] (layout: c_int, fd: c_int, status: Status) -> c_int =
        |next| amend(next(layout, fd, status), status);
    fn [__fxstatat, __fxstatat64] (layout: c_int, at: c_int, path: Text, status: Status, flags: c_int) -> c_int =
        |next| amend(redirect(path, |path| next(layout, at, path, status, flags)), status);
}
