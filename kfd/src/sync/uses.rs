//! Which submissions use one allocation, and which of its bytes a fault has spoilt.
//!
//! A queue that finds nothing to wait for *owns* the memory for that kind of access, and from then
//! on checks with one load and marks with no lock. No two queues own accesses that conflict.
//!
//! Ownership can be revoked between a queue's check and its mark. So the queue marks, fences, and
//! then looks whether it has lost any; the other side revokes, fences, and then reads the marks.
//! Either that side sees the mark, or the queue marks again under the lock and revokes in turn.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::batch_record::BatchRecord;
use super::ranges::Ranges;
use super::timeline::{Point, Timeline};
use super::waits::Waits;
use crate::error::{Error, Result};
use crate::lock::{Guard, Mutex};
use crate::primitives::{AtomicU64, AtomicUsize, Os, fence};
use crate::rank::Rank;
use crate::usage::Usage;

pub(super) const SLOTS: usize = 4;

/// Whether any memory has been linked to a batch.
static LINKING: Usage = Usage::new();

/// One of a record's [`SLOTS`].
#[derive(Clone, Copy)]
pub(crate) struct Slot(usize);

impl Slot {
    /// Inline, the remainder spares each use of it a bounds check.
    #[inline(always)]
    pub(crate) fn new(index: usize) -> Self {
        Self(index % SLOTS)
    }
}

/// How a submission uses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads. Two reads need no order between them.
    Read,
    /// It may read and write.
    Write,
    /// It writes every byte, and reads none.
    Overwrite,
}

impl Access {
    #[inline(always)]
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// One use by one submission.
#[derive(Clone)]
pub(crate) struct Use {
    pub(crate) access: Access,
    /// It waits for the uses that it conflicts with.
    pub(crate) ordered: bool,
    /// The bytes whose contents matter.
    pub(crate) addresses: Range<u64>,
}

/// A timeline's latest use and latest write; zero for never.
#[derive(Clone, Copy, Default)]
struct Marks {
    used: u64,
    written: u64,
}

impl Marks {
    fn of(value: u64, writes: bool) -> Self {
        Self { used: value, written: if writes { value } else { 0 } }
    }

    fn raise(&mut self, other: Self) {
        *self = Self { used: self.used.max(other.used), written: self.written.max(other.written) };
    }

    /// The latest that a use must follow.
    fn before(self, writes: bool) -> u64 {
        if writes { self.used } else { self.written }
    }
}

/// The marks of a timeline that are kept under the lock: it has no slot, or they are a batch's.
struct Locked {
    timeline: Arc<Timeline>,
    marks: Marks,
    /// What it lost up to this value has been added to [`Lost`].
    accounted: u64,
}

/// A batch that uses the memory in every replay after `since`.
struct BatchUse {
    batch: Arc<BatchRecord>,
    writes: bool,
    since: u64,
    /// The batch's number for the memory.
    index: u32,
}

impl BatchUse {
    fn marks(&self) -> Marks {
        let latest = self.batch.latest.load(Acquire);
        Marks::of(if latest > self.since { latest } else { 0 }, self.writes)
    }
}

struct Lost {
    cause: Error,
    addresses: Ranges,
}

/// Every timeline that may add a mark, by itself or through a batch, is in `slots` or `locked`.
#[derive(Default)]
struct Rest {
    slots: [Option<Arc<Timeline>>; SLOTS],
    locked: Vec<Locked>,
    batches: BTreeMap<u64, BatchUse>,
    lost: Option<Box<Lost>>,
}

impl Rest {
    fn timelines(&self) -> impl Iterator<Item = &Arc<Timeline>> {
        self.slots.iter().flatten().chain(self.locked.iter().map(|locked| &locked.timeline))
    }

    #[inline]
    fn has_batches(&self) -> bool {
        LINKING.is_noted() && !self.batches.is_empty()
    }

    fn locked(&mut self, timeline: &Arc<Timeline>) -> &mut Locked {
        let known = self.locked.iter().position(|it| it.timeline.key() == timeline.key());
        let index = known.unwrap_or_else(|| {
            let (timeline, marks) = (timeline.clone(), Marks::default());
            self.locked.push(Locked { timeline, marks, accounted: 0 });
            self.locked.len() - 1
        });
        &mut self.locked[index]
    }

    /// Tells the batches of `timeline`, unless they know. Call it before adding the timeline.
    fn introduce(&self, os: &dyn Os, timeline: &Arc<Timeline>) {
        if self.has_batches() && !self.timelines().any(|it| it.key() == timeline.key()) {
            self.batches.values().for_each(|it| it.batch.tell_of_user(os, timeline, it.index));
        }
    }

