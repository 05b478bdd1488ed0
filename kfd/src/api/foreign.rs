//! Other people's fences and devices. None of this needs an AMD GPU.
//!
//! ```
//! use std::{io::Write, time::Duration};
//! use kfd::foreign::{self, FenceError};
//!
//! # futures_lite::future::block_on(async {
//! let (fence, mut signaller) = std::io::pipe()?;
//! let soon = Some(Duration::from_millis(1));
//! assert_eq!(foreign::wait_async(&fence, soon).await, Err(FenceError::TimedOut));
//! foreign::unblock(move || signaller.write_all(b"!")).await?;
//! assert_eq!(foreign::wait_async(&fence, None).await, Ok(()));
//! # Ok::<(), std::io::Error>(()) })?;
//! # Ok::<(), std::io::Error>(())
//! ```

use alloc::vec::Vec;
use core::time::Duration;
use std::io;
use std::os::fd::AsFd;

use async_io::{Async, Timer};
pub use kfd_hal::{Accelerator, AcceleratorKind, FenceError, ListError};
use kfd_hal::{Errno, Linux};

/// Every render node and `/dev/accel` device of the machine, of any vendor. None is opened.
///
/// # Errors
///
/// If sysfs cannot be read. Having no accelerator is not an error.
pub fn accelerators() -> Result<Vec<Accelerator>, ListError> {
    kfd_hal::accelerators(&Linux)
}

/// Blocks until a fence signals, for at most `timeout`. A fence is any descriptor that signals by
/// becoming readable, such as a sync_file or an eventfd. Nothing is read from it.
///
/// # Errors
///
/// A time-out, a bad descriptor and a fence that signalled an error each have their own.
pub fn wait(fence: impl AsFd, timeout: Option<Duration>) -> Result<(), FenceError> {
    Linux.wait_for_fence(fence, timeout)
}

/// [`wait`], on any executor. All such waits share one thread.
///
/// # Errors
///
/// As [`wait`].
pub async fn wait_async(fence: impl AsFd, timeout: Option<Duration>) -> Result<(), FenceError> {
    let check =
        || Some(wait(&fence, Some(Duration::ZERO))).filter(|it| *it != Err(FenceError::TimedOut));
    if let Some(outcome) = check() {
        return outcome;
    }
    // epoll takes a descriptor only once, and others may be waiting on this fence too.
    let copy =
        fence.as_fd().try_clone_to_owned().and_then(Async::new_nonblocking).map_err(cannot_poll)?;
    let signalled = async {
        loop {
            copy.readable().await.map_err(cannot_poll)?;
            if let Some(outcome) = check() {
                return outcome;
            }
        }
    };
    let expired = async {
        timeout.map_or_else(Timer::never, Timer::after).await;
        Err(FenceError::TimedOut)
    };
    futures_lite::future::or(signalled, expired).await
}

fn cannot_poll(error: io::Error) -> FenceError {
    FenceError::Poll(error.raw_os_error().map_or(Errno::EIO, |number| Errno::new(number as u16)))
}

/// Runs a blocking call, such as a vendor's `synchronize`, on a pool of threads, and gives its
/// result on any executor. Once started, the call runs to its end even if the future is dropped.
pub async fn unblock<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    blocking::unblock(call).await
}
