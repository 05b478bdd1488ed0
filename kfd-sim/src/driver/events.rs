//! Events, and the interrupts that signal them (`kfd_events.c`).

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use kfd_abi::ioctl::*;
use kfd_abi::mmap::KFD_MMAP_TYPE_EVENTS;
use kfd_hal::Errno;
use zerocopy::IntoBytes;

use super::machine::Machine;
use super::{Numbered, Outcome, refuse, require};
use crate::Driver;
use crate::memory::{Domain, Pages, user};
use crate::sync::lock;

const UNSIGNALLED: u64 = u64::MAX;
const PAGE_BYTES: u64 = KFD_SIGNAL_EVENT_LIMIT as u64 * 8;

/// The slots of a page that the driver made and the client has not mapped yet.
const SLOTS_BEFORE_MAPPING: u64 = 256;

/// Slot 0 is reserved.
const FIRST_SIGNAL_ID: u32 = 1;
const FIRST_OTHER_ID: u32 = 0x4000_0000;

#[derive(Debug)]
struct Event {
    /// Tells it from an earlier event that had the same id.
    serial: u64,
    kind: u32,
    auto_reset: bool,
    signalled: bool,
    age: u64,
    sleepers: u32,
    /// What a fault or a reset has to tell.
    data: Vec<u8>,
}

impl Event {
    fn set(&mut self) {
        self.signalled = !self.auto_reset || self.sleepers == 0;
        self.age += 1;
    }
}

#[derive(Debug, Default)]
struct State {
    signals: Numbered<Event>,
    others: Numbered<Event>,
    page: Option<Arc<Pages>>,
    slots: u64,
    created: u64,
    /// While faults are held back: the kind of event and the data of each that is due.
    late: Option<Vec<(u32, Vec<u8>)>>,
}

impl State {
    fn list(&mut self, id: u32) -> (&mut Numbered<Event>, u32) {
        match id.checked_sub(FIRST_OTHER_ID) {
            Some(number) => (&mut self.others, number),
            None => (&mut self.signals, id.wrapping_sub(FIRST_SIGNAL_ID)),
        }
    }

    fn event(&mut self, id: u32) -> Outcome<&mut Event> {
        let (list, number) = self.list(id);
        match list.objects.get_mut(&number) {
            Some(event) => Ok(event),
            None => refuse(Errno::EINVAL, format!("no event has the id {id:#x}")),
        }
    }

    fn signal_event(&mut self, id: u32) -> Outcome<&mut Event> {
        let event = self.event(id)?;
        require!(event.kind == KFD_IOC_EVENT_SIGNAL, EINVAL, "event {id:#x} is not a signal event");
        Ok(event)
    }

    fn broadcast(&mut self, kind: u32, data: &[u8]) {
        for event in self.others.objects.values_mut().filter(|event| event.kind == kind) {
            event.data = data.to_vec();
            event.set();
        }
    }

