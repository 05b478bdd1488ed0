//! Counters that queues, devices and the host share.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, SeqCst};
use core::time::Duration;

use super::event::Event;
use crate::error::error;
use crate::memory::region::Region;
use crate::process::Process;
use crate::{Device, Memory, Result};

/// A test on a value. All comparisons are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// It is less than this.
    Less(u64),
    /// It is at most this.
    AtMost(u64),
    /// It is this.
    Equal(u64),
    /// It is anything else.
    NotEqual(u64),
    /// It is at least this.
    AtLeast(u64),
    /// It is greater than this.
    Greater(u64),
}

impl Condition {
    /// Whether `value` passes.
    pub const fn holds(self, value: u64) -> bool {
        match self {
            Self::Less(bound) => value < bound,
            Self::AtMost(bound) => value <= bound,
            Self::Equal(other) => value == other,
            Self::NotEqual(other) => value != other,
            Self::AtLeast(bound) => value >= bound,
            Self::Greater(bound) => value > bound,
        }
    }
}

/// What a queue does to a [`Signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignalUpdate {
    /// Stores a value.
    Set(u64),
    /// Adds, wrapping round. It needs [`Device::has_host_atomics`].
    Add(i64),
}

/// A 64-bit counter that queues of any GPU and the host can change and wait on.
///
/// A wait tests the present value, so it can miss one that lasts only a moment. A queue compares
/// only the low 32 bits. Signals share a few of the driver's events, so there may be any number,
/// and clones are the same signal.
///
/// ```
/// use kfd::{Condition, SignalUpdate};
/// # let context = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?;
/// let (go, done) = (context.signal(0)?, context.signal(0)?);
/// let mut queue = context.device(0)?.compute_queue()?;
/// queue.wait_signal(&go, Condition::Equal(1))?;
/// queue.signal(&done, SignalUpdate::Set(5))?;
/// go.store(1)?;
/// assert_eq!(done.wait(Condition::NotEqual(0))?, 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Signal {
    pub(crate) region: Region,
    pub(crate) event: Arc<Event>,
}

impl Signal {
    pub(crate) fn new(device: &Device, initial: u64) -> Result<Self> {
        let event = device.process()?.signal_event()?;
        let region = Region::allocate(device, 1, size_of::<u64>(), Memory::MAILBOX)?;
        let signal = Self { region: Region { ordered: false, ..region }, event };
        signal.word()?.store(initial, SeqCst);
        Ok(signal)
    }

    pub(crate) fn process(&self) -> Result<&Process> {
        self.region.allocation.device.process()
    }

    fn word(&self) -> Result<&AtomicU64> {
        self.process()?;
        // SAFETY: the block is aligned, host-visible, and mapped in this process while `self` lives.
        Ok(unsafe { self.region.allocation.block().start().atomic_u64() })
    }

    /// The present value.
    ///
    /// # Errors
    ///
    /// [`Forked`](crate::ErrorKind::Forked).
    pub fn load(&self) -> Result<u64> {
        Ok(self.word()?.load(SeqCst))
    }

    /// Stores a value and wakes the waiters. It also makes the signal usable again after a fault.
    ///
    /// # Errors
    ///
    /// If the driver fails to wake them. They then see the value within 100 ms.
    pub fn store(&self, value: u64) -> Result<()> {
        self.region.allocation.uses.overwritten(self.process()?.os());
        self.word()?.store(value, SeqCst);
        self.event.wake_sleepers()
    }

    /// Adds, wrapping round, wakes the waiters, and returns the value before.
    ///
    /// # Errors
    ///
    /// As [`store`](Self::store).
    pub fn add(&self, amount: i64) -> Result<u64> {
        let before = self.word()?.fetch_add(amount.cast_unsigned(), SeqCst);
        self.event.wake_sleepers().map(|()| before)
    }

    /// The value if it meets `condition`. `faults` is the process's count of them when the wait
    /// began: anyone may be about to change a signal, so any later fault ends the wait.
    pub(crate) fn check(&self, condition: Condition, faults: u64) -> Result<Option<u64>> {
        let (process, value) = (self.process()?, self.load()?);
        if condition.holds(value) {
            return Ok(Some(value));
        }
        if process.fault_count.load(Acquire) != faults {
            process.latest_fault()?;
        }
        if process.has_losses.load(Acquire) {
            self.region.allocation.check_intact()?;
        }
        Ok(None)
    }

    /// Sleeps until the value meets `condition`, and returns it.
    ///
    /// # Errors
    ///
    /// [`Fault`](crate::ErrorKind::Fault) if any GPU fails meanwhile, or if a queue that was to
    /// change the signal has failed.
    pub fn wait(&self, condition: Condition) -> Result<u64> {
        Self::wait_any(&[(self, condition)], None).map(|(_, value)| value)
    }

    /// As [`wait`](Self::wait), for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Timeout`](crate::ErrorKind::Timeout).
    pub fn wait_timeout(&self, condition: Condition, timeout: Duration) -> Result<u64> {
        Self::wait_any(&[(self, condition)], Some(timeout)).map(|(_, value)| value)
    }

    /// Sleeps until one of the signals meets its condition. Returns its index, the lowest if
    /// several do, and its value.
    ///
    /// # Errors
    ///
    /// As [`wait_timeout`](Self::wait_timeout), and if `waits` is empty.
    pub fn wait_any(
        waits: &[(&Self, Condition)],
        timeout: Option<Duration>,
    ) -> Result<(usize, u64)> {
        if waits.is_empty() {
            return Err(error!(Invalid, "waiting for any of no signals would never end"));
        }
        let mut found = None;
        Self::wait_until(waits, timeout, &mut |faults| {
            for (index, (signal, condition)) in waits.iter().enumerate() {
                found = signal.check(*condition, faults)?.map(|value| (index, value));
                if found.is_some() {
                    break;
                }
            }
            Ok(found.is_some())
        })?;
        Ok(found.unwrap_or_default())
    }

    /// Sleeps until each of the signals has been seen to meet its condition, not necessarily at
    /// the same moment.
    ///
    /// # Errors
    ///
    /// As [`wait_timeout`](Self::wait_timeout).
    pub fn wait_all(waits: &[(&Self, Condition)], timeout: Option<Duration>) -> Result<()> {
        let mut open = waits.to_vec();
        Self::wait_until(waits, timeout, &mut |faults| {
            for index in (0..open.len()).rev() {
                let (signal, condition) = open[index];
                if signal.check(condition, faults)?.is_some() {
                    open.swap_remove(index);
                }
            }
            Ok(open.is_empty())
        })
    }

    fn wait_until(
        waits: &[(&Self, Condition)],
        timeout: Option<Duration>,
        done: &mut dyn FnMut(u64) -> Result<bool>,
    ) -> Result<()> {
        let Some((first, _)) = waits.first() else { return Ok(()) };
        let process = first.process()?;
        let faults = process.fault_count.load(Acquire);
        let mut events: Vec<&Event> = Vec::new();
        for (signal, _) in waits {
            if !core::ptr::eq(signal.process()?, process) {
                return Err(error!(Invalid, "the signals belong to Contexts on different `Os`es"));
            }
            if !events.iter().any(|&known| core::ptr::eq(known, &*signal.event)) {
                events.push(&signal.event);
            }
        }
        process.wait(&events, timeout, "a signal", &mut || done(faults))
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signal").field("value", &self.load().ok()).finish_non_exhaustive()
    }
}
