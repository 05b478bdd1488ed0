//! The one seam between the runtime and a KFD.

use alloc::string::String;
use core::ffi::c_void;
use core::fmt::Debug;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use crate::{Errno, MemoryTool, StateSlot};

/// An open descriptor of some [`Os`]. Dropping it closes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fd(i32);

impl Fd {
    /// Wraps a descriptor's number.
    ///
    /// # Safety
    ///
    /// `raw` is open in the [`Os`] it will be given to, and stays open while any copy is used.
    pub const unsafe fn from_raw(raw: i32) -> Self {
        Self(raw)
    }

    /// The descriptor's number.
    pub const fn raw(self) -> i32 {
        self.0
    }
}

/// How [`Os::open`] opens a file. Descriptors are always close-on-exec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenMode {
    /// A text file, such as one of sysfs. Neither opening nor reading it may block.
    Read,
    /// A device node.
    ReadWrite,
}

/// Who owns a file, and what it permits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ownership {
    /// The owning user.
    pub uid: u32,
    /// The owning group.
    pub gid: u32,
    /// The permission bits, such as `0o660`.
    pub permissions: u32,
}

impl Ownership {
    /// A file of user `uid` and group `gid`.
    pub const fn new(uid: u32, gid: u32, permissions: u32) -> Self {
        Self { uid, gid, permissions }
    }
}

/// What the CPU may do with a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protection {
    /// Nothing: the addresses are only reserved.
    None,
    /// Loads.
    Read,
    /// Loads and stores.
    ReadWrite,
}

/// Where a mapping goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// At any free address.
    Anywhere,
    /// At this address, or `EEXIST` if something is there (`MAP_FIXED_NOREPLACE`).
    IfFree(*mut u8),
    /// At this address, in place of what is there (`MAP_FIXED`).
    Replace(*mut u8),
}

/// What a mapping shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backing {
    /// Private zeroed memory that costs nothing until it is touched (`MAP_NORESERVE`).
    Anonymous,
    /// Part of a file, `MAP_SHARED`.
    Shared {
        /// The file.
        fd: Fd,
        /// All 64 bits count: KFD's doorbell and event offsets are negative as `off_t`.
        offset: u64,
    },
}

/// Advice about a mapping, for [`Os::madvise`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// A forked child does not inherit the range.
    DontFork,
    /// A forked child sees zeroes in the range, which must be anonymous.
    WipeOnFork,
    /// Huge pages would suit the range.
    HugePages,
}

/// What [`Os::poll`] saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Readiness {
    /// The time ran out.
    TimedOut,
    /// The descriptor is readable.
    Readable,
    /// The descriptor reports an error, or hung up with nothing left to read.
    Broken,
}

/// Everything the runtime asks of an operating system.
///
/// Each method means what the Linux system call of that name means, and fails with Linux's
/// error numbers. None retries after `EINTR`; callers do. Paths are Linux's too, such as
/// `/dev/kfd`.
///
/// Reading the topology takes only the required methods. The runtime also needs
/// [`ioctl`](Self::ioctl) and the three for mappings, which by default give `ENOSYS`. Later
/// versions may add methods with defaults, and variants to the enums here: answer one that you do
/// not know with `EINVAL`.
///
/// # Safety
///
/// The runtime dereferences what [`mmap`](Self::mmap) returns and trusts the driver behind
/// [`ioctl`](Self::ioctl), so an implementation must:
///
/// - return page-aligned mappings of the length, place and protection asked for, which stay
///   until they are unmapped or replaced;
/// - let an ioctl, and the GPU, touch only the memory that Linux's driver would;
/// - honour [`Advice::WipeOnFork`], unless its processes cannot fork;
/// - return the same slot from every call of [`state`](Self::state), and from every value that
///   reaches the same driver state.
pub unsafe trait Os: Debug + Send + Sync {
    /// Opens a file.
    fn open(&self, path: &str, mode: OpenMode) -> Result<Fd, Errno>;

