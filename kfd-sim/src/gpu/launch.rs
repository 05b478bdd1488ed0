//! A dispatch under way: handing its workgroups to threads, a slice at a time.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use kfd_sim_isa::{CodeCache, Halt, Progress, Stop, Workgroup};

use super::Device;
use super::Gpus;
use super::bus::ShaderBus;
use super::observer::GroupChecks;
use super::plan::{Plan, ScratchLayout};
use super::port::Port;
use super::queue::{Place, Queue};
use super::residency::{BUSY_SLICES_PER_ADMISSION, Next, PerXcc, Residency, Resident, Seat};
use super::subject::Subject;
use crate::hazards::{Work, Xccs};
use crate::sync::lock;
use crate::{Cause, Check, Report};

/// The wave instructions of one workgroup's slice, and of a thread's turn at a dispatch.
const SLICE: u64 = 20_000;
const TURN: u64 = 40_000;

/// What it costs of a turn to start or resume a workgroup, in wave instructions.
const SWITCH_COST: u64 = 16;

/// How many ended workgroups a thread keeps for reuse.
const MAX_SPARE_WORKGROUPS: usize = 4;

/// A privileged wave's interrupt has the queue's doorbell in these bits, and causes above them.
const DOORBELL_BITS: u32 = 10;
const CAUSE_BITS: u32 = 10;

/// What a thread keeps from turn to turn.
#[derive(Debug, Default)]
pub(super) struct Worker {
    /// For each GPU, and each set of its XCCs that has run a dispatch.
    code: HashMap<(usize, Xccs), DecodedCode>,
    #[allow(clippy::vec_box, reason = "they move in and out of the queue of parked workgroups")]
    spare: Vec<Box<Workgroup>>,
}

#[derive(Debug, Default)]
struct DecodedCode {
    cache: CodeCache,
    invalidations: u64,
    newest_launch: u64,
}

impl DecodedCode {
    fn prepare(&mut self, device: &Device, launch: &Launch) {
        let invalidations = device.instruction_epoch(launch.xccs());
        if std::mem::replace(&mut self.invalidations, invalidations) != invalidations {
            self.cache.invalidate();
        } else if launch.work.began > self.newest_launch {
            self.cache.audit();
        }
        self.newest_launch = self.newest_launch.max(launch.work.began);
    }
}

/// What a turn at a dispatch came to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outcome {
    /// Some workgroup did more than wait.
    pub(super) has_moved: bool,
    /// Some workgroup ended.
    pub(super) has_finished_any: bool,
    /// There is more to do than this thread got to.
    pub(super) has_backlog: bool,
}

#[derive(Debug)]
pub(super) struct Launch {
    pub(super) work: Arc<Work>,
    pub(super) place: Place,
    pub(super) scratch: Option<ScratchLayout>,
    pub(super) subject: Subject,
    plan: Plan,
    residency: Mutex<Residency>,
    has_ended: AtomicBool,
}

impl Launch {
    pub(super) fn new(
        plan: Plan,
        subject: Subject,
        scratch: Option<ScratchLayout>,
        work: Arc<Work>,
        place: Place,
    ) -> Arc<Self> {
        let (next, next_xcc) = (Some(plan.grid.start), plan.xccs.round_robin(plan.first_xcc));
        let residency = Mutex::new(Residency { next, next_xcc, ..Residency::default() });
        Arc::new(Self { work, place, scratch, subject, plan, residency, has_ended: false.into() })
    }

    pub(super) fn xccs(&self) -> Xccs {
        self.plan.xccs
    }

