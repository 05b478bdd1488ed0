//! Latching faults, and stopping the queues that they doom.

use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use kfd_elf_loader::Name;
use kfd_hal::{GpuId, Os};

use super::timeline::{Point, Timeline};
use super::uses::UseRecord;
use crate::code_map::CodeMap;
use crate::driver::Driver;
use crate::driver::connection::Connection;
use crate::driver::queue::Registration;
use crate::driver::sleep::FaultSink;
use crate::error::{Error, Result};
use crate::fault::{Fault, FaultKind, UNSERVED};
use crate::lock::Mutex;
use crate::rank::Rank;

/// A fault keeps this much of an assertion's text.
const MAX_MESSAGE_BYTES: usize = 4096;

/// What a queue may be stalled on.
pub(crate) enum Awaited {
    Point(Point),
    Signal(Arc<dyn AsRef<UseRecord> + Send + Sync>),
}

impl Awaited {
    /// Why it will never happen.
    fn check(&self, os: &dyn Os) -> Result<()> {
        match self {
            Self::Point(point) => point.timeline.outcome(os, point.value),
            Self::Signal(signal) => {
                (**signal).as_ref().lost(os).map_or(Ok(()), |(cause, _)| Err(cause))
            }
        }
    }
}

struct Dependency {
    waiter: Point,
    on: Awaited,
}

struct LiveQueue {
    timeline: Arc<Timeline>,
    /// An AQL queue may have a PM4 queue beside it.
    registrations: Vec<Registration>,
    /// What its kernels last wrote to stderr, with the last submission that had finished by then.
    message: Option<(u64, String)>,
}

/// A dependency is dropped only after unlocking, since a signal may free its memory.
#[derive(Default)]
struct State {
    queues: Vec<LiveQueue>,
    dependencies: Vec<Dependency>,
    /// The number of dependencies at which to drop the finished ones.
    prune_at: usize,
    latest: Option<Fault>,
}

impl State {
    fn position(&self, timeline: &Timeline) -> Option<usize> {
        self.queues.iter().position(|queue| queue.timeline.key() == timeline.key())
    }

    fn take_finished(&mut self) -> Vec<Dependency> {
        let finished = self.dependencies.extract_if(.., |it| it.waiter.is_settled()).collect();
        self.prune_at = 2 * self.dependencies.len() + 16;
        finished
    }
}

/// The live queues, and who waits for whom.
pub(crate) struct FaultLog {
    state: Mutex<State>,
    count: AtomicU64,
    pub(crate) code: Mutex<CodeMap>,
    driver: Arc<Driver>,
    connection: Connection,
}

impl FaultLog {
    pub(super) fn new(connection: Connection, driver: Arc<Driver>) -> Self {
        let state = Mutex::new(Rank::FaultLog, State::default());
        let code = Mutex::new(Rank::CodeMap, CodeMap::default());
        Self { state, count: AtomicU64::new(0), code, driver, connection }
    }

    fn os(&self) -> &dyn Os {
        self.connection.os()
    }

    /// How many faults there have been.
    pub(crate) fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    pub(crate) fn latest(&self) -> Result<()> {
        self.state.lock(self.os()).latest.clone().map_or(Ok(()), |fault| Err(fault.into()))
    }

    pub(crate) fn add_queue(&self, timeline: &Arc<Timeline>, registration: Registration) {
        let mut state = self.state.lock(self.os());
        let lost = self.driver.gpus[registration.gpu].fault(self.os());
        let index = state.position(timeline).unwrap_or_else(|| {
            let (timeline, registrations) = (timeline.clone(), Vec::new());
            state.queues.push(LiveQueue { timeline, registrations, message: None });
            state.queues.len() - 1
        });
        state.queues[index].registrations.push(registration);
        if let Some(fault) = lost {
            self.stop(&mut state.queues[index], fault.into());
        }
    }

    /// Reads or changes the settings of a timeline's hardware queues, unless it has been stopped.
    pub(crate) fn with_queue(
        &self,
        timeline: &Timeline,
        change: &mut dyn FnMut(&Connection, &mut [Registration]) -> Result<()>,
    ) -> Result<()> {
        self.connection.check()?;
        let mut state = self.state.lock(self.os());
        timeline.check(self.os())?;
        let index = state.position(timeline).ok_or_else(Error::abandoned)?;
        change(&self.connection, &mut state.queues[index].registrations)
    }

    /// Destroys a queue, and settles its timeline. Unfinished work is abandoned. Returns whether
    /// the driver has surely let go of the queue.
    pub(crate) fn destroy_queue(&self, timeline: &Timeline) -> bool {
        let mut state = self.state.lock(self.os());
        let Some(index) = state.position(timeline) else { return true };
        let mut queue = state.queues.swap_remove(index);
        let mut destroyed = true;
        queue.registrations.iter_mut().for_each(|it| destroyed &= it.destroy(&self.connection));
        if !timeline.is_settled(timeline.submitted()) {
            self.stop(&mut queue, Error::abandoned());
            self.stop_dependents(&mut state);
            self.driver.raise_alarm(&self.connection);
        }
        let own: Vec<_> =
            state.dependencies.extract_if(.., |it| it.waiter.is_on(timeline)).collect();
        drop(state);
        drop(own);
        destroyed
    }

