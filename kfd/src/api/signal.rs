//! Counters that queues, devices and the host share.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use crate::driver::event::Event;
use crate::error::error;
use crate::submit::signal::SignalState;
use crate::{Condition, Device, Result};

/// A 64-bit counter that queues of any GPU and the host can change and wait on.
///
/// A wait tests the present value, so it can miss one that lasts only a moment. Copy engines and
/// GFX9 compare only 32 bits, so their waits and values from 2^32 up exclude each other: whichever
/// comes second is refused while the signal is in use. Signals share a few of the driver's events, so there may be any number,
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
    pub(super) state: Arc<SignalState>,
    pub(super) device: Device,
}

impl Signal {
    pub(super) fn new(device: &Device, initial: u64) -> Result<Self> {
        Ok(Self {
            state: Arc::new(SignalState::new(device.allocator(), initial)?),
            device: device.clone(),
        })
    }

    /// The present value.
    ///
    /// # Errors
    ///
    /// [`Forked`](crate::ErrorKind::Forked).
    pub fn load(&self) -> Result<u64> {
        Ok(self.state.word()?.load(SeqCst))
    }

    /// Stores a value and wakes the waiters. It also makes the signal usable again after a fault.
    ///
    /// # Errors
    ///
    /// If a 32-bit wait could not see the value, which is then not stored; or if the driver fails to
    /// wake the waiters, who then see it within 100 ms.
    pub fn store(&self, value: u64) -> Result<()> {
        let word = self.state.word()?;
        self.state.check_value(value)?;
        self.state.region.repair();
        word.store(value, SeqCst);
        self.state.event.wake_sleepers()
    }

    /// Adds, wrapping round, wakes the waiters, and returns the value before.
    ///
    /// # Errors
    ///
    /// As [`store`](Self::store).
    pub fn add(&self, amount: i64) -> Result<u64> {
        let word = self.state.word()?;
        self.state.check_value(word.load(SeqCst).wrapping_add_signed(amount))?;
        let before = word.fetch_add(amount.cast_unsigned(), SeqCst);
        self.state.event.wake_sleepers().map(|()| before)
    }

    /// The value if it meets `condition`. `faults` is the process's count of them when the wait
    /// began: anyone may be about to change a signal, so any later fault ends the wait.
    pub(super) fn check(&self, condition: Condition, faults: u64) -> Result<Option<u64>> {
        let (log, value) = (&self.state.gpu().waiter().faults, self.load()?);
        if condition.holds(value) {
            return Ok(Some(value));
        }
        if log.count() != faults {
            log.latest()?;
        }
        self.state.region.check_intact().map(|()| None)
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
        let gpu = first.device.checked()?;
        let faults = gpu.waiter().faults.count();
        let mut events: Vec<&Event> = Vec::new();
        for (signal, _) in waits {
            if !signal.device.checked()?.shares_context(gpu) {
                return Err(error!(Invalid, "the signals belong to Contexts on different `Os`es"));
            }
            if !events.iter().any(|&known| core::ptr::eq(known, &*signal.state.event)) {
                events.push(&signal.state.event);
            }
        }
        gpu.waiter().wait(&events, timeout, "a signal", &mut || done(faults))
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signal").field("value", &self.load().ok()).finish_non_exhaustive()
    }
}
