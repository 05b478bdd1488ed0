//! Plain loops, which the compiler vectorises for hosts such as AArch64.

use super::Near;
use crate::row::{ROW, Row};
use crate::window::Window;

/// Writes the lanes of `active`.
#[inline(always)]
pub(crate) unsafe fn blend(to: &mut Row, active: u32, values: &Row) {
    to.write(active, values);
}

/// Each lane's top bit.
#[inline(always)]
pub(crate) unsafe fn top_bits(row: &Row) -> u32 {
    (0..ROW).fold(0, |bits, lane| bits | (row.0[lane] as i32 >> 31) as u32 & 1 << lane)
}

/// The least and the greatest value.
#[inline(always)]
pub(crate) unsafe fn extent(row: &Row) -> (u32, u32) {
    row.0.iter().fold((u32::MAX, 0), |(low, high), &value| (low.min(value), high.max(value)))
}

/// For each lane, the lane of `values` that the low five bits of its `choices` name.
#[inline(always)]
pub(crate) unsafe fn permute(values: &Row, choices: &Row) -> Row {
    Row(choices.0.map(|choice| values.0[choice as usize % ROW]))
}

/// The halves at bit `shift`.
#[inline(always)]
pub(crate) unsafe fn widen_halves(dwords: &[u32; 16], shift: u32) -> [f64; 16] {
    dwords.map(|dword| super::widen_half((dword >> shift) as u16).into())
}

/// The `N` dwords at each lane's offset, all of which must lie in the window.
#[inline(always)]
pub(crate) unsafe fn gather<const N: usize>(from: Window<'_>, offsets: &Row) -> [Row; N] {
    let mut rows = [Row::default(); N];
    for lane in 0..ROW {
        // SAFETY: the caller's promise.
        let dwords = unsafe { from.read::<[u32; N]>(offsets.0[lane] as usize) };
        (0..N).for_each(|index| rows[index].0[lane] = dwords[index]);
    }
    rows
}

/// Fills in `to`, and returns whether it describes the offsets.
#[inline(always)]
pub(crate) unsafe fn near(offsets: &Row, to: &mut Near) -> bool {
    to.starts = [0, 8, 16, 24].map(|lane| offsets.0[lane]);
    let mut any = 0;
    for lane in 0..ROW {
        let distance = offsets.0[lane].wrapping_sub(to.starts[lane / 8]);
        (to.choices.0[lane], any) = (distance / 4, any | distance);
    }
    any & !28 == 0
}

/// Each lane's dword, `further` bytes past its offset. The window must reach that far past [`Near::end`].
#[inline(always)]
pub(crate) unsafe fn gather_near(from: Window<'_>, further: usize, near: &Near) -> Row {
    let offset = |lane: usize| (near.starts[lane / 8] + 4 * near.choices.0[lane]) as usize;
    // SAFETY: the caller's promise.
    Row(std::array::from_fn(|lane| unsafe { from.read(offset(lane) + further) }))
}

/// A hint that the byte at an offset, which need not be in the window, is soon read.
#[cfg_attr(test, allow(dead_code))]
pub(crate) fn prefetch(_: Window<'_>, _: usize) {}

#[inline(always)]
pub(crate) unsafe fn add_to_all(row: &Row, addend: u32) -> Row {
    Row(row.0.map(|value| value.wrapping_add(addend)))
}

/// Whether the lanes are `first`, `first + step` and so on, wrapping.
#[inline(always)]
pub(crate) unsafe fn is_progression(row: &Row, first: u32, step: u32) -> bool {
    let expected = |lane: usize| first.wrapping_add(step.wrapping_mul(lane as u32));
    (0..ROW).fold(0, |differences, lane| differences | row.0[lane] ^ expected(lane)) == 0
}

/// Whether each lane of `row` is `difference` more than that of `other`, wrapping.
#[inline(always)]
pub(crate) unsafe fn exceeds_by(row: &Row, other: &Row, difference: u32) -> bool {
    (0..ROW).fold(0, |wrong, lane| wrong | row.0[lane] ^ other.0[lane].wrapping_add(difference))
        == 0
}
