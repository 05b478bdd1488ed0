//! Making an ioctl, with the driver's rules for repeating it.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use kfd_abi::Ioctl;

use crate::{Errno, Fd, Os};

/// `EAGAIN` is normal while the kernel moves the pages in question, and soon passes.
const EAGER_REPEATS: u32 = 16;
/// Further repeats are this far apart, so a driver that never relents costs a few seconds.
const PAUSE: Duration = Duration::from_millis(1);
const MAX_REPEATS: u32 = 4096;

/// An ioctl that the driver refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} failed: {errno}")]
pub struct IoctlError {
    name: &'static str,
    errno: Errno,
}

impl IoctlError {
    pub(crate) const fn new<T: Ioctl>(errno: Errno) -> Self {
        Self { name: T::NAME, errno }
    }

    /// The request's name in Linux's headers.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// What the driver answered.
    pub const fn errno(&self) -> Errno {
        self.errno
    }
}

/// Makes the ioctl that takes `args`.
///
/// # Safety
///
/// As for [`Os::ioctl`].
#[inline]
pub(crate) unsafe fn call<T: Ioctl>(os: &dyn Os, fd: Fd, args: &mut T) -> Result<(), IoctlError> {
    // SAFETY: the caller vouches for the request.
    unsafe { repeat(os, fd, T::REQUEST, ptr::from_mut(args).cast()) }.map_err(IoctlError::new::<T>)
}

/// Repeats with the argument as the driver left it: that is where it keeps its progress.
///
/// # Safety
///
/// As for [`Os::ioctl`].
#[inline(never)]
pub(crate) unsafe fn repeat(
    os: &dyn Os,
    fd: Fd,
    request: u32,
    argument: *mut c_void,
) -> Result<(), Errno> {
    let mut repeats = 0;
    loop {
        // SAFETY: the caller vouches for the request.
        match unsafe { os.ioctl(fd, request, argument) } {
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) if repeats < MAX_REPEATS => {
                repeats += 1;
                if repeats > EAGER_REPEATS {
                    os.futex_wait(&AtomicU32::new(0), 0, Some(PAUSE));
                }
            }
            result => return result,
        }
    }
}
