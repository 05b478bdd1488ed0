//! A vector register's lanes, and masks of them.

/// Lanes in a [`Row`]. A wave64 register is two rows.
pub(crate) const ROW: usize = 32;

/// One dword for each of 32 lanes.
#[derive(
    Clone, Copy, Debug, Default, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable,
)]
#[repr(C, align(64))]
pub(crate) struct Row(pub(crate) [u32; ROW]);

impl Row {
    /// Writes the lanes of `active`.
    #[inline(always)]
    pub(crate) fn write(&mut self, active: u32, values: &Self) {
        if active == u32::MAX {
            *self = *values;
        } else {
            for lane in 0..ROW {
                let is_active = active & 1 << lane != 0;
                self.0[lane] = if is_active { values.0[lane] } else { self.0[lane] };
            }
        }
    }
}

/// The numbers of the set bits, lowest first.
#[inline(always)]
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// A mask of the lowest `count` lanes, for 1 to 64 of them.
#[inline(always)]
pub(crate) fn first_lanes(count: usize) -> u64 {
    u64::MAX >> (64 - count)
}
