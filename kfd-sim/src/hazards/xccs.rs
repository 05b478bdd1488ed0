//! Sets of a GPU's chiplets. Each has its own compute units and all its own caches.

/// The most XCCs that a GPU has.
pub(crate) const MAX_XCCS: usize = 8;

/// A bit for each XCC.
///
/// Work counts as being on all XCCs that it was sent to: where a workgroup lands is not promised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Xccs(pub(crate) u8);

impl Xccs {
    pub(crate) fn first(count: u32) -> Self {
        Self(((1_u32 << count) - 1) as u8)
    }

    pub(crate) fn only(xcc: usize) -> Self {
        Self(1 << xcc)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = usize> {
        (0..MAX_XCCS).filter(move |xcc| self.0 >> xcc & 1 != 0)
    }

    pub(crate) fn count(self) -> u32 {
        self.0.count_ones()
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The member that comes `turns` places after the lowest, going round.
    pub(crate) fn round_robin(self, turns: u32) -> usize {
        self.iter().nth((turns % self.count().max(1)) as usize).unwrap_or(0)
    }

    /// The member after `xcc`, going round.
    pub(crate) fn after(self, xcc: usize) -> usize {
        let next = xcc as u32 + 1;
        (next + self.0.rotate_right(next).trailing_zeros()) as usize % MAX_XCCS
    }

    /// Whether work here and work on `other` are sure to have one L2.
    pub(crate) fn shares_l2_with(self, other: Self) -> bool {
        self == other && self.count() == 1
    }
}
