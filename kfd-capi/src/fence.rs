//! Waiting for work.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::time::Duration;

use kfd::CompletionFd;

use crate::handles::{Handle, handle};
use crate::pointers::required;
use crate::status::{Result, guard, kfd_status};

/// The end of one submission, and of all before it on its queue. It outlives the queue.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_fence {
    /// 0 is null.
    pub id: u64,
}

handle!(kfd_fence => Fence);

pub(crate) struct Fence {
    pub(crate) fence: kfd::Fence,
    descriptor: OnceLock<CompletionFd>,
}

/// A time-out that never passes.
pub const KFD_FOREVER: u64 = u64::MAX;

pub(crate) fn duration(nanoseconds: u64) -> Option<Duration> {
    (nanoseconds != KFD_FOREVER).then(|| Duration::from_nanos(nanoseconds))
}

/// The body of a function that submits work. The fence gets a handle only if the caller wants one.
pub(crate) fn submit(
    out: Option<&mut MaybeUninit<kfd_fence>>,
    body: impl FnOnce() -> Result<kfd::Fence>,
) -> kfd_status {
    guard(|| {
        let out = out.map(|out| out.write(kfd_fence::default()));
        let fence = body()?;
        if let Some(out) = out {
            *out = kfd_fence::new(Fence { fence, descriptor: OnceLock::new() });
        }
        Ok(())
    })
}

/// Sleeps until the work has finished: `KFD_OK`, `KFD_ERROR_FAULT` or `KFD_ERROR_TIMEOUT`. With 0
/// nanoseconds it only looks.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_fence_wait(fence: kfd_fence, nanoseconds: u64) -> kfd_status {
    guard(|| {
        let fence = &fence.get()?.fence;
        Ok(duration(nanoseconds).map_or_else(|| fence.wait(), |limit| fence.wait_timeout(limit))?)
    })
}

/// Gives a descriptor for poll, epoll or io_uring, which is readable once the work has finished or
/// failed; `kfd_fence_wait` then says which, at once. It belongs to the fence and closes when that
/// is released, so neither read nor close it. One thread, started on first use, serves them all.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_fence_fd(
    fence: kfd_fence,
    out: Option<&mut MaybeUninit<c_int>>,
) -> kfd_status {
    guard(|| {
        let out = required(out, "out")?.write(-1);
        let Fence { fence, descriptor } = &*fence.get()?;
        let descriptor = match descriptor.get() {
            Some(descriptor) => descriptor,
            None => {
                let made = fence.completion().into_fd()?;
                descriptor.get_or_init(|| made)
            }
        };
        *out = descriptor.as_raw_fd();
        Ok(())
    })
}
