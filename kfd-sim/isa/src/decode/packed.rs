//! VOP3P: packed pairs, mixed precision and dot products.

use super::operand::FIRST_VGPR;
use super::vector::Fields;
use super::{Decoded, Decoder, UNKNOWN};
use crate::instruction::{Modifiers, Op, Rest, Select};
use crate::semantics::kernel::Kind;
use crate::semantics::lane_operation;

impl Decoder {
    pub(super) fn packed(&mut self, name: &str) -> Decoded {
        let fields = self.long_fields()?;
        // The halves that feed the low and the high result.
        let (for_low, for_high) = (self.three_bits(11), [self.bit(59), self.bit(60), self.bit(14)]);
        let select = |[a, b, c]: [bool; 3], result| [a, b, c, result];
        let low = Fields { high: select(for_low, false), ..fields };
        let high = Fields { high: select(for_high, true), negate: self.three_bits(8), ..fields };
        match name.strip_prefix("pk_") {
            Some("mov_b32") => {
                let second =
                    Fields { sources: [fields.sources[1]; 3], high: [for_low[1]; 4], ..fields };
                self.both_dwords("mov_b32", low, second, 1)
            }
            Some(name) if name.ends_with("32") => self.both_dwords(name, low, high, 3),
            Some(name) => self.both_halves(name, low, high),
            None if name.starts_with("accvgpr") => {
                self.accumulator_move(fields, name.contains("read"), name.contains("write"))
            }
            None if name.contains("mix") => self.mixed(name, fields, for_low, for_high),
            None if name.starts_with("dot") => self.dot(name, fields, for_low, for_high),
            None if name == "mfma_ld_scale_b32" => self.scaled_matrix(fields),
            None => self.matrix(name, fields),
        }
    }

    pub(super) fn both_halves(&mut self, name: &str, low: Fields, high: Fields) -> Decoded {
        let kernel = lane_operation(name).ok_or(UNKNOWN)?;
        let mut half = |fields: Fields| {
            self.bind(kernel, Fields { rest: Rest::Keep, part: None, ..fields }, false)
        };
        Ok(Self::issue(Box::new([half(low)?, half(high)?]), low.dpp))
    }

    /// Pairs of single-precision numbers, where `high` picks the second register of a pair.
    fn both_dwords(
        &mut self,
        name: &str,
        low: Fields,
        mut high: Fields,
        sources: usize,
    ) -> Decoded {
        let kernel = lane_operation(name).ok_or(UNKNOWN)?;
        high.destination += 1;
        let mut dword = |mut fields: Fields| {
            for (number, second) in fields.sources.iter_mut().zip(fields.high).take(sources) {
                *number = match *number {
                    _ if !second => *number,
                    0..127 | FIRST_VGPR.. => *number + 1,
                    // Constants are 32 bits, extended: to -1 if a negative integer, else to 0.
                    193..=208 => 193,
                    _ => 128,
                };
            }
            self.bind(kernel, fields, false)
        };
        Ok(Op::Vector(Box::new([dword(low)?, dword(high)?])))
    }

    fn mixed(
        &mut self,
        name: &str,
        mut fields: Fields,
        high: [bool; 3],
        is_half: [bool; 3],
    ) -> Decoded {
        let kernel = lane_operation(name).ok_or(UNKNOWN)?;
        fields.absolute = self.three_bits(8);
        fields.high[3] = name.contains("mixhi");
        for index in (0..3).filter(|&index| is_half[index]) {
            fields.selects[index] = Select::Widened { high: high[index] };
        }
        let mut op = self.bind(kernel, fields, false)?;
        for index in (0..3).filter(|&index| is_half[index]) {
            op.sources[index].place = self.place(fields.sources[index], Kind::Half)?;
        }
        Ok(Self::issue(Box::new([op]), fields.dpp))
    }

    fn dot(
        &mut self,
        name: &str,
        mut fields: Fields,
        for_low: [bool; 3],
        for_high: [bool; 3],
    ) -> Decoded {
        let mut kernel = lane_operation(name).ok_or(UNKNOWN)?;
        let (negate_low, negate_high) = (fields.negate, self.three_bits(8));
        if name.contains("_iu") {
            kernel.immediate = self.field(62, 61) as u8;
        }
        fields.negate = [false, false, negate_low[2] && kernel.result == Kind::Single];
        fields.absolute[2] = negate_high[2] && name.starts_with("dot4_f32");
        let mut op = self.bind(kernel, fields, false)?;
        for index in (0..2).filter(|_| name.starts_with("dot2")) {
            let select = Select::Halves([for_low[index], for_high[index]]);
            let flip = u32::from(negate_low[index]) << 15 | u32::from(negate_high[index]) << 31;
            if flip != 0 || select != Select::Halves([false, true]) {
                op.sources[index].modifiers = Some(Modifiers { select, clear: 0, flip });
            }
        }
        Ok(Self::issue(Box::new([op]), fields.dpp))
    }
}
