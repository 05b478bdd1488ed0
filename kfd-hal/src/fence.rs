//! Waiting on other people's fences.

use core::time::Duration;

use kfd_abi::sync_file::sync_file_info;

use crate::{Errno, Fd, Os, Readiness, ioctl};

/// Why a foreign fence did not signal success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FenceError {
    /// The time ran out. The fence may still signal.
    #[error("the fence did not signal in time")]
    TimedOut,
    /// The descriptor is not open.
    #[error("the fence's descriptor is not open")]
    BadDescriptor,
    /// It is a sync_file, and the work behind it failed.
    #[error("the work behind the fence failed: {0}")]
    Failed(Errno),
    /// The descriptor reports an error, or its other end went away without signalling.
    #[error("the fence's descriptor hung up or is in error, so it will never signal")]
    Broken,
    /// The system could not wait.
    #[error("cannot poll the fence: {0}")]
    Poll(Errno),
}

/// Waits until a fence signals, for at most `timeout`. It needs no AMD GPU.
///
/// A fence is any descriptor that signals by becoming readable: a sync_file from Vulkan or Level
/// Zero, an eventfd, a pipe. Nothing is read from it, so others can wait on it too. A zero
/// `timeout` only checks, which is how an event loop learns the outcome once the descriptor is
/// ready.
///
/// With `std`, `Linux::wait_for_fence` takes the standard library's types.
pub fn wait_for_fence(os: &dyn Os, fence: Fd, timeout: Option<Duration>) -> Result<(), FenceError> {
    let deadline = timeout.and_then(|timeout| os.now().checked_add(timeout));
    loop {
        match os.poll(fence, deadline.map(|deadline| deadline.saturating_sub(os.now()))) {
            Ok(Readiness::Readable) => return outcome(os, fence),
            Ok(Readiness::TimedOut) => return Err(FenceError::TimedOut),
            Ok(Readiness::Broken) => return Err(FenceError::Broken),
            Err(Errno::EINTR) => {}
            Err(Errno::EBADF) => return Err(FenceError::BadDescriptor),
            Err(errno) => return Err(FenceError::Poll(errno)),
        }
    }
}

/// A sync_file is readable after failure as after success; only its status tells them apart.
fn outcome(os: &dyn Os, fence: Fd) -> Result<(), FenceError> {
    let mut info = sync_file_info::default();
    // SAFETY: asked for no fences, it writes only `info`. Its number is sync_file's alone, so
    // other kinds of descriptor refuse it.
    match unsafe { ioctl::call(os, fence, &mut info) } {
        Ok(()) if info.status < 0 => {
            let number = u16::try_from(info.status.unsigned_abs()).unwrap_or(u16::MAX);
            Err(FenceError::Failed(Errno::new(number)))
        }
        // What is no sync_file has no status, and being readable is its signal.
        _ => Ok(()),
    }
}

#[cfg(all(target_os = "linux", feature = "std"))]
impl crate::Linux {
    /// [`wait_for_fence`] on a borrowed descriptor.
    ///
    /// ```
    /// use kfd_hal::{FenceError, Linux};
    /// use std::{io::Write, time::Duration};
    ///
    /// let (fence, mut signaller) = std::io::pipe()?;
    /// assert_eq!(Linux.wait_for_fence(&fence, Some(Duration::ZERO)), Err(FenceError::TimedOut));
    /// signaller.write_all(b"!")?;
    /// assert_eq!(Linux.wait_for_fence(&fence, None), Ok(()));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn wait_for_fence(
        &self,
        fence: impl std::os::fd::AsFd,
        timeout: Option<Duration>,
    ) -> Result<(), FenceError> {
        let fence = fence.as_fd();
        // SAFETY: the borrow keeps it open until the wait is over.
        let fd = unsafe { Fd::from_raw(std::os::fd::AsRawFd::as_raw_fd(&fence)) };
        wait_for_fence(self, fd, timeout)
    }
}
