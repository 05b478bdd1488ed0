//! Work that overlaps in time and touches the same bytes.
//!
//! The command processor runs ahead of the waves, so two dispatches overlap in the model exactly
//! when nothing in the stream keeps them apart. Work that never overlaps costs nothing here.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use rangemap::RangeMap;

use crate::sync::lock;

/// How many accesses of one dispatch or copy are compared with other work's.
const MAX_COMPARED_ACCESSES: u32 = 1 << 14;

/// How many cache lines one dispatch or copy adds to the watched sample.
const MAX_FILLS: u32 = 512;

/// How many ranges are remembered before all are forgotten.
const MAX_RANGES: usize = 1 << 16;

/// A dispatch, or a packet that moves data.
#[derive(Debug)]
pub(crate) struct Work {
    /// The tick at which it began, which is also its identity.
    pub(crate) began: u64,
    /// The tick at which it ended; the highest there is until then.
    ended: AtomicU64,
    pub(crate) queue: u32,
    pub(crate) name: Arc<str>,
    pub(crate) is_kernel: bool,
    has_company: AtomicBool,
    /// It has used an atomic or a coherent access, so it may order itself against other work.
    synchronises: AtomicBool,
    comparisons_left: AtomicU32,
    fills_left: AtomicU32,
    scalar_fills_left: AtomicU32,
}

impl PartialEq for Work {
    fn eq(&self, other: &Self) -> bool {
        self.began == other.began
    }
}

impl Eq for Work {}

#[inline]
fn spend(allowance: &AtomicU32) -> bool {
    allowance.load(Relaxed) > 0
        && allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
}

impl Work {
    #[inline]
    pub(crate) fn may_fill(&self) -> bool {
        spend(&self.fills_left)
    }

    #[inline]
    pub(crate) fn may_fill_scalar(&self) -> bool {
        spend(&self.scalar_fills_left)
    }

    #[inline]
    pub(crate) fn has_no_fills(&self, scalar: bool) -> bool {
        self.fills_left.load(Relaxed) == 0 && !(scalar && self.scalar_fills_left.load(Relaxed) > 0)
    }

    #[inline]
    pub(crate) fn has_company(&self) -> bool {
        self.has_company.load(Relaxed)
    }

    /// Whether [`Self::is_watched`] would say yes.
    #[inline]
    pub(crate) fn may_be_watched(&self) -> bool {
        self.has_company() && self.comparisons_left.load(Relaxed) > 0
    }

    /// Whether the next access should go to [`Races::access`].
    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.has_company.load(Relaxed) && spend(&self.comparisons_left)
    }

    #[inline]
    pub(crate) fn note_synchronisation(&self) {
        if !self.synchronises.load(Relaxed) {
            self.synchronises.store(true, SeqCst);
        }
    }

    pub(crate) fn ended_before(&self, tick: u64) -> bool {
        self.ended.load(SeqCst) < tick
    }

    fn races_with(&self, other: &Self) -> bool {
        let overlap = other.ended.load(SeqCst) > self.began;
        self != other
            && overlap
            && !self.synchronises.load(SeqCst)
            && !other.synchronises.load(SeqCst)
    }
}

#[derive(Debug, Default)]
struct State {
    running: Vec<Arc<Work>>,
    /// The last reader and the last writer, by physical address.
    readers: RangeMap<u64, Arc<Work>>,
    writers: RangeMap<u64, Arc<Work>>,
}

/// The other side of a race.
#[derive(Debug)]
pub(crate) struct Conflict {
    pub(crate) other: Arc<Work>,
    pub(crate) other_wrote: bool,
    pub(crate) physical: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Races {
    state: Mutex<State>,
    clock: AtomicU64,
}

impl Races {
    /// A new, higher number. The first is 1.
    pub(crate) fn tick(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst) + 1
    }

    /// Starts a packet that moves data.
    pub(crate) fn begin(&self, queue: u32, name: Arc<str>) -> Arc<Work> {
        self.begin_work(queue, name, false)
    }

    pub(crate) fn begin_work(&self, queue: u32, name: Arc<str>, is_kernel: bool) -> Arc<Work> {
        let mut state = lock(&self.state);
        // All but the only one have had company already.
        if let [only] = &state.running[..] {
            only.has_company.store(true, Relaxed);
        }
        let work = Arc::new(Work {
            began: self.tick(),
            ended: u64::MAX.into(),
            queue,
            name,
            is_kernel,
            has_company: (!state.running.is_empty()).into(),
            synchronises: false.into(),
            comparisons_left: MAX_COMPARED_ACCESSES.into(),
            fills_left: MAX_FILLS.into(),
            scalar_fills_left: MAX_FILLS.into(),
        });
        state.running.push(work.clone());
        work
    }

    fn end_if(&self, is_over: impl Fn(&Work) -> bool) {
        let mut state = lock(&self.state);
        for work in state.running.extract_if(.., |work| is_over(work)) {
            work.ended.store(self.tick(), SeqCst);
        }
        if state.running.is_empty() {
            state.readers.clear();
            state.writers.clear();
        }
    }

    pub(crate) fn end(&self, work: &Work) {
        self.end_if(|running| running == work);
    }

    pub(crate) fn end_queue(&self, queue: u32) {
        self.end_if(|running| running.queue == queue);
    }

    /// Files an access to a non-empty physical range.
    #[cold]
    pub(crate) fn access(
        &self,
        work: &Arc<Work>,
        range: Range<u64>,
        is_write: bool,
    ) -> Option<Conflict> {
        let State { readers, writers, .. } = &mut *lock(&self.state);
        let rival = |accesses: &RangeMap<u64, Arc<Work>>, other_wrote| {
            let (theirs, other) =
                accesses.overlapping(&range).find(|(_, other)| work.races_with(other))?;
            Some(Conflict {
                other: other.clone(),
                other_wrote,
                physical: theirs.start.max(range.start),
            })
        };
        let conflict = rival(writers, true).or_else(|| is_write.then(|| rival(readers, false))?);
        let accesses = if is_write { writers } else { readers };
        if accesses.len() >= MAX_RANGES {
            accesses.clear();
        }
        accesses.insert(range, work.clone());
        conflict
    }
}
