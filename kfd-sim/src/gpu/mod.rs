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

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use kfd_abi::ioctl::KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL;
use kfd_hal::Errno;
use kfd_sim_isa::TrapHandler;

use crate::hazards::{Caches, Races, Unreleased};
use crate::memory::{Domain, PAGE, PageTable, Pages, Quota, Store};
use crate::node::Node;
use crate::sync::lock;
use crate::{Cause, Report};

const DOORBELL_BYTES: u64 = 2 * PAGE;

/// What the flush register holds between two stores by the client, which is how they are noticed.
const FLUSH_REGISTER_IDLE: u32 = u32::MAX;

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
    /// The remapped page of HDP flush registers.
    pub(crate) registers: Arc<Pages>,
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
    hdp_flushes: Mutex<u64>,
}

impl Device {
    pub(crate) fn new(node: Arc<Node>, store: &Arc<Store>) -> Result<Self, Errno> {
        let registers = store.allocate(PAGE, Domain::Io(node.index))?;
        registers
            .write(KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL.into(), &FLUSH_REGISTER_IDLE.to_le_bytes());
        Ok(Self {
            vram: Quota::new(node.vram),
            page_table: PageTable::default(),
            doorbells: store.allocate(DOORBELL_BYTES, Domain::Io(node.index))?,
            registers,
            trap_handler: Mutex::new(None),
            evicted: false.into(),
            foreign_sdma_queues: 0.into(),
            ignored_actions: Mutex::default(),
            caches: Caches::default(),
            races: Races::default(),
            unreleased: Unreleased::default(),
            instruction_invalidations: 0.into(),
            hdp_flushes: Mutex::new(0),
            node,
        })
    }

    /// A number that grows whenever the host data path has been flushed since the last call.
    pub(crate) fn hdp_flushes(&self) -> u64 {
        let mut flushes = lock(&self.hdp_flushes);
        let idle = FLUSH_REGISTER_IDLE.into();
        let found = self.registers.update(KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL.into(), 4, &|_| idle);
        *flushes += u64::from(found != idle);
        *flushes
    }

    fn flush_hdp(&self) {
        *lock(&self.hdp_flushes) += 1;
    }

    fn invalidate_instructions(&self) {
        self.instruction_invalidations.fetch_add(1, SeqCst);
    }
}
