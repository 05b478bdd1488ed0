//! The one thread that sleeps on the driver's events for all completions, and serves kernels.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::cell::Cell;
use core::panic::AssertUnwindSafe;
use core::time::Duration;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use super::Source;
use crate::Result;
use crate::api::process::Process;
use crate::driver::connection::ForkWord;
use crate::driver::event::Event;
use crate::driver::sleep::Sleep;
use crate::error::error;
use crate::sync::waiter::{RECHECK, Waiter};

type Action = Box<dyn FnOnce(Result<()>) + Send>;

/// A fence's value, or 0 for a signal; then a serial number.
type Key = (u64, u64);

/// No lock here guards a half-made change while foreign code runs.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The watches on one event: fences of one timeline, or signals.
struct Group {
    event: Arc<Event>,
    watches: BTreeMap<Key, (Source, Action)>,
    /// The event's age when they were last looked at; `None` to look again.
    seen: Option<u64>,
}

impl Group {
    /// The host sets a signal's event only for sleepers. A group counts as one all its life, so
    /// that the event's age tells whether anything has changed.
    fn new(event: Arc<Event>) -> Self {
        event.sleepers().add();
        Self { event, watches: BTreeMap::new(), seen: None }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.event.sleepers().remove();
    }
}

#[derive(Default)]
struct State {
    groups: BTreeMap<u32, Group>,
    /// By serial number. They can be withdrawn until they run.
    due: BTreeMap<u64, (Source, Action, Result<()>)>,
    running: Option<u64>,
    thread: Option<JoinHandle<()>>,
    serials: u64,
    /// Set to make the thread look again. It is there once the thread is.
    bell: Option<Arc<Event>>,
    /// The groups on whose events the thread is about to sleep, or sleeps.
    listening: Vec<u32>,
    /// The number of [`Listener`]s.
    listeners: usize,
    closed: bool,
}

#[derive(Default)]
struct Reactor {
    state: Mutex<State>,
    changed: Condvar,
}

/// The process's side. Dropping it ends the thread.
#[derive(Default)]
pub(crate) struct Handle(OnceLock<(Arc<Reactor>, ForkWord)>);

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some((reactor, _)) = self.0.get().filter(|(_, fork_word)| fork_word.is_ours()) {
            let mut state = lock(&reactor.state);
            state.closed = true;
            // If this fails, the thread looks again within 100 ms.
            let _ = state.bell.take().as_deref().map(Event::wake_sleepers);
            let thread = state.thread.take().filter(|_| !core::ptr::eq(SERVED.get(), &**reactor));
            drop(state);
            reactor.changed.notify_all();
            // It runs no callback, or the source of that would have kept the process alive.
            let _ = thread.map(JoinHandle::join);
        }
    }
}

/// Names a watch.
#[derive(Debug)]
pub(crate) struct Ticket {
    process: Weak<Process>,
    group: u32,
    key: Key,
}

/// A process that is gone has no watches left, and a forked child has no thread.
fn with_reactor<T>(process: &Weak<Process>, work: impl FnOnce(&Reactor) -> T) -> Option<T> {
    let process =
        process.upgrade().filter(|process| process.waiter().connection.check().is_ok())?;
    process.reactor.0.get().map(|(reactor, _)| work(reactor))
}

impl Ticket {
    /// Returns whether its action had yet to start.
    pub(crate) fn withdraw(&self) -> bool {
        // What was withdrawn is dropped after the lock, as it may run anything.
        let withdrawn = with_reactor(&self.process, |reactor| {
            let mut state = lock(&reactor.state);
            let waiting =
                state.groups.get_mut(&self.group).and_then(|group| group.watches.remove(&self.key));
            waiting.or_else(|| {
                state.due.remove(&self.key.1).map(|(source, action, _)| (source, action))
            })
        });
        withdrawn.flatten().is_some()
    }

    pub(crate) fn wait_until_not_running(&self) {
        with_reactor(&self.process, |reactor| {
            let is_elsewhere = |state: &mut State| {
                state.running == Some(self.key.1) && !core::ptr::eq(SERVED.get(), reactor)
            };
            drop(reactor.changed.wait_while(lock(&reactor.state), is_elsewhere));
        });
    }
}

/// Starts the thread if need be. Returns its state, and the event that makes it look again.
fn start(process: &Arc<Process>) -> Result<(&Reactor, MutexGuard<'_, State>, Arc<Event>)> {
    process.waiter().connection.check()?;
    let (reactor, _) =
        process.reactor.0.get_or_init(|| (Arc::default(), process.waiter().connection.fork_word));
    let mut state = lock(&reactor.state);
    let bell = match state.bell.clone() {
        Some(bell) => bell,
        None => {
            let bell = process.waiter().signal_event()?;
            // Not the process, so that whoever drops its last handle also sees it go.
            let (reactor, allocator) = (reactor.clone(), process.allocator.clone());
            let thread = thread::Builder::new()
                .name("kfd-completions".into())
                .spawn(move || reactor.run(&allocator.waiter));
            state.thread = Some(thread.map_err(|cause| {
                error!(Unsupported, "cannot start the completion thread: {cause}")
            })?);
            state.bell.insert(bell).clone()
        }
    };
    Ok((reactor, state, bell))
}

/// Keeps the thread asleep in the driver, where a kernel's call wakes it.
pub(crate) struct Listener(Weak<Process>);

