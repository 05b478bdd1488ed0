//! Commands that are recorded once and run many times.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use kfd::{ArgumentList, Compute, LaunchId, Sdma};

use crate::arguments::{Argument, read_grid, with_arguments};
use crate::handles::{Handle, create, handle};
use crate::queue::{Queue, on_either_engine};
use crate::status::{Result, guard, invalid, kfd_status, lock};
use crate::{kfd_argument, kfd_buffer, kfd_grid, kfd_kernel, kfd_queue};

/// Commands for one queue, recorded once and submitted any number of times. It keeps its buffers
/// and code alive. Recording more, or updating a launch, never changes a submission already made.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_batch {
    /// 0 is null.
    pub id: u64,
}

handle!(kfd_batch => Mutex<Batch>);

pub(crate) enum Batch {
    Compute(kfd::Batch<Compute>, Vec<LaunchId>),
    Copy(kfd::Batch<Sdma>),
}

impl Batch {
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
    change: impl FnOnce(&mut kfd::Batch, LaunchId) -> Result,
) -> kfd_status {
    guard(|| {
        let batch = batch.get()?;
        let mut batch = lock(&batch)?;
        let (batch, launches) = batch.compute()?;
        let missing = || invalid(format!("no launch {launch} in a batch of {}", launches.len()));
        change(batch, *launches.get(launch).ok_or_else(missing)?)
    })
}

/// Makes an empty batch for a queue.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_create(
    queue: kfd_queue,
    out: Option<&mut MaybeUninit<kfd_batch>>,
) -> kfd_status {
    create(out, || {
        Ok(Mutex::new(match &*lock(&*queue.get()?)? {
            Queue::Compute(queue, _) => Batch::Compute(queue.batch(), Vec::new()),
            Queue::Copy(queue) => Batch::Copy(queue.batch()),
        }))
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
        let (mut batch, list) = (lock(&batch)?, &mut ArgumentList::new());
        let (batch, launches) = batch.compute()?;
        // SAFETY: the caller's promises.
        launches.push(unsafe {
            with_arguments(list, arguments, count, |list| match overlaps {
                true => batch.overlap().launch(&kernel, grid, list),
                false => batch.launch(&kernel, grid, list),
            })
        }?);
        if let Some(launch) = launch {
            launch.write(launches.len() - 1);
        }
        Ok(())
    })
}

/// Records a copy, as `kfd_queue_copy` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_copy(batch: kfd_batch, to: kfd_buffer, from: kfd_buffer) -> kfd_status {
    guard(|| on_either_engine!(Batch, batch => batch.copy(&mut to.view()?, &*from.get()?)))
}

/// Records a fill, as `kfd_queue_fill` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_fill(batch: kfd_batch, to: kfd_buffer, word: u32) -> kfd_status {
    guard(|| on_either_engine!(Batch, batch => batch.fill(&mut to.get()?.cast()?, word)))
}

/// Changes parameter `index` of a launch, for later submissions, to a value, a buffer or an address.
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
    // SAFETY: the caller's promises.
    update(batch, launch, |batch, launch| unsafe {
        Ok(match argument.read()? {
            Argument::Value(bytes) => batch.set_argument_bytes(launch, index, bytes),
            Argument::Read(buffer) => batch.set_argument(launch, index, &buffer),
            Argument::Write(mut buffer) => batch.set_argument(launch, index, &mut buffer),
            Argument::Address(address) => batch.set_argument(launch, index, address),
            _ => return Err(invalid("an update takes a value, a buffer or an address".into())),
        }?)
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
    update(batch, launch, |batch, launch| {
        // SAFETY: the caller's promise.
        Ok(unsafe { batch.set_grid(launch, read_grid(grid)?.0) }?)
    })
}
