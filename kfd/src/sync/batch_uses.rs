//! All that one batch uses, kept so that a replay visits none of it unless another queue does.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::batch_record::BatchRecord;
use super::ranges::Ranges;
use super::timeline::Timeline;
use super::uses::{Access, Use, UseRecord};
use super::waits::Waits;
use crate::error::Result;
use crate::primitives::Os;

/// What a batch's commands together do to one allocation.
#[derive(Clone, Copy, Default)]
pub(crate) struct Claim {
    pub(crate) reads: bool,
    pub(crate) writes: bool,
    pub(crate) ordered: bool,
}

struct Entry<M> {
    memory: Arc<M>,
    claim: Claim,
    /// What every replay overwrites before it reads anything of the allocation.
    overwritten: Ranges,
}

/// Another timeline that uses some of the same memory.
struct Neighbour {
    timeline: Arc<Timeline>,
    entries: BTreeSet<u32>,
    /// Its latest submission when a replay last had nothing of it to wait for.
    checked: u64,
}

pub(crate) struct BatchUses<M: AsRef<UseRecord>> {
    record: Arc<BatchRecord>,
    neighbours: Vec<Neighbour>,
    /// Some memory that the batch reads or overwrites may be lost.
    suspects_loss: bool,
    entries: Vec<Option<Entry<M>>>,
    vacant: Vec<u32>,
    /// By the address of the memory's record.
    index_of: BTreeMap<usize, u32>,
}

impl<M: AsRef<UseRecord>> Entry<M> {
    fn record(&self) -> &UseRecord {
        (*self.memory).as_ref()
    }
}

impl<M: AsRef<UseRecord>> BatchUses<M> {
    /// No other batch has, or will have, this `id`.
    pub(crate) fn new(id: u64, timeline: Arc<Timeline>) -> Self {
        Self {
            record: Arc::new(BatchRecord::new(id, timeline)),
            neighbours: Vec::new(),
            suspects_loss: false,
            entries: Vec::new(),
            vacant: Vec::new(),
            index_of: BTreeMap::new(),
        }
    }

    /// The latest replay, or 0.
    #[inline]
    pub(crate) fn latest(&self) -> u64 {
        self.record.latest.load(Relaxed)
    }

    /// Counts `usage` as part of every later replay, after the uses so far. Returns the memory's
    /// index, and all that is now claimed of it.
    pub(crate) fn link(&mut self, os: &dyn Os, memory: &Arc<M>, usage: &Use) -> (u32, Claim) {
        let Self { entries, vacant, index_of, .. } = self;
        let index = *index_of.entry(Arc::as_ptr(memory).addr()).or_insert_with(|| {
            vacant.pop().unwrap_or_else(|| {
                entries.push(None);
                entries.len() as u32 - 1
            })
        });
        let place = &mut entries[index as usize];
        let before = place.as_ref().map(|entry| (entry.claim.writes, entry.claim.ordered));
        let entry = place.get_or_insert_with(|| Entry {
            memory: memory.clone(),
            claim: Claim::default(),
            overwritten: Ranges::default(),
        });
        let matters = !(usage.addresses.is_empty() || entry.claim.reads);
        match usage.access {
            Access::Overwrite if matters => entry.overwritten.insert(usage.addresses.clone()),
            _ => entry.claim.reads |= matters,
        }
        entry.claim.writes |= usage.access.writes();
        entry.claim.ordered |= usage.ordered;
        if before != Some((entry.claim.writes, entry.claim.ordered)) {
            entry.record().link(os, &self.record, entry.claim.writes, index);
        } else if matters {
            self.suspects_loss |= entry.record().lost(os).is_some();
        }
        (index, entry.claim)
    }

    /// A command that comes before the overwrites of this memory may now read it.
    pub(crate) fn forget_overwrites(&mut self, os: &dyn Os, index: u32) {
        if let Some(entry) = &mut self.entries[index as usize]
            && !core::mem::take(&mut entry.overwritten).is_empty()
        {
            self.suspects_loss |= entry.record().lost(os).is_some();
        }
    }

