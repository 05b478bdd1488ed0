//! The files that a program sees: one trait, with POSIX's results and Linux's errnos.
//!
//! ```
//! use kfd_hostcall::fs::{Errno, FileSystem, MemFs, OpenOptions};
//!
//! let mut files = MemFs::new(1 << 20);
//! let mut notes = files.open(b"notes", OpenOptions::from_mode(b"w")?)?;
//! notes.write(b"hello")?;
//! files.unlink(b"notes")?;
//! assert_eq!(files.stat(b"notes"), Err(Errno::ENOENT));
//! assert_eq!(notes.stat()?.size, 5);
//! # Ok::<(), Errno>(())
//! ```

#[cfg(feature = "std")]
mod host;
mod mem;
mod tree;

use alloc::boxed::Box;
use core::time::Duration;

#[cfg(feature = "std")]
pub use host::HostFs;
#[cfg(feature = "std")]
pub(crate) use host::standard_streams;
pub use kfd_abi::Errno;
pub use mem::MemFs;

/// A tree of files. Each method is the POSIX call of the same name, and paths are raw bytes.
pub trait FileSystem {
    /// Opens a file, or a directory for `stat` alone.
    fn open(&mut self, path: &[u8], options: OpenOptions) -> Result<Box<dyn File>, Errno>;
    /// Describes what `path` leads to.
    fn stat(&mut self, path: &[u8]) -> Result<Stat, Errno>;
    /// Removes a file's name. The file lives on while it is open.
    fn unlink(&mut self, path: &[u8]) -> Result<(), Errno>;
    /// Moves a file or directory, replacing what is at `to`.
    fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<(), Errno>;
    /// Makes a directory.
    fn mkdir(&mut self, path: &[u8], permissions: u32) -> Result<(), Errno>;
    /// Removes an empty directory.
    fn rmdir(&mut self, path: &[u8]) -> Result<(), Errno>;

    /// C's `remove`: takes away a file or an empty directory.
    fn remove(&mut self, path: &[u8]) -> Result<(), Errno> {
        match self.unlink(path) {
            Err(Errno::EISDIR) => self.rmdir(path),
            other => other,
        }
    }
}

/// An open file, closed when dropped.
pub trait File {
    /// Reads some bytes; none means the end. With [`Errno::EAGAIN`] the server keeps the program
    /// waiting, serves other waves, and tries again at its next poll.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Errno>;
    /// Writes some bytes, and says how many.
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Errno>;
    /// Moves the position, past the end if asked, and returns it.
    fn seek(&mut self, to: SeekFrom) -> Result<u64, Errno>;
    /// Describes the file.
    fn stat(&mut self) -> Result<Stat, Errno>;
    /// Whether the file is a terminal.
    fn is_terminal(&self) -> bool {
        false
    }
}

/// Where [`File::seek`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeekFrom {
    /// This far from the start.
    Start(u64),
    /// This far from the position.
    Current(i64),
    /// This far from the end.
    End(i64),
}

impl SeekFrom {
    /// From `lseek`'s arguments, which every libc numbers alike.
    pub(crate) fn from_whence(offset: i64, whence: i32) -> Result<Self, Errno> {
        match whence {
            0 => u64::try_from(offset).map(Self::Start).map_err(|_| Errno::EINVAL),
            1 => Ok(Self::Current(offset)),
            2 => Ok(Self::End(offset)),
            _ => Err(Errno::EINVAL),
        }
    }
}

/// The flags of `open`. The default opens an existing file for reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenOptions {
    /// Which ways data may go.
    pub access: Access,
    /// `O_APPEND`.
    pub append: bool,
    /// `O_CREAT`.
    pub create: bool,
    /// `O_EXCL`.
    pub exclusive: bool,
    /// `O_TRUNC`.
    pub truncate: bool,
    /// The permission bits of a new file.
    pub permissions: u32,
}

/// Which ways data may go through an open file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// `O_RDONLY`.
    Read,
    /// `O_WRONLY`.
    Write,
    /// `O_RDWR`.
    ReadWrite,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            access: Access::Read,
            append: false,
            create: false,
            exclusive: false,
            truncate: false,
            permissions: 0o666,
        }
    }
}

impl OpenOptions {
    /// The flags that `fopen` gives a mode such as `"rb+"`.
    ///
    /// # Errors
    ///
    /// [`Errno::EINVAL`] unless the mode starts with `r`, `w` or `a`.
    pub fn from_mode(mode: &[u8]) -> Result<Self, Errno> {
        let Some((&kind @ (b'r' | b'w' | b'a'), rest)) = mode.split_first() else {
            return Err(Errno::EINVAL);
        };
        let one_way = if kind == b'r' { Access::Read } else { Access::Write };
        Ok(Self {
            access: if rest.contains(&b'+') { Access::ReadWrite } else { one_way },
            append: kind == b'a',
            create: kind != b'r',
            exclusive: rest.contains(&b'x'),
            truncate: kind == b'w',
            ..Self::default()
        })
    }
}

/// What `stat` tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stat {
    /// The type and permission bits, as in `st_mode`.
    pub mode: u32,
    /// The length in bytes.
    pub size: u64,
    /// How many names the file has.
    pub links: u64,
    /// A number that tells files apart.
    pub inode: u64,
    /// When it was last written, since the start of 1970.
    pub modified: Duration,
}

impl Stat {
    const TYPE: u32 = 0o170_000;
    /// The type bits of a directory.
    pub const DIRECTORY: u32 = 0o040_000;
    /// The type bits of an ordinary file.
    pub const REGULAR: u32 = 0o100_000;

    /// The type bits of [`mode`](Self::mode).
    pub const fn file_type(&self) -> u32 {
        self.mode & Self::TYPE
    }
}
