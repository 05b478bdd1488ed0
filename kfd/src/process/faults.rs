//! Latching faults, and stopping the queues that they doom.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::sync::atomic::Ordering::{Acquire, Release};

use kfd_hal::{GpuId, HardwareException, MemoryFault};

use super::Process;
use crate::memory::allocation::Allocation;
use crate::queue::hardware::Registration;
use crate::sync::timeline::{Point, Timeline};
use crate::{Error, Fault, FaultKind, Result};

/// What a queue may be stalled on.
pub(crate) enum Awaited {
    Point(Point),
    Signal(Arc<Allocation>),
}

struct Dependency {
    waiter: Point,
    on: Awaited,
}

/// Submissions that never finished, and why.
struct Loss {
    timeline: usize,
    values: RangeInclusive<u64>,
    cause: Error,
}

struct LiveQueue {
    timeline: Arc<Timeline>,
    registration: Registration,
}

/// The live queues, who waits for whom, and what was lost.
#[derive(Default)]
pub(crate) struct Ledger {
    queues: Vec<LiveQueue>,
    dependencies: Vec<Dependency>,
    /// The number of dependencies at which to drop the finished ones.
    prune_at: usize,
    losses: Vec<Loss>,
    latest: Option<Fault>,
}

impl Ledger {
    fn cause(&self, timeline: &Timeline, value: u64) -> Option<&Error> {
        let covers = |loss: &&Loss| loss.timeline == timeline.key() && loss.values.contains(&value);
        self.losses.iter().rev().find(covers).map(|loss| &loss.cause)
    }

    fn position(&self, timeline: &Timeline) -> Option<usize> {
        self.queues.iter().position(|queue| queue.timeline.key() == timeline.key())
    }

    /// The caller drops the result after unlocking: a signal may hold the last handle to a device.
    fn take_finished(&mut self) -> Vec<Dependency> {
        let finished = self.dependencies.extract_if(.., |it| it.waiter.is_settled()).collect();
        self.prune_at = 2 * self.dependencies.len() + 16;
        finished
    }
}

impl Process {
    /// How a settled submission ended.
    #[inline]
    pub(crate) fn outcome(&self, timeline: &Timeline, value: u64) -> Result<()> {
        if timeline.has_losses() { self.look_up_loss(timeline, value) } else { Ok(()) }
    }