    fn check_intact(&self, addresses: &Range<u64>) -> Result<()> {
        let lost = self.lost.as_ref().filter(|lost| lost.addresses.overlaps(addresses));
        lost.map_or(Ok(()), |lost| Err(lost.cause.clone()))
    }

    fn repair(&mut self, addresses: &Range<u64>) {
        self.lost.take_if(|lost| {
            lost.addresses.remove(addresses);
            lost.addresses.is_empty()
        });
    }
}

/// The use record of one allocation.
pub(crate) struct UseRecord {
    /// The key of each slot's timeline, or 0. Only that timeline's queue marks the slot, until it
    /// is retired.
    keys: [AtomicUsize; SLOTS],
    /// For reads and for writes: the same key while that queue owns them, and otherwise 0.
    owned: [[AtomicUsize; SLOTS]; 2],
    /// What a read must follow, and what a write must: the latest write, and the latest use.
    marks: [[AtomicU64; SLOTS]; 2],
    rest: Mutex<Rest>,
    addresses: Range<u64>,
    /// It is code with variables, which a launch may write though it counts as a read.
    holds_globals: bool,
}

impl UseRecord {
    pub(crate) fn new(addresses: Range<u64>, holds_globals: bool) -> Self {
        let no_keys = || core::array::from_fn(|_| AtomicUsize::new(0));
        Self {
            keys: no_keys(),
            owned: [no_keys(), no_keys()],
            marks: core::array::from_fn(|_| core::array::from_fn(|_| AtomicU64::new(0))),
            rest: Mutex::new(Rank::UseRecord, Rest::default()),
            addresses,
            holds_globals,
        }
    }

    pub(crate) fn addresses(&self) -> &Range<u64> {
        &self.addresses
    }

    fn slot(&self, key: usize) -> Option<usize> {
        self.keys.iter().position(|it| it.load(Relaxed) == key)
    }

    /// Whether the timeline with this key owns `access`, so that [`Self::check`] would find nothing.
    #[inline(always)]
    pub(crate) fn is_owned(&self, key: usize, access: Access) -> bool {
        self.owned[usize::from(access.writes())].iter().any(|it| it.load(Relaxed) == key)
    }

    /// The same, but false unless the timeline has this slot. It spares the search.
    #[inline(always)]
    pub(crate) fn is_owned_in(&self, Slot(slot): Slot, key: usize, access: Access) -> bool {
        self.owned[usize::from(access.writes())][slot].load(Relaxed) == key
    }

    /// Takes from every timeline but the one with key `except` what conflicts with a use.
    fn revoke(&self, rest: &Rest, except: usize, writes: bool) {
        let mut any = false;
        for (slot, user) in rest.slots.iter().enumerate() {
            let Some(user) = user.as_ref().filter(|user| user.key() != except) else { continue };
            for owned in &self.owned[usize::from(!writes)..] {
                if owned[slot].load(Relaxed) != 0 {
                    owned[slot].store(0, Relaxed);
                    user.note_revocation();
                    any = true;
                }
            }
        }
        if any {
            fence(SeqCst);
        }
    }

    /// Adds to `waits` what a use on `timeline` must follow. It leaves no mark.
    ///
    /// # Errors
    ///
    /// The fault that spoilt bytes that the use reads.
    pub(crate) fn check(
        &self,
        os: &dyn Os,
        timeline: &Arc<Timeline>,
        usage: &Use,
        waits: &mut Waits,
    ) -> Result<()> {
        let (mut rest, writes) = (self.lock(os), usage.access.writes());
        let slot = self.enrol(os, &mut rest, timeline);
        self.revoke(&rest, timeline.key(), writes);
        let is_free = self.order(&rest, timeline, (writes, usage.ordered), waits);
        // A queue may have broken just now, and so have passed for finished.
        self.account_for_losses(os, &mut rest);
        if usage.access != Access::Overwrite {
            rest.check_intact(&usage.addresses)?;
        }
        // A replay revokes nothing, and launches do not mind their globals being lost.
        let may_replay =
            |it: &BatchUse| (writes || it.writes) && it.batch.timeline.key() != timeline.key();
        if let Some(slot) = slot
            && is_free
            && (rest.lost.is_none() || self.holds_globals && !writes)
            && !(rest.has_batches() && rest.batches.values().any(may_replay))
        {
            let granted = &self.owned[..=usize::from(writes)];
            granted.iter().for_each(|owned| owned[slot].store(timeline.key(), Relaxed));
        }
        Ok(())
    }

