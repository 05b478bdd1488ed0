//! Linux's error numbers.

#[path = "generated/errno.rs"]
mod generated;

use core::fmt;

/// A Linux error number, such as [`Errno::EINVAL`].
///
/// ```
/// assert_eq!(kfd_abi::Errno::new(16).to_string(), "EBUSY (busy)");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Errno(u16);

impl Errno {
    /// Drivers return it, though it is in no header for programs (`include/linux/errno.h`).
    pub const ENOTSUPP: Self = Self(524);

    /// The error with this positive number.
    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    /// The positive number, as C's `errno` holds it.
    pub const fn raw(self) -> i32 {
        self.0 as i32
    }
}

macro_rules! meanings {
    ($($name:ident $meaning:literal)*) => {
        impl fmt::Display for Errno {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match *self {
                    $(Self::$name => concat!(stringify!($name), " (", $meaning, ")"),)*
                    Self(number) => return write!(f, "errno {number}"),
                })
            }
        }
    };
}

// Those that the driver and files give.
meanings! {
    EPERM "not permitted"
    ENOENT "no such file or directory"
    ESRCH "no such process"
    EINTR "interrupted"
    EIO "I/O error"
    ENXIO "no such device or address"
    E2BIG "argument list too long"
    EBADF "bad descriptor"
    EAGAIN "try again"
    ENOMEM "out of memory"
    EACCES "permission denied"
    EFAULT "bad address"
    EBUSY "busy"
    EEXIST "already exists"
    EXDEV "on another file system"
    ENODEV "no such device"
    ENOTDIR "not a directory"
    EISDIR "is a directory"
    EINVAL "invalid argument"
    ENFILE "too many open files in the system"
    EMFILE "too many open files"
    ENOTTY "no such ioctl"
    ETXTBSY "text file busy"
    EFBIG "file too large"
    ENOSPC "no space left"
    ESPIPE "cannot seek"
    EROFS "read-only file system"
    EMLINK "too many links"
    EPIPE "broken pipe"
    ERANGE "out of range"
    ENAMETOOLONG "name too long"
    ENOSYS "not implemented"
    ENOTEMPTY "directory not empty"
    ELOOP "too many symbolic links"
    ETIME "timer expired"
    EOVERFLOW "value too large"
    EOPNOTSUPP "not supported"
    EADDRINUSE "address in use"
    ETIMEDOUT "timed out"
    EALREADY "already in progress"
    ESTALE "stale file handle"
    EDQUOT "disk quota exceeded"
    ECANCELED "cancelled"
    EHWPOISON "hardware memory error"
    ENOTSUPP "not supported by the driver"
}

impl fmt::Debug for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Errno {}
