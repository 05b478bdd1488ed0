//! How the lanes' addresses lie to each other. Accesses through one register share this.

use crate::instruction::{LanePart, Memory, Space};
use crate::memory::Scope;
use crate::registers::sgpr;
use crate::row::{ROW, Row, first_lanes};
use crate::simd::{Near, add_to_all, blend, exceeds_by, extent, is_progression, near, wide};
use crate::wave::{SPARE_ROWS, Wave};

/// How many registers' spreads are kept at a time.
pub(in crate::execute) const SPREADS: usize = 16;

/// Inactive lanes count as having the address of an active one.
#[derive(Debug, Default)]
pub(in crate::execute) struct Spread {
    /// The lowest lane's value, and how much more the highest one's is.
    pub(super) low: u64,
    pub(super) span: u32,
    /// False if no lane is active, or if they differ in their high dwords. Nothing else holds then.
    pub(super) is_known: bool,
    /// If it is known and all lanes are active: the wave's halves, and the bias. Else zeros.
    of_whole_wave: (u32, u32),
    /// If all lanes are active, and each has this much more than the one before; else 0.
    pub(super) step: u32,
    /// Each lane's value less `low`.
    pub(super) offsets: [Row; 2],
    /// How many bytes from the lowest lane's on a dword is read from by `near`, if that holds.
    pub(super) near_end: Option<usize>,
    pub(super) near: [Near; 2],
}

#[inline(always)]
unsafe fn of_active_lanes(wave: &Wave, register: u16, half: usize) -> Row {
    let (mut values, active) = (*wave.row(register, half), wave.sgpr(sgpr::EXEC + half as u8));
    if active != u32::MAX {
        let first = wave.lane(register, wave.exec().trailing_zeros() as usize);
        // SAFETY: the caller vouches for the CPU's features.
        unsafe { blend(&mut values, !active, &Row([first; ROW])) };
    }
    values
}

wide! {
    /// Measures the lanes' parts after adding `bias`, which is the sign bit where they may be negative.
    unsafe fn measure<const HALVES: usize>(
        spread: &mut Spread,
        wave: &Wave,
        lanes: LanePart,
        bias: u32,
    ) {
        let exec = wave.exec();
        (spread.is_known, spread.of_whole_wave) = (false, (0, 0));
        let (LanePart::Offset(register) | LanePart::Pointer(register)) = lanes else { return };
        if exec == 0 {
            return;
        }
        let (mut rows, lane) = ([Row::default(); HALVES], exec.trailing_zeros() as usize);
        let is_pointer = matches!(lanes, LanePart::Pointer(_));
        let high_dword = if is_pointer { wave.lane(register + 1, lane) } else { 0 };
        let first = wave.lane(register, lane).wrapping_add(bias);
        let beyond_first = |lane| wave.lane(register, lane).wrapping_add(bias).wrapping_sub(first);
        let step = beyond_first(1);
        let mut is_run = exec == first_lanes(ROW * HALVES)
            && step <= 16
            && beyond_first(ROW - 1) == step * (ROW as u32 - 1)
            && first < !1024;
        // SAFETY: the caller vouches for the CPU's features.
        unsafe {
            for half in 0..HALVES {
                if is_pointer && !is_progression(&of_active_lanes(wave, register + 1, half), high_dword, 0) {
                    return;
                }
                rows[half] = add_to_all(&of_active_lanes(wave, register, half), bias);
                is_run = is_run && is_progression(&rows[half], first + step * (ROW * half) as u32, step);
            }
            let (mut low, mut high) = (first, first);
            if is_run {
                high += step * (ROW * HALVES - 1) as u32;
            } else {
                for row in &rows {
                    let (least, greatest) = extent(row);
                    (low, high) = (low.min(least), high.max(greatest));
                }
            }
            spread.low = u64::from(high_dword) << 32 | u64::from(low ^ bias);
            (spread.span, spread.step) = (high - low, if is_run { step } else { 0 });
            spread.is_known = true;
            if exec == first_lanes(ROW * HALVES) {
                spread.of_whole_wave = (HALVES as u32, bias);
            }
            // A run of global memory is one copy, or too far apart to be near.
            let (mut is_near, mut near_end) = (spread.step < 4 || bias != 0, 0);
            for half in 0..HALVES {
                let (offsets, to) = (add_to_all(&rows[half], low.wrapping_neg()), &mut spread.near[half]);
                spread.offsets[half] = offsets;
                is_near = is_near && near(&offsets, to);
                near_end = if is_near { near_end.max(to.end()) } else { 0 };
            }
            spread.near_end = is_near.then_some(near_end);
        }
    }
}

wide! {
    /// As [`measure`], but quickly if the lanes lie to each other as they did last time, which is usual.
    #[inline]
    pub(super) unsafe fn remeasure<const HALVES: usize, const POINTER: bool>(
        spread: &mut Spread,
        wave: &Wave,
        lanes: LanePart,
        bias: u32,
    ) {
        let (LanePart::Offset(register) | LanePart::Pointer(register)) = lanes else { return };
        let first = SPARE_ROWS + usize::from(register) * HALVES;
        let rows = &wave.rows[first..first + (HALVES << u8::from(POINTER))];
        let low = rows[0].0[0].wrapping_sub(spread.offsets[0].0[0]);
        let high_dword = if POINTER { rows[HALVES].0[0] } else { 0 };
        let mut is_same =
            spread.of_whole_wave == (HALVES as u32, bias) && (low ^ bias).checked_add(spread.span).is_some();
        // SAFETY: the caller vouches for the CPU's features.
        unsafe {
            for half in 0..HALVES {
                is_same = is_same
                    && wave.sgpr(sgpr::EXEC + half as u8) == u32::MAX
                    && exceeds_by(&rows[half], &spread.offsets[half], low)
                    && (!POINTER || is_progression(&rows[HALVES + half], high_dword, 0));
            }
            if is_same {
                spread.low = u64::from(high_dword) << 32 | u64::from(low);
            } else {
                measure_apart::<HALVES>(spread, wave, lanes, bias);
            }
        }
    }
}

/// Inlined, it would weigh on the short path, and a function with features cannot forbid that.
#[inline(never)]
unsafe fn measure_apart<const HALVES: usize>(
    spread: &mut Spread,
    wave: &Wave,
    lanes: LanePart,
    bias: u32,
) {
    // SAFETY: the caller vouches for the CPU's features.
    unsafe { measure::<HALVES>(spread, wave, lanes, bias) }
}

/// All that decides a spread, besides the registers' values.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Measurement {
    pub(super) lanes: LanePart,
    is_lds: bool,
    /// The access may move a whole register as it is, and is measured only when it cannot.
    pub(super) may_be_dword_run: bool,
}

impl Measurement {
    pub(super) fn of(memory: &Memory) -> Self {
        let Memory { lanes, space, bytes, scope, .. } = *memory;
        let may_be_dword_run =
            matches!((space, bytes, scope), (Space::Global | Space::Flat, 4, Scope::ComputeUnit));
        Self { lanes, is_lds: space == Space::Lds, may_be_dword_run }
    }

    /// An address in LDS may be negative until an offset is added.
    pub(super) fn bias(self) -> u32 {
        u32::from(self.is_lds) << 31
    }
}
