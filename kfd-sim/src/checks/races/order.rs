//! What orders workgroups and launches, and whether an earlier access happens before a new one.

use kfd_sim_isa::LINE_BYTES;
use rustc_hash::FxHashMap;

use super::group::{Group, Wave};
use super::history::{Kind, Record};
use super::knowledge::{Acquired, Moment, Place};
use super::launches::Launches;

/// What a release or a place is counted as.
const ENTRY_BYTES: usize = 96;

#[derive(Debug, Default)]
pub(super) struct Order {
    pub(super) launches: Launches,
    places: FxHashMap<Place, Acquired>,
    /// What the detector keeps, in all.
    pub(super) bytes: usize,
}

impl Order {
    fn log(&mut self, group: u32, until: Moment, place: Place, tick: u64) -> bool {
        let releases = self.launches.of_mut(group).map(|it| it.releases.entry(group).or_default());
        let is_new = releases.is_some_and(|it| it.add(until, place, tick));
        self.bytes += usize::from(is_new) * ENTRY_BYTES / 3;
        is_new
    }

    fn place(&mut self, place: Place) -> &mut Acquired {
        self.places.entry(place).or_insert_with(|| {
            self.bytes += ENTRY_BYTES;
            Acquired::default()
        })
    }

    pub(super) fn release(&mut self, group: &Group, index: usize, place: Place, tick: u64) {
        let wave = &group.waves[index];
        self.log(group.number, group.complete_until(index), place, tick);
        for other in (0..group.waves.len()).filter(|&other| wave.has_read_flags && other != index) {
            let until = Moment { time: wave.view.clock[other], phase: 0, wave: other as u8 };
            self.log(group.number, until, place, tick);
        }
        let known = self.place(place);
        known.join(&wave.view.read);
        known.add(place, tick);
    }

    /// Takes another workgroup's plain store, which an atomic has read, for a release.
    pub(super) fn release_late(&mut self, store: &Record, place: Place, tick: u64) {
        if self.log(store.group, store.moment(), place, tick) {
            let releases =
                self.launches.of(store.group).and_then(|it| it.releases.get(&store.group));
            let acquired = releases.map(|it| it.acquired.clone()).unwrap_or_default();
            let known = self.place(place);
            known.join(&acquired);
            known.add(place, tick);
        }
    }

    pub(super) fn acquire(
        &mut self,
        group: &mut Group,
        index: usize,
        place: Place,
        also: &Acquired,
    ) {
        let read = &mut group.waves[index].view.read;
        self.places.get(&place).into_iter().chain([also]).for_each(|it| read.join(it));
        if let Some(launch) = self.launches.of_mut(group.number).filter(|_| !read.is_empty()) {
            launch.releases.entry(group.number).or_default().acquired.join(read);
        }
        group.waves[index].credit_early_fence();
    }
}

/// The circumstances of a new access to one line.
pub(super) struct Judge<'a> {
    /// `None` for LDS, which no other workgroup sees.
    pub(super) launches: Option<&'a Launches>,
    pub(super) group: u32,
    pub(super) siblings: &'a std::ops::Range<u32>,
    pub(super) wave: &'a Wave,
    pub(super) physical: u64,
    pub(super) needs_invalidation: bool,
    /// As [`Memory::marks_atomic_stores`](super::Memory::marks_atomic_stores).
    pub(super) marks_atomic_stores: bool,
}

impl Judge<'_> {
    /// The accesses of workgroups below this number come before everything that is still to run.
    #[inline]
    pub(super) fn oldest_group(&self) -> u32 {
        self.launches.map_or(0, Launches::oldest_group)
    }

    #[inline]
    pub(super) fn precedes(&self, earlier: &Record) -> bool {
        let Wave { now, view, .. } = self.wave;
        if earlier.group == self.group {
            earlier.wave == now.wave || earlier.time < view.clock[usize::from(earlier.wave)]
        } else {
            (!self.siblings.contains(&earlier.group) || !view.read.is_empty())
                && self.follows_other_group(earlier)
        }
    }

    /// Whether this whole launch follows the one that made `earlier`.
    pub(super) fn follows_launch_of(&self, earlier: &Record) -> bool {
        let launch = |group| self.launches?.of(group);
        launch(self.group).zip(launch(earlier.group)).is_none_or(|(own, other)| own.follows(other))
    }

    fn follows_other_group(&self, earlier: &Record) -> bool {
        let (view, launch) = (&self.wave.view, |group| self.launches?.of(group));
        let (Some(own), Some(other)) = (launch(self.group), launch(earlier.group)) else {
            return true;
        };
        let acquired = if self.needs_invalidation { &view.visible } else { &view.read };
        let is_written_word = |place: Place| {
            let byte = place.wrapping_sub(self.physical);
            earlier.kind.writes() && byte < LINE_BYTES && earlier.bytes >> byte & 1 != 0
        };
        own.follows(other)
            || other.ended < acquired.newest()
            // Reading a word with an atomic orders the writes to that very word.
            || earlier.width <= 8 && view.read.has_place(is_written_word, earlier.kind != Kind::Write)
            || other.releases.get(&earlier.group).is_some_and(|it| it.cover(earlier.moment(), acquired))
    }
}
