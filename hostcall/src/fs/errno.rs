use core::fmt;

/// An error number, as Linux numbers them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Errno(u16);

macro_rules! errnos {
    ($($name:ident = $linux:literal / $newlib:literal, $text:literal;)*) => {
        impl Errno {
            $(#[doc = concat!("`", stringify!($name), "`: ", $text, ".")]
            pub const $name: Self = Self($linux);)*

            /// The number in newlib's `sys/errno.h`; `EIO` for an error not listed here.
            pub(crate) const fn to_newlib(self) -> u16 {
                match self.0 {
                    $($linux => $newlib,)*
                    _ => Self::EIO.0,
                }
            }

            const fn describe(self) -> Option<(&'static str, &'static str)> {
                match self.0 {
                    $($linux => Some((stringify!($name), $text)),)*
                    _ => None,
                }
            }
        }
    };
}

errnos! {
    EPERM = 1 / 1, "operation not permitted";
    ENOENT = 2 / 2, "no such file or directory";
    EIO = 5 / 5, "input or output error";
    ENXIO = 6 / 6, "no such device or address";
    EBADF = 9 / 9, "bad file descriptor";
    EAGAIN = 11 / 11, "nothing to read yet";
    ENOMEM = 12 / 12, "out of memory";
    EACCES = 13 / 13, "permission denied";
    EBUSY = 16 / 16, "resource busy";
    EEXIST = 17 / 17, "file exists";
    EXDEV = 18 / 18, "on another file system";
    ENODEV = 19 / 19, "no such device";
    ENOTDIR = 20 / 20, "not a directory";
    EISDIR = 21 / 21, "is a directory";
    EINVAL = 22 / 22, "invalid argument";
    ENFILE = 23 / 23, "too many open files in the system";
    EMFILE = 24 / 24, "too many open files";
    ENOTTY = 25 / 25, "not a terminal";
    ETXTBSY = 26 / 26, "text file busy";
    EFBIG = 27 / 27, "file too large";
    ENOSPC = 28 / 28, "no space left";
    ESPIPE = 29 / 29, "illegal seek";
    EROFS = 30 / 30, "read-only file system";
    EMLINK = 31 / 31, "too many links";
    EPIPE = 32 / 32, "broken pipe";
    ENAMETOOLONG = 36 / 91, "file name too long";
    ENOSYS = 38 / 88, "function not implemented";
    ENOTEMPTY = 39 / 90, "directory not empty";
    ELOOP = 40 / 92, "too many symbolic links";
    EOVERFLOW = 75 / 139, "value too large";
    EOPNOTSUPP = 95 / 95, "operation not supported";
    ESTALE = 116 / 133, "stale file handle";
    EDQUOT = 122 / 132, "disk quota exceeded";
}

impl Errno {
    /// From Linux's number.
    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    /// Linux's number, as C's `errno` holds it.
    pub const fn raw(self) -> i32 {
        self.0 as i32
    }
}

impl fmt::Debug for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.describe() {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "errno {}", self.0),
        }
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.describe() {
            Some((name, text)) => write!(f, "{text} ({name})"),
            None => write!(f, "{self:?}"),
        }
    }
}

impl core::error::Error for Errno {}
