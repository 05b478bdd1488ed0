//! What queues and batches of either engine do alike. Each command has a function for each.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use kfd::{Atomic, Buffer, Condition, Signal, SignalUpdate};

use crate::batch::Recording;
use crate::fence::submit;
use crate::handles::Handle;
use crate::loan::Borrowed;
use crate::pointers::array;
use crate::queue::Queue;
use crate::signal::read_condition;
use crate::status::{Result, guard, invalid, kfd_status, lock};
use crate::{kfd_batch, kfd_buffer, kfd_fence, kfd_queue, kfd_signal};

enum Command<'a> {
    Copy(Buffer<u8>, Buffer<u8>),
    Fill(Buffer<u32>, u32),
    Write(Buffer<u8>, &'a [u8]),
    Atomic(Buffer<u64>, Atomic),
    Poll(Buffer<u32>, Condition),
    Timestamp(Buffer<u64>),
    Signal(Signal, SignalUpdate),
    WaitSignal(Signal, Condition),
}

/// Queues and batches have the same methods, but no trait in common.
macro_rules! perform {
    ($on:ident, $command:ident) => {
        match $command {
            Command::Copy(mut to, from) => $on.copy(&mut to, &from),
            Command::Fill(mut to, word) => $on.fill(&mut to, word),
            Command::Write(mut to, data) => $on.write(&mut to, 0, data),
            Command::Atomic(mut word, atomic) => $on.atomic(&mut word, 0, atomic),
            Command::Poll(word, condition) => $on.poll(&word, 0, condition),
            Command::Timestamp(mut word) => $on.timestamp(&mut word, 0),
            Command::Signal(signal, update) => $on.signal(&signal, update),
            Command::WaitSignal(signal, condition) => $on.wait_signal(&signal, condition),
        }
    };
}

type Operands<'a, 'b> = &'b dyn Fn(&mut Borrowed) -> Result<Command<'a>>;

fn run(
    queue: kfd_queue,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
    operands: Operands<'_, '_>,
) -> kfd_status {
    submit(fence, || {
        let (queue, borrowed) = (queue.get()?, &mut Borrowed::default());
        let command = operands(borrowed)?;
        Ok(match &mut *lock(&queue)? {
            Queue::Compute(queue, _) => perform!(queue, command),
            Queue::Copy(queue) => perform!(queue, command),
        }?)
    })
}

fn record(batch: kfd_batch, operands: Operands<'_, '_>) -> kfd_status {
    guard(|| {
        let (batch, borrowed) = (batch.get()?, &mut Borrowed::default());
        let (command, mut batch) = (operands(borrowed)?, lock(&batch)?);
        match &mut batch.recording {
            Recording::Compute(batch, _) => perform!(batch, command),
            Recording::Copy(batch) => perform!(batch, command),
        }?;
        batch.loans.keep(borrowed, None);
        Ok(())
    })
}

/// Copies between buffers of one size that do not overlap. Either may be on another real GPU.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_copy(
    queue: kfd_queue,
    to: kfd_buffer,
    from: kfd_buffer,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    run(queue, fence, &|used| Ok(Command::Copy(to.view(used)?, from.view(used)?)))
}

/// Records a copy, as `kfd_queue_copy` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_copy(batch: kfd_batch, to: kfd_buffer, from: kfd_buffer) -> kfd_status {
    record(batch, &|used| Ok(Command::Copy(to.view(used)?, from.view(used)?)))
}

/// Sets every 32-bit word of a buffer, which must start and end on a word.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_fill(
    queue: kfd_queue,
    to: kfd_buffer,
    word: u32,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    run(queue, fence, &|used| Ok(Command::Fill(to.view(used)?.cast()?, word)))
}

/// Records a fill, as `kfd_queue_fill` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_fill(batch: kfd_batch, to: kfd_buffer, word: u32) -> kfd_status {
    record(batch, &|used| Ok(Command::Fill(to.view(used)?.cast()?, word)))
}

/// Stores a few 32-bit words in their turn, without waiting. The call copies `data`.
///
/// # Safety
///
/// `data` has `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_queue_write(
    queue: kfd_queue,
    to: kfd_buffer,
    offset: usize,
    data: *const c_void,
    size: usize,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    run(queue, fence, &|used| {
        // SAFETY: the caller's promise.
        Ok(Command::Write(to.part(offset, size, used)?, unsafe {
            array(data.cast(), size, "data")
        }?))
    })
}

/// Records a write, as `kfd_queue_write` makes.
///
/// # Safety
///
/// `data` has `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_batch_write(
    batch: kfd_batch,
    to: kfd_buffer,
    offset: usize,
    data: *const c_void,
    size: usize,
) -> kfd_status {
    record(batch, &|used| {
        // SAFETY: the caller's promise.
        Ok(Command::Write(to.part(offset, size, used)?, unsafe {
            array(data.cast(), size, "data")
        }?))
    })
}

/// Stores `value`.
pub const KFD_UPDATE_SET: u32 = 1;
/// Adds `value`, wrapping round.
pub const KFD_UPDATE_ADD: u32 = 2;
/// Keeps the smaller, unsigned.
pub const KFD_UPDATE_MIN: u32 = 3;
/// Keeps the larger, unsigned.
pub const KFD_UPDATE_MAX: u32 = 4;
/// Keeps the bits that `value` has.
pub const KFD_UPDATE_AND: u32 = 5;
/// Sets the bits that `value` has.
pub const KFD_UPDATE_OR: u32 = 6;
/// Flips the bits that `value` has.
pub const KFD_UPDATE_XOR: u32 = 7;
/// Stores `value` if the word is `expected`, which the other updates ignore.
pub const KFD_UPDATE_COMPARE_SWAP: u32 = 8;