    /// Reads the next bytes of a file and returns their count, which is 0 at its end.
    fn read(&self, fd: Fd, buffer: &mut [u8]) -> Result<usize, Errno>;

    /// Closes a descriptor.
    ///
    /// # Safety
    ///
    /// The caller owns `fd`, and no copy of it is used afterwards.
    unsafe fn close(&self, fd: Fd);

    /// Calls `each` with the name of every entry of a directory, in any order.
    ///
    /// `.`, `..` and names that are not UTF-8 are left out.
    fn read_dir(&self, path: &str, each: &mut dyn FnMut(&str)) -> Result<(), Errno>;

    /// The target of a symbolic link. Only used to name the drivers of other accelerators.
    fn read_link(&self, path: &str) -> Result<String, Errno> {
        let _ = path;
        Err(Errno::ENOSYS)
    }

    /// Who owns a file. Only used to explain why a device would not open.
    fn ownership(&self, path: &str) -> Result<Ownership, Errno> {
        let _ = path;
        Err(Errno::ENOSYS)
    }

    /// Makes one ioctl. The driver may update `*argument` even when it fails.
    ///
    /// # Safety
    ///
    /// `argument` points to what `request` expects on `fd`, and the request's effects break no
    /// memory that is in use.
    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut c_void) -> Result<(), Errno> {
        let _ = (fd, request, argument);
        Err(Errno::ENOSYS)
    }

    /// Maps `len` bytes.
    ///
    /// # Safety
    ///
    /// With [`Placement::Replace`], the caller owns the range and nothing refers to its contents.
    unsafe fn mmap(
        &self,
        placement: Placement,
        len: usize,
        protection: Protection,
        backing: Backing,
    ) -> Result<NonNull<u8>, Errno> {
        let _ = (placement, len, protection, backing);
        Err(Errno::ENOSYS)
    }

    /// Unmaps `len` bytes, which may be part of a mapping or several.
    ///
    /// # Safety
    ///
    /// The caller owns the range and nothing refers to its contents.
    unsafe fn munmap(&self, address: NonNull<u8>, len: usize) -> Result<(), Errno> {
        let _ = (address, len);
        Err(Errno::ENOSYS)
    }

    /// Gives advice about `len` mapped bytes.
    ///
    /// # Safety
    ///
    /// The caller owns the range, and a forked child will not rely on its contents.
    unsafe fn madvise(
        &self,
        address: NonNull<u8>,
        len: usize,
        advice: Advice,
    ) -> Result<(), Errno> {
        let _ = (address, len, advice);
        Err(Errno::ENOSYS)
    }

    /// The time since some fixed moment. It never goes back.
    fn now(&self) -> Duration;

    /// Sleeps while `word` holds `expected`, for at most `timeout`.
    ///
    /// It may return early for no reason, so the caller checks its condition and the clock.
    /// The default returns at once, which makes the caller spin.
    fn futex_wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        let _ = (word, expected, timeout);
    }

    /// Wakes up to `count` threads that sleep on `word`; `u32::MAX` wakes all.
    ///
    /// The default does nothing, so implement it together with [`futex_wait`](Self::futex_wait).
    fn futex_wake(&self, word: &AtomicU32, count: u32) {
        let _ = (word, count);
    }

    /// Waits until `fd` is readable, for at most `timeout`. A closed descriptor gives `EBADF`.
    fn poll(&self, fd: Fd, timeout: Option<Duration>) -> Result<Readiness, Errno> {
        let _ = (fd, timeout);
        Err(Errno::ENOSYS)
    }

    /// The value of an environment variable, with U+FFFD for bytes that are not UTF-8.
    fn env_var(&self, name: &str) -> Option<String> {
        let _ = name;
        None
    }

    /// A checker of the GPU's accesses, if there is one. Every call must give the same answer.
    fn memory_tool(&self) -> Option<&dyn MemoryTool> {
        None
    }

    /// Where the runtime keeps what the driver lets a process set up only once.
    fn state(&self) -> &StateSlot;
}
