//! Writes that may still be in an L2, where neither the host, SDMA nor another XCC would find them.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use rangemap::RangeMap;

use super::{Work, Xccs};
use crate::memory::Mapping;
use crate::sync::lock;

/// How many separate runs an engine notes in one turn, and a GPU in all.
const MAX_RUNS_PER_TURN: usize = 16;
const MAX_RUNS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Writer {
    pub(crate) work: Arc<Work>,
    /// Those that have yet to write it back.
    xccs: Xccs,
    is_host_visible: bool,
    /// The GPU whose VRAM it is, if that is across PCIe.
    pcie_peer: Option<usize>,
    /// The GPU address minus the physical one.
    displacement: u64,
}

/// The writes of one engine's turn, by physical address.
#[derive(Debug, Default)]
pub(crate) struct Writes(Vec<(Range<u64>, Writer)>);

impl Writes {
    #[inline]
    pub(crate) fn note(
        &mut self,
        work: &Arc<Work>,
        xccs: Xccs,
        mapping: &Mapping,
        address: u64,
        len: u64,
    ) {
        let start = mapping.physical(address);
        for (run, writer) in self.0.iter_mut().rev() {
            if run.start <= start
                && start <= run.end
                && writer.work.began == work.began
                && writer.pcie_peer == mapping.pcie_peer()
            {
                run.end = run.end.max(start + len);
                return;
            }
        }
        if self.0.len() < MAX_RUNS_PER_TURN {
            let (is_host_visible, displacement) =
                (mapping.is_host_visible(), address.wrapping_sub(start));
            let (work, pcie_peer) = (work.clone(), mapping.pcie_peer());
            let writer = Writer { work, xccs, is_host_visible, pcie_peer, displacement };
            self.0.push((start..start + len, writer));
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

/// One GPU's writes since its L2 was last written back.
#[derive(Debug, Default)]
pub(crate) struct Unreleased {
    runs: Mutex<RangeMap<u64, Writer>>,
    /// The tick of the last release at agent scope.
    released_to_siblings: AtomicU64,
}

impl Unreleased {
    pub(crate) fn add(&self, writes: &mut Writes) {
        if !writes.0.is_empty() {
            let mut runs = lock(&self.runs);
            let room = MAX_RUNS.saturating_sub(runs.len());
            runs.extend(writes.0.drain(..).take(room));
        }
    }

    /// Writes back the runs that touch the GPU addresses `range`, and shows `to_peer` those that
    /// cross PCIe to another GPU. That is under the lock, so no later write-back overtakes it.
    pub(crate) fn write_back(
        &self,
        xccs: Xccs,
        range: &Range<u64>,
        to_peer: impl Fn(Range<u64>, usize),
    ) {
        let mut runs = lock(&self.runs);
        for (run, writer) in std::mem::take(&mut *runs) {
            let address = |physical: u64| physical.wrapping_add(writer.displacement);
            if address(run.end) <= range.start || range.end <= address(run.start) {
                runs.insert(run, writer);
            } else if !writer.xccs.without(xccs).is_empty() {
                runs.insert(run, Writer { xccs: writer.xccs.without(xccs), ..writer });
            } else if let Some(owner) = writer.pcie_peer {
                to_peer(run, owner);
            }
        }
    }

    pub(crate) fn release_to_siblings(&self, tick: u64) {
        self.released_to_siblings.fetch_max(tick, SeqCst);
    }

    /// As [`Self::find`], for what ended before `tick` in an L2 that `xccs` may not read through.
    ///
    /// No source says how firmware makes agent scope work, so only AQL's packets may count on it.
    pub(crate) fn hidden_from(
        &self,
        xccs: Xccs,
        tick: u64,
        is_aql: bool,
        range: &Range<u64>,
    ) -> Option<(u64, Writer)> {
        let released = if is_aql { self.released_to_siblings.load(SeqCst) } else { 0 };
        let runs = lock(&self.runs);
        let (run, writer) =
            runs.overlapping(range).find(|(_, Writer { work, xccs: holders, .. })| {
                !holders.shares_l2_with(xccs)
                    && work.ended_before(tick)
                    && !work.ended_before(released)
            })?;
        Some((run.start.max(range.start), writer.clone()))
    }

    /// Forgets a destroyed queue's writes: unmapping a queue flushes the caches.
    pub(crate) fn end_queue(&self, queue: u32) {
        let mut runs = lock(&self.runs);
        *runs = std::mem::take(&mut *runs)
            .into_iter()
            .filter(|(_, writer)| writer.work.queue != queue)
            .collect();
    }

    /// The first unreleased byte of a physical range, and who wrote it.
    pub(crate) fn find(&self, range: &Range<u64>) -> Option<(u64, Writer)> {
        let runs = lock(&self.runs);
        runs.overlapping(range)
            .next()
            .map(|(run, writer)| (run.start.max(range.start), writer.clone()))
    }

    /// The GPU address of something that the host can read, which `queue` wrote before `tick`.
    pub(crate) fn visible_to_host(&self, queue: u32, tick: u64) -> Option<(u64, Writer)> {
        let runs = lock(&self.runs);
        let is_due = |writer: &Writer| {
            writer.is_host_visible && writer.work.queue == queue && writer.work.began < tick
        };
        let (run, writer) = runs.iter().find(|(_, writer)| is_due(writer))?;
        Some((run.start.wrapping_add(writer.displacement), writer.clone()))
    }
}
