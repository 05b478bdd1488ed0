//! Linux's error numbers.

use core::fmt;

/// A Linux error number, such as [`Errno::EINVAL`].
///
/// ```
/// assert_eq!(kfd_hal::Errno::new(16).to_string(), "EBUSY (busy)");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Errno(u16);

macro_rules! errnos {
    ($($name:ident = $number:literal, $meaning:literal;)*) => {
        impl Errno {
            $(
                #[doc = concat!("Number ", $number, ": ", $meaning, ".")]
                pub const $name: Self = Self($number);
            )*

            fn description(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(concat!(stringify!($name), " (", $meaning, ")")),)*
                    _ => None,
                }
            }
        }
    };
}

// The numbering of asm-generic, which every architecture with a KFD uses.
errnos! {
    EPERM = 1, "not permitted";
    ENOENT = 2, "no such file or directory";
    ESRCH = 3, "no such process";
    EINTR = 4, "interrupted";
    EIO = 5, "I/O error";
    ENXIO = 6, "no such device or address";
    E2BIG = 7, "argument list too long";
    EBADF = 9, "bad descriptor";
    EAGAIN = 11, "try again";
    ENOMEM = 12, "out of memory";
    EACCES = 13, "permission denied";
    EFAULT = 14, "bad address";
    EBUSY = 16, "busy";
    EEXIST = 17, "already exists";
    ENODEV = 19, "no such device";
    ENOTDIR = 20, "not a directory";
    EISDIR = 21, "is a directory";
    EINVAL = 22, "invalid argument";
    ENFILE = 23, "too many open files in the system";
    EMFILE = 24, "too many open files";
    ENOTTY = 25, "no such ioctl";
    EFBIG = 27, "file too large";
    ENOSPC = 28, "no space left";
    ERANGE = 34, "out of range";
    ENAMETOOLONG = 36, "name too long";
    ENOSYS = 38, "not implemented";
    ELOOP = 40, "too many symbolic links";
    ETIME = 62, "timer expired";
    EOVERFLOW = 75, "value too large";
    EOPNOTSUPP = 95, "not supported";
    EADDRINUSE = 98, "address in use";
    ETIMEDOUT = 110, "timed out";
    EALREADY = 114, "already in progress";
    ECANCELED = 125, "cancelled";
    EHWPOISON = 133, "hardware memory error";
    ENOTSUPP = 524, "not supported by the driver";
}

impl Errno {
    /// The error with this positive number.
    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    /// The positive number, as C's `errno` holds it.
    pub const fn raw(self) -> i32 {
        self.0 as i32
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.description() {
            Some(description) => f.write_str(description),
            None => write!(f, "errno {}", self.0),
        }
    }
}

impl fmt::Debug for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Errno {}
