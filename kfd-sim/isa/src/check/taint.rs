//! Which bits of a wave's registers stem from blank bytes.

use std::collections::HashMap;

use super::step::RegisterSet;
use crate::memory::Provenance;
use crate::registers::{FIRST_SGPR, Span};
use crate::row::lanes_of;
use crate::wave::Wave;

/// One value for each lane. An SGPR has lane 0 alone.
pub(crate) type Values = [u32; 64];

#[derive(Clone, Debug)]
pub(crate) struct Tainted {
    pub(crate) bits: Values,
    /// Only for the lanes with bits.
    pub(crate) from: [Provenance; 64],
}

/// The registers that have any undefined bit.
#[derive(Debug, Default)]
pub(crate) struct Taint(pub(crate) HashMap<u16, Box<Tainted>>);

impl Taint {
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub(crate) fn touches(&self, spans: &[Span]) -> bool {
        !self.0.is_empty()
            && spans.iter().flat_map(|span| span.registers()).any(|it| self.0.contains_key(&it))
    }

    #[inline(always)]
    pub(crate) fn is_among(&self, registers: &RegisterSet) -> bool {
        !self.0.is_empty() && self.0.keys().any(|&it| registers.overlaps(Span::vector(it, 1)))
    }

    pub(crate) fn bits(&self, register: u16, lane: usize) -> u32 {
        self.0.get(&register).map_or(0, |tainted| tainted.bits[lane])
    }

    /// The first of `lanes` in which `span` is undefined.
    pub(crate) fn find(&self, span: Span, lanes: u64) -> Option<(Option<usize>, Provenance)> {
        span.registers().find_map(|register| {
            let (tainted, is_vector) = (self.0.get(&register)?, register < FIRST_SGPR);
            let lane = lanes_of(if is_vector { lanes } else { 1 })
                .find(|&lane| tainted.bits[lane] != 0)?;
            Some((is_vector.then_some(lane), tainted.from[lane]))
        })
    }

    pub(crate) fn forget(&mut self, span: Span, lanes: u64) {
        for register in span.registers() {
            let Some(tainted) = self.0.get_mut(&register) else { continue };
            let lanes = if register < FIRST_SGPR { lanes } else { 1 };
            lanes_of(lanes).for_each(|lane| tainted.bits[lane] = 0);
            if tainted.bits == [0; 64] {
                self.0.remove(&register);
            }
        }
    }

    /// What to blame for a result in `lane` of `registers`: that lane if it can be, and no padding.
    pub(crate) fn source(&self, registers: &[u16], lane: usize) -> Option<Provenance> {
        let among = |lanes: u64| {
            let found = registers.iter().filter_map(|&it| self.find(Span::vector(it, 1), lanes));
            found.map(|(_, from)| from).min_by_key(Provenance::may_be_padding)
        };
        among(1 << lane).or_else(|| among(u64::MAX))
    }
}

pub(crate) fn read(wave: &Wave, register: u16) -> Values {
    let mut values = [0; 64];
    match register.checked_sub(FIRST_SGPR) {
        Some(scalar) => values[0] = wave.sgpr(scalar as u8),
        None => (0..wave.lanes()).for_each(|lane| values[lane] = wave.lane(register, lane)),
    }
    values
}

pub(crate) fn write(wave: &mut Wave, register: u16, values: &Values) {
    match register.checked_sub(FIRST_SGPR) {
        Some(scalar) => wave.set_scalar(scalar as u8, false, values[0].into()),
        None => (0..wave.lanes()).for_each(|lane| wave.set_lane(register, lane, values[lane])),
    }
}
