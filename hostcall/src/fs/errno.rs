use core::fmt;

/// An error number, as Linux numbers them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Errno(u16);

macro_rules! errnos {
    ($($name:ident = $linux:literal / $newlib:literal, $text:literal;)*) => {
        impl Errno {
            $(#[doc = concat!("`E", stringify!($name), "`: ", $text, ".")]
            pub const $name: Self = Self($linux);)*

            /// The number in newlib's `sys/errno.h`; `EIO` for an error not listed here.
            pub(crate) const fn to_newlib(self) -> u16 {
                match self.0 {
                    $($linux => $newlib,)*
                    _ => Self::IO.0,
                }
            }

            const fn describe(self) -> Option<(&'static str, &'static str)> {
                match self.0 {
                    $($linux => Some((concat!("E", stringify!($name)), $text)),)*
                    _ => None,
                }
            }
        }
    };
}

errnos! {
    PERM = 1 / 1, "operation not permitted";
    NOENT = 2 / 2, "no such file or directory";
    IO = 5 / 5, "input or output error";
    NXIO = 6 / 6, "no such device or address";
    BADF = 9 / 9, "bad file descriptor";
    AGAIN = 11 / 11, "nothing to read yet";
    NOMEM = 12 / 12, "out of memory";
    ACCES = 13 / 13, "permission denied";
    BUSY = 16 / 16, "resource busy";
    EXIST = 17 / 17, "file exists";
    XDEV = 18 / 18, "on another file system";
    NODEV = 19 / 19, "no such device";
    NOTDIR = 20 / 20, "not a directory";
    ISDIR = 21 / 21, "is a directory";
    INVAL = 22 / 22, "invalid argument";
    NFILE = 23 / 23, "too many open files in the system";
    MFILE = 24 / 24, "too many open files";
    NOTTY = 25 / 25, "not a terminal";
    TXTBSY = 26 / 26, "text file busy";
    FBIG = 27 / 27, "file too large";
    NOSPC = 28 / 28, "no space left";
    SPIPE = 29 / 29, "illegal seek";
    ROFS = 30 / 30, "read-only file system";
    MLINK = 31 / 31, "too many links";
    PIPE = 32 / 32, "broken pipe";
    NAMETOOLONG = 36 / 91, "file name too long";
    NOSYS = 38 / 88, "function not implemented";
    NOTEMPTY = 39 / 90, "directory not empty";
    LOOP = 40 / 92, "too many symbolic links";
    OVERFLOW = 75 / 139, "value too large";
    OPNOTSUPP = 95 / 95, "operation not supported";
    STALE = 116 / 133, "stale file handle";
    DQUOT = 122 / 132, "disk quota exceeded";
}

impl Errno {
    /// From Linux's number.
    pub const fn from_raw(number: u16) -> Self {
        Self(number)
    }

    /// Linux's number.
    pub const fn raw(self) -> u16 {
        self.0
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
