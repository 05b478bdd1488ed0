//! [`Os`] on the running Linux kernel.

use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fd::{BorrowedFd, IntoRawFd};
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::ioctl::{Ioctl, IoctlOutput, Opcode};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::thread::futex;
use rustix::time::{ClockId, Timespec};

use crate::{
    Advice, Backing, Errno, Fd, OpenMode, Os, Ownership, Placement, Protection, Readiness,
    StateSlot,
};

/// The running Linux kernel.
///
/// It calls the C library with the feature `std` or `use-libc`, and otherwise the kernel directly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Linux;

fn errno(error: rustix::io::Errno) -> Errno {
    Errno::new(error.raw_os_error() as u16)
}

fn borrow<'a>(fd: Fd) -> Result<BorrowedFd<'a>, Errno> {
    if fd.raw() < 0 {
        return Err(Errno::EBADF);
    }
    // SAFETY: whoever made the `Fd` keeps it open while it is used, and it is not -1.
    Ok(unsafe { BorrowedFd::borrow_raw(fd.raw()) })
}

/// A time too long for the kernel is as good as none.
fn timespec(timeout: Option<Duration>) -> Option<Timespec> {
    timeout?.try_into().ok()
}

/// An ioctl whose number is known only at run time.
struct RawIoctl {
    request: u32,
    argument: *mut c_void,
}

// SAFETY: the caller of `Os::ioctl` vouches for the request and its argument.
unsafe impl Ioctl for RawIoctl {
    type Output = ();
    const IS_MUTATING: bool = true;

    fn opcode(&self) -> Opcode {
        self.request as Opcode
    }

    fn as_ptr(&mut self) -> *mut c_void {
        self.argument
    }

    unsafe fn output_from_ptr(_: IoctlOutput, _: *mut c_void) -> rustix::io::Result<()> {
        Ok(())
    }
}

// SAFETY: each method is the system call that the trait describes, and the slot is a static.
unsafe impl Os for Linux {
    fn open(&self, path: &str, mode: OpenMode) -> Result<Fd, Errno> {
        let flags = match mode {
            OpenMode::Read => OFlags::RDONLY | OFlags::NONBLOCK,
            OpenMode::ReadWrite => OFlags::RDWR,
        };
        let flags = flags | OFlags::CLOEXEC | OFlags::NOCTTY;
        let fd = rustix::fs::open(path, flags, Mode::empty()).map_err(errno)?;
        // SAFETY: it stays open until the caller closes it.
        Ok(unsafe { Fd::from_raw(fd.into_raw_fd()) })
    }

    fn read(&self, fd: Fd, buffer: &mut [u8]) -> Result<usize, Errno> {
        rustix::io::read(borrow(fd)?, buffer).map_err(errno)
    }

    unsafe fn close(&self, fd: Fd) {
        // SAFETY: the caller owns `fd` and gives it up.
        unsafe { rustix::io::close(fd.raw()) }
    }

