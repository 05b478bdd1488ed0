//! Commands that are recorded once and run many times.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use kfd::{ArgumentList, Compute, LaunchId, Sdma};

use crate::arguments::{Argument, read_grid, with_arguments};
use crate::fence::submit;
use crate::handles::{Handle, create, handle};
use crate::loan::{Borrowed, Recorded};
use crate::pointers::give;
use crate::queue::Queue;
use crate::status::{Result, guard, invalid, kfd_status, lock};
use crate::{kfd_argument, kfd_fence, kfd_grid, kfd_kernel, kfd_queue};

/// Commands for one queue, recorded once and submitted any number of times. It keeps its buffers
/// and code alive. Recording more, or updating a launch, never changes a submission already made.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_batch {
    /// 0 is null.
    pub id: u64,
}

handle!(kfd_batch => Mutex<Batch>);

pub(crate) struct Batch {
    pub(crate) recording: Recording,
    pub(crate) loans: Recorded,
}

pub(crate) enum Recording {
    Compute(kfd::Batch<Compute>, Vec<LaunchId>),
    Copy(kfd::Batch<Sdma>),
}

impl Recording {
    fn compute(&mut self) -> Result<(&mut kfd::Batch<Compute>, &mut Vec<LaunchId>)> {
        match self {
            Self::Compute(batch, launches) => Ok((batch, launches)),
            Self::Copy(_) => Err(invalid("a copy queue's batch has no launches".into())),
        }
    }
}

fn update(
    batch: kfd_batch,
    launch: usize,
    change: impl FnOnce(&mut kfd::Batch, LaunchId, &mut Recorded) -> Result,
) -> kfd_status {
    guard(|| {
        let batch = batch.get()?;
        let Batch { recording, loans } = &mut *lock(&batch)?;
        let (batch, launches) = recording.compute()?;
        let missing = || invalid(format!("no launch {launch} in a batch of {}", launches.len()));
        change(batch, *launches.get(launch).ok_or_else(missing)?, loans)
    })
}

/// Makes an empty batch for a queue.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_create(
    queue: kfd_queue,
    out: Option<&mut MaybeUninit<kfd_batch>>,
) -> kfd_status {
    create(out, || {
        let recording = match &*lock(&*queue.get()?)? {
            Queue::Compute(queue, _) => Recording::Compute(queue.batch(), Vec::new()),
            Queue::Copy(queue) => Recording::Copy(queue.batch()),
        };
        Ok(Mutex::new(Batch { recording, loans: Recorded::default() }))
    })
}

/// Records a launch. `launch`, which may be null, gets its number for updates: they count from 0.
///
/// # Safety
///
/// As `kfd_queue_launch`, for every submission.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_batch_launch(
    batch: kfd_batch,
    kernel: kfd_kernel,
    grid: Option<&kfd_grid>,
    arguments: *const kfd_argument,
    count: usize,
    launch: Option<&mut MaybeUninit<usize>>,
) -> kfd_status {
    guard(|| {
        let (batch, kernel, (grid, overlaps)) = (batch.get()?, kernel.get()?, read_grid(grid)?);
        let Batch { recording, loans } = &mut *lock(&batch)?;
        let (batch, launches) = recording.compute()?;
        let (list, used, number) =
            (&mut ArgumentList::new(), &mut Borrowed::default(), launches.len());
        // SAFETY: the caller's promises.
        launches.push(unsafe {
            with_arguments(list, arguments, count, used, |list| match overlaps {
                true => batch.overlap().launch(&kernel, grid, list),
                false => batch.launch(&kernel, grid, list),
            })
        }?);
        loans.keep(used, Some(number));
        give(launch, number)
    })
}

/// Changes parameter `index` of a launch, for later submissions, to a value, a buffer, a signal
/// or an address.
///
/// # Safety
///
/// The launch still meets the contract of `kfd_queue_launch` when the batch is submitted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_batch_set_argument(
    batch: kfd_batch,
    launch: usize,
    index: usize,
    argument: kfd_argument,
) -> kfd_status {
    update(batch, launch, |batch, id, loans| {
        let used = &mut Borrowed::default();
        // SAFETY: the caller's promises.
        unsafe {
            match argument.read(index, used)? {
                Argument::Value(bytes) => batch.set_argument_bytes(id, index, bytes),
                Argument::Read(buffer) => batch.set_argument(id, index, &buffer),
                Argument::Write(mut buffer) => batch.set_argument(id, index, &mut buffer),
                Argument::Signal(signal) => batch.set_argument(id, index, &*signal),
                Argument::Address(address) => batch.set_argument(id, index, address),
                _ => {
                    let message = "an update takes a value, a buffer, a signal or an address";
                    return Err(invalid(message.into()));
                }
            }
        }?;
        loans.forget(launch, index);
        loans.keep(used, Some(launch));
        Ok(())
    })
}

/// Changes the number of workgroups and the LDS of a launch, for later submissions. The block and
/// the stack must stay as recorded, and `flags` has no effect.
///
/// # Safety
///
/// As `kfd_batch_set_argument`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_batch_set_grid(
    batch: kfd_batch,
    launch: usize,
    grid: Option<&kfd_grid>,
) -> kfd_status {
    update(batch, launch, |batch, launch, _| {
        // SAFETY: the caller's promise.
        Ok(unsafe { batch.set_grid(launch, read_grid(grid)?.0) }?)
    })
}

/// Runs a batch that was made for this queue.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_submit(
    queue: kfd_queue,
    batch: kfd_batch,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    submit(fence, || {
        let (queue, batch) = (queue.get()?, batch.get()?);
        let (mut queue, mut batch) = (lock(&queue)?, lock(&batch)?);
        let _used = batch.loans.borrow()?;
        match (&mut *queue, &mut batch.recording) {
            (Queue::Compute(queue, _), Recording::Compute(batch, _)) => Ok(queue.submit(batch)?),
            (Queue::Copy(queue), Recording::Copy(batch)) => Ok(queue.submit(batch)?),
            _ => Err(invalid("the batch was recorded for another queue".into())),
        }
    })
}
