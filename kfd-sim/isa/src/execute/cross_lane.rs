//! Moving values between lanes.

use super::{Flow, Unit};
use crate::chip::Generation::{Gfx10, Gfx11};
use crate::instruction::{
    CrossLane, Dpp, Footprint, Instruction, LaneChoice, Pattern, Place, Relative, VectorOp,
};
use crate::memory::{Scope, Segment};
use crate::observer::Verb;
use crate::registers::sgpr;
use crate::report::Hazard;
use crate::row::{ROW, Row, lanes_of};

/// The lane that `lane` reads under DPP, unless that is off the end of its row or wave.
pub(super) fn dpp_source(pattern: Pattern, lane: usize) -> Option<usize> {
    let control = match pattern {
        Pattern::Eights(selectors) => {
            return Some(lane & !7 | selectors as usize >> (3 * (lane & 7)) & 7);
        }
        Pattern::Rows(control) => usize::from(control),
    };
    let (row, column, by) = (lane & !15, lane & 15, control & 15);
    match control {
        0..0x100 => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
        0x100..0x110 => (column + by < 16).then_some(lane + by),
        0x110..0x120 => column.checked_sub(by).map(|column| row + column),
        0x120..0x130 => Some(row + (column + 16 - by) % 16),
        0x130 => (lane < 63).then_some(lane + 1),
        0x134 => Some((lane + 1) % 64),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + 63) % 64),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..0x160 => Some(row + by),
        _ => Some(lane ^ by),
    }
}

fn swizzle_source(pattern: u16, lane: usize) -> usize {
    let field = |low: u32| usize::from(pattern) >> low & 31;
    let within = match pattern {
        0xe000.. => {
            usize::from((lane as u8).reverse_bits() >> 3) >> field(0).count_ones() | lane & field(0)
        }
        0xc000.. => {
            let rotation = if pattern & 1 << 10 == 0 { field(5) } else { 32 - field(5) };
            lane & field(0) | (lane + rotation) & !field(0)
        }
        0x8000.. => lane & !3 | field(2 * (lane as u32 & 3)) & 3,
        _ => (lane & field(0) | field(5)) ^ field(10),
    };
    lane & 32 | within & 31
}

impl Relative {
    /// What to add to the source's and the destination's register number.
    pub(super) fn offsets(self, m0: u32) -> (u32, u32) {
        match self {
            Self::Source => (m0, 0),
            Self::Destination => (0, m0),
            Self::Both => (m0, m0),
            Self::Split => (m0 & 1023, m0 >> 16 & 1023),
        }
    }
}

