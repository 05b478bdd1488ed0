//! Stale cache contents.
//!
//! The host's stores cannot be seen, only their effect. So a sample of the lines that a GPU reads
//! is kept, with a copy of each. A byte that differs from the copy was changed from outside, and
//! is stale in each cache that has held the line since.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Mutex, OnceLock};

use super::{MAX_XCCS, Work, Xccs};
use crate::memory::Mapping;
use crate::sync::lock;

const LINE: u64 = 64;

/// How many lines are watched.
const SLOTS: usize = 2048;

/// Somewhere that old data can linger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Scalar,
    Vector,
    L2,
    /// L2 again, for what other XCCs have written. An acquire at agent scope renews only that.
    Sibling,
    /// The host data path, where the CPU's stores to VRAM wait for a flush.
    Hdp,
}

/// What a shader wants some memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    ScalarLoad,
    VectorLoad,
    Store,
}

/// Those that each XCC has, furthest first.
const LEVELS: [Level; 4] = [Level::L2, Level::Sibling, Level::Scalar, Level::Vector];

/// A line as one level holds it. Masks have a bit for each byte.
#[derive(Clone, Copy, Debug, Default)]
struct Held {
    /// The level's epoch when it took the line. In a later one, the line is gone.
    epoch: u64,
    filled_by: u64,
    changed_outside: u64,
    /// What `Line::last_writer` has written.
    written: u64,
}

#[derive(Debug)]
struct Line {
    address: u64,
    copy: [u8; LINE as usize],
    /// For each XCC, by level.
    held: Box<[[Held; LEVELS.len()]]>,
    in_hdp: Held,
    last_writer: u64,
    /// Writes by this GPU that are under way, during which a difference proves nothing.
    writes: u32,
}

/// A bit for each byte. It works a word at a time, since every dispatch takes hundreds of lines.
fn differing_bytes(old: &[u8; LINE as usize], new: &[u8; LINE as usize]) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    /// Moves bit `8 * n` to bit `56 + n`.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let words = old.as_chunks().0.iter().zip(new.as_chunks().0);
    words.rev().fold(0, |bytes, (&old, &new)| {
        let difference = u64::from_le_bytes(old) ^ u64::from_le_bytes(new);
        let top_bits = (((difference & LOW_BITS) + LOW_BITS) | difference) & !LOW_BITS;
        bytes << 8 | (top_bits >> 7).wrapping_mul(GATHER) >> 56
    })
}

impl Line {
    fn new(held: Box<[[Held; LEVELS.len()]]>) -> Self {
        let in_hdp = Held::default();
        Self { address: 0, copy: [0; LINE as usize], held, in_hdp, last_writer: 0, writes: 0 }
    }

    fn reset(&mut self) {
        self.held.fill(Default::default());
        *self = Self::new(std::mem::take(&mut self.held));
    }

    /// Brings the bytes of `mask` up to date, and returns those that had changed.
    fn refresh(&mut self, mapping: &Mapping, address: u64, mask: u64) -> u64 {
        let mut now = self.copy;
        if mapping.read(address, &mut now).is_err() || now == self.copy {
            return 0;
        }
        let changed = differing_bytes(&self.copy, &now) & mask;
        if mask == u64::MAX {
            self.copy = now;
        } else {
            (0..now.len())
                .filter(|index| changed >> index & 1 != 0)
                .for_each(|index| self.copy[index] = now[index]);
        }
        changed
    }

    fn notice_outside_changes(&mut self, mapping: &Mapping, address: u64) {
        if self.writes == 0 {
            let changed = self.refresh(mapping, address, u64::MAX);
            if changed != 0 {
                self.in_hdp.changed_outside |= changed;
                for level in [Level::L2, Level::Scalar, Level::Vector] {
                    self.held
                        .iter_mut()
                        .for_each(|held| held[level as usize].changed_outside |= changed);
                }
            }
        }
    }
}

#[derive(Debug)]
struct Entry {
    /// A reader that has found the whole line fresh in the scalar or vector cache, or in L2.
    fresh_for: [AtomicU64; 3],
    line: Mutex<Line>,
}

/// Every access looks at a tag, so they lie together, where the host's own cache keeps them.
#[derive(Debug)]
struct Slots {
    tags: Box<[AtomicU64; SLOTS]>,
    entries: Box<[Entry]>,
}

