//! Submitting work.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use kfd::{ArgumentList, ComputeQueue, SdmaQueue};

use crate::arguments::{read_grid, with_arguments};
use crate::fence::submit;
use crate::handles::{Handle, create, handle};
use crate::loan::Borrowed;
use crate::status::{Result, guard, invalid, kfd_status, lock};
use crate::{kfd_argument, kfd_device, kfd_executable, kfd_fence, kfd_grid, kfd_kernel};

/// Runs work in the order given. Wherever a call gives a fence, `fence` may be null for none.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_queue {
    /// 0 is null.
    pub id: u64,
}

handle!(kfd_queue => Mutex<Queue>);

pub(crate) enum Queue {
    Compute(ComputeQueue, ArgumentList),
    Copy(SdmaQueue),
}

impl Queue {
    pub(crate) fn compute(&mut self) -> Result<(&mut ComputeQueue, &mut ArgumentList)> {
        match self {
            Self::Compute(queue, list) => Ok((queue, list)),
            Self::Copy(_) => {
                Err(invalid("a copy queue cannot do this; use a compute queue".into()))
            }
        }
    }
}

/// Runs kernels, and can also copy.
pub const KFD_ENGINE_COMPUTE: u32 = 0;
/// Copies and fills beside the kernels. All processes share a few of these queues.
pub const KFD_ENGINE_COPY: u32 = 1;

/// Makes a queue on a `KFD_ENGINE_`.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_create(
    device: kfd_device,
    engine: u32,
    out: Option<&mut MaybeUninit<kfd_queue>>,
) -> kfd_status {
    create(out, || {
        let device = &device.get()?.device;
        Ok(Mutex::new(match engine {
            KFD_ENGINE_COMPUTE => Queue::Compute(device.compute_queue()?, ArgumentList::new()),
            KFD_ENGINE_COPY => Queue::Copy(device.sdma_queue()?),
            _ => return Err(invalid(format!("{engine} is not a KFD_ENGINE_"))),
        }))
    })
}

/// Runs a kernel. The grid, and the number, sizes and kinds of the arguments, are checked first.
///
/// # Safety
///
/// `arguments` has `count` elements. The kernel stays inside the buffers among them, its globals,
/// its LDS and its stack, and writes only to buffers given for writing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_queue_launch(
    queue: kfd_queue,
    kernel: kfd_kernel,
    grid: Option<&kfd_grid>,
    arguments: *const kfd_argument,
    count: usize,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    submit(fence, || {
        let (queue, kernel, (grid, overlaps)) = (queue.get()?, kernel.get()?, read_grid(grid)?);
        let mut queue = lock(&queue)?;
        let (queue, list) = queue.compute()?;
        // SAFETY: the caller's promises.
        unsafe {
            with_arguments(
                list,
                arguments,
                count,
                &mut Borrowed::default(),
                |list| match overlaps {
                    true => queue.overlap().launch(&kernel, grid, list),
                    false => queue.launch(&kernel, grid, list),
                },
            )
        }
    })
}

/// Holds the queue's later work back until a fence of any queue. The host does not wait.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_wait_fence(queue: kfd_queue, fence: kfd_fence) -> kfd_status {
    guard(|| {
        let (queue, fence) = (queue.get()?, fence.get()?);
        Ok(match &mut *lock(&queue)? {
            Queue::Compute(queue, _) => queue.wait_fence(&fence.fence),
            Queue::Copy(queue) => queue.wait_fence(&fence.fence),
        }?)
    })
}

/// Runs the code's global constructors and waits for them. Code that has any gives no kernel before.
///
/// # Safety
///
/// As `kfd_queue_launch`, for the constructors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_executable_initialize(
    executable: kfd_executable,
    queue: kfd_queue,
) -> kfd_status {
    // SAFETY: the caller's promise.
    guard(|| Ok(unsafe { executable.get()?.initialize(lock(&*queue.get()?)?.compute()?.0) }?))
}

/// Runs the code's global destructors and waits for them.
///
/// # Safety
///
/// As `kfd_queue_launch`, for the destructors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_executable_finalize(
    executable: kfd_executable,
    queue: kfd_queue,
) -> kfd_status {
    // SAFETY: the caller's promise.
    guard(|| Ok(unsafe { executable.get()?.finalize(lock(&*queue.get()?)?.compute()?.0) }?))
}