    /// Notes that submission `waiter` will stall until each of `awaited`.
    ///
    /// # Errors
    ///
    /// The cause, if one is lost already. Nothing is then noted.
    pub(crate) fn depend(
        &self,
        waiter: &Point,
        awaited: impl Iterator<Item = Awaited> + Clone,
    ) -> Result<()> {
        let mut state = self.state.lock(self.os());
        awaited.clone().try_for_each(|on| on.check(self.os()))?;
        let finished = (state.dependencies.len() >= state.prune_at).then(|| state.take_finished());
        state.dependencies.extend(awaited.map(|on| Dependency { waiter: waiter.clone(), on }));
        drop(state);
        drop(finished);
        Ok(())
    }

    /// Keeps a kernel's text in case it then traps, as a failed `assert` does.
    pub(crate) fn note_message(&self, timeline: &Timeline, text: &[u8]) {
        let text = Name::new(text[..text.len().min(MAX_MESSAGE_BYTES)].trim_ascii()).to_string();
        let mut state = self.state.lock(self.os());
        if let Some(index) = state.position(timeline) {
            state.queues[index].message = Some((timeline.completed(), text));
        }
    }

    /// Stops a queue whose kernel waits for an answer that it will never get.
    pub(crate) fn refuse_call(&self, timeline: &Timeline, why: String) {
        let mut state = self.state.lock(self.os());
        if let Some(index) = state.position(timeline).filter(|_| !timeline.is_broken()) {
            let (kind, device) = (FaultKind::HostCall, state.queues[index].registrations[0].gpu);
            let fault = Fault { kind, device, location: None, message: Some(why), diagnosis: None };
            self.stop(&mut state.queues[index], fault.clone().into());
            self.announce(&mut state, fault);
        }
    }

    fn stop(&self, queue: &mut LiveQueue, cause: Error) {
        if !queue.timeline.is_broken() {
            // Its waves must be off the GPU before anyone may think its memory unused.
            queue.registrations.iter_mut().for_each(|it| it.halt(&self.connection));
            let Registration { gpu, kind, .. } = queue.registrations[0];
            if kind.is_compute() {
                // No fence will write back what they left in L2, so the next user of memory must.
                self.driver.gpus[gpu].stops.all.fetch_add(1, Release);
            }
            queue.timeline.break_off(self.os(), cause);
        }
    }

    /// Stops every queue that would otherwise wait for ever, however indirectly.
    fn stop_dependents(&self, state: &mut State) {
        while let Some((index, cause)) = state.dependencies.iter().find_map(|it| {
            let cause = (!it.waiter.is_settled()).then(|| it.on.check(self.os()))?.err()?;
            Some((state.position(&it.waiter.timeline)?, cause))
        }) {
            self.stop(&mut state.queues[index], cause);
        }
    }

    fn announce(&self, state: &mut State, fault: Fault) {
        self.stop_dependents(state);
        state.latest = Some(fault);
        self.count.fetch_add(1, Release);
        self.driver.raise_alarm(&self.connection);
    }
}

impl FaultSink for FaultLog {
    #[cold]
    fn gpu_lost(&self, gpu: GpuId, kind: FaultKind) {
        let gpus = &self.driver.gpus;
        let Some(device) = gpus.iter().position(|it| it.id() == gpu) else { return };
        let diagnosis = self.os().memory_tool().and_then(|tool| tool.diagnosis(gpu));
        let mut state = self.state.lock(self.os());
        let was_unserved = matches!(kind, FaultKind::Memory { address: UNSERVED, .. })
            && !gpus[device].node.has_host_atomics();
        let why = "a kernel's printf, assert, malloc or grid barrier needs PCIe atomics, which \
                   this GPU's link lacks";
        let fault = Fault {
            kind,
            device,
            location: None,
            message: was_unserved.then(|| why.into()),
            diagnosis,
        };
        if gpus[device].lose(self.os(), &fault) {
            let on_it =
                state.queues.iter_mut().filter(|queue| queue.registrations[0].gpu == device);
            on_it.for_each(|queue| self.stop(queue, fault.clone().into()));
            self.announce(&mut state, fault);
        }
    }

    /// The driver reports traps and bad packets in a queue's error word.
    fn look_at_queues(&self) {
        let mut state = self.state.lock(self.os());
        for index in 0..state.queues.len() {
            let queue = &mut state.queues[index];
            let failed = queue.registrations.iter().find_map(|it| {
                let bits = it.error_word().load(Acquire);
                (bits != 0).then_some((bits, it.gpu, it.doorbell_id))
            });
            if let Some((bits, device, doorbell)) = failed.filter(|_| !queue.timeline.is_broken()) {
                let (pc, id) = self.driver.gpus[device].take_trap(self.os(), doorbell).unzip();
                let location = pc.map(|pc| self.code.lock(self.os()).locate(pc));
                let kind = FaultKind::from_exception_bits(bits, id);
                let message = queue.message.take().filter(|it| it.0 == queue.timeline.completed());
                let fault = Fault {
                    kind,
                    device,
                    location,
                    message: message.map(|it| it.1),
                    diagnosis: None,
                };
                self.stop(queue, fault.clone().into());
                self.announce(&mut state, fault);
            }
        }
    }
}
