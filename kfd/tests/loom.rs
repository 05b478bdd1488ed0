//! The runtime's own lock and wake-up counts, in every interleaving and under weak memory.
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

    /// The steps of `Process::wait`.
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

    fn add_on_host(&self) {
        self.value.fetch_add(1, Release);
        if self.sleepers.any() {
            self.set_event();
        }
    }

    fn add_on_gpu(&self) {
        self.value.fetch_add(1, Release);
        self.set_event();
    }
}

#[test]
fn the_host_skips_the_event_only_if_nobody_will_sleep() {
    explore::<Counter>(&[|it| it.wait_for(1), |it| it.wait_for(1), Counter::add_on_host]);
}

#[test]
fn a_waiter_is_not_hurt_by_the_age_that_another_saw() {
    let twice = |it: &Counter| (0..2).for_each(|_| it.add_on_gpu());
    let threads: Vec<fn(&Counter)> = vec![|it| it.wait_for(1), |it| it.wait_for(2), twice];
    explore(threads.leak());
}

#[test]
fn the_host_and_a_gpu_may_add_at_once() {
    explore::<Counter>(&[|it| it.wait_for(2), Counter::add_on_host, Counter::add_on_gpu]);
}

/// A lock, and the futex on which it sleeps.
#[derive(Default)]
struct Locked {
    queue: Mutex<()>,
    woken: Condvar,
    lock: lock::Mutex<UnsafeCell<u32>>,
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