    fn read_dir(&self, path: &str, each: &mut dyn FnMut(&str)) -> Result<(), Errno> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = rustix::fs::open(path, flags, Mode::empty()).map_err(errno)?;
        let mut buffer = [MaybeUninit::uninit(); 2048];
        let mut entries = RawDir::new(directory, &mut buffer);
        while let Some(entry) = entries.next() {
            match entry.map_err(errno)?.file_name().to_str() {
                Ok("." | "..") | Err(_) => {}
                Ok(name) => each(name),
            }
        }
        Ok(())
    }

    fn read_link(&self, path: &str) -> Result<String, Errno> {
        let target = rustix::fs::readlink(path, Vec::new()).map_err(errno)?;
        Ok(String::from_utf8_lossy(target.as_bytes()).into_owned())
    }

    fn ownership(&self, path: &str) -> Result<Ownership, Errno> {
        let stat = rustix::fs::stat(path).map_err(errno)?;
        Ok(Ownership { uid: stat.st_uid, gid: stat.st_gid, permissions: stat.st_mode & 0o7777 })
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut c_void) -> Result<(), Errno> {
        let fd = borrow(fd)?;
        // SAFETY: the caller vouches for the request and its argument.
        unsafe { rustix::ioctl::ioctl(fd, RawIoctl { request, argument }) }.map_err(errno)
    }

    unsafe fn mmap(
        &self,
        placement: Placement,
        len: usize,
        protection: Protection,
        backing: Backing,
    ) -> Result<NonNull<u8>, Errno> {
        let (address, flags) = match placement {
            Placement::Anywhere => (ptr::null_mut::<c_void>(), MapFlags::empty()),
            Placement::IfFree(address) => (address.cast(), MapFlags::FIXED_NOREPLACE),
            Placement::Replace(address) => (address.cast(), MapFlags::FIXED),
        };
        if address.is_null() && placement != Placement::Anywhere {
            return Err(Errno::EINVAL);
        }
        let protection = match protection {
            Protection::None => ProtFlags::empty(),
            Protection::Read => ProtFlags::READ,
            Protection::ReadWrite => ProtFlags::READ | ProtFlags::WRITE,
        };
        let mapped = match backing {
            Backing::Anonymous => {
                let flags = flags | MapFlags::PRIVATE | MapFlags::NORESERVE;
                // SAFETY: the caller owns whatever this replaces.
                unsafe { mm::mmap_anonymous(address, len, protection, flags) }
            }
            Backing::Shared { fd, offset } => {
                let fd = borrow(fd)?;
                // SAFETY: the caller owns whatever this replaces.
                unsafe { mm::mmap(address, len, protection, flags | MapFlags::SHARED, fd, offset) }
            }
        }
        .map_err(errno)?;
        // Valgrind and emulators may take `MAP_FIXED_NOREPLACE` as a mere hint.
        if !address.is_null() && mapped != address {
            // SAFETY: the mapping is new and nobody else has seen it.
            let _ = unsafe { mm::munmap(mapped, len) };
            return Err(Errno::EEXIST);
        }
        NonNull::new(mapped.cast()).ok_or(Errno::ENOMEM)
    }

    unsafe fn munmap(&self, address: NonNull<u8>, len: usize) -> Result<(), Errno> {
        // SAFETY: the caller owns the range and no longer refers to it.
        unsafe { mm::munmap(address.as_ptr().cast(), len) }.map_err(errno)
    }

    unsafe fn madvise(
        &self,
        address: NonNull<u8>,
        len: usize,
        advice: Advice,
    ) -> Result<(), Errno> {
        let advice = match advice {
            Advice::DontFork => mm::Advice::LinuxDontFork,
            Advice::WipeOnFork => mm::Advice::LinuxWipeOnFork,
            Advice::HugePages => mm::Advice::LinuxHugepage,
        };
        // SAFETY: the caller owns the range, and this advice leaves its contents alone here.
        unsafe { mm::madvise(address.as_ptr().cast(), len, advice) }.map_err(errno)
    }

    fn now(&self) -> Duration {
        let time = rustix::time::clock_gettime(ClockId::Monotonic);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    fn futex_wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        // A changed word, a time-out and a signal all just send the caller back to its check.
        let _ = futex::wait(word, futex::Flags::PRIVATE, expected, timespec(timeout).as_ref());
    }

    fn futex_wake(&self, word: &AtomicU32, count: u32) {
        // The kernel takes the count as signed, and wakes one thread if it is not positive.
        if count > 0 {
            let _ = futex::wake(word, futex::Flags::PRIVATE, count.min(i32::MAX as u32));
        }
    }

    fn poll(&self, fd: Fd, timeout: Option<Duration>) -> Result<Readiness, Errno> {
        let mut watched = [PollFd::from_borrowed_fd(borrow(fd)?, PollFlags::IN)];
        rustix::event::poll(&mut watched, timespec(timeout).as_ref()).map_err(errno)?;
        match watched[0].revents() {
            seen if seen.is_empty() => Ok(Readiness::TimedOut),
            seen if seen.contains(PollFlags::NVAL) => Err(Errno::EBADF),
            seen if seen.contains(PollFlags::ERR) => Ok(Readiness::Broken),
            seen if seen.contains(PollFlags::IN) => Ok(Readiness::Readable),
            _ => Ok(Readiness::Broken),
        }
    }

    #[cfg(feature = "std")]
    fn env_var(&self, name: &str) -> Option<String> {
        std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
    }

    /// With no `std` to ask, this is the environment that the process started with.
    #[cfg(not(feature = "std"))]
    fn env_var(&self, name: &str) -> Option<String> {
        /// Linux gives arguments and environment 6 MiB at most.
        const MAX_ENVIRONMENT_BYTES: usize = 8 << 20;
        let all =
            crate::files::read_file(self, "/proc/self/environ", MAX_ENVIRONMENT_BYTES).ok()?;
        all.split(|&byte| byte == 0)
            .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            .map(|value| String::from_utf8_lossy(value).into_owned())
    }

    #[cfg(all(feature = "use-libc", target_env = "gnu", not(target_feature = "crt-static")))]
    fn memory_tool(&self) -> Option<&dyn crate::MemoryTool> {
        crate::memory_tool::ToolTable::find()
    }

    fn state(&self) -> &StateSlot {
        static PROCESS: StateSlot = StateSlot::new();
        &PROCESS
    }
}