    fn install(&mut self, page: Arc<Pages>, slots: u64) {
        page.write(0, &[0xff; PAGE_BYTES as usize]);
        page.is_event_page.store(true, std::sync::atomic::Ordering::Relaxed);
        (self.page, self.slots) = (Some(page), slots);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Events {
    state: Mutex<State>,
    changed: Condvar,
}

impl Events {
    pub(crate) fn count(&self) -> usize {
        let state = lock(&self.state);
        state.signals.objects.len() + state.others.objects.len()
    }

    pub(crate) fn set(&self, id: u32) -> Outcome {
        lock(&self.state).signal_event(id)?.set();
        self.changed.notify_all();
        Ok(())
    }

    /// `kfd_signal_event_interrupt`: the event fires if its slot was written; if not, any that was.
    pub(crate) fn interrupt(&self, id: u32) {
        let State { signals, page: Some(page), .. } = &mut *lock(&self.state) else { return };
        let mut has_sleepers = false;
        let mut fire = |number: u32, event: &mut Event| {
            let slot = page.word(number + FIRST_SIGNAL_ID);
            let is_written = slot.load(SeqCst) != UNSIGNALLED;
            if is_written {
                slot.store(UNSIGNALLED, SeqCst);
                has_sleepers |= event.sleepers > 0;
                event.set();
            }
            is_written
        };
        let number = id.wrapping_sub(FIRST_SIGNAL_ID);
        if !signals.objects.get_mut(&number).is_some_and(|event| fire(number, event)) {
            for (&number, event) in &mut signals.objects {
                fire(number, event);
            }
        }
        if has_sleepers {
            self.changed.notify_all();
        }
    }

    pub(crate) fn delay_faults(&self) {
        lock(&self.state).late.get_or_insert_default();
    }

    fn broadcast(&self, kind: u32, data: &[u8]) {
        let mut state = lock(&self.state);
        match &mut state.late {
            Some(late) => late.push((kind, data.to_vec())),
            None => state.broadcast(kind, data),
        }
        self.changed.notify_all();
    }

    pub(crate) fn memory_fault(&self, gpu_id: u32, va: u64, failure: kfd_memory_exception_failure) {
        let data =
            kfd_hsa_memory_exception_data { failure, va, gpu_id, ErrorType: KFD_MEM_ERR_NO_RAS };
        self.broadcast(KFD_IOC_EVENT_MEMORY, data.as_bytes());
    }

    pub(crate) fn reset(&self, gpu_id: u32) {
        let data = kfd_hsa_hw_exception_data {
            reset_type: KFD_HW_EXCEPTION_WHOLE_GPU_RESET,
            reset_cause: KFD_HW_EXCEPTION_GPU_HANG,
            memory_lost: 1,
            gpu_id,
        };
        self.broadcast(KFD_IOC_EVENT_HW_EXCEPTION, data.as_bytes());
    }

    /// `kfd_event_mmap`, of drivers that still have it.
    pub(super) fn map_page(&self, len: u64) -> Outcome<Arc<Pages>> {
        let mut state = lock(&self.state);
        require!(len <= PAGE_BYTES, EINVAL, "the event page has {PAGE_BYTES} bytes, not {len}");
        let Some(page) = state.page.clone() else {
            return refuse(Errno::EINVAL, "there is no event page before the first signal event");
        };
        state.slots = len / 8;
        Ok(page)
    }
}

/// `kfd_kmap_event_page`.
fn register_page(machine: &Machine, handle: u64) -> Outcome {
    let mut process = lock(&machine.process);
    let mut state = lock(&machine.host.events.state);
    require!(state.page.is_none(), EINVAL, "the process already has an event page");
    process.bind(machine, (handle >> 32) as u32, Errno::ENODEV)?;
    let memory = &process.buffer(machine, handle, Errno::EINVAL)?.allocation.memory;
    let Some(page) = memory.pages().filter(|page| page.domain == Domain::System) else {
        return refuse(Errno::EINVAL, "the event page must be GTT memory");
    };
    require!(
        page.len >= PAGE_BYTES,
        EINVAL,
        "the event page needs {PAGE_BYTES} bytes, not {}",
        page.len
    );
    state.install(page.clone(), KFD_SIGNAL_EVENT_LIMIT.into());
    process.event_page = Some(handle);
    Ok(())
}

pub(super) fn create(machine: &Machine, args: &mut kfd_ioctl_create_event_args) -> Outcome {
    if args.event_page_offset != 0 {
        register_page(machine, args.event_page_offset)?;
    }
    args.event_page_offset = 0;
    let mut state = lock(&machine.host.events.state);
    state.created += 1;
    let event = Event {
        serial: state.created,
        kind: args.event_type,
        auto_reset: args.auto_reset != 0,
        signalled: false,
        age: 1,
        sleepers: 0,
        data: Vec::new(),
    };
    if matches!(event.kind, KFD_IOC_EVENT_SIGNAL | KFD_IOC_EVENT_DEBUG_EVENT) {
        if state.page.is_none() && machine.options().driver < Driver::Latest {
            state
                .install(machine.store.allocate(PAGE_BYTES, Domain::System)?, SLOTS_BEFORE_MAPPING);
        }
        let Some(page) = &state.page else {
            return refuse(Errno::ENOMEM, "the first signal event must bring the event page");
        };
        let id = state.signals.next() + FIRST_SIGNAL_ID;
        require!(u64::from(id) < state.slots, ENOSPC, "all {} signal events are in use", id - 1);
        page.word(id).store(UNSIGNALLED, SeqCst);
        state.signals.add(event);
        (args.event_id, args.event_slot_index, args.event_page_offset) =
            (id, id, KFD_MMAP_TYPE_EVENTS);
    } else {
        args.event_id = state.others.add(event) + FIRST_OTHER_ID;
    }
    args.event_trigger_data = args.event_id;
    Ok(())
}

pub(super) fn destroy(machine: &Machine, args: &mut kfd_ioctl_destroy_event_args) -> Outcome {
    let mut state = lock(&machine.host.events.state);
    state.event(args.event_id)?;
    let (list, number) = state.list(args.event_id);
    list.remove(number);
    machine.host.events.changed.notify_all();
    Ok(())
}

pub(super) fn set(machine: &Machine, args: &mut kfd_ioctl_set_event_args) -> Outcome {
    machine.host.events.set(args.event_id)
}

pub(super) fn reset(machine: &Machine, args: &mut kfd_ioctl_reset_event_args) -> Outcome {
    lock(&machine.host.events.state).signal_event(args.event_id)?.signalled = false;
    Ok(())
}

/// How often a wait looks for POSIX signals, where they are held back from it.
const SIGNAL_CHECK_PERIOD: Duration = Duration::from_millis(50);

/// One entry of a wait.
struct Waiter {
    id: u32,
    serial: u64,
    uses_age: bool,
    /// The event's age when the wait began, unless the entry was satisfied at once.
    asleep_since: Option<u64>,
}

impl Waiter {
    /// `init_event_waiter`.
    fn new(state: &mut State, entry: &kfd_event_data) -> Outcome<Self> {
        let event = state.event(entry.event_id)?;
        let known_age = entry.signal_event_data().last_event_age;
        let uses_age = event.kind == KFD_IOC_EVENT_SIGNAL && known_age != 0;
        let is_satisfied = event.signalled || (uses_age && known_age != event.age);
        event.signalled &= !event.auto_reset;
        event.sleepers += u32::from(!is_satisfied);
        let asleep_since = (!is_satisfied).then_some(event.age);
        Ok(Self { id: entry.event_id, serial: event.serial, uses_age, asleep_since })
    }

    fn event<'s>(&self, state: &'s mut State) -> Option<&'s mut Event> {
        let (list, number) = state.list(self.id);
        list.objects.get_mut(&number).filter(|event| event.serial == self.serial)
    }

