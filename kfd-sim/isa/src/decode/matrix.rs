//! Dense matrix multiplications: MFMA and WMMA. The mnemonic gives shape and types.

use super::operand::FIRST_VGPR;
use super::vector::Fields;
use super::{Decoded, Decoder, Gfx9, Gfx11, Refusal, UNKNOWN};
use crate::instruction::{Element, Matrix, MatrixLayout, Op, Place};
use crate::semantics::kernel::Kind;

fn element(name: &str, signed: bool) -> Option<Element> {
    Some(match name {
        "f16" => Element::Half,
        "bf16" => Element::Brain,
        "f32" => Element::Single,
        "f64" => Element::Double,
        "i32" => Element::Integer { bits: 32, signed: true },
        "i8" => Element::Integer { bits: 8, signed: true },
        "iu8" => Element::Integer { bits: 8, signed },
        "iu4" => Element::Integer { bits: 4, signed },
        _ => return None,
    })
}

/// From `mfma_f32_32x32x8f16`, `mfma_f32_4x4x4_16b_f16` or the like: result type, size, depth and source type.
fn parse(name: &str) -> Option<(&str, u8, u8, &str)> {
    let (result, rest) =
        name.strip_prefix("mfma_").or(name.strip_prefix("wmma_"))?.split_once('_')?;
    let mut shape = rest.splitn(3, 'x');
    let (size, rest) = (shape.next()?.parse().ok()?, shape.nth(1)?.trim_end_matches("_1k"));
    let (depth, source) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    Some((result, size, depth.parse().ok()?, source.rsplit('_').next()?))
}

impl Decoder {
    pub(super) fn matrix(&mut self, name: &str, fields: Fields) -> Decoded {
        let (result, size, depth, source) = parse(name).ok_or(UNKNOWN)?;
        let accumulator = element(result, true).ok_or(UNKNOWN)?;
        let elements = [
            element(source, fields.negate[0]).ok_or(UNKNOWN)?,
            element(source, fields.negate[1]).ok_or(UNKNOWN)?,
        ];
        let is_mfma = self.generation == Gfx9;
        let layout = match self.generation {
            Gfx9 => MatrixLayout::Mfma,
            Gfx11 => MatrixLayout::WmmaGfx11 { high: self.bit(13) },
            _ => MatrixLayout::WmmaGfx12,
        };
        let signs = if source.starts_with("iu") { 3 } else { 0 };
        if self.field(63, 61) & !signs != 0
            || self.field(if is_mfma { 14 } else { 10 }, 8) != 0
            || fields.dpp.is_some()
        {
            return Err(Refusal::NotModelled("broadcasts and negation in a matrix instruction"));
        }
        if (layout == MatrixLayout::WmmaGfx12 && self.wave64)
            || (accumulator == Element::Double && size == 4)
        {
            return Err(Refusal::NotModelled("this matrix layout"));
        }
        // Small MFMA shapes fill the wave's 64 lanes with several blocks.
        let per_lane = match (elements[0], name.ends_with("bf16") && !name.ends_with("_bf16")) {
            (Element::Single | Element::Double, _) => 1,
            (_, true) => 2,
            _ => 4,
        };
        let blocks = if is_mfma {
            (64 * per_lane / (u16::from(size) * u16::from(depth))).max(1) as u8
        } else {
            1
        };
        let addend = Place::Vector(0);
        let factors = elements.map(|element| (0, element));
        let mut matrix = Matrix {
            layout,
            size,
            depth,
            blocks,
            factors,
            addend,
            destination: 0,
            accumulator,
            clamp: !is_mfma && fields.clamp,
        };
        let (factor_dwords, result_dwords) = matrix.dwords(self.wave64);
        let in_agprs = is_mfma && (self.bit(15) || !self.chip.unified_agprs);
        if fields.sources[..2].iter().any(|&number| number < FIRST_VGPR) {
            return Err(Refusal::Illegal);
        }
        for (index, (register, _)) in matrix.factors.iter_mut().enumerate() {
            *register = self.vector(
                fields.sources[index],
                factor_dwords,
                is_mfma && self.bit(59 + index as u32),
            );
        }
        matrix.destination = self.vector(fields.destination, result_dwords, in_agprs);
        matrix.addend = match (fields.sources[2], accumulator) {
            (number @ FIRST_VGPR.., _) => {
                Place::Vector(self.vector(number, result_dwords, in_agprs))
            }
            (number, Element::Double) => self.place(number, Kind::Double)?,
            (number, Element::Half) => self.place(number, Kind::Half)?,
            (number, Element::Brain) => self.place(number, Kind::BrainPair)?,
            (number, _) => self.place(number, Kind::Int32)?,
        };
        Ok(Op::Matrix(Box::new(matrix)))
    }
}
