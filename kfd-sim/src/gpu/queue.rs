//! A hardware queue, and its turn at the packets.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};
use std::sync::{Arc, Mutex, RwLock};

use kfd_abi::ioctl::kfd_ioctl_create_queue_args;

use super::Gpus;
use super::front::SdmaEngine;
use super::front::{CommandProcessor, Notice, PacketError, PacketProcessor, QueueState};
use super::launch::Launch;
use super::port::Port;
use super::ring::Ring;
use super::timeline::Steps;
use super::wave_sync::WaveSyncResources;
use super::{Device, Step};
use crate::checks::races::QueueOrder;
use crate::hazards::{MAX_XCCS, Xccs};
use crate::sync::lock;
use crate::{Cause, Report, Statistics};

/// How many steps an engine takes before other queues and the waves have their turn.
const STEPS_PER_TURN: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueKind {
    Pm4,
    Aql,
    Sdma { engine: u32 },
}

pub(crate) struct QueueSetup<'a> {
    pub(crate) id: u32,
    pub(crate) doorbell: u32,
    pub(crate) kind: QueueKind,
    pub(crate) args: &'a kfd_ioctl_create_queue_args,
}

#[derive(Debug)]
enum Engine {
    Pm4(Box<CommandProcessor>),
    Aql(Box<PacketProcessor>),
    Sdma(Box<SdmaEngine>),
}

/// What an engine's step came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    Going,
    /// It has done enough for one turn.
    Tired,
    /// It did nothing, and waits for the doorbell, memory or waves.
    Blocked,
}

/// Names a packet, for reports.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub(super) name: &'static str,
    pub(super) ring_offset: u64,
    /// Its address, if it is in an indirect buffer.
    pub(super) indirect: Option<u64>,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.indirect {
            Some(address) => write!(f, "{} at {address:#x} in an indirect buffer", self.name),
            None => write!(f, "{} at ring dword {}", self.name, self.ring_offset),
        }
    }
}

/// All that an engine works with in one turn.
pub(super) struct Turn<'t> {
    pub(super) port: Port<'t>,
    pub(super) queue: &'t Queue,
    pub(super) ring: &'t mut Ring,
    /// The packet at hand.
    pub(super) place: Option<Place>,
    /// What firmware calls the failure that a step is about to return.
    pub(super) error: Option<PacketError>,
    pub(super) done: Statistics,
}

impl Turn<'_> {
    fn locate(&self, mut report: Box<Report>) -> Box<Report> {
        report.queue = Some(self.queue.id);
        report.packet = report.packet.or(self.place.map(|place| place.to_string()));
        report
    }

    /// Raises the hazards met so far. Returns whether the GPU goes on.
    pub(super) fn raise_hazards(&mut self) -> bool {
        let hazards = std::mem::take(self.port.hazards());
        hazards
            .into_iter()
            .all(|hazard| self.port.gpus.raise(self.port.device, self.locate(hazard)))
    }

    /// Publishes the read pointer and the counts, as must happen before the host learns of progress.
    pub(super) fn publish(&mut self) -> Step {
        self.port.publish_writes();
        if self.done != Statistics::default() {
            let done = std::mem::take(&mut self.done);
            let mut total = lock(&self.port.gpus.reports.statistics);
            total.packets += done.packets;
            total.ring_dwords += done.ring_dwords;
            total.dispatches += done.dispatches;
            total.sdma_bytes += done.sdma_bytes;
            total.cp_dma_bytes += done.cp_dma_bytes;
            total.l2_write_backs += done.l2_write_backs;
            total.l2_invalidations += done.l2_invalidations;
        }
        self.ring.publish(&mut self.port)
    }

    /// The queue has read memory or its doorbell, so what follows may rely on anything that has ended.
    pub(super) fn advance_horizon(&self) {
        self.queue.order.horizon.store(self.port.gpus.checker.races.tick(), SeqCst);
    }

    /// The queue has waited for its own dispatches.
    pub(super) fn pass_barrier(&self) {
        self.queue.order.barrier.store(self.port.gpus.checker.races.tick(), SeqCst);
    }

    /// Consumes dwords of the ring.
    pub(super) fn consume(&mut self, dwords: u64) {
        self.ring.position += dwords;
        self.done.ring_dwords += dwords;
    }

    pub(super) fn trace(&self, packet: &dyn std::fmt::Display) {
        self.port.gpus.reports.trace(format_args!("queue {}: {packet}", self.queue.id));
    }
}

#[derive(Debug)]
pub(crate) struct Queue {
    pub(crate) id: u32,
    /// The index of its GPU.
    pub(crate) gpu: usize,
    pub(crate) doorbell: u32,
    pub(crate) save_area: u64,
    pub(super) is_compute: bool,
    /// `None` unless it is an AQL queue.
    state: Option<QueueState>,
    xccs: AtomicU8,
    pub(super) first_xcc: u32,
    /// How many compute units of each XCC the mask enables.
    pub(crate) compute_units: [AtomicU32; MAX_XCCS],
    pub(crate) wave_sync: Mutex<Option<WaveSyncResources>>,
    pub(super) has_eop_buffer: bool,
    /// It was destroyed, or met a packet that it cannot get past.
    pub(super) is_stopped: AtomicBool,
    pub(super) is_paused: AtomicBool,
    /// The runtime has been told of an exception.
    pub(super) has_reported: AtomicBool,
    /// Held for reading during every turn, so that whoever holds it for writing knows none is on.
    /// Stop the queue's turns first: the lock is not fair, and a busy queue would keep a writer out.
    pub(super) gate: RwLock<()>,
    /// The dispatches that have not ended, oldest first.
    pub(super) launches: Mutex<VecDeque<Arc<Launch>>>,
    pub(super) order: QueueOrder,
    front: Mutex<(Ring, Engine, Steps)>,
}