impl Slots {
    fn new(xccs: usize) -> Self {
        let line = || Mutex::new(Line::new(vec![Default::default(); xccs].into()));
        Self {
            tags: Box::new([const { AtomicU64::new(0) }; SLOTS]),
            entries: (0..SLOTS)
                .map(|_| Entry { fresh_for: Default::default(), line: line() })
                .collect(),
        }
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Slot<'_> {
        let Entry { fresh_for, line } = &self.entries[index];
        Slot { tag: &self.tags[index], fresh_for, line }
    }

    #[inline(always)]
    fn of_line(&self, number: u64) -> Slot<'_> {
        // Buffers start on pages, so mix the page in, or all their first lines would collide.
        self.get((number + (number >> 6) * 37) as usize % SLOTS)
    }
}

#[derive(Clone, Copy)]
struct Slot<'s> {
    /// The line's physical number plus one, or 0. It changes only under the lock.
    tag: &'s AtomicU64,
    fresh_for: &'s [AtomicU64; 3],
    line: &'s Mutex<Line>,
}

/// Who reads, and through what.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    /// Differs for each dispatch and packet.
    pub(crate) id: u64,
    pub(crate) xccs: Xccs,
    /// The first cache on the way.
    pub(crate) level: Level,
    pub(crate) may_miss_siblings: bool,
    pub(crate) work: Option<&'a Work>,
    /// For VRAM that the CPU maps: a number that changes when its writes may have been flushed.
    pub(crate) hdp_epoch: Option<&'a dyn Fn() -> u64>,
}

#[derive(Debug)]
pub(crate) struct Caches {
    slots: OnceLock<Slots>,
    xccs: u32,
    /// For each XCC, by level. Odd once a line may be dated by it, and only then does an
    /// invalidation start a new one: kernels invalidate at every barrier, from all threads.
    epochs: [[AtomicU64; LEVELS.len()]; MAX_XCCS],
    changes: AtomicU64,
}

/// Calls `each` with the slot, tag, address and byte mask of every line that a run touches.
#[inline(always)]
fn each_line<'s>(
    slots: &'s Slots,
    mapping: &Mapping,
    run: Range<u64>,
    mut each: impl FnMut(Slot<'s>, u64, u64, u64),
) {
    let mut address = run.start / LINE * LINE;
    let mut number = mapping.physical(address) / LINE;
    while address < run.end {
        let slot = slots.of_line(number);
        let (first, end) = (run.start.saturating_sub(address), (run.end - address).min(LINE));
        each(slot, number + 1, address, u64::MAX >> (LINE - (end - first)) << first);
        (address, number) = (address + LINE, number + 1);
    }
}

impl Caches {
    pub(crate) fn new(xccs: u32) -> Self {
        let epochs = std::array::from_fn(|_| LEVELS.map(|_| AtomicU64::new(2)));
        Self { slots: OnceLock::new(), xccs, epochs, changes: AtomicU64::new(0) }
    }

    pub(crate) fn invalidate(&self, xccs: Xccs, level: Level) {
        for xcc in xccs.iter() {
            let next = |epoch: u64| (epoch % 2 == 1).then_some(epoch + 1);
            let _ = self.epochs[xcc][level as usize].fetch_update(SeqCst, SeqCst, next);
        }
    }

    pub(crate) fn invalidate_l2(&self) {
        self.invalidate(Xccs::first(self.xccs), Level::L2);
        self.invalidate(Xccs::first(self.xccs), Level::Sibling);
    }

    /// Invalidates the lines that were read at the GPU addresses `range`.
    pub(crate) fn invalidate_range(&self, xccs: Xccs, level: Level, range: &Range<u64>) {
        if range.start == 0 && range.end >= 1 << 47 {
            return self.invalidate(xccs, level);
        }
        let Some(slots) = self.slots.get() else { return };
        let slots = (0..SLOTS).map(|index| slots.get(index));
        for slot in slots.filter(|slot| slot.tag.load(Relaxed) != 0) {
            let mut line = lock(slot.line);
            if range.contains(&line.address) {
                xccs.iter().for_each(|xcc| line.held[xcc][level as usize].epoch = 0);
            }
        }
    }