    /// Stores the mark of a submission that is certain, after [`Self::is_owned`]. If
    /// [`Timeline::take_revocation`] then says so, [`Self::mark`] must follow.
    #[inline(always)]
    pub(crate) fn mark_owned(&self, key: usize, value: u64, access: Access) {
        // The timeline has a slot, so there is no need to look at the last.
        let slot = self.keys[..SLOTS - 1].iter().position(|it| it.load(Relaxed) == key);
        self.mark_owned_in(Slot::new(slot.unwrap_or(SLOTS - 1)), value, access);
    }

    /// The same after [`Self::is_owned_in`].
    #[inline(always)]
    pub(crate) fn mark_owned_in(&self, Slot(slot): Slot, value: u64, access: Access) {
        let [written, used] = &self.marks;
        used[slot].store(value, Release);
        if access.writes() {
            written[slot].store(value, Release);
        }
    }

    /// Whether the slot's owner has stored this mark already, and so need not fence again.
    #[inline(always)]
    pub(crate) fn has_mark(&self, Slot(slot): Slot, value: u64, access: Access) -> bool {
        let [written, used] = &self.marks;
        let marks = if access.writes() { written } else { used };
        marks[slot].load(Relaxed) == value
    }

    /// Stores the mark of a submission that is certain, after [`Self::check`].
    pub(crate) fn mark(&self, os: &dyn Os, timeline: &Arc<Timeline>, value: u64, access: Access) {
        let mut rest = self.rest.lock(os);
        match self.slot(timeline.key()) {
            Some(_) => self.mark_owned(timeline.key(), value, access),
            None => rest.locked(timeline).marks.raise(Marks::of(value, access.writes())),
        }
        self.revoke(&rest, timeline.key(), access.writes());
    }

    /// Sends every queue's next use through [`Self::check`].
    pub(crate) fn revoke_all(&self, os: &dyn Os) {
        self.revoke(&self.rest.lock(os), 0, true);
    }

    /// The bytes have been overwritten: by the host, or by a submission on `by` that has been marked.
    pub(crate) fn repair(&self, os: &dyn Os, by: Option<&Timeline>, addresses: &Range<u64>) {
        let mut rest = self.lock(os);
        self.revoke(&rest, by.map_or(0, Timeline::key), true);
        if !by.is_some_and(Timeline::is_broken) {
            rest.repair(addresses);
        }
    }

    /// Forgets what faults have spoilt so far.
    pub(crate) fn clear_fault(&self, os: &dyn Os) {
        self.lock(os).lost = None;
    }

    /// Fails if a fault has spoilt any of these bytes.
    pub(crate) fn check_intact(&self, os: &dyn Os, addresses: &Range<u64>) -> Result<()> {
        self.lock(os).check_intact(addresses)
    }

    /// The fault that has spoilt some bytes, and those bytes.
    pub(crate) fn lost(&self, os: &dyn Os) -> Option<(Error, Ranges)> {
        self.lock(os).lost.as_ref().map(|lost| (lost.cause.clone(), lost.addresses.clone()))
    }

    /// The latest use on each timeline where the GPU may still be making it.
    pub(crate) fn pending(&self, os: &dyn Os) -> Vec<Point> {
        let mut waits = Waits::default();
        self.each_mark(&self.rest.lock(os), &mut |timeline, marks| {
            if !timeline.is_settled(marks.used) {
                waits.want(timeline, marks.used);
            }
        });
        waits.wanted
    }

    /// Whether any work uses the memory, or any batch might.
    pub(crate) fn is_in_use(&self, os: &dyn Os) -> bool {
        let is_linked = self.lock(os).has_batches();
        is_linked || !self.pending(os).is_empty()
    }

    /// The state, with losses accounted for and the queues that are gone forgotten.
    fn lock<'a>(&'a self, os: &'a dyn Os) -> Guard<'a, Rest> {
        let mut rest = self.rest.lock(os);
        loop {
            // Before the losses, as it has then lost all that it ever will.
            let retired = rest.timelines().find(|it| it.is_retired()).map(|it| it.key());
            self.account_for_losses(os, &mut rest);
            match retired {
                Some(key) => self.forget(&mut rest, key),
                None => return rest,
            }
        }
    }

    fn slot_marks(&self, slot: usize) -> Marks {
        let [written, used] = self.marks.each_ref().map(|marks| marks[slot].load(Acquire));
        Marks { used, written }
    }

    fn each_mark(&self, rest: &Rest, visit: &mut dyn FnMut(&Arc<Timeline>, Marks)) {
        for (slot, user) in rest.slots.iter().enumerate() {
            user.iter().for_each(|user| visit(user, self.slot_marks(slot)));
        }
        rest.locked.iter().for_each(|locked| visit(&locked.timeline, locked.marks));
        if rest.has_batches() {
            rest.batches.values().for_each(|it| visit(&it.batch.timeline, it.marks()));
        }
    }

