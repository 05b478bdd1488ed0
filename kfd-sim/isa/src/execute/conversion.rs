//! Scaled and stochastic conversions between packed floats.

use super::Unit;
use crate::instruction::{Conversion, PackedSource, Place};
use crate::row::lanes_of;
use crate::semantics::integer::next_random;
use crate::semantics::minifloat::{Minifloat, Overflow, scale_factor};
use crate::wave::{Wave, mode};

/// The `index`th dword of an operand in `lane`. A constant stands for each dword.
#[inline(always)]
pub(super) fn dword(wave: &Wave, place: Place, index: usize, lane: usize) -> u32 {
    match place {
        Place::Vector(first) => wave.lane(first + index as u16, lane),
        Place::Scalar(scalar) if scalar.wide => (wave.scalar(scalar) >> (index % 2 * 32)) as u32,
        Place::Scalar(scalar) => wave.scalar(scalar) as u32,
        Place::Gathered | Place::LanesBelow(_) => 0,
    }
}

impl Conversion {
    fn element(&self, wave: &Wave, source: PackedSource, index: usize, lane: usize) -> f64 {
        let format = self.from.format;
        let bit = usize::from(self.from.shift) + index * format.bits();
        let [low, high] = [bit, bit + format.bits() - 1]
            .map(|bit| u64::from(dword(wave, source.place, bit / 32, lane)));
        let value = format.value(((low | high << 32) >> (bit % 32)) as u32);
        let value = if source.absolute { value.abs() } else { value };
        if source.negate { -value } else { value }
    }
}

impl Unit<'_> {
    #[inline(never)]
    pub(super) fn conversion(&mut self, op: &Conversion) {
        let (wave, to) = (&mut *self.wave, op.to.format);
        let overflow = match wave.mode & mode::HALF_OVERFLOW != 0 {
            true if to.bits() <= 8 => Overflow::Saturate,
            true if to == Minifloat::HALF => Overflow::SaturateFinite,
            _ => Overflow::Special,
        };
        for lane in lanes_of(wave.exec()) {
            let scale = op
                .scale
                .map_or(1.0, |place| scale_factor((dword(wave, place, 0, lane) >> 23) as u8));
            let scale = if to.bits() < op.from.format.bits() { scale.recip() } else { scale };
            let mut seed = op.seed.map(|place| dword(wave, place, 0, lane));
            // One more than the longest result, for the last element to spill nothing into.
            let mut result = [0u32; 33];
            if op.to.bits() < 32 {
                let written = !(u32::MAX << op.to.bits()) << op.to.shift;
                result[0] = wave.lane(op.destination, lane) & !written;
            }
            for index in 0..usize::from(op.to.count) {
                let value = match op.second {
                    Some(second) => {
                        op.element(wave, [op.first, second][index % 2], index / 2, lane)
                    }
                    None => op.element(wave, op.first, index, lane),
                };
                let bit = usize::from(op.to.shift) + index * to.bits();
                let placed = u64::from(to.encode(value * scale, seed, overflow)) << (bit % 32);
                result[bit / 32] |= placed as u32;
                result[bit / 32 + 1] |= (placed >> 32) as u32;
                seed = seed.map(next_random);
            }
            for index in 0..op.to.dwords() {
                wave.set_lane(op.destination + index, lane, result[usize::from(index)]);
            }
        }
    }
}