impl Listener {
    pub(crate) fn new(process: &Arc<Process>) -> Result<Self> {
        let (reactor, mut state, _) = start(process)?;
        state.listeners += 1;
        reactor.changed.notify_all();
        Ok(Self(Arc::downgrade(process)))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        with_reactor(&self.0, |reactor| {
            let mut state = lock(&reactor.state);
            state.listeners -= 1;
            // If this fails, the thread looks again within 100 ms.
            let _ = state.bell.as_deref().map(Event::wake_sleepers);
        });
    }
}

/// Has the thread call `action` once `source` has an outcome.
pub(super) fn watch(source: Source, action: Action) -> Result<Ticket> {
    let process = source.process().clone();
    let (reactor, mut state, bell) = start(&process)?;
    state.serials += 1;
    let order = if let Source::Fence(fence) = &source { fence.value() } else { 0 };
    let (event, key) = (source.event().clone(), (order, state.serials));
    let id = event.id.0;
    // Under the lock, "still pending" means that its event has yet to wake the thread.
    let is_covered = state.listening.contains(&id) && source.outcome().is_none();
    let group = state.groups.entry(id).or_insert_with(|| Group::new(event));
    group.watches.insert(key, (source, action));
    if !is_covered {
        group.seen = None;
        reactor.changed.notify_all();
        drop(state);
        // If this fails, the thread looks again within 100 ms.
        let _ = bell.wake_sleepers();
    }
    Ok(Ticket { process: Arc::downgrade(&process), group: id, key })
}

impl State {
    fn has_work(&self) -> bool {
        !self.groups.is_empty() || self.listeners != 0
    }

    /// Moves the watches that have an outcome to `due`. Those whose event did not fire are looked
    /// at if it is time to `recheck` memory, and in full if there is `news` of a failure.
    fn collect(&mut self, recheck: bool, news: bool, failure: &Result<()>) {
        for group in self.groups.values_mut() {
            let age = Some(group.event.age.get());
            let is_quiet = core::mem::replace(&mut group.seen, age) == age && !news;
            if is_quiet && !recheck {
                continue;
            }
            let mut finished = Vec::new();
            for (&key, (source, _)) in &group.watches {
                if is_quiet && source.is_unmet_signal() {
                    continue;
                }
                match source.outcome().or_else(|| failure.clone().err().map(Err)) {
                    Some(outcome) => finished.push((key, outcome)),
                    // Fences finish in order.
                    None if matches!(source, Source::Fence(_)) => break,
                    None => {}
                }
            }
            for (key, outcome) in finished {
                let watch = group.watches.remove(&key);
                self.due.extend(watch.map(|(source, action)| (key.1, (source, action, outcome))));
            }
        }
        self.groups.retain(|_, group| !group.watches.is_empty());
    }
}

std::thread_local! {
    /// The reactor whose thread this is. `thread::current` would leak on a C program's main thread.
    static SERVED: Cell<*const Reactor> = const { Cell::new(core::ptr::null()) };
}

impl Reactor {
    fn run(&self, waiter: &Waiter) {
        SERVED.set(self);
        loop {
            let idle = |state: &mut State| !state.has_work() && !state.closed;
            let woken = self.changed.wait_while(lock(&self.state), idle);
            if woken.unwrap_or_else(PoisonError::into_inner).closed {
                return;
            }
            self.serve(waiter);
        }
    }

    /// Returns once no watch and no listener is left.
    fn serve(&self, waiter: &Waiter) {
        let (mut recheck_at, mut alarm_age, mut faults) = (Duration::ZERO, 0, 0);
        let mut slept = Ok(());
        loop {
            let mut state = lock(&self.state);
            let groups = state.groups.values().map(|group| group.event.clone());
            let bell = state.bell.clone().filter(|bell| !state.groups.contains_key(&bell.id.0));
            let owned: Vec<_> = groups.chain(bell).collect();
            let events: Vec<&Event> = owned.iter().map(|event| &**event).collect();
            let mut sleep = Sleep::new(&waiter.connection, &waiter.driver, &events);
            sleep.arm();

            let now = waiter.os().now();
            let latest = (waiter.driver.alarm_age.get(), waiter.faults.count());
            let news = latest != (alarm_age, faults) || slept.is_err();
            let recheck = now >= recheck_at;
            if recheck || news {
                (recheck_at, (alarm_age, faults)) = (now + RECHECK, latest);
            }
            state.collect(recheck, news, &slept);
            let has_work = state.has_work();
            let State { listening, groups, due, .. } = &mut *state;
            listening.clear();
            if due.is_empty() && !has_work {
                return;
            }
            if due.is_empty() {
                listening.extend(groups.keys());
                drop(state);
                waiter.serve();
                let failed_before = slept.is_err();
                slept = sleep.sleep(recheck_at - now, &waiter.faults);
                // A failure ends every watch, but no listener.
                if failed_before && slept.is_err() {
                    thread::sleep(RECHECK);
                }
            } else {
                drop(sleep);
                self.run_due(state);
                waiter.serve();
                slept = Ok(());
            }
        }
    }

    fn run_due<'a>(&'a self, mut state: MutexGuard<'a, State>) {
        while let Some((serial, (source, action, outcome))) = state.due.pop_first() {
            state.running = Some(serial);
            drop(state);
            let _ = std::panic::catch_unwind(AssertUnwindSafe(|| action(outcome)));
            drop(source);
            state = lock(&self.state);
            state.running = None;
            self.changed.notify_all();
        }
    }
}
