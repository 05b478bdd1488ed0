//! A set of addresses.

use alloc::vec::Vec;
use core::ops::Range;

/// Ranges that are not empty, in order, with gaps between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// The indices of the ranges that have an address in `range`.
    fn overlapping(&self, range: &Range<u64>) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        let first = self.0.partition_point(|it| it.end <= range.start);
        first..self.0.partition_point(|it| it.start < range.end)
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        !self.overlapping(range).is_empty()
    }

    pub(crate) fn contains(&self, range: &Range<u64>) -> bool {
        let found = &self.0[self.overlapping(range)];
        range.is_empty() || matches!(found, [it] if it.start <= range.start && range.end <= it.end)
    }

    pub(crate) fn insert(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let joined = self.overlapping(&(range.start.saturating_sub(1)..range.end + 1));
        for it in self.0.drain(joined.clone()) {
            range = range.start.min(it.start)..range.end.max(it.end);
        }
        self.0.insert(joined.start, range);
    }

    pub(crate) fn remove(&mut self, range: &Range<u64>) {
        let cut = self.overlapping(range);
        if cut.is_empty() {
            return;
        }
        let rest = [range.end..self.0[cut.end - 1].end, self.0[cut.start].start..range.start];
        self.0.drain(cut.clone());
        rest.into_iter().filter(|it| !it.is_empty()).for_each(|it| self.0.insert(cut.start, it));
    }
}

#[cfg(test)]
mod tests {
    use super::Ranges;

    #[test]
    fn it_agrees_with_a_bit_for_each_address() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut ranges, mut bits) = (Ranges::default(), 0u64);
        let mask = |range: &core::ops::Range<u64>| (1u64 << range.end) - (1 << range.start);
        for _ in 0..20_000 {
            let start = random.u64(..50);
            let range = start..start + random.u64(..12);
            assert_eq!(ranges.overlaps(&range), bits & mask(&range) != 0);
            assert_eq!(ranges.contains(&range), bits & mask(&range) == mask(&range));
            if random.bool() {
                bits |= mask(&range);
                ranges.insert(range);
            } else {
                bits &= !mask(&range);
                ranges.remove(&range);
            }
            assert_eq!(ranges.iter().map(|range| mask(&range)).sum::<u64>(), bits);
            assert_eq!(ranges.iter().count() as u32, (bits & !(bits << 1)).count_ones());
        }
    }
}
