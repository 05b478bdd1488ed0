//! Counters that the host and queues share.

use std::mem::MaybeUninit;

use kfd::{Condition, Signal};

use crate::fence::duration;
use crate::handles::{Handle, create, handle};
use crate::kfd_device;
use crate::pointers::{give, required};
use crate::status::{Result, guard, invalid, kfd_status};

/// A 64-bit counter that the host and queues change and wait on. A wait tests the present value,
/// so it can miss one that lasts only a moment. Copy queues and GFX9 compare 32 bits: their waits
/// and values from 2^32 up exclude each other, and whichever comes second is refused.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_signal {
    /// 0 is null.
    pub id: u64,
}

handle!(kfd_signal => Signal);

/// The word is less than `value`. Like all conditions, it is unsigned.
pub const KFD_CONDITION_LESS: u32 = 1;
/// The word is at most `value`.
pub const KFD_CONDITION_AT_MOST: u32 = 2;
/// The word is `value`.
pub const KFD_CONDITION_EQUAL: u32 = 3;
/// The word is anything but `value`.
pub const KFD_CONDITION_NOT_EQUAL: u32 = 4;
/// The word is at least `value`.
pub const KFD_CONDITION_AT_LEAST: u32 = 5;
/// The word is greater than `value`.
pub const KFD_CONDITION_GREATER: u32 = 6;

pub(crate) fn read_condition(condition: u32, value: u64) -> Result<Condition> {
    Ok(match condition {
        KFD_CONDITION_LESS => Condition::Less(value),
        KFD_CONDITION_AT_MOST => Condition::AtMost(value),
        KFD_CONDITION_EQUAL => Condition::Equal(value),
        KFD_CONDITION_NOT_EQUAL => Condition::NotEqual(value),
        KFD_CONDITION_AT_LEAST => Condition::AtLeast(value),
        KFD_CONDITION_GREATER => Condition::Greater(value),
        _ => return Err(invalid(format!("{condition} is not a KFD_CONDITION_"))),
    })
}

/// Makes a signal. One from a real GPU serves them all.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_signal_create(
    device: kfd_device,
    value: u64,
    out: Option<&mut MaybeUninit<kfd_signal>>,
) -> kfd_status {
    create(out, || Ok(device.get()?.device.context().signal(value)?))
}

/// Gives its present value.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_signal_read(
    signal: kfd_signal,
    out: Option<&mut MaybeUninit<u64>>,
) -> kfd_status {
    guard(|| {
        required(out, "out")?.write(signal.get()?.load()?);
        Ok(())
    })
}

/// Stores a value and wakes the waiters. It also makes the signal usable again after a fault.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_signal_set(signal: kfd_signal, value: u64) -> kfd_status {
    guard(|| Ok(signal.get()?.store(value)?))
}

/// Adds, wrapping round, and wakes the waiters. `before`, which may be null, gets the old value.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_signal_add(
    signal: kfd_signal,
    amount: i64,
    before: Option<&mut MaybeUninit<u64>>,
) -> kfd_status {
    guard(|| give(before, signal.get()?.add(amount)?))
}

/// Sleeps until the signal meets a `KFD_CONDITION_`. With 0 nanoseconds it only looks. `seen`,
/// which may be null, gets the value that met it. Any fault meanwhile ends the wait with
/// `KFD_ERROR_FAULT`, since the lost work might have been about to change the signal.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_signal_wait(
    signal: kfd_signal,
    condition: u32,
    value: u64,
    nanoseconds: u64,
    seen: Option<&mut MaybeUninit<u64>>,
) -> kfd_status {
    guard(|| {
        let (signal, condition) = (signal.get()?, read_condition(condition, value)?);
        give(seen, Signal::wait_any(&[(&signal, condition)], duration(nanoseconds))?.1)
    })
}
