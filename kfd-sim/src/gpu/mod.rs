//! The hardware's half: rings, the command processor, SDMA engines, and the workgroup dispatcher.

mod bus;
mod cache_actions;
mod command_processor;
mod data_packets;
mod launch;
mod port;
mod queue;
mod registers;
mod ring;
mod scheduler;
mod sdma;
mod symbols;
mod transfer;
mod watch;
mod wave_sync;

pub(crate) use queue::{Queue, QueueSetup};
pub(crate) use scheduler::Scheduler;

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use kfd_hal::Errno;
use kfd_sim_isa::TrapHandler;

use crate::hazards::{Caches, Hdp, Races, Unreleased};
use crate::machine::Machine;
use crate::memory::{Domain, PAGE, PageTable, Pages, Quota, Store};
use crate::node::Node;
use crate::{Cause, Report};

const DOORBELL_BYTES: u64 = 2 * PAGE;

/// An engine's result: the report is of something that ends the queue.
type Step<T = ()> = Result<T, Box<Report>>;

fn bad_packet<T>(message: impl Into<String>) -> Step<T> {
    Err(Report::new(Cause::BadPacket, message))
}

fn not_modelled<T>(what: impl Into<String>) -> Step<T> {
    Err(Report::new(Cause::NotModelled, what))
}

/// One GPU, as one process has it.
#[derive(Debug)]
pub(crate) struct Device {
    pub(crate) node: Arc<Node>,
    pub(crate) vram: Arc<Quota>,
    pub(crate) page_table: PageTable,
    pub(crate) doorbells: Arc<Pages>,
    pub(crate) hdp: Hdp,
    /// The scheduler has been given what `SET_MEMORY_POLICY` fills in.
    pub(crate) has_memory_policy: AtomicBool,
    pub(crate) trap_handler: Mutex<Option<TrapHandler>>,
    /// The process's queues have stopped for good, after a fault or a reset.
    pub(crate) evicted: AtomicBool,
    pub(crate) foreign_sdma_queues: AtomicU32,
    /// The hazards whose cache action has been broken on request.
    pub(crate) ignored_actions: Mutex<Vec<Cause>>,
    pub(crate) caches: Caches,
    races: Races,
    unreleased: Unreleased,
    instruction_invalidations: AtomicU64,
}

impl Device {
    pub(crate) fn new(node: Arc<Node>, store: &Arc<Store>) -> Result<Self, Errno> {
        Ok(Self {
            vram: Quota::new(node.vram),
            page_table: PageTable::default(),
            doorbells: store.allocate(DOORBELL_BYTES, Domain::Io(node.index))?,
            hdp: Hdp::new(store.allocate(PAGE, Domain::Io(node.index))?),
            has_memory_policy: false.into(),
            trap_handler: Mutex::new(None),
            evicted: false.into(),
            foreign_sdma_queues: 0.into(),
            ignored_actions: Mutex::default(),
            caches: Caches::default(),
            races: Races::default(),
            unreleased: Unreleased::default(),
            instruction_invalidations: 0.into(),
            node,
        })
    }

    /// Writes back what L2 holds of the GPU addresses `range`. Only now do a peer's bytes set out.
    fn write_back(&self, machine: &Machine, range: &Range<u64>) {
        self.unreleased.write_back(range, |run, owner| {
            machine.devices[owner].hdp.note_peer_write(run, self.node.index);
        });
    }

    fn invalidate_instructions(&self) {
        self.instruction_invalidations.fetch_add(1, SeqCst);
    }
}