    /// Wants each conflicting use that `waits` does not cover, if `ordered`. Returns whether there
    /// was none.
    fn order(
        &self,
        rest: &Rest,
        own: &Timeline,
        (writes, ordered): (bool, bool),
        waits: &mut Waits,
    ) -> bool {
        let mut is_free = true;
        self.each_mark(rest, &mut |timeline, marks| {
            let value = marks.before(writes);
            if timeline.key() != own.key() && !waits.covers(timeline, value) {
                is_free = false;
                if ordered {
                    waits.want(timeline, value);
                }
            }
        });
        is_free
    }

    /// Makes `timeline` a user, and returns its slot if there is one to be had.
    fn enrol(&self, os: &dyn Os, rest: &mut Rest, timeline: &Arc<Timeline>) -> Option<usize> {
        if let Some(slot) = self.slot(timeline.key()) {
            return Some(slot);
        }
        rest.introduce(os, timeline);
        let mut choices = [timeline.home_slot.into()].into_iter().chain(0..SLOTS);
        let Some(slot) = choices.find(|&slot| rest.slots[slot].is_none()) else {
            rest.locked(timeline);
            return None;
        };
        rest.slots[slot] = Some(timeline.clone());
        self.keys[slot].store(timeline.key(), Relaxed);
        Some(slot)
    }

    /// A mark does not say which bytes were written, so a lost write spoils them all.
    fn account_for_losses(&self, os: &dyn Os, rest: &mut Rest) {
        if !rest.timelines().any(|timeline| timeline.is_broken()) {
            return;
        }
        let mut lost = Vec::new();
        self.each_mark(rest, &mut |timeline, marks| {
            let value = marks.before(self.holds_globals);
            if let Err(cause) = timeline.outcome(os, value) {
                lost.push((timeline.clone(), value, cause));
            }
        });
        for (timeline, value, cause) in lost {
            let accounted = &mut rest.locked(&timeline).accounted;
            if value > *accounted {
                *accounted = value;
                let mut addresses = Ranges::default();
                addresses.insert(self.addresses.clone());
                rest.lost = (!addresses.is_empty()).then(|| Box::new(Lost { cause, addresses }));
                self.revoke(rest, 0, true);
            }
        }
    }

    fn forget(&self, rest: &mut Rest, key: usize) {
        if let Some(slot) = self.slot(key) {
            self.marks.iter().for_each(|marks| marks[slot].store(0, Release));
            self.owned.iter().for_each(|owned| owned[slot].store(0, Relaxed));
            self.keys[slot].store(0, Relaxed);
            rest.slots[slot] = None;
        }
        rest.locked.retain(|locked| locked.timeline.key() != key);
        if rest.has_batches() {
            rest.batches.retain(|_, it| it.batch.timeline.key() != key);
        }
    }
}

/// What batches need. A link stands for the marks of all the replays to come.
impl UseRecord {
    /// Links `batch`, in place of any earlier link to it, and tells it of the other users.
    pub(super) fn link(&self, os: &dyn Os, batch: &Arc<BatchRecord>, writes: bool, index: u32) {
        LINKING.note();
        let mut rest = self.lock(os);
        rest.timelines().for_each(|user| batch.tell_of_user(os, user, index));
        if rest.lost.is_some() {
            batch.tell_of_loss(os);
        }
        self.enrol(os, &mut rest, &batch.timeline);
        let since = batch.latest.load(Relaxed);
        let link = BatchUse { batch: batch.clone(), writes, since, index };
        let earlier = rest.batches.insert(batch.id, link);
        Self::keep_marks(&mut rest, earlier);
        self.revoke(&rest, batch.timeline.key(), writes);
    }

    pub(super) fn unlink(&self, os: &dyn Os, batch: &BatchRecord) {
        let mut rest = self.rest.lock(os);
        let link = rest.batches.remove(&batch.id);
        Self::keep_marks(&mut rest, link);
    }

    /// The replays of a link that has ended stay on record.
    fn keep_marks(rest: &mut Rest, link: Option<BatchUse>) {
        if let Some(link) = link.filter(|link| link.marks().used != 0) {
            rest.locked(&link.batch.timeline).marks.raise(link.marks());
        }
    }

    /// Adds to `waits` what a replay on `timeline` must follow. Returns whether there was nothing.
    pub(super) fn order_replay(
        &self,
        os: &dyn Os,
        timeline: &Timeline,
        writes: bool,
        waits: &mut Waits,
    ) -> bool {
        self.order(&self.rest.lock(os), timeline, (writes, true), waits)
    }
}
