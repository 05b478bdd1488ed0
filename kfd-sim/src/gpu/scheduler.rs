//! The GPUs' threads.
//!
//! The first polls every doorbell, works through packets, and runs workgroups. The others only run
//! workgroups, and start when a dispatch first outlasts a turn.

use std::os::unix::thread::{JoinHandleExt, RawPthread};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use kfd_hal::Errno;

use super::Gpus;
use super::launch::{Outcome, Worker};
use super::queue::Queue;
use crate::sync::{lock, read, write};
use crate::{Cause, Check, Report};

/// How long an idle thread keeps polling before it sleeps: with empty rings, and with waves that wait.
const EAGER_WHEN_EMPTY: Duration = Duration::from_micros(100);
const EAGER_WHEN_WAITING: Duration = Duration::from_millis(10);

/// A sleep is this fraction of the time since the last progress, which bounds the delay it adds.
const SLEEP_FRACTION: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
const LONGEST_SLEEP_WHEN_WAITING: Duration = Duration::from_millis(1);

/// How long the race check holds an idle GPU back for more work, unless the host waits. A launch that
/// had ended before the next was submitted would count as ordered with it.
const GATHERING: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(crate) struct Scheduler {
    /// Replaced on each change, so that threads need not hold the lock.
    queues: Mutex<Arc<[Arc<Queue>]>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    first: OnceLock<Thread>,
    is_stalled: AtomicBool,
    is_ending: AtomicBool,
    is_host_waiting: AtomicBool,
}

impl Scheduler {
    fn queues(&self) -> Arc<[Arc<Queue>]> {
        lock(&self.queues).clone()
    }

    pub(super) fn find(&self, gpu: usize, doorbell: u32) -> Option<Arc<Queue>> {
        self.queues().iter().find(|queue| (queue.gpu, queue.doorbell) == (gpu, doorbell)).cloned()
    }

    /// The caller holds the driver's lock, so no two start the first thread.
    pub(crate) fn add(&self, gpus: &Arc<Gpus>, queue: Arc<Queue>) -> Result<(), Errno> {
        if self.first.get().is_none() {
            let handle = spawn(gpus, true).map_err(|_| Errno::ENOMEM)?;
            self.first.get_or_init(|| handle.thread().clone());
            lock(&self.threads).insert(0, handle);
        }
        let mut queues = lock(&self.queues);
        *queues = queues.iter().cloned().chain([queue]).collect();
        self.nudge();
        Ok(())
    }

    /// Pausing a queue preempts it: when this returns, its waves are saved and touch no memory.
    pub(crate) fn set_paused(&self, gpus: &Gpus, queue: &Queue, is_paused: bool) {
        queue.is_paused.store(is_paused, SeqCst);
        if is_paused {
            drop(write(&queue.gate));
            gpus.devices[queue.gpu].races.end_queue(queue.id);
        }
        self.nudge();
    }

    /// When it returns, the queue touches memory no more.
    pub(crate) fn remove(&self, gpus: &Gpus, queue: &Arc<Queue>) {
        queue.is_stopped.store(true, SeqCst);
        drop(write(&queue.gate));
        let device = &gpus.devices[queue.gpu];
        device.races.end_queue(queue.id);
        device.unreleased.end_queue(queue.id);
        gpus.checker.races.end_queue(queue.id);
        let mut queues = lock(&self.queues);
        *queues = queues.iter().filter(|other| !Arc::ptr_eq(other, queue)).cloned().collect();
    }

    /// Has the doorbells looked at now, rather than after the current sleep.
    pub(crate) fn nudge(&self) {
        if let Some(thread) = self.first.get() {
            thread.unpark();
        }
    }

    /// The host starts to wait, probably for what it has just submitted.
    pub(crate) fn host_waits(&self) {
        self.is_host_waiting.store(true, SeqCst);
        self.nudge();
    }

    pub(crate) fn stall(&self) {
        self.is_stalled.store(true, SeqCst);
        self.queues().iter().for_each(|queue| drop(write(&queue.gate)));
    }

    pub(crate) fn resume(&self) {
        self.is_stalled.store(false, SeqCst);
        self.nudge();
    }

    pub(crate) fn shut_down(&self) {
        let threads = {
            let mut threads = lock(&self.threads);
            self.is_ending.store(true, SeqCst);
            std::mem::take(&mut *threads)
        };
        // `thread::current` would leak on a C program's main thread.
        // SAFETY: the call has no precondition.
        let own = unsafe { libc::pthread_self() } as RawPthread;
        for handle in threads.into_iter().filter(|handle| handle.as_pthread_t() != own) {
            handle.thread().unpark();
            // A panic has been reported by the thread itself.
            let _ = handle.join();
        }
    }

