//! A dispatch under way: handing its workgroups to threads, a slice at a time.
//!
//! A workgroup that does not end within its slice stays resident, and others start beside it, up
//! to what the GPU's compute units hold. So workgroups that wait for each other get on.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use kfd_sim_isa::{CodeCache, Dispatch, Halt, Progress, Stop, Workgroup};

use super::Device;
use super::bus::ShaderBus;
use super::port::Port;
use super::queue::{Place, Queue};
use crate::hazards::Work;
use crate::machine::Machine;
use crate::sync::lock;
use crate::{Cause, Report};

/// The wave instructions of one workgroup's slice, and of a thread's turn at a dispatch.
const SLICE: u64 = 20_000;
const TURN: u64 = 40_000;

/// What it costs of a turn to start or resume a workgroup, in wave instructions.
const SWITCH_COST: u64 = 16;

/// After this many slices of workgroups that are busy but do not end, one more is let in.
const BUSY_SLICES_PER_ADMISSION: u32 = 8;

/// How many ended workgroups a thread keeps for reuse.
const MAX_SPARE_WORKGROUPS: usize = 4;

/// A privileged wave's interrupt has the queue's doorbell in these bits, and causes above them.
const DOORBELL_BITS: u32 = 10;
const CAUSE_BITS: u32 = 10;

/// Workgroup ids run from `start` up to `end`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Grid {
    pub(super) start: [u32; 3],
    pub(super) end: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) last_block: [u32; 3],
}

impl Grid {
    pub(super) fn workgroups(&self) -> u32 {
        let along = |axis: usize| self.end[axis].saturating_sub(self.start[axis]);
        (0..3).map(along).fold(1, u32::saturating_mul)
    }

    fn after(&self, mut id: [u32; 3]) -> Option<[u32; 3]> {
        for axis in 0..3 {
            id[axis] += 1;
            if id[axis] < self.end[axis] {
                return Some(id);
            }
            id[axis] = self.start[axis];
        }
        None
    }

