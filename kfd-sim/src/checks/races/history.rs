//! The earlier accesses to one line that a later one could race with.
//!
//! Each byte keeps its last plain write, and two of each other kind of access that are not ordered
//! with each other. Those two are of different workgroups if any are, so whoever writes next is
//! apart from at least one.

use kfd_sim_isa::Line;
use smallvec::SmallVec;

use super::knowledge::Moment;
use super::order::Judge;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    Update,
    Exchange,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Read => "a read",
            Self::Write => "a write",
            Self::AtomicRead => "an atomic read",
            Self::AtomicWrite => "an atomic write",
            Self::Update | Self::Exchange => "an atomic",
        }
    }

    pub(super) fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::AtomicRead)
    }
}

/// One instruction's access to the line.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub(super) bytes: u64,
    /// The workgroup's number among those of all launches.
    pub(super) group: u32,
    /// The low half of the instruction's address.
    pub(super) pc: u32,
    pub(super) time: u32,
    pub(super) phase: u32,
    pub(super) wave: u8,
    pub(super) kind: Kind,
    /// Bytes for each lane.
    pub(super) width: u8,
    /// As [`Line::first_lane`].
    pub(super) first_lane: Option<(u8, i8)>,
    /// More waves wrote the same value than are on record.
    pub(super) is_common: bool,
}

impl Record {
    /// One of no bytes yet.
    pub(super) fn new(group: u32, Moment { time, phase, wave }: Moment, kind: Kind) -> Self {
        Self {
            bytes: 0,
            group,
            pc: 0,
            time,
            phase,
            wave,
            kind,
            width: 0,
            first_lane: None,
            is_common: false,
        }
    }

    pub(super) fn moment(&self) -> Moment {
        Moment { time: self.time, phase: self.phase, wave: self.wave }
    }

    pub(super) fn lane_at(&self, byte: u32) -> Option<u32> {
        let line = Line { address: 0, bytes: self.bytes, first_lane: self.first_lane };
        line.lane_at(byte, self.width.into())
    }

    /// Whether it is a plain store that could be an atomic one, as seen by `other`.
    pub(super) fn may_be_flag(&self, other: &Self, marks_atomic_stores: bool) -> bool {
        self.kind == Kind::Write
            && self.width <= 8
            && (self.group == other.group || !marks_atomic_stores)
    }

    fn conflicts(&self, other: &Self, marks_atomic_stores: bool) -> bool {
        let one_way = |plain: &Self, other: &Self| match (plain.kind, other.kind) {
            // A loop round a compare-and-swap starts with a plain load.
            (Kind::Read, kind) => kind.writes() && kind != Kind::Exchange,
            (Kind::Write, Kind::AtomicRead | Kind::Exchange) => {
                !plain.may_be_flag(other, marks_atomic_stores)
            }
            (kind, _) => kind == Kind::Write,
        };
        one_way(self, other) || one_way(other, self)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct History(pub(super) SmallVec<[Record; 1]>);

impl History {
    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.capacity() * size_of::<Record>() } else { 0 }
    }

    /// Files `new`. Returns an access that it races with, and a byte of both.
    ///
    /// `unchanged` gives the bytes that it stores and that hold those values already.
    #[inline]
    pub(super) fn add(
        &mut self,
        mut new: Record,
        judge: &Judge<'_>,
        unchanged: impl FnOnce() -> u64,
    ) -> Option<(Record, u32)> {
        if self.0.is_empty() {
            self.0.push(new);
            return None;
        }
        let (marks, oldest) = (judge.marks_atomic_stores, judge.oldest_group());
        // The bytes with a plain write that comes before, and those with one that does not.
        let (mut settled, mut contested, mut has_conflicts) = (0, 0, false);
        for old in &mut self.0 {
            let common = old.bytes & new.bytes;
            if old.group < oldest {
                old.bytes = 0;
            } else if common == 0 || old.kind != new.kind && !new.conflicts(old, marks) {
            } else if judge.precedes(old) {
                settled |= if old.kind == Kind::Write { common } else { 0 };
                if old.kind == new.kind || new.kind == Kind::Write {
                    old.bytes &= !common;
                }
            } else {
                has_conflicts |= new.conflicts(old, marks);
                contested |=
                    if matches!(old.kind, Kind::Write | Kind::AtomicWrite) { common } else { 0 };
            }
        }
        let race = has_conflicts
            .then(|| self.find_race(&new, (settled, contested), judge, unchanged))
            .flatten();

        // The bytes that have one of this kind, two, and two of different workgroups.
        let (mut once, mut twice, mut is_from_elsewhere) = (0, 0, true);
        let mut groups = None;
        for old in self.0.iter().filter(|old| old.kind == new.kind && old.bytes & new.bytes != 0) {
            (twice, once) = (twice | once & old.bytes, once | old.bytes);
            is_from_elsewhere &=
                old.group != new.group && *groups.get_or_insert(old.group) == old.group;
        }
        if twice & new.bytes != 0 && !is_from_elsewhere {
            if new.kind == Kind::Write {
                self.mark_common(twice & new.bytes);
            }
            new.bytes &= !twice;
        }
        self.0.retain(|old| old.bytes != 0);
        let is_same = |old: &&mut Record| {
            (old.group, old.moment(), old.pc, old.kind, old.is_common)
                == (new.group, new.moment(), new.pc, new.kind, false)
        };
        match self.0.iter_mut().find(is_same) {
            _ if new.bytes == 0 => {}
            Some(old) => (old.bytes, old.first_lane) = (old.bytes | new.bytes, None),
            None => self.0.push(new),
        }
        race
    }

    /// Splits off the writes' other bytes, which no further wave has stored.
    fn mark_common(&mut self, bytes: u64) {
        for index in 0..self.0.len() {
            let old = self.0[index];
            if old.kind == Kind::Write && !old.is_common && old.bytes & bytes != 0 {
                self.0[index].bytes &= !bytes;
                self.0.push(Record { bytes: old.bytes & bytes, is_common: true, ..old });
            }
        }
    }

    #[cold]
    fn find_race(
        &self,
        new: &Record,
        (settled, contested): (u64, u64),
        judge: &Judge<'_>,
        unchanged: impl FnOnce() -> u64,
    ) -> Option<(Record, u32)> {
        let is_store = matches!(new.kind, Kind::Write | Kind::AtomicWrite);
        // Waves may store one value together, and then each may rely on its own store.
        let shared = if is_store && contested != 0 { contested & unchanged() } else { 0 };
        self.0.iter().find_map(|old| {
            let excused = match old.kind {
                Kind::Write if !is_store => {
                    if old.is_common {
                        u64::MAX
                    } else {
                        settled
                    }
                }
                _ => shared,
            };
            let bytes = old.bytes & new.bytes & !excused;
            (bytes != 0 && new.conflicts(old, judge.marks_atomic_stores) && !judge.precedes(old))
                .then(|| (*old, bytes.trailing_zeros()))
        })
    }
}
