//! How the lanes' addresses lie to each other. Accesses through one register share this.

use crate::instruction::{LanePart, sgpr};
use crate::semantics::kernel::{ROW, Row};
use crate::simd::{Near, blend, extent, near, wide};
use crate::wave::{Wave, first_lanes};

/// How many registers' spreads are kept at a time.
pub(in crate::execute) const SPREADS: usize = 4;

/// Inactive lanes count as having the address of an active one.
#[derive(Debug, Default)]
pub(in crate::execute) struct Spread {
    /// The lowest lane's value, and how much more the highest one's is.
    pub(super) low: u64,
    pub(super) span: u32,
    /// False if no lane is active, or if they differ in their high dwords. Nothing else holds then.
    pub(super) is_known: bool,
    /// If all lanes are active, and each has this much more than the one before; else 0.
    pub(super) step: u32,
    /// Each lane's value less `low`.
    pub(super) offsets: [Row; 2],
    pub(super) is_near: bool,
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

/// Whether the lanes are `first`, `first + step` and so on.
#[inline(always)]
fn is_progression(row: &Row, first: u32, step: u32) -> bool {
    let mut differences = 0;
    for lane in 0..ROW {
        differences |= row.0[lane] ^ first.wrapping_add(step.wrapping_mul(lane as u32));
    }
    differences == 0
}

pub(super) type MeasureFn = unsafe fn(&mut Spread, &Wave, LanePart, u32);

wide! {
    /// Measures the lanes' parts after adding `bias`, which is the sign bit where they may be negative.
    pub(super) unsafe fn measure<const HALVES: usize>(
        spread: &mut Spread,
        wave: &Wave,
        lanes: LanePart,
        bias: u32,
    ) {
        let exec = wave.exec();
        spread.is_known = false;
        let (LanePart::Offset(register) | LanePart::Pointer(register)) = lanes else { return };
        if exec == 0 {
            return;
        }
        let (mut rows, mut high_dword) = ([Row::default(); HALVES], 0);
        // SAFETY: the caller vouches for the CPU's features.
        unsafe {
            for half in 0..HALVES {
                rows[half] = of_active_lanes(wave, register, half);
                (0..ROW).for_each(|lane| rows[half].0[lane] ^= bias);
                if matches!(lanes, LanePart::Pointer(_)) {
                    let highs = of_active_lanes(wave, register + 1, half);
                    high_dword = if half == 0 { highs.0[0] } else { high_dword };
                    if !is_progression(&highs, high_dword, 0) {
                        return;
                    }
                }
            }
            let (first, step) = (rows[0].0[0], rows[0].0[1].wrapping_sub(rows[0].0[0]));
            let mut is_run = exec == first_lanes(ROW * HALVES) && step <= 16 && first < !1024;
            for half in 0..HALVES {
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
            (spread.is_known, spread.is_near) = (true, spread.step != 4);
            for half in 0..HALVES {
                (0..ROW).for_each(|lane| rows[half].0[lane] = rows[half].0[lane].wrapping_sub(low));
                spread.offsets[half] = rows[half];
                spread.is_near = spread.is_near && near(&rows[half], &mut spread.near[half]);
            }
        }
    }
}
