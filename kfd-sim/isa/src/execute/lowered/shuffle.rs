//! Moving values between lanes, a row at a time.

use crate::execute::cross_lane::dpp_source;
use crate::execute::{Flow, Unit};
use crate::instruction::{CrossLane, Dpp, Instruction, Op};
use crate::registers::sgpr;
use crate::row::{ROW, Row, first_lanes};
use crate::semantics::kernel::Kind;
use crate::simd::{blend, permute, top_bits, wide};
use crate::wave::Wave;

/// Where each lane of a DPP instruction reads.
pub(super) struct Table {
    dpp: Dpp,
    dwords: u16,
    choices: [Row; 2],
    /// The lanes that have somewhere to read.
    present: u64,
}

impl Table {
    pub(super) fn new(dpp: &Dpp, kind: Kind) -> Self {
        let (mut choices, mut present) = ([Row::default(); 2], 0);
        for lane in 0..2 * ROW {
            if let Some(source) = dpp_source(dpp.pattern, lane) {
                choices[lane / ROW].0[lane % ROW] = source as u32;
                present |= 1 << lane;
            }
        }
        Self { dpp: *dpp, dwords: kind.dwords(), choices, present }
    }
}

wide! {
    /// The lanes of `register` that `choices` name.
    unsafe fn pick(wave: &Wave, register: u16, choices: &Row) -> Row {
        // SAFETY: the caller vouches for the CPU's features.
        unsafe {
            let mut values = permute(wave.row(register, 0), choices);
            if wave.wave64 {
                let upper = top_bits(&Row(choices.0.map(|choice| choice << 26)));
                blend(&mut values, upper, &permute(wave.row(register, 1), choices));
            }
            values
        }
    }
}

wide! {
    /// As [`Unit::gather_dpp`], but leaves the lanes to be written in [`sgpr::DPP_LANES`].
    pub(super) unsafe fn gather_by(unit: &mut Unit<'_>, table: &Table) {
        let (Table { dpp, dwords, choices, present }, exec) = (table, unit.wave.exec());
        let mut found = *present;
        if !dpp.fetch_inactive && exec != first_lanes(unit.wave.lanes()) {
            for lane in 0..unit.wave.lanes() {
                found &= !((!exec >> choices[lane / ROW].0[lane % ROW] & 1) << lane);
            }
        }
        for half in 0..unit.wave.halves() {
            for dword in 0..*dwords {
                let to = &mut unit.work.vector.gathered[half][usize::from(dword)];
                *to = Row::default();
                // SAFETY: the caller vouches for the CPU's features.
                unsafe {
                    let values = pick(unit.wave, dpp.register + dword, &choices[half]);
                    blend(to, (found >> (ROW * half)) as u32, &values);
                }
            }
        }
        let written = exec & dpp.writable & if dpp.zero_if_missing { u64::MAX } else { found };
        unit.wave.set_scalar(sgpr::DPP_LANES, true, written);
    }
}

wide! {
    /// Does a [`CrossLane::Gather`]. Lanes that are masked off need the general path.
    pub(super) unsafe fn shuffle(unit: &mut Unit<'_>, at: &Instruction) -> Flow {
        let Op::CrossLane(CrossLane::Gather { destination, source, from, .. }) = at.op else {
            return unit.execute(at);
        };
        if unit.wave.exec() != first_lanes(unit.wave.lanes()) {
            return unit.execute(at);
        }
        for half in 0..unit.wave.halves() {
            let choices = unit.chosen_lanes(from, half);
            // SAFETY: the caller vouches for the CPU's features.
            unit.work.vector.gathered[half][0] = unsafe { pick(unit.wave, source, &choices) };
        }
        for half in 0..unit.wave.halves() {
            *unit.wave.row_mut(destination, half) = unit.work.vector.gathered[half][0];
        }
        Ok(())
    }
}
