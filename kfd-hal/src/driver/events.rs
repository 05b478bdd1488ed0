//! Events: the only way to sleep until a GPU does something.

use core::time::Duration;

use kfd_abi::GpuAddr;
use kfd_abi::ioctl as sys;

use crate::{Errno, GpuId, IoctlError, Kfd, MemoryHandle};

/// The driver's name for an event. For a signal event it is also the index of its slot in the
/// event page, and the value that an interrupt carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventId(pub u32);

impl EventId {
    /// The size of the event page: 8 bytes for each signal event, and id 0 is reserved.
    pub const PAGE_BYTES: usize = sys::KFD_SIGNAL_EVENT_LIMIT as usize * size_of::<u64>();
}

/// What sets an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A GPU's write to its slot followed by an interrupt, or [`Kfd::set_event`].
    Signal,
    /// A GPU's access to memory that it may not touch.
    MemoryFault,
    /// A GPU's reset.
    HardwareException,
}

/// When an event stops being set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventReset {
    /// As soon as it has woken someone.
    Auto,
    /// At [`Kfd::reset_event`].
    Manual,
}

/// How many events complete a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitFor {
    /// One.
    Any,
    /// Every one.
    All,
}

/// A GPU touched memory that it may not. All of this process's queues on it have stopped for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryFault {
    /// Which GPU.
    pub gpu: GpuId,
    /// The page that it touched.
    pub address: GpuAddr,
    /// A hint that nothing is mapped there.
    pub not_present: bool,
    /// A hint that it wrote to read-only memory.
    pub read_only: bool,
    /// It fetched from memory that is not executable. GFX9 and later never say so.
    pub no_execute: bool,
    /// The address may be wrong.
    pub imprecise: bool,
    /// The cause was an uncorrectable memory error.
    pub ecc: bool,
}

/// A GPU was reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HardwareException {
    /// Which GPU.
    pub gpu: GpuId,
    /// The cause was an uncorrectable memory error, not a hang.
    pub ecc: bool,
    /// The contents of its memory are gone.
    pub memory_lost: bool,
}

/// One entry of [`Kfd::wait_events`]: an event going in, and its news coming out.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct EventWait(sys::kfd_event_data);

impl EventWait {
    /// The age of a new signal event. Each signal adds one.
    pub const FIRST_AGE: u64 = 1;

    /// Waits for a signal event to be set, or to have another age than `age`.
    ///
    /// Ages close the gap between checking a value and going to sleep; 0 turns them off.
    pub fn signal(event: EventId, age: u64) -> Self {
        let mut entry = Self::exception(event);
        entry.0.set_signal_event_data(sys::kfd_hsa_signal_event_data { last_event_age: age });
        entry
    }

    /// Waits for a memory fault or a hardware exception. Make a new entry once it has fired.
    pub fn exception(event: EventId) -> Self {
        let mut entry = Self::default();
        entry.0.event_id = event.0;
        entry
    }

    /// The event.
    pub fn event(&self) -> EventId {
        EventId(self.0.event_id)
    }

    /// A signal event's age: brought up to date if it fired in a wait that completed.
    pub fn age(&self) -> u64 {
        self.0.signal_event_data().last_event_age
    }

    /// What an [`EventKind::MemoryFault`] event reported, if it fired.
    pub fn memory_fault(&self) -> Option<MemoryFault> {
        let data = self.0.memory_exception_data();
        (data.gpu_id != 0).then_some(MemoryFault {
            gpu: GpuId(data.gpu_id),
            address: GpuAddr::new(data.va),
            not_present: data.failure.NotPresent != 0,
            read_only: data.failure.ReadOnly != 0,
            no_execute: data.failure.NoExecute != 0,
            imprecise: data.failure.imprecise != 0,
            ecc: matches!(
                data.ErrorType,
                sys::KFD_MEM_ERR_SRAM_ECC | sys::KFD_MEM_ERR_POISON_CONSUMED
            ),
        })
    }

    /// What an [`EventKind::HardwareException`] event reported, if it fired.
    pub fn hardware_exception(&self) -> Option<HardwareException> {
        let data = self.0.hw_exception_data();
        (data.gpu_id != 0).then_some(HardwareException {
            gpu: GpuId(data.gpu_id),
            ecc: data.reset_cause == sys::KFD_HW_EXCEPTION_ECC,
            memory_lost: data.memory_lost != 0,
        })
    }
}