    fn size(&self, id: [u32; 3]) -> [u32; 3] {
        std::array::from_fn(|axis| {
            if id[axis] + 1 == self.end[axis] { self.last_block[axis] } else { self.block[axis] }
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ScratchLayout {
    /// How many workgroups it holds.
    pub(super) slots: u32,
    pub(super) base: Option<u64>,
    pub(super) wave_size: u32,
}

impl ScratchLayout {
    pub(super) fn collides_with(self, other: Self) -> bool {
        self.base == other.base && self.wave_size != other.wave_size
    }
}

/// What one workgroup occupies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    pub(super) lanes: u32,
    pub(super) waves: u32,
    pub(super) vgpr_bytes_per_wave: u32,
    pub(super) lds_bytes: u32,
}

impl Footprint {
    /// How many such workgroups the queue's compute units hold. With none enabled, none.
    pub(super) fn capacity(self, device: &Device, queue: &Queue) -> u32 {
        let (chip, units) = (device.node.chip, queue.compute_units.load(Relaxed));
        let simds = chip.simds_per_unit();
        let waves_per_simd = (chip.vgpr_bytes_per_unit() / simds / self.vgpr_bytes_per_wave)
            .min(chip.waves_per_simd());
        let by_lds =
            (units * chip.lds_kib() * 1024).checked_div(self.lds_bytes).unwrap_or(u32::MAX);
        (units * simds * waves_per_simd).div_ceil(self.waves).min(by_lds)
    }
}

#[derive(Debug)]
struct Resident {
    workgroup: Box<Workgroup>,
    slot: u32,
}

#[derive(Debug, Default)]
struct Residency {
    /// The next workgroup to start.
    next: Option<[u32; 3]>,
    /// Those that have started and are not on a thread, longest waiting first.
    parked: VecDeque<Resident>,
    /// Those that have started and not ended. Halted ones never do.
    live: u32,
    /// The unused slots below the highest that was ever used.
    free_slots: BTreeSet<u32>,
    /// How hard the resident workgroups press for another to start.
    pressure: u32,
}

enum Next {
    Start([u32; 3], u32),
    Resume(Resident),
}

impl Residency {
    fn take(&mut self, grid: &Grid, capacity: u32) -> Option<Next> {
        let is_wanted = self.parked.is_empty() || self.pressure >= BUSY_SLICES_PER_ADMISSION;
        match self.next.filter(|_| is_wanted && self.live < capacity) {
            Some(id) => {
                let slot = self.free_slots.pop_first().unwrap_or(self.live);
                (self.next, self.live, self.pressure) = (grid.after(id), self.live + 1, 0);
                Some(Next::Start(id, slot))
            }
            None => self.parked.pop_front().map(Next::Resume),
        }
    }
}

/// What a thread keeps from turn to turn.
#[derive(Debug, Default)]
pub(super) struct Worker {
    /// For each GPU.
    code: Vec<DecodedCode>,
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
        let invalidations = device.instruction_invalidations.load(SeqCst);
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
    dispatch: Arc<Dispatch>,
    grid: Grid,
    footprint: Footprint,
    residency: Mutex<Residency>,
    has_ended: AtomicBool,
}

impl Launch {
    pub(super) fn new(
        dispatch: Arc<Dispatch>,
        grid: Grid,
        scratch: Option<ScratchLayout>,
        work: Arc<Work>,
        place: Place,
        footprint: Footprint,
    ) -> Arc<Self> {
        let residency = Mutex::new(Residency { next: Some(grid.start), ..Residency::default() });
        Arc::new(Self {
            work,
            place,
            scratch,
            dispatch,
            grid,
            footprint,
            residency,
            has_ended: false.into(),
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    /// How many workgroups can be resident.
    fn capacity(&self, device: &Device, queue: &Queue) -> u32 {
        let groups = self.footprint.capacity(device, queue);
        self.scratch.map_or(groups, |scratch| groups.min(scratch.slots.max(1)))
    }

    /// Runs workgroups for one turn.
    pub(super) fn run(&self, machine: &Machine, queue: &Queue, worker: &mut Worker) -> Outcome {
        let device = &machine.devices[queue.gpu];
        let capacity = self.capacity(device, queue);
        let Some(first) = lock(&self.residency).take(&self.grid, capacity) else {
            return Outcome::default();
        };
        worker.code.resize_with(machine.devices.len(), DecodedCode::default);
        let code = &mut worker.code[queue.gpu];
        code.prepare(device, self);
        let mut port = Port::new(machine, device);
        port.act_for(Some(&self.work));
        let mut bus = ShaderBus {
            port,
            queue,
            launch: self,
            failure: None,
            interrupts: Vec::new(),
            has_effect: false,
        };

        let mut outcome = Outcome::default();
        let (mut next, mut instructions, mut finished, mut switches, mut idlers) =
            (Some(first), 0, 0, 0, 0);
        while let Some(turn) = next.take() {
            let mut resident = match turn {
                Next::Resume(resident) => resident,
                Next::Start(id, slot) => {
                    let mut workgroup = worker.spare.pop().unwrap_or_default();
                    workgroup.start(&self.dispatch, id, self.grid.size(id), slot);
                    bus.has_effect = true;
                    Resident { workgroup, slot }
                }
            };
            let before = resident.workgroup.instructions();
            let progress = resident.workgroup.run(&mut bus, &mut code.cache, SLICE);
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
                    residency.live -= 1;
                    residency.free_slots.insert(resident.slot);
                }
                Progress::Running | Progress::Waiting => {
                    let pressure =
                        if progress == Progress::Running { 1 } else { BUSY_SLICES_PER_ADMISSION };
                    residency.pressure = residency.pressure.saturating_add(pressure);
                    residency.parked.push_back(resident);
                }
                Progress::Halted(_) | Progress::Stopped(_) => {}
            }
            let is_stuck = idlers >= residency.parked.len().max(1)
                && (residency.next.is_none() || residency.live >= capacity);
            if !is_over && !is_stuck {
                next = residency.take(&self.grid, capacity);
            }
            if next.is_none() {
                outcome.has_backlog =
                    is_over && (residency.next.is_some() || residency.parked.len() > 1);
                // Under the lock, or another thread could end the dispatch before this is filed.
                bus.port.publish_writes();
                let mut total = lock(&machine.statistics);
                total.workgroups += finished;
                total.wave_instructions += instructions;
                total.lane_instructions += instructions * u64::from(self.footprint.lanes);
                drop(total);
                if residency.live == 0 && residency.next.is_none() {
                    drop(residency);
                    self.end(machine, device, queue);
                }
            }
        }
        outcome.has_finished_any = finished > 0;
        outcome
    }

    fn end(&self, machine: &Machine, device: &Device, queue: &Queue) {
        device.races.end(&self.work);
        lock(&queue.launches).retain(|launch| !std::ptr::eq(&**launch, self));
        self.has_ended.store(true, SeqCst);
        machine.scheduler.nudge();
    }
}

/// Files a slice's reports and then sends its interrupts, so that whoever wakes finds the reason.
fn conclude_slice(bus: &mut ShaderBus<'_>, progress: &Progress) {
    let (machine, device, queue) = (bus.port.machine, bus.port.device, bus.queue);
    match progress {
        Progress::Halted(halt) => machine.record(&bus.locate(halted(halt))),
        Progress::Stopped(stop) => {
            if let Some(report) = stopped(stop, bus.failure.take()) {
                queue.fail(machine, device, bus.locate(report.at_site(&stop.site)));
            }
        }
        _ => {}
    }
    for (m0, privileged) in bus.interrupts.drain(..) {
        let causes = u64::from(m0 >> DOORBELL_BITS & ((1 << CAUSE_BITS) - 1));
        let named = (privileged && causes != 0)
            .then(|| machine.scheduler.find(queue.gpu, m0 & ((1 << DOORBELL_BITS) - 1)));
        if named.flatten().is_some_and(|named| machine.send_exception(&named, causes)) {
            queue.has_reported.store(true, SeqCst);
        } else {
            machine.interrupt(m0 & if device.node.chip.gc.0 == 10 { 0x7f_ffff } else { 0xff_ffff });
        }
    }
    // Hardware would hang without a word.
    if matches!(progress, Progress::Halted(_))
        && machine.options().strict
        && !queue.has_reported.load(SeqCst)
    {
        machine.hang(device);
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