    pub(super) fn is_wave64(&self) -> bool {
        self.plan.footprint.lanes == 64
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    /// How many workgroups can be resident.
    fn capacity(&self, device: &Device, queue: &Queue) -> PerXcc {
        let in_scratch = self.scratch.map_or(u32::MAX, |scratch| scratch.slots.max(1));
        let mut groups = PerXcc::default();
        for xcc in self.xccs().iter() {
            groups[xcc] =
                self.plan.footprint.capacity(device.node.chip, queue, xcc).min(in_scratch);
        }
        groups
    }

    /// The XCCs' shares of scratch lie one after another.
    fn scratch_slot(&self, seat: Seat) -> u32 {
        let before = self.xccs().iter().take_while(|&xcc| xcc < seat.xcc).count() as u32;
        seat.slot + before * self.scratch.map_or(0, |scratch| scratch.slots)
    }

    /// Runs workgroups for one turn.
    pub(super) fn run(&self, gpus: &Gpus, queue: &Queue, worker: &mut Worker) -> Outcome {
        let device = &gpus.devices[queue.gpu];
        let capacity = self.capacity(device, queue);
        let Some(first) = lock(&self.residency).take(&self.plan, &capacity) else {
            return Outcome::default();
        };
        let code = worker.code.entry((queue.gpu, self.xccs())).or_default();
        code.prepare(device, self);
        let mut port = Port::new(gpus, queue);
        port.act_on(self.xccs());
        port.act_for(Some(&self.work));
        let mut bus = ShaderBus::new(port, queue, self);

        let mut outcome = Outcome::default();
        let (mut next, mut instructions, mut finished, mut switches, mut idlers) =
            (Some(first), 0, 0, 0, 0);
        while let Some(turn) = next.take() {
            let mut resident = match turn {
                Next::Resume(resident) => resident,
                Next::Start(id, seat) => {
                    let mut workgroup = worker.spare.pop().unwrap_or_default();
                    let Plan { dispatch, grid, .. } = &self.plan;
                    workgroup.start(dispatch, id, grid.size(id), self.scratch_slot(seat));
                    bus.has_effect = true;
                    let races = self.subject.first_group.and_then(|first| {
                        gpus.checker.races.group(first, id, dispatch.waves_per_group())
                    });
                    let is_followed = gpus.options().checks(Check::Init);
                    let checks = GroupChecks {
                        id,
                        is_followed,
                        races: races.map(Box::new),
                        ..Default::default()
                    };
                    Resident { workgroup, seat, checks }
                }
            };
            let Seat { xcc, slot } = resident.seat;
            bus.xcc = xcc;
            let before = resident.workgroup.instructions();
            std::mem::swap(&mut bus.group, &mut resident.checks);
            let progress = resident.workgroup.run(&mut bus, &mut code.cache, SLICE);
            bus.settle_stores();
            std::mem::swap(&mut bus.group, &mut resident.checks);
            instructions += resident.workgroup.instructions() - before;
            switches += 1;
            let is_idle = !std::mem::take(&mut bus.has_effect) && progress == Progress::Waiting;
            idlers = if is_idle { idlers + 1 } else { 0 };
            outcome.has_moved |= !is_idle;
            conclude_slice(&mut bus, &progress);

            let mut residency = lock(&self.residency);
            let is_over = instructions + switches * SWITCH_COST >= TURN
                || queue.is_stopped.load(Relaxed)
                || device.evicted.load(Relaxed);
            match progress {
                Progress::Finished => {
                    finished += 1;
                    if worker.spare.len() < MAX_SPARE_WORKGROUPS {
                        worker.spare.push(resident.workgroup);
                    }
                    residency.live[xcc] -= 1;
                    residency.free_slots[xcc].insert(slot);
                }
                Progress::Running | Progress::Waiting => {
                    let pressure =
                        if progress == Progress::Running { 1 } else { BUSY_SLICES_PER_ADMISSION };
                    residency.pressure = residency.pressure.saturating_add(pressure);
                    residency.parked.push_back(resident);
                }
                Progress::Halted(_) | Progress::Stopped(_) => {}
            }
            let is_stuck =
                idlers >= residency.parked.len().max(1) && residency.startable(&capacity).is_none();
            if !is_over && !is_stuck {
                next = residency.take(&self.plan, &capacity);
            }
            if next.is_none() {
                outcome.has_backlog =
                    is_over && (residency.next.is_some() || residency.parked.len() > 1);
                // Under the lock, or another thread could end the dispatch before this is filed.
                bus.port.publish_writes();
                if gpus.options().profiles {
                    let key = (self.work.name.clone(), self.subject.entry);
                    lock(&gpus.checker.profiler).add(&key, std::mem::take(&mut bus.tally));
                }
                let mut total = lock(&gpus.reports.statistics);
                total.workgroups += finished;
                total.wave_instructions += instructions;
                total.lane_instructions += instructions * u64::from(self.plan.footprint.lanes);
                drop(total);
                if residency.live == PerXcc::default() && residency.next.is_none() {
                    drop(residency);
                    self.end(gpus, device, queue);
                }
            }
        }
        outcome.has_finished_any = finished > 0;
        outcome
    }

    fn end(&self, gpus: &Gpus, device: &Device, queue: &Queue) {
        device.races.end(&self.work);
        super::timeline::end(gpus, queue, self.work.began);
        self.subject.first_group.inspect(|&first| gpus.checker.races.end(first, &queue.order));
        lock(&queue.launches).retain(|launch| !std::ptr::eq(&**launch, self));
        self.has_ended.store(true, SeqCst);
        gpus.scheduler.nudge();
    }
}

/// Files a slice's reports and then sends its interrupts, so that whoever wakes finds the reason.
fn conclude_slice(bus: &mut ShaderBus<'_>, progress: &Progress) {
    let (gpus, device, queue) = (bus.port.gpus, bus.port.device, bus.queue);
    match progress {
        Progress::Halted(halt) => gpus.reports.record(&bus.locate(halted(halt))),
        Progress::Stopped(stop) => {
            if let Some(mut report) = stopped(stop, bus.failure.take()) {
                report.data = report.address.and_then(|at| bus.landmark(at..at.saturating_add(1)));
                queue.fail(gpus, bus.locate(report.at_site(&stop.site)), None);
            }
        }
        _ => {}
    }
    for (m0, privileged) in bus.interrupts.drain(..) {
        let causes = u64::from(m0 >> DOORBELL_BITS & ((1 << CAUSE_BITS) - 1));
        let named = (privileged && causes != 0)
            .then(|| gpus.scheduler.find(queue.gpu, m0 & ((1 << DOORBELL_BITS) - 1)));
        if named.flatten().is_some_and(|named| gpus.host.exception(&named, causes)) {
            queue.has_reported.store(true, SeqCst);
        } else {
            gpus.host
                .interrupt(m0 & if device.node.chip.gc.0 == 10 { 0x7f_ffff } else { 0xff_ffff });
        }
    }
    // Hardware would hang without a word.
    if matches!(progress, Progress::Halted(_))
        && gpus.options().strict
        && !queue.has_reported.load(SeqCst)
    {
        gpus.hang(device);
    }
}

fn halted(halt: &Halt) -> Box<Report> {
    let message = match halt.exception {
        Some(exception) => format!("a wave halted after {exception}"),
        None => "a wave halted itself".to_owned(),
    };
    Report::new(Cause::WaveHalted, message).at_site(&halt.site)
}

/// `None` if the bus has raised the reason already.
fn stopped(stop: &Stop, bus_failure: Option<Box<Report>>) -> Option<Box<Report>> {
    use kfd_sim_isa::Cause::*;
    match &stop.cause {
        Refused => bus_failure,
        MemoryFault { address, .. } => bus_failure
            .or(Some(Report::new(Cause::PageFault, stop.cause.to_string()).at_address(*address))),
        ExceptionInHandler { .. } => Some(Report::new(Cause::WaveHalted, stop.cause.to_string())),
        Deadlock => Some(Report::new(Cause::Deadlock, stop.cause.to_string())),
        NotModelled(what) => Some(Report::new(Cause::NotModelled, what.as_str())),
        other => Some(Report::new(Cause::NotModelled, other.to_string())),
    }
}