/// Rounds up, and keeps a long time apart from the value that means none.
fn milliseconds(timeout: Option<Duration>) -> u32 {
    let Some(timeout) = timeout else { return u32::MAX };
    let rest = timeout.subsec_nanos().div_ceil(1_000_000);
    let total = timeout.as_secs().saturating_mul(1000).saturating_add(rest.into());
    total.min(u64::from(u32::MAX - 1)) as u32
}

impl Kfd<'_> {
    /// Makes an event (`CREATE_EVENT`).
    ///
    /// Make the process's first signal event with [`create_first_event`](Self::create_first_event),
    /// or the driver installs an event page that no GPU can write.
    ///
    /// # Errors
    ///
    /// `ENOSPC` after 4095 signal events.
    pub fn create_event(self, kind: EventKind, reset: EventReset) -> Result<EventId, IoctlError> {
        // SAFETY: no page is handed over.
        unsafe { self.create_event_with(kind, reset, 0) }
    }

    /// Makes a signal event and hands the driver its event page for good (`CREATE_EVENT`).
    ///
    /// # Errors
    ///
    /// `EINVAL` if the process has an event page already.
    ///
    /// # Safety
    ///
    /// The caller owns `page`, a GTT buffer of [`EventId::PAGE_BYTES`], which the driver will
    /// write at any time from now on.
    pub unsafe fn create_first_event(
        self,
        page: MemoryHandle,
        reset: EventReset,
    ) -> Result<EventId, IoctlError> {
        // SAFETY: the caller gives the page up.
        unsafe { self.create_event_with(EventKind::Signal, reset, page.0) }
    }

    /// # Safety
    ///
    /// `page` is 0, or as for [`create_first_event`](Self::create_first_event).
    unsafe fn create_event_with(
        self,
        kind: EventKind,
        reset: EventReset,
        page: u64,
    ) -> Result<EventId, IoctlError> {
        let args = sys::kfd_ioctl_create_event_args {
            event_page_offset: page,
            event_type: match kind {
                EventKind::Signal => sys::KFD_IOC_EVENT_SIGNAL,
                EventKind::MemoryFault => sys::KFD_IOC_EVENT_MEMORY,
                EventKind::HardwareException => sys::KFD_IOC_EVENT_HW_EXCEPTION,
            },
            auto_reset: (reset == EventReset::Auto).into(),
            ..Default::default()
        };
        // SAFETY: the caller vouches for the page.
        Ok(EventId(unsafe { self.ioctl(args) }?.event_id))
    }

    /// Destroys an event, and fails any wait on it (`DESTROY_EVENT`).
    ///
    /// # Safety
    ///
    /// The caller owns `event` and does not use it again.
    pub unsafe fn destroy_event(self, event: EventId) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_destroy_event_args { event_id: event.0, ..Default::default() };
        // SAFETY: the caller gives the event up.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Sets a signal event, which wakes all who wait on it (`SET_EVENT`).
    pub fn set_event(self, event: EventId) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_set_event_args { event_id: event.0, ..Default::default() };
        // SAFETY: it carries no address and frees nothing.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Clears a signal event (`RESET_EVENT`).
    pub fn reset_event(self, event: EventId) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_reset_event_args { event_id: event.0, ..Default::default() };
        // SAFETY: it carries no address and frees nothing.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Sleeps on `events` (`WAIT_EVENTS`). Returns false if the time ran out. Allocates nothing.
    ///
    /// The time is rounded up to milliseconds, and zero only polls. A wait can complete for an
    /// old signal, so check the real condition afterwards.
    ///
    /// # Errors
    ///
    /// `EINVAL` for an unknown event; `EIO` if one is destroyed meanwhile.
    pub fn wait_events(
        self,
        events: &mut [EventWait],
        wait_for: WaitFor,
        timeout: Option<Duration>,
    ) -> Result<bool, IoctlError> {
        type Args = sys::kfd_ioctl_wait_events_args;
        let args = Args {
            events_ptr: events.as_mut_ptr().expose_provenance() as u64,
            num_events: u32::try_from(events.len())
                .map_err(|_| IoctlError::new::<Args>(Errno::E2BIG))?,
            wait_for_all: (wait_for == WaitFor::All).into(),
            timeout: milliseconds(timeout),
            wait_result: 0,
        };
        // SAFETY: `events` is an array of `kfd_event_data`, touched only during the call.
        match unsafe { self.ioctl(args) }?.wait_result {
            sys::KFD_IOC_WAIT_RESULT_COMPLETE => Ok(true),
            sys::KFD_IOC_WAIT_RESULT_TIMEOUT => Ok(false),
            _ => Err(IoctlError::new::<Args>(Errno::EIO)),
        }
    }
}