impl Unit<'_> {
    /// Fills the gathered rows, and returns the lanes that the instruction writes.
    #[inline(never)]
    pub(super) fn gather_dpp(&mut self, dpp: &Dpp, ops: &[VectorOp]) -> u64 {
        let exec = self.wave.exec();
        let mut written = exec & dpp.writable;
        for lane in lanes_of(written) {
            let source = dpp_source(dpp.pattern, lane)
                .filter(|&source| dpp.fetch_inactive || exec >> source & 1 != 0);
            if source.is_none() && !dpp.zero_if_missing {
                written &= !(1 << lane);
            }
            let wide = ops[0].kernel.sources[0].is_64_bit();
            let value = source.map_or(0, |source| self.wave.lane_value(dpp.register, wide, source));
            let [low, high] = &mut self.work.vector.gathered[lane / ROW];
            (low.0[lane % ROW], high.0[lane % ROW]) = (value as u32, (value >> 32) as u32);
        }
        written
    }

    /// For each lane of a half, the lane that `from` names.
    #[inline(always)]
    pub(super) fn chosen_lanes(&self, from: LaneChoice, half: usize) -> Row {
        let (wave, mut row) = (&*self.wave, Row::default());
        let in_row = |lane: u32, column: u32, opposite: bool| {
            (lane & !15 ^ (16 * u32::from(opposite))) | column & 15
        };
        macro_rules! each {
            (|$lane:ident, $at:pat_param| $choice:expr) => {
                for at in 0..ROW {
                    let ($lane, $at) = ((half * ROW + at) as u32, at);
                    row.0[at] = $choice;
                }
            };
        }
        match from {
            LaneChoice::Addressed { address, offset } => {
                // GFX10 and GFX11 stay within each half of a wave64.
                let is_halved = matches!(self.dispatch.chip.generation, Gfx10 | Gfx11);
                let reach = if is_halved { ROW } else { wave.lanes() } as u32 - 1;
                let (bytes, offset) = (wave.row(address, half), u32::from(offset));
                each!(|lane, at| lane & !reach | (bytes.0[at].wrapping_add(offset) / 4) & reach)
            }
            LaneChoice::Swizzle(pattern) => {
                each!(|lane, _| swizzle_source(pattern, lane as usize) as u32)
            }
            LaneChoice::Nibbles { selectors, opposite } => {
                let [low, high] = selectors.map(|selector| wave.scalar(selector) as u32);
                let nibble = |lane: u32| (if lane & 8 == 0 { low } else { high }) >> (lane % 8 * 4);
                each!(|lane, _| in_row(lane, nibble(lane), opposite))
            }
            LaneChoice::PerLane { selector, opposite } => {
                let columns = wave.row(selector, half);
                each!(|lane, at| in_row(lane, columns.0[at], opposite))
            }
            LaneChoice::OtherHalf => each!(|lane, _| lane ^ 32),
        }
        row
    }

    fn all_chosen_lanes(&self, from: LaneChoice) -> impl Fn(usize) -> usize + use<> {
        let mut rows = [Row::default(); 2];
        (0..self.wave.halves()).for_each(|half| rows[half] = self.chosen_lanes(from, half));
        move |lane| rows[lane / ROW].0[lane % ROW] as usize
    }

    fn write_lanes(&mut self, register: u16, lanes: u64, values: &[u32; 64]) {
        lanes_of(lanes).for_each(|lane| self.wave.set_lane(register, lane, values[lane]));
    }

    #[inline(never)]
    pub(super) fn cross_lane(&mut self, at: &Instruction, op: &CrossLane) -> Flow {
        let (exec, lanes) = (self.wave.exec(), self.wave.lanes());
        match *op {
            CrossLane::Read { destination, source, lane } => {
                let lane = lane.map_or(exec.trailing_zeros().into(), |lane| self.wave.scalar(lane))
                    as usize
                    & (lanes - 1);
                self.wave.set_scalar(destination, false, self.wave.lane(source, lane).into());
            }
            CrossLane::Write { destination, value, lane } => {
                self.wave.set_lane(
                    destination,
                    self.wave.scalar(lane) as usize & (lanes - 1),
                    self.wave.scalar(value) as u32,
                );
            }
            CrossLane::Gather { destination, source, from, fetch_inactive, zero_if_missing } => {
                let (mut values, mut written) = ([0; 64], exec);
                let chosen = self.all_chosen_lanes(from);
                for lane in lanes_of(exec) {
                    let chosen = chosen(lane);
                    if fetch_inactive || exec >> chosen & 1 != 0 {
                        values[lane] = self.wave.lane(source, chosen);
                    } else if !zero_if_missing {
                        written &= !(1 << lane);
                    }
                }
                self.write_lanes(destination, written, &values);
            }
            CrossLane::Scatter { destination, source, address, offset } => {
                let mut values = [0; 64];
                let chosen = self.all_chosen_lanes(LaneChoice::Addressed { address, offset });
                lanes_of(exec).for_each(|lane| values[chosen(lane)] = self.wave.lane(source, lane));
                self.write_lanes(destination, exec, &values);
            }
            CrossLane::SwapGroups { registers: [first, second], lanes: group } => {
                for low in (0..lanes).filter(|lane| lane & usize::from(group) == 0) {
                    let high = low + usize::from(group);
                    let moves = [
                        (first, high, self.wave.lane(second, low)),
                        (second, low, self.wave.lane(first, high)),
                    ];
                    for (register, lane, value) in
                        moves.into_iter().filter(|(_, lane, _)| exec >> lane & 1 != 0)
                    {
                        self.wave.set_lane(register, lane, value);
                    }
                }
            }
            CrossLane::MoveRelative { destination, source, offsets, swap } => {
                return self.move_relative(at, destination, source, offsets, swap);
            }
            CrossLane::Count { destination, offset, up } if exec != 0 => {
                let address = (self.wave.sgpr(sgpr::M0) & 0xffff) + u32::from(offset);
                let step = if up { exec.count_ones() } else { exec.count_ones().wrapping_neg() };
                self.show_scalar(
                    at,
                    (Segment::Lds, Verb::Update, Scope::ComputeUnit),
                    address.into(),
                    4,
                )?;
                let old =
                    self.lds_atomic(at, None, address, 4, &|old| old.wrapping_add(step.into()))?;
                self.write_lanes(destination, exec, &[old as u32; 64]);
            }
            CrossLane::Count { .. } => {}
        }
        Ok(())
    }

    fn move_relative(
        &mut self,
        at: &Instruction,
        destination: u16,
        source: Place,
        offsets: Relative,
        swap: bool,
    ) -> Flow {
        let (from, to) = offsets.offsets(self.wave.sgpr(sgpr::M0));
        let to = to.wrapping_add(destination.into());
        let from = if let Place::Vector(register) = source {
            from.wrapping_add(register.into())
        } else {
            0
        };
        let register = from.max(to);
        if register >= 256 {
            let allocated = self.dispatch.allocation.vgprs.into();
            return self.hazard(at, None, Hazard::VgprBeyondAllocation { register, allocated });
        }
        self.check_footprint(at, Footprint { vgprs: register as u16 + 1, ..Footprint::default() })?;
        for lane in lanes_of(self.wave.exec()) {
            let value = if let Place::Scalar(scalar) = source {
                self.wave.scalar(scalar) as u32
            } else {
                self.wave.lane(from as u16, lane)
            };
            if swap {
                self.wave.set_lane(from as u16, lane, self.wave.lane(to as u16, lane));
            }
            self.wave.set_lane(to as u16, lane, value);
        }
        Ok(())
    }
}