    /// Whether [`Self::read`] would pass over every line, as it does for most of a large dispatch.
    #[inline(always)]
    pub(crate) fn passes_over(
        &self,
        work: &Work,
        level: Level,
        mapping: &Mapping,
        run: Range<u64>,
    ) -> bool {
        let Some(slots) = self.slots.get() else { return false };
        let (mut passes, takes_no_more) = (true, work.has_no_fills(level == Level::Scalar));
        each_line(slots, mapping, run, |slot, tag, _, _| {
            passes &= match slot.tag.load(Relaxed) == tag {
                true => slot.fresh_for[level as usize].load(Relaxed) == work.began,
                false => takes_no_more,
            };
        });
        passes
    }

    /// Grows whenever a line that [`Self::passes_over`] has let pass may no longer.
    #[inline]
    pub(crate) fn changes(&self) -> u64 {
        self.changes.load(SeqCst)
    }

    /// The longest part of `within` around `address` where such an access has nothing to do here:
    /// a load as [`Self::passes_over`] says, and a store where no line is watched.
    pub(crate) fn passed_over(
        &self,
        work: &Work,
        purpose: Purpose,
        mapping: &Mapping,
        address: u64,
        within: Range<u64>,
    ) -> Option<Range<u64>> {
        let (slots, base) = (self.slots.get()?, mapping.physical(mapping.start));
        let line = |address: u64| mapping.physical(address) / LINE;
        let (own, mut lines) = (line(address), line(within.start)..line(within.end - 1) + 1);
        let (level, passes_unwatched) = match purpose {
            Purpose::ScalarLoad => (Some(Level::Scalar), work.has_no_fills(true)),
            Purpose::VectorLoad => (Some(Level::Vector), work.has_no_fills(false)),
            Purpose::Store => (None, true),
        };
        let is_fresh = |slot: Slot<'_>| {
            level.is_some_and(|level| slot.fresh_for[level as usize].load(Relaxed) == work.began)
        };
        let is_due = |&number: &u64| match slots.of_line(number) {
            slot if slot.tag.load(Relaxed) == number + 1 => !is_fresh(slot),
            _ => !passes_unwatched,
        };
        if is_due(&own) {
            return None;
        } else if passes_unwatched && lines.end - lines.start > SLOTS as u64 {
            for (index, tag) in slots.tags.iter().enumerate() {
                match tag.load(Relaxed).wrapping_sub(1) {
                    number if !lines.contains(&number) || is_fresh(slots.get(index)) => {}
                    number if number < own => lines.start = number + 1,
                    number => lines.end = number,
                }
            }
        } else {
            lines.start = (lines.start..own).rfind(is_due).map_or(lines.start, |due| due + 1);
            lines.end = (own..lines.end).find(is_due).unwrap_or(lines.end);
        }
        let address = |line: u64| mapping.start + (line * LINE - base);
        Some(address(lines.start).max(within.start)..address(lines.end).min(within.end))
    }

    /// Follows a read of a non-empty run. Returns the first stale byte's level and address.
    pub(crate) fn read(
        &self,
        reader: &Reader<'_>,
        mapping: &Mapping,
        run: Range<u64>,
    ) -> Option<(Level, u64)> {
        let slots = self.slots.get_or_init(|| Slots::new(self.xccs as usize));
        let mut stale = None;
        each_line(slots, mapping, run, |slot, tag, address, mask| {
            let is_due = match slot.tag.load(Relaxed) == tag {
                true => slot.fresh_for[reader.level as usize].load(Relaxed) != reader.id,
                false => {
                    reader.level == Level::Scalar && reader.work.is_some_and(Work::may_fill_scalar)
                        || reader.work.is_none_or(Work::may_fill)
                }
            };
            if is_due {
                stale = stale.or(self.read_line(reader, mapping, slot, tag, address, mask));
            }
        });
        stale
    }

    #[cold]
    fn read_line(
        &self,
        reader: &Reader<'_>,
        mapping: &Mapping,
        slot: Slot<'_>,
        tag: u64,
        address: u64,
        mask: u64,
    ) -> Option<(Level, u64)> {
        let hdp_epoch = || reader.hdp_epoch.map(|epoch| epoch() + 1);
        let epoch = |xcc: usize, level: Level| match level {
            Level::L2 if !mapping.cached => None,
            Level::Sibling if !reader.may_miss_siblings => None,
            Level::Scalar | Level::Vector if level != reader.level => None,
            _ => Some(match self.epochs[xcc][level as usize].load(SeqCst) {
                odd if odd % 2 == 1 => odd,
                _ => self.epochs[xcc][level as usize].fetch_or(1, SeqCst) | 1,
            }),
        };
        let mut line = lock(slot.line);
        // A flush that comes after the bytes are looked at must end the epoch that they are filed under.
        let (in_hdp, mut epochs) = (hdp_epoch(), [[None; LEVELS.len()]; MAX_XCCS]);
        reader.xccs.iter().for_each(|xcc| epochs[xcc] = LEVELS.map(|level| epoch(xcc, level)));
        if slot.tag.load(Relaxed) != tag {
            // Kernel arguments are the likeliest to go stale: keep bulk data from pushing them out.
            let scalar = Level::Scalar as usize;
            let mut caches = line.held.iter().zip(&self.epochs);
            if reader.level != Level::Scalar
                && caches.any(|(held, epochs)| held[scalar].epoch == epochs[scalar].load(Relaxed))
            {
                return None;
            }
            line.reset();
            slot.fresh_for.iter().for_each(|reader| reader.store(0, Relaxed));
            slot.tag.store(tag, SeqCst);
            self.changes.fetch_add(1, SeqCst);
        }
        if line.writes > 0 {
            // The copy cannot be brought up to date, so it must not be dated anew.
            return None;
        }
        line.address = address;
        line.notice_outside_changes(mapping, address);

        let (mut stale, mut any_stale) = (None, 0);
        let wrote_it = line.last_writer == reader.id;
        let mut pass =
            |level, held: &mut Held, current: Option<u64>, now: &dyn Fn() -> Option<u64>| {
                let Some(current) = current else { return };
                if held.epoch != current {
                    *held = Held { epoch: current, filled_by: reader.id, ..Held::default() };
                }
                // Within one dispatch, coherence is the kernel's own business.
                if held.filled_by != reader.id {
                    let bytes = held.changed_outside | if wrote_it { 0 } else { held.written };
                    any_stale |= bytes;
                    if bytes & mask != 0 && stale.is_none() && now() == Some(current) {
                        stale = Some((level, address + u64::from((bytes & mask).trailing_zeros())));
                    }
                }
            };
        pass(Level::Hdp, &mut line.in_hdp, in_hdp, &hdp_epoch);
        for xcc in reader.xccs.iter() {
            for (level, current) in LEVELS.into_iter().zip(epochs[xcc]) {
                pass(level, &mut line.held[xcc][level as usize], current, &|| epoch(xcc, level));
            }
        }
        if any_stale == 0 || stale.is_some() {
            slot.fresh_for[reader.level as usize].store(reader.id, Relaxed);
            // It is no longer fresh for the other work.
            if reader.work.is_some_and(Work::has_company) {
                self.changes.fetch_add(1, SeqCst);
            }
        }
        stale
    }

    /// Has `store` write a non-empty run through the L2 of `xccs`, which no other cache hears of.
    #[inline]
    pub(crate) fn write<T>(
        &self,
        writer: u64,
        xccs: Xccs,
        mapping: &Mapping,
        run: Range<u64>,
        store: impl FnOnce() -> T,
    ) -> T {
        if let Some(slots) = self.slots.get() {
            each_line(slots, mapping, run.clone(), |slot, tag, address, _| {
                if slot.tag.load(Relaxed) == tag {
                    begin_write(mapping, slot, tag, address);
                }
            });
        }
        let result = store();
        // Either a reader that takes a line now sees the store, or the tag is seen here.
        fence(SeqCst);
        self.end_writes((writer, xccs), mapping, run);
        result
    }

    /// Follows a write to a run in which no line was watched at that count of [`Self::changes`].
    #[inline(always)]
    pub(crate) fn wrote_unwatched(
        &self,
        by: (u64, Xccs),
        mapping: &Mapping,
        run: Range<u64>,
        changes: u64,
    ) {
        // As in `write`. A reader counts its change before it copies the line.
        fence(SeqCst);
        if self.changes() != changes {
            self.end_writes(by, mapping, run);
        }
    }

    fn end_writes(&self, by: (u64, Xccs), mapping: &Mapping, run: Range<u64>) {
        if let Some(slots) = self.slots.get() {
            each_line(slots, mapping, run, |slot, tag, address, mask| {
                if slot.tag.load(Relaxed) == tag {
                    end_write(by, mapping, slot, tag, address, mask);
                }
            });
        }
    }
}