fn read_atomic(update: u32, value: u64, expected: u64) -> Result<Atomic> {
    Ok(match update {
        KFD_UPDATE_SET => Atomic::Swap(value),
        KFD_UPDATE_ADD => Atomic::Add(value),
        KFD_UPDATE_MIN => Atomic::Min(value),
        KFD_UPDATE_MAX => Atomic::Max(value),
        KFD_UPDATE_AND => Atomic::And(value),
        KFD_UPDATE_OR => Atomic::Or(value),
        KFD_UPDATE_XOR => Atomic::Xor(value),
        KFD_UPDATE_COMPARE_SWAP => Atomic::CompareSwap { expected, new: value },
        _ => return Err(invalid(format!("{update} is not a KFD_UPDATE_"))),
    })
}

/// Makes a `KFD_UPDATE_` of the aligned 64-bit word at `offset`, atomically. A copy queue can only
/// add, and all memory but VRAM needs `KFD_DEVICE_HOST_ATOMICS`.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_atomic(
    queue: kfd_queue,
    on: kfd_buffer,
    offset: usize,
    update: u32,
    value: u64,
    expected: u64,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    run(queue, fence, &|used| {
        Ok(Command::Atomic(on.word(offset, used)?, read_atomic(update, value, expected)?))
    })
}

/// Records an update, as `kfd_queue_atomic` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_atomic(
    batch: kfd_batch,
    on: kfd_buffer,
    offset: usize,
    update: u32,
    value: u64,
    expected: u64,
) -> kfd_status {
    record(batch, &|used| {
        Ok(Command::Atomic(on.word(offset, used)?, read_atomic(update, value, expected)?))
    })
}

/// Holds later work back until the aligned 32-bit word at `offset` meets a `KFD_CONDITION_`. A word
/// that is to change meanwhile belongs in `KFD_MEMORY_SHARED`, where the host changes it through
/// its pointer: `kfd_buffer_write` would wait for this poll.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_poll(
    queue: kfd_queue,
    on: kfd_buffer,
    offset: usize,
    condition: u32,
    value: u32,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    run(queue, fence, &|used| {
        Ok(Command::Poll(on.word(offset, used)?, read_condition(condition, value.into())?))
    })
}

/// Records a poll, as `kfd_queue_poll` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_poll(
    batch: kfd_batch,
    on: kfd_buffer,
    offset: usize,
    condition: u32,
    value: u32,
) -> kfd_status {
    record(batch, &|used| {
        Ok(Command::Poll(on.word(offset, used)?, read_condition(condition, value.into())?))
    })
}

/// Stores the GPU's clock in the aligned 64-bit word at `offset`, once earlier work has finished.
/// Its rate is `KFD_DEVICE_TIMESTAMP_HZ`.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_timestamp(
    queue: kfd_queue,
    to: kfd_buffer,
    offset: usize,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    run(queue, fence, &|used| to.word(offset, used).map(Command::Timestamp))
}

/// Records a timestamp, as `kfd_queue_timestamp` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_timestamp(
    batch: kfd_batch,
    to: kfd_buffer,
    offset: usize,
) -> kfd_status {
    record(batch, &|used| to.word(offset, used).map(Command::Timestamp))
}

fn signalling(signal: kfd_signal, update: u32, value: u64) -> Result<Command<'static>> {
    let update = match update {
        KFD_UPDATE_SET => SignalUpdate::Set(value),
        KFD_UPDATE_ADD => SignalUpdate::Add(value.cast_signed()),
        _ => return Err(invalid(format!("{update} is neither KFD_UPDATE_SET nor KFD_UPDATE_ADD"))),
    };
    Ok(Command::Signal(Signal::clone(&*signal.get()?), update))
}

/// Changes a signal and wakes its waiters, once earlier work has finished. `update` is
/// `KFD_UPDATE_SET`, or `KFD_UPDATE_ADD`, which needs `KFD_DEVICE_HOST_ATOMICS`.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_signal(
    queue: kfd_queue,
    signal: kfd_signal,
    update: u32,
    value: u64,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    run(queue, fence, &|_| signalling(signal, update, value))
}

/// Records a change of a signal, as `kfd_queue_signal` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_signal(
    batch: kfd_batch,
    signal: kfd_signal,
    update: u32,
    value: u64,
) -> kfd_status {
    record(batch, &|_| signalling(signal, update, value))
}

fn awaiting(signal: kfd_signal, condition: u32, value: u64) -> Result<Command<'static>> {
    Ok(Command::WaitSignal(Signal::clone(&*signal.get()?), read_condition(condition, value)?))
}

/// Holds later work back until a signal meets a `KFD_CONDITION_`. The host does not wait, but
/// releasing the queue does.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_queue_wait_signal(
    queue: kfd_queue,
    signal: kfd_signal,
    condition: u32,
    value: u64,
    fence: Option<&mut MaybeUninit<kfd_fence>>,
) -> kfd_status {
    run(queue, fence, &|_| awaiting(signal, condition, value))
}

/// Records a wait, as `kfd_queue_wait_signal` makes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_batch_wait_signal(
    batch: kfd_batch,
    signal: kfd_signal,
    condition: u32,
    value: u64,
) -> kfd_status {
    record(batch, &|_| awaiting(signal, condition, value))
}