    fn has_fired(&self, event: &Event) -> bool {
        self.asleep_since != Some(event.age)
    }
}

/// `test_event_condition`.
fn is_complete(state: &mut State, waiters: &[Waiter], wait_for_all: bool) -> Outcome<bool> {
    let mut all = true;
    for waiter in waiters {
        let Some(event) = waiter.event(state) else {
            return refuse(
                Errno::EIO,
                format!("event {:#x} was destroyed during the wait", waiter.id),
            );
        };
        if waiter.has_fired(event) && !wait_for_all {
            return Ok(true);
        }
        all &= waiter.has_fired(event);
    }
    Ok(all)
}

/// `copy_signaled_event_data`.
fn copy_results(state: &mut State, waiters: &[Waiter], entries: u64) -> Outcome {
    for (waiter, entry) in waiters.iter().zip((entries..).step_by(size_of::<kfd_event_data>())) {
        let Some(event) = waiter.event(state) else {
            return refuse(
                Errno::EINVAL,
                format!("event {:#x} was destroyed during the wait", waiter.id),
            );
        };
        if waiter.has_fired(event) {
            user::write(entry, if waiter.uses_age { event.age.as_bytes() } else { &event.data })?;
        }
    }
    Ok(())
}

/// `kfd_wait_on_events`.
pub(super) fn wait(machine: &Machine, args: &mut kfd_ioctl_wait_events_args) -> Outcome {
    args.wait_result = KFD_IOC_WAIT_RESULT_FAIL;
    let count = args.num_events;
    // Older drivers are bounded only by what they can allocate.
    let most =
        if machine.options().driver == Driver::Latest { KFD_SIGNAL_EVENT_LIMIT } else { 1 << 16 };
    require!(count <= most, ENOMEM, "a wait takes at most {most} events, not {count}");
    let entries: Vec<kfd_event_data> = user::get_array(args.events_ptr, count as usize)?;
    let deadline = (args.timeout != u32::MAX)
        .then(|| Instant::now() + Duration::from_millis(args.timeout.into()));
    machine.gpus.scheduler.host_waits();

    let Events { state, changed } = &machine.host.events;
    let mut state = lock(state);
    let mut waiters = Vec::with_capacity(entries.len());
    let joined = entries
        .iter()
        .try_for_each(|entry| Waiter::new(&mut state, entry).map(|new| waiters.push(new)));
    let mut outcome = joined.map(|()| false);
    let host = machine.options().host;
    while let Ok(false) = outcome {
        outcome = is_complete(&mut state, &waiters, args.wait_for_all != 0);
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if !matches!(outcome, Ok(false)) || left == Some(Duration::ZERO) {
            break;
        }
        if host.is_some_and(|host| (host.is_signal_pending)()) {
            args.timeout = left.map_or(u32::MAX, |left| left.as_millis() as u32);
            outcome = refuse(Errno::EINTR, "a signal arrived");
            break;
        }
        state = match [left, host.map(|_| SIGNAL_CHECK_PERIOD)].into_iter().flatten().min() {
            Some(nap) => changed.wait_timeout(state, nap).unwrap_or_else(PoisonError::into_inner).0,
            None => changed.wait(state).unwrap_or_else(PoisonError::into_inner),
        };
    }
    // `free_waiters` gives back what an interrupted wait consumed.
    let is_interrupted = outcome.as_ref().is_err_and(|refusal| refusal.errno == Errno::EINTR);
    let is_consumed = |waiter: &&Waiter| {
        is_interrupted
            && waiter.event(&mut state).is_some_and(|it| it.auto_reset && waiter.has_fired(it))
    };
    let consumed: Vec<_> = waiters.iter().filter(is_consumed).map(|waiter| waiter.id).collect();
    let result = outcome.and_then(|is_complete| match is_complete {
        true => copy_results(&mut state, &waiters, args.events_ptr)
            .map(|()| KFD_IOC_WAIT_RESULT_COMPLETE),
        false => Ok(KFD_IOC_WAIT_RESULT_TIMEOUT),
    });
    // The wait has its answer, but counts as a sleeper until `free_waiters`.
    for (kind, data) in state.late.as_mut().map(std::mem::take).unwrap_or_default() {
        state.broadcast(kind, &data);
        changed.notify_all();
    }
    for waiter in waiters.iter().filter(|waiter| waiter.asleep_since.is_some()) {
        if let Some(event) = waiter.event(&mut state) {
            event.sleepers -= 1;
        }
    }
    drop(state);
    consumed.into_iter().for_each(|id| drop(machine.host.events.set(id)));
    args.wait_result = result?;
    Ok(())
}
