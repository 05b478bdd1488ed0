//! Conversions of 8-, 6- and 4-bit floats, and those that scale or round stochastically.

use super::operand::FIRST_VGPR;
use super::vector::Fields;
use super::{Decoded, Decoder, Gfx12, UNKNOWN};
use crate::instruction::{Conversion, Op, Packed, PackedSource, Place, Rest, Select, Slice};
use crate::semantics::kernel::{Kernel, Kind};
use crate::semantics::minifloat::{self, Minifloat};

/// The byte that two `op_sel` bits pick.
fn byte(low: bool, high: bool) -> Slice {
    Slice { shift: 8 * u8::from(low) + 16 * u8::from(high), bits: 8 }
}

impl Decoder {
    pub(super) fn conversion(&mut self, name: &str, fields: Fields) -> Decoded {
        match minifloat::conversion(name, self.chip.fnuz_floats, self.generation == Gfx12) {
            Some(kernel) => self.byte_conversion(name, kernel, fields),
            None => self.packed_conversion(name, fields),
        }
    }

    fn byte_conversion(&mut self, name: &str, kernel: Kernel, mut fields: Fields) -> Decoded {
        let [first, second, third, last] = fields.high;
        fields.part = name.starts_with("cvt_sr_").then_some((byte(third, last), Rest::Keep));
        // GFX9 picks a source's byte or half with SDWA.
        if self.generation == Gfx12 && kernel.sources[0] == Kind::Int32 {
            fields.selects[0] = Select::Slice { slice: byte(second, first), signed: false };
        } else if self.generation == Gfx12 && !self.bit(31) {
            fields.split_halves(&kernel);
        }
        Ok(Self::issue(Box::new([self.bind(kernel, fields, false)?]), fields.dpp))
    }

    fn packed_source(
        &mut self,
        fields: &Fields,
        index: usize,
        from: Packed,
    ) -> Decoded<PackedSource> {
        let number = fields.sources[index];
        let kind = match from.format.bits() {
            _ if from.dwords() == 2 && number < 128 => Kind::Uint64,
            16 if from.format == Minifloat::HALF => Kind::HalfPair,
            16 => Kind::BrainPair,
            _ => Kind::Int32,
        };
        let place = match number {
            FIRST_VGPR.. => Place::Vector(self.vgpr(number, from.dwords())),
            _ => self.place(number, kind)?,
        };
        Ok(PackedSource { place, absolute: fields.absolute[index], negate: fields.negate[index] })
    }

    /// The mnemonic is `cvt_[scalef32_][sr_][pk_|pk32_|2xpk16_]TO_FROM`.
    fn packed_conversion(&mut self, name: &str, fields: Fields) -> Decoded {
        let has = |word: &str| name.split('_').any(|part| part == word);
        let mut formats = name.rsplit('_').map_while(|word| Minifloat::named(word, false));
        let (from, to) = formats.next().zip(formats.next()).ok_or(UNKNOWN)?;
        let count = if has("pk32") || has("2xpk16") { 32 } else { 1 + u8::from(has("pk")) };
        let two = from == Minifloat::SINGLE && count > 1 && !has("sr");
        let selected = |format: Minifloat, count: u8, [low, high]: [bool; 2], half: bool| {
            let shift = match format.bits() * usize::from(count) {
                8 => byte(low, high).shift,
                16 => Slice::half(half).shift,
                _ => 0,
            };
            Packed { format, count, shift }
        };
        let [first, second, third, last] = fields.high;
        let from = selected(from, count >> u8::from(two), [first, second], first);
        let to = selected(to, count, [third, last], last);
        let mut later = fields.sources.into_iter().skip(1 + usize::from(two));
        let mut next = |present: bool| {
            let number = if present { later.next() } else { None };
            number.map(|number| self.place(number, Kind::Int32)).transpose()
        };
        let (seed, scale) = (next(has("sr"))?, next(has("scalef32"))?);
        Ok(Op::Conversion(Box::new(Conversion {
            from,
            first: self.packed_source(&fields, 0, from)?,
            second: two.then(|| self.packed_source(&fields, 1, from)).transpose()?,
            seed,
            scale,
            to,
            destination: self.vgpr(fields.destination, to.dwords()),
        })))
    }
}