impl Queue {
    pub(crate) fn new(gpus: &Gpus, device: &Device, setup: &QueueSetup<'_>) -> Arc<Self> {
        let &QueueSetup { id, doorbell, kind, args } = setup;
        let is_compute = !matches!(kind, QueueKind::Sdma { .. });
        let ring = Ring::new(args, doorbell, kind, gpus.first_ring_byte.load(Relaxed) / 4);
        let state = QueueState::around(args.read_pointer_address);
        let engine = match kind {
            QueueKind::Pm4 => Engine::Pm4(Box::default()),
            QueueKind::Aql => Engine::Aql(PacketProcessor::new(state).into()),
            QueueKind::Sdma { engine } => Engine::Sdma(SdmaEngine::new(engine).into()),
        };
        let queue = Arc::new(Self {
            id,
            gpu: device.node.index,
            doorbell,
            save_area: if is_compute { args.ctx_save_restore_address } else { 0 },
            is_compute,
            state: (kind == QueueKind::Aql).then_some(state),
            xccs: Xccs::first(device.node.xccs).0.into(),
            first_xcc: device.compute_queues_made.fetch_add(is_compute.into(), SeqCst),
            compute_units: std::array::from_fn(|_| device.node.chip.compute_units.into()),
            wave_sync: Mutex::new(None),
            has_eop_buffer: args.eop_buffer_address != 0,
            is_stopped: false.into(),
            is_paused: false.into(),
            has_reported: false.into(),
            gate: RwLock::new(()),
            launches: Mutex::default(),
            order: QueueOrder::default(),
            front: Mutex::new((ring, engine, Steps::default())),
        });
        // Pointers that are not mapped fault as soon as the doorbell rings.
        let _ = lock(&queue.front).0.preset(&mut Port::new(gpus, &queue));
        queue
    }

    pub(crate) fn is_aql(&self) -> bool {
        self.state.is_some()
    }

    /// The XCCs that read its ring.
    pub(super) fn xccs(&self) -> Xccs {
        Xccs(self.xccs.load(Relaxed))
    }

    /// A PM4 queue drives one XCC.
    pub(crate) fn confine_to(&self, xcc: usize) {
        self.xccs.store(Xccs::only(xcc).0, SeqCst);
    }

    /// Returns whether the queue is now paused.
    pub(crate) fn update(&self, base: u64, bytes: u32, percentage: u32) -> bool {
        let (ring, ..) = &mut *lock(&self.front);
        ring.place(base, bytes, percentage);
        ring.is_paused
    }

    /// Whether its doorbell has rung since it last looked.
    pub(super) fn has_news(&self, gpus: &Gpus) -> bool {
        let is_live = !self.is_stopped.load(SeqCst) && !self.is_paused.load(SeqCst);
        is_live && lock(&self.front).0.has_rung(&gpus.devices[self.gpu])
    }

    /// Works through packets, with new ones if it `polls`. Returns whether it got anywhere.
    pub(super) fn advance(&self, gpus: &Gpus, device: &Device, polls: bool) -> bool {
        let (ring, engine, steps) = &mut *lock(&self.front);
        if ring.is_paused {
            return false;
        }
        let port = Port::new(gpus, self);
        let mut turn =
            Turn { port, queue: self, ring, place: None, error: None, done: Statistics::default() };
        let mut has_moved = false;
        let outcome = (|| {
            let (pending, rung) = (turn.ring.pending(), turn.ring.last_rung);
            if polls {
                turn.ring.poll(&mut turn.port)?;
            }
            if turn.ring.last_rung != rung {
                turn.trace(&format_args!("doorbell {}", turn.ring.last_rung));
            }
            if turn.ring.pending() != pending {
                turn.advance_horizon();
            }
            for _ in 0..STEPS_PER_TURN {
                if !turn.raise_hazards() || device.evicted.load(SeqCst) {
                    break;
                }
                let pace = steps.watch(&mut turn, |turn| match engine {
                    Engine::Pm4(processor) => processor.step(turn),
                    Engine::Aql(processor) => processor.step(turn),
                    Engine::Sdma(engine) => engine.step(turn),
                })?;
                has_moved |= pace != Pace::Blocked;
                if pace != Pace::Going {
                    break;
                }
            }
            turn.publish()
        })();
        if let (true, Err(report)) = (turn.raise_hazards(), outcome) {
            self.fail(gpus, turn.locate(report), turn.error);
        }
        has_moved
    }

    /// Ends the queue over `report`.
    pub(super) fn fail(&self, gpus: &Gpus, mut report: Box<Report>, error: Option<PacketError>) {
        let device = &gpus.devices[self.gpu];
        self.is_stopped.store(true, SeqCst);
        let error = error.unwrap_or(match report.cause {
            Cause::BadPacket => PacketError::Unsupported,
            Cause::BadDispatch => PacketError::Registers,
            _ => {
                gpus.raise(device, report);
                return;
            }
        });
        report.gpu = Some(self.gpu);
        gpus.reports.record(&report);
        // Before RUNTIME_ENABLE, an AQL queue has its inactive signal. A queue that hangs unheard
        // ends in a reset.
        let notify = |state: QueueState| {
            state.notify(&mut Port::new(gpus, self), Notice::Error(error)) == Ok(true)
        };
        if !gpus.host.exception(self, 1 << (error.exception() - 1))
            && !self.state.is_some_and(notify)
        {
            gpus.hang(device);
        }
    }
}
