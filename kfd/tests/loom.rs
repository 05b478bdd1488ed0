//! The runtime's own lock and wake-up counts, with up to three preemptions and under weak memory.
//!
//! Sleeps here have no time-out, so loom reports a lost wake-up as a deadlock.

#[expect(dead_code, reason = "the models need only part of it")]
#[path = "../src/lock.rs"]
mod lock;
#[path = "../src/driver/wakeup.rs"]
mod wakeup;

mod primitives {
    pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub(crate) const LOCK_SPINS: usize = 1;

    pub(crate) trait Os {
        fn futex_wait(&self, word: &AtomicU32, expected: u32, timeout: Option<()>);
        fn futex_wake(&self, word: &AtomicU32, count: u32);
    }
}

/// Loom's threads share one real thread, and so its list of held ranks.
mod rank {
    #[derive(Clone, Copy)]
    pub(crate) struct Rank;

    impl Rank {
        pub(crate) fn enter(self) {}
        pub(crate) fn leave(self) {}
    }
}

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::cell::UnsafeCell;
use loom::sync::{Condvar, Mutex};
use loom::thread;

use crate::primitives::{AtomicU32, AtomicU64, Os};
use crate::wakeup::{Age, Sleepers};

/// Runs each of `threads` on a fresh `T`, in every order with up to three preemptions.
fn explore<T: Default + 'static>(threads: &'static [fn(&T)]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let shared = Arc::new(T::default());
        let start = |&body: &fn(&T)| {
            let shared = shared.clone();
            thread::spawn(move || body(&shared))
        };
        let started: Vec<_> = threads.iter().map(start).collect();
        started.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

/// A word and its event. The driver's side follows `set_event` and `init_event_waiter` in
/// kfd_events.c: the age starts at 1, each signal adds one, and a wait for another age returns.
struct Counter {
    driver_age: Mutex<u64>,
    signalled: Condvar,
    value: AtomicU64,
    age: Age,
    sleepers: Sleepers,
}

impl Default for Counter {
    fn default() -> Self {
        let (driver_age, signalled, value) = (Mutex::new(1), Condvar::new(), AtomicU64::new(0));
        Self { driver_age, signalled, value, age: Age::new(), sleepers: Sleepers::default() }
    }
}

impl Counter {
    fn set_event(&self) {
        *self.driver_age.lock().unwrap() += 1;
        self.signalled.notify_all();
    }

    fn wait_event(&self, last_age: u64) -> u64 {
        let mut age = self.driver_age.lock().unwrap();
        while *age == last_age {
            age = self.signalled.wait(age).unwrap();
        }
        *age
    }

    /// The steps of `Waiter::wait`.
    fn wait_for(&self, least: u64) {
        self.sleepers.add();
        loop {
            let armed = self.age.get();
            if self.value.load(Acquire) >= least {
                return self.sleepers.remove();
            }
            self.age.advance(self.wait_event(armed));
        }
    }

    /// A PM4 submission closes in the same steps: the fence, a wait for a later write, the condition.
    fn add_and_wake_sleepers(&self) {
        self.value.fetch_add(1, Release);
        if self.sleepers.any() {
            self.set_event();
        }
    }

    /// The host has opened the gate, so the condition comes first, and the next submission's
    /// wake-up last.
    fn add_in_an_overlapped_frame(&self) {
        let wakes = self.sleepers.any();
        self.value.fetch_add(1, Release);
        if wakes {
            self.set_event();
        }
        self.set_event();
    }

    fn add_on_gpu(&self) {
        self.value.fetch_add(1, Release);
        self.set_event();
    }
}

#[test]
fn the_host_skips_the_event_only_if_nobody_will_sleep() {
    explore::<Counter>(&[|it| it.wait_for(1), |it| it.wait_for(1), Counter::add_and_wake_sleepers]);
}

#[test]
fn a_waiter_is_not_hurt_by_the_age_that_another_saw() {
    let twice = |it: &Counter| (0..2).for_each(|_| it.add_on_gpu());
    let threads: Vec<fn(&Counter)> = vec![|it| it.wait_for(1), |it| it.wait_for(2), twice];
    explore(threads.leak());
}

#[test]
fn a_gpu_skips_the_interrupt_only_if_nobody_will_sleep() {
    fn submissions(it: &Counter) {
        it.add_in_an_overlapped_frame();
        it.add_and_wake_sleepers();
    }
    explore::<Counter>(&[|it| (1..=2).for_each(|value| it.wait_for(value)), submissions]);
}

#[test]
fn the_host_and_a_gpu_may_add_at_once() {
    explore::<Counter>(&[|it| it.wait_for(2), Counter::add_and_wake_sleepers, Counter::add_on_gpu]);
}

/// A lock, and the futex on which it sleeps.
struct Locked {
    queue: Mutex<()>,
    woken: Condvar,
    lock: lock::Mutex<UnsafeCell<u32>>,
}

impl Default for Locked {
    fn default() -> Self {
        let lock = lock::Mutex::new(rank::Rank, UnsafeCell::new(0));
        Self { queue: Mutex::new(()), woken: Condvar::new(), lock }
    }
}

impl Os for Locked {
    fn futex_wait(&self, word: &AtomicU32, expected: u32, _: Option<()>) {
        let queue = self.queue.lock().unwrap();
        if word.load(Relaxed) == expected {
            drop(self.woken.wait(queue));
        }
    }

    fn futex_wake(&self, _: &AtomicU32, count: u32) {
        let _queue = self.queue.lock().unwrap();
        (0..count).for_each(|_| self.woken.notify_one());
    }
}

#[test]
fn the_lock_excludes_and_wakes() {
    fn add(locked: &Locked) {
        // SAFETY: loom fails the test before two accesses can be unordered.
        locked.lock.lock(locked).with_mut(|value| unsafe { *value += 1 });
    }
    explore::<Locked>(&[add, add, add]);
}