    fn summon_helpers(&self, gpus: &Arc<Gpus>) {
        let mut threads = lock(&self.threads);
        while threads.len() < gpus.options().threads && !self.is_ending.load(SeqCst) {
            // With fewer threads it is only slower.
            let Ok(handle) = spawn(gpus, false) else { break };
            threads.push(handle);
        }
        threads.iter().skip(1).for_each(|handle| handle.thread().unpark());
    }

    /// Gives every queue a turn. Returns what came of it, and whether any dispatch is under way.
    fn round(
        &self,
        gpus: &Gpus,
        worker: &mut Worker,
        is_first: bool,
        polls: bool,
    ) -> (Outcome, bool) {
        let (mut total, mut has_launches) = (Outcome::default(), false);
        let (queues, checks_races) = (self.queues(), gpus.options().checks(Check::Races));
        let may_run = |queue: &Queue| {
            [
                &self.is_stalled,
                &queue.is_stopped,
                &queue.is_paused,
                &gpus.devices[queue.gpu].evicted,
            ]
            .iter()
            .all(|flag| !flag.load(SeqCst))
        };
        // Every doorbell is seen before any launch can end, or that one would seem to come first.
        for queue in queues.iter().filter(|_| checks_races && polls) {
            let _turn = read(&queue.gate);
            total.has_moved |=
                may_run(queue) && queue.advance(gpus, &gpus.devices[queue.gpu], true);
        }
        for queue in queues.iter() {
            let (device, _turn) = (&gpus.devices[queue.gpu], read(&queue.gate));
            total.has_moved |=
                is_first && may_run(queue) && queue.advance(gpus, device, !checks_races);

            // A dispatch gets a turn when those before it get nowhere. Scratch serves one at a time.
            let (mut after, mut is_scratch_taken) = (0, false);
            while may_run(queue) {
                let Some(launch) =
                    lock(&queue.launches).iter().find(|launch| launch.work.began > after).cloned()
                else {
                    break;
                };
                (after, has_launches) = (launch.work.began, true);
                if launch.scratch.is_some() && is_scratch_taken {
                    continue;
                }
                let outcome = launch.run(gpus, queue, worker);
                is_scratch_taken |= launch.scratch.is_some() && !launch.has_ended();
                total.has_moved |= outcome.has_moved;
                total.has_backlog |= outcome.has_backlog;
                if outcome.has_finished_any {
                    break;
                }
            }
        }
        (total, has_launches)
    }

    /// If a doorbell has rung, waits for what else the host submits. Returns whether one has.
    fn gather(&self, gpus: &Gpus) -> bool {
        let was_waiting = self.is_host_waiting.swap(false, SeqCst);
        let has_news = self.queues().iter().any(|queue| queue.has_news(gpus));
        let start = Instant::now();
        while has_news && !was_waiting && !self.is_host_waiting.load(SeqCst) {
            let Some(left) = GATHERING.checked_sub(start.elapsed()) else { break };
            thread::park_timeout(left);
        }
        has_news
    }

    fn serve(&self, gpus: &Arc<Gpus>, is_first: bool) {
        let mut worker = Worker::default();
        let (mut idle_since, mut is_settled) = (None, gpus.options().checks(Check::Races));
        while !self.is_ending.load(SeqCst) {
            let polls = !is_settled || self.gather(gpus);
            let was_stalled = self.is_stalled.load(SeqCst);
            let (outcome, has_launches) = self.round(gpus, &mut worker, is_first, polls);
            is_settled = gpus.options().checks(Check::Races)
                && !(outcome.has_moved
                    || has_launches
                    || was_stalled
                    || self.is_stalled.load(SeqCst));
            if is_settled {
                gpus.checker.races.settle();
            }
            if outcome.has_backlog && is_first {
                self.summon_helpers(gpus);
            }
            if outcome.has_moved {
                idle_since = None;
                continue;
            }
            let idle = idle_since.get_or_insert_with(Instant::now).elapsed();
            let (eager, longest) = match has_launches {
                true => (EAGER_WHEN_WAITING, LONGEST_SLEEP_WHEN_WAITING),
                false => (EAGER_WHEN_EMPTY, LONGEST_SLEEP),
            };
            if !is_first || lock(&self.queues).is_empty() {
                thread::park();
                idle_since = None;
            } else if idle < eager {
                thread::yield_now();
            } else {
                thread::park_timeout((idle / SLEEP_FRACTION).min(longest));
            }
        }
    }
}

fn spawn(gpus: &Arc<Gpus>, is_first: bool) -> std::io::Result<JoinHandle<()>> {
    let gpus = gpus.clone();
    thread::Builder::new().name("kfd-sim".into()).spawn(move || {
        gpus.options().host.inspect(|host| (host.on_thread_start)());
        // Not even a defect of the model may leave a client waiting.
        if catch_unwind(AssertUnwindSafe(|| gpus.scheduler.serve(&gpus, is_first))).is_err() {
            for device in &gpus.devices {
                gpus.raise(
                    device,
                    Report::new(Cause::NotModelled, "this work: the software GPU panicked on it"),
                );
            }
        }
    })
}
