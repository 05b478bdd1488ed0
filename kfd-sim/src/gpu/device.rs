//! One GPU's memory, doorbells and caches.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use kfd_hal::Errno;
use kfd_sim_isa::TrapHandler;

use super::Gpus;
use crate::Cause;
use crate::hazards::{Caches, Hdp, MAX_XCCS, Races, Unreleased, Xccs};
use crate::memory::{Domain, PAGE, PageTable, Pages, Quota, Store};
use crate::node::Node;

const DOORBELL_BYTES: u64 = 2 * PAGE;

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
    /// The cause of the first report that stopped them.
    pub(crate) stopped_by: OnceLock<Cause>,
    pub(crate) foreign_sdma_queues: AtomicU32,
    /// The hazards whose cache action has been broken on request.
    pub(crate) ignored_actions: Mutex<Vec<Cause>>,
    pub(crate) caches: Caches,
    pub(super) races: Races,
    pub(super) unreleased: Unreleased,
    /// The tick at which each XCC last invalidated its instruction cache.
    instruction_invalidations: [AtomicU64; MAX_XCCS],
    /// Decides which XCC gets a queue's first workgroup (`current_logical_xcc_start`).
    pub(super) compute_queues_made: AtomicU32,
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
            stopped_by: OnceLock::new(),
            foreign_sdma_queues: 0.into(),
            ignored_actions: Mutex::default(),
            caches: Caches::new(node.xccs),
            races: Races::default(),
            unreleased: Unreleased::default(),
            instruction_invalidations: Default::default(),
            compute_queues_made: 0.into(),
            node,
        })
    }

    /// Writes back what L2 holds of the GPU addresses `range`. Only now do a peer's bytes set out.
    pub(super) fn write_back(&self, gpus: &Gpus, xccs: Xccs, range: &Range<u64>) {
        self.unreleased.write_back(xccs, range, |run, owner| {
            gpus.devices[owner].hdp.note_peer_write(run, self.node.index);
        });
    }

    pub(super) fn invalidate_instructions(&self, xccs: Xccs) {
        let tick = self.races.tick();
        xccs.iter().for_each(|xcc| self.instruction_invalidations[xcc].store(tick, SeqCst));
    }

    /// A number that changes once all of `xccs` have invalidated their instruction caches.
    pub(super) fn instruction_epoch(&self, xccs: Xccs) -> u64 {
        xccs.iter().map(|xcc| self.instruction_invalidations[xcc].load(SeqCst)).min().unwrap_or(0)
    }
}