    #[cold]
    fn look_up_loss(&self, timeline: &Timeline, value: u64) -> Result<()> {
        self.ledger.lock(self.os()).cause(timeline, value).cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn latest_fault(&self) -> Result<()> {
        self.ledger.lock(self.os()).latest.clone().map_or(Ok(()), |fault| Err(fault.into()))
    }

    pub(crate) fn enrol_queue(&self, timeline: &Arc<Timeline>, registration: Registration) {
        let mut ledger = self.ledger.lock(self.os());
        let lost = self.gpu(registration.gpu).fault(self.os());
        ledger.queues.push(LiveQueue { timeline: timeline.clone(), registration });
        if let Some(fault) = lost {
            let newest = ledger.queues.len() - 1;
            self.stop_queue(&mut ledger, newest, fault.into());
        }
    }

    /// Changes a queue's settings, unless it has been stopped.
    pub(crate) fn reconfigure_queue(
        &self,
        timeline: &Timeline,
        change: &mut dyn FnMut(&mut Registration) -> Result<()>,
    ) -> Result<()> {
        self.link.check()?;
        let mut ledger = self.ledger.lock(self.os());
        if let Some(cause) = ledger.cause(timeline, u64::MAX) {
            return Err(cause.clone());
        }
        let index = ledger.position(timeline).ok_or_else(Error::abandoned)?;
        change(&mut ledger.queues[index].registration)
    }

    /// Destroys a queue, and settles its timeline. Unfinished work is abandoned. Returns whether
    /// the driver has surely let go of the queue.
    pub(crate) fn retire_queue(&self, timeline: &Timeline) -> bool {
        let mut ledger = self.ledger.lock(self.os());
        let Some(index) = ledger.position(timeline) else { return true };
        let destroyed = ledger.queues[index].registration.destroy(&self.link);
        if !timeline.is_settled(timeline.submitted()) {
            self.stop_queue(&mut ledger, index, Error::abandoned());
            self.stop_dependents(&mut ledger);
            self.raise_alarm();
        }
        ledger.queues.swap_remove(index);
        for loss in ledger.losses.iter_mut().filter(|loss| loss.timeline == timeline.key()) {
            loss.values = *loss.values.start()..=timeline.submitted().min(*loss.values.end());
        }
        ledger.losses.retain(|loss| !loss.values.is_empty());
        let own = |it: &mut Dependency| it.waiter.timeline.key() == timeline.key();
        let dependencies: Vec<_> = ledger.dependencies.extract_if(.., own).collect();
        timeline.mend();
        drop(ledger);
        drop(dependencies);
        destroyed
    }

    /// Notes that submission `waiter` will stall until `on`.
    ///
    /// # Errors
    ///
    /// The cause, if `on` is already lost.
    pub(crate) fn depend(&self, waiter: Point, on: Awaited) -> Result<()> {
        let mut ledger = self.ledger.lock(self.os());
        if let Some(cause) = self.doom(&ledger, &on) {
            return Err(cause);
        }
        let finished =
            (ledger.dependencies.len() >= ledger.prune_at).then(|| ledger.take_finished());
        ledger.dependencies.push(Dependency { waiter, on });
        drop(ledger);
        drop(finished);
        Ok(())
    }

    /// Why `awaited` will never happen.
    fn doom(&self, ledger: &Ledger, awaited: &Awaited) -> Option<Error> {
        let cause = |point: &Point| ledger.cause(&point.timeline, point.value).cloned();
        match awaited {
            _ if ledger.losses.is_empty() => None,
            Awaited::Point(point) => cause(point),
            Awaited::Signal(signal) => {
                signal.uses.doubtful_writes(self.os()).iter().find_map(cause)
            }
        }
    }

    fn stop_queue(&self, ledger: &mut Ledger, index: usize, cause: Error) {
        let LiveQueue { timeline, registration } = &mut ledger.queues[index];
        if !timeline.is_broken() {
            // Its waves must be off the GPU before anyone may think its memory unused.
            registration.halt(&self.link);
            self.has_losses.store(true, Release);
            let values = timeline.break_off()..=u64::MAX;
            ledger.losses.push(Loss { timeline: timeline.key(), values, cause });
        }
    }

    /// Stops every queue that would otherwise wait for ever, however indirectly.
    fn stop_dependents(&self, ledger: &mut Ledger) {
        while let Some((index, cause)) = ledger.dependencies.iter().find_map(|dependency| {
            let cause =
                self.doom(ledger, &dependency.on).filter(|_| !dependency.waiter.is_settled())?;
            Some((ledger.position(&dependency.waiter.timeline)?, cause))
        }) {
            self.stop_queue(ledger, index, cause);
        }
    }

    /// Wakes every sleeper of the process. If that fails, they look again within 100 ms.
    pub(crate) fn raise_alarm(&self) {
        let _ = self.link.kfd().set_event(self.driver.alarm);
    }

    fn announce(&self, ledger: &mut Ledger, fault: Fault) {
        self.stop_dependents(ledger);
        ledger.latest = Some(fault);
        self.fault_count.fetch_add(1, Release);
        self.raise_alarm();
    }

    /// Looks at each queue's error word, in which the driver reports traps and bad packets.
    pub(crate) fn latch_queue_faults(&self) {
        let mut ledger = self.ledger.lock(self.os());
        for index in 0..ledger.queues.len() {
            let LiveQueue { timeline, registration } = &ledger.queues[index];
            let bits = registration.error_word().load(Acquire);
            if bits != 0 && !timeline.is_broken() {
                let device = registration.gpu;
                let (pc, id) =
                    self.gpu(device).take_trap(self.os(), registration.doorbell_id).unzip();
                let location = pc.map(|pc| self.code.lock(self.os()).locate(pc));
                let fault =
                    Fault { kind: FaultKind::from_exception_bits(bits, id), device, location };
                self.stop_queue(&mut ledger, index, fault.clone().into());
                self.announce(&mut ledger, fault);
            }
        }
    }

    /// Takes what the two fault events reported in a wait.
    pub(crate) fn latch_device_faults(
        &self,
        memory: Option<MemoryFault>,
        reset: Option<HardwareException>,
    ) {
        if let Some(MemoryFault { gpu, address, read_only, ecc, .. }) = memory {
            let fault = FaultKind::Memory { address, read_only };
            self.lose_device(gpu, if ecc { FaultKind::Reset { ecc } } else { fault });
        }
        if let Some(HardwareException { gpu, ecc, .. }) = reset {
            self.lose_device(gpu, FaultKind::Reset { ecc });
        }
    }

    #[cold]
    fn lose_device(&self, gpu_id: GpuId, kind: FaultKind) {
        let gpus = &self.driver.gpus;
        let Some(device) = gpus.iter().position(|gpu| gpu.id() == gpu_id) else { return };
        let mut ledger = self.ledger.lock(self.os());
        let fault = Fault { kind, device, location: None };
        if !gpus[device].lose(self.os(), &fault) {
            return;
        }
        for index in 0..ledger.queues.len() {
            if ledger.queues[index].registration.gpu == device {
                self.stop_queue(&mut ledger, index, fault.clone().into());
            }
        }
        self.announce(&mut ledger, fault);
    }
}