    /// Later replays do not use this memory. The earlier ones stay on its record.
    pub(crate) fn unlink(&mut self, os: &dyn Os, index: u32) -> Option<Arc<M>> {
        let entry = self.entries[index as usize].take()?;
        entry.record().unlink(os, &self.record);
        self.index_of.remove(&Arc::as_ptr(&entry.memory).addr());
        self.vacant.push(index);
        Some(entry.memory)
    }

    /// One more than the highest index.
    pub(crate) fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    /// Whether [`Self::check`] would find nothing.
    #[inline(always)]
    pub(crate) fn are_checked(&self) -> bool {
        let is_quiet =
            |it: &Neighbour| it.timeline.submitted() == it.checked && !it.timeline.is_broken();
        !self.suspects_loss && !self.record.has_news() && self.neighbours.iter().all(is_quiet)
    }

    /// Adds to `waits` what the next replay must follow. It leaves no mark.
    ///
    /// # Errors
    ///
    /// The fault that spoilt memory that the replay reads.
    pub(crate) fn check(&mut self, os: &dyn Os, waits: &mut Waits) -> Result<()> {
        if self.record.has_news() {
            self.read_news(os);
        }
        let Self { record, entries, suspects_loss, neighbours, .. } = self;
        neighbours.retain_mut(|neighbour| {
            let is_retired = neighbour.timeline.is_retired();
            // Before the marks are read, so that a mark that is missed outdates it.
            let submitted = neighbour.timeline.submitted();
            let mut is_free = true;
            if submitted != neighbour.checked && !waits.covers(&neighbour.timeline, submitted) {
                let shared = neighbour.entries.iter().flat_map(|&index| &entries[index as usize]);
                for entry in shared.filter(|entry| entry.claim.ordered) {
                    is_free &= entry.record().order_replay(
                        os,
                        &record.timeline,
                        entry.claim.writes,
                        waits,
                    );
                }
            }
            if is_free {
                neighbour.checked = submitted;
            }
            // Last, as a queue that has broken just now has passed for finished.
            *suspects_loss |= neighbour.timeline.is_broken();
            !is_retired
        });
        if self.suspects_loss { self.check_intact(os) } else { Ok(()) }
    }

    fn read_news(&mut self, os: &dyn Os) {
        let news = self.record.take_news(os);
        self.suspects_loss |= news.loss;
        for (timeline, index) in news.users {
            let known = self.neighbours.iter().position(|it| it.timeline.key() == timeline.key());
            let place = known.unwrap_or_else(|| {
                self.neighbours.push(Neighbour { timeline, entries: BTreeSet::new(), checked: 0 });
                self.neighbours.len() - 1
            });
            let neighbour = &mut self.neighbours[place];
            neighbour.entries.insert(index);
            neighbour.checked = 0;
        }
    }

    #[cold]
    fn check_intact(&mut self, os: &dyn Os) -> Result<()> {
        let mut repairs = false;
        for entry in self.entries.iter().flatten() {
            let Some((cause, lost)) = entry.record().lost(os) else { continue };
            if entry.claim.reads && !lost.iter().all(|it| entry.overwritten.contains(&it)) {
                return Err(cause);
            }
            repairs |= entry.overwritten.iter().any(|it| lost.overlaps(&it));
        }
        self.suspects_loss = repairs;
        Ok(())
    }

    /// Stores the mark of a replay that is certain, after `are_checked` or `check`.
    #[inline(always)]
    pub(crate) fn mark(&self, value: u64) {
        self.record.latest.store(value, Release);
    }

    /// Call once the whole of a replay has been marked.
    #[inline(always)]
    pub(crate) fn repair(&self, os: &dyn Os) {
        if self.suspects_loss {
            for entry in self.entries.iter().flatten() {
                let by = Some(&*self.record.timeline);
                entry.overwritten.iter().for_each(|it| entry.record().repair(os, by, &it));
            }
        }
    }
}