#[cold]
fn begin_write(mapping: &Mapping, slot: Slot<'_>, tag: u64, address: u64) {
    let mut line = lock(slot.line);
    if slot.tag.load(Relaxed) == tag {
        line.notice_outside_changes(mapping, address);
        line.writes += 1;
    }
}

#[cold]
fn end_write(
    (writer, xccs): (u64, Xccs),
    mapping: &Mapping,
    slot: Slot<'_>,
    tag: u64,
    address: u64,
    mask: u64,
) {
    let mut line = lock(slot.line);
    if slot.tag.load(Relaxed) != tag {
        return;
    }
    line.writes = line.writes.saturating_sub(1);
    let changed = line.refresh(mapping, address, mask);
    // A writer sees its own bytes. Only the last one is remembered, so the others' are forgiven.
    let is_same_writer = std::mem::replace(&mut line.last_writer, writer) == writer;
    line.in_hdp.changed_outside &= !mask;
    for (xcc, levels) in line.held.iter_mut().enumerate() {
        for level in LEVELS {
            let held = &mut levels[level as usize];
            held.changed_outside &= !mask;
            held.written = match level {
                Level::Scalar | Level::Vector => {
                    changed | if is_same_writer { held.written } else { 0 }
                }
                Level::Sibling if !xccs.shares_l2_with(Xccs::only(xcc)) => held.written | changed,
                _ => held.written & !mask,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hazards::Races;
    use crate::memory::{Domain, Memory, Store};

    #[test]
    fn a_stretch_that_is_passed_over_ends_at_the_lines_that_are_not() {
        let (start, lines, mut random) = (1 << 20, 4 * SLOTS as u64, fastrand::Rng::with_seed(1));
        let memory =
            Memory::Pages(Store::new().unwrap().allocate(lines * LINE, Domain::System).unwrap());
        let (end, handle) = (start + lines * LINE, None);
        let mapping = Mapping {
            start,
            end,
            memory,
            handle,
            writable: true,
            executable: false,
            cached: true,
            across_pcie: false,
        };
        let (caches, races, level) = (Caches::new(1), Races::default(), Level::Vector);
        let (bytes, mut found) = (|line: u64| start + line * LINE..start + (line + 1) * LINE, 0);
        // Some of these use up their fills, and each meets the lines of those before.
        for reads in [40, 700, 300, 900] {
            let work = races.begin(0, "a kernel".into());
            let (id, xccs) = (work.began, Xccs::first(1));
            let reader = Reader {
                id,
                xccs,
                level,
                may_miss_siblings: false,
                work: Some(&work),
                hdp_epoch: None,
            };
            for first in (0..reads / 10).map(|_| random.u64(..lines - 10)) {
                assert_eq!(
                    caches.read(&reader, &mapping, bytes(first).start..bytes(first + 9).end),
                    None
                );
            }
            for (purpose, _) in
                [Purpose::VectorLoad, Purpose::Store].into_iter().cycle().zip(0..200)
            {
                let passes = |line: u64| match purpose {
                    Purpose::Store => {
                        let number = mapping.physical(bytes(line).start) / LINE;
                        caches.slots.get().unwrap().of_line(number).tag.load(Relaxed) != number + 1
                    }
                    _ => caches.passes_over(&work, level, &mapping, bytes(line)),
                };
                let own = random.u64(..lines);
                let reach = if random.bool() { lines } else { 30 };
                let (low, high) = (own.saturating_sub(reach), (own + reach).min(lines - 1));
                let expected = passes(own).then(|| {
                    let first = (low..=own).rev().take_while(|&line| passes(line)).last().unwrap();
                    bytes(first).start
                        ..bytes((own..=high).take_while(|&line| passes(line)).last().unwrap()).end
                });
                let within = bytes(low).start..bytes(high).end;
                found += usize::from(expected.is_some());
                assert_eq!(
                    caches.passed_over(&work, purpose, &mapping, bytes(own).start + 5, within),
                    expected
                );
            }
            races.end(&work);
        }
        assert!(found > 400);
    }

    #[test]
    fn differing_bytes_are_those_that_a_plain_loop_finds() {
        let old = std::array::from_fn(|index| (index * 37) as u8);
        for (flip, stride) in (1..=255u8).flat_map(|flip| (1..=9).map(move |step| (flip, step))) {
            let (mut new, mut expected) = (old, 0u64);
            for index in (usize::from(flip) % stride..64).step_by(stride) {
                new[index] ^= flip;
                expected |= 1 << index;
            }
            assert_eq!(super::differing_bytes(&old, &new), expected);
        }
    }
}
