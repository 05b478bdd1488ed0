//! Matrix multiplications: MFMA and WMMA, and their sparse forms. The mnemonic gives shape and types.

use super::operand::FIRST_VGPR;
use super::vector::Fields;
use super::{Decoded, Decoder, Gfx9, Gfx11, Refusal, UNKNOWN};
use crate::instruction::{Element, Factor, Matrix, MatrixLayout, Op, Place};
use crate::opcodes::{Encoding, mnemonic};
use crate::semantics::kernel::Kind;
use crate::semantics::minifloat::Minifloat;

/// The types that CBSZ and BLGP choose among in an `f8f6f4` instruction.
const CHOSEN_TYPES: [&str; 5] = ["fp8", "bf8", "fp6", "bf6", "fp4"];

/// Where B's quarters come from, for each value of BLGP.
const LANE_PATTERNS: [[u8; 4]; 8] =
    [[0, 1, 2, 3], [0, 1, 0, 1], [2, 3, 2, 3], [1, 2, 3, 0], [0; 4], [1; 4], [2; 4], [3; 4]];

const RESERVED: Refusal = Refusal::NotModelled("a modifier that this matrix instruction lacks");

/// What a mnemonic such as `mfma_f32_32x32x8f16` or `smfmac_f32_16x16x64_bf8_fp8` says.
struct Signature<'a> {
    sparse: bool,
    result: &'a str,
    size: u8,
    depth: u8,
    sources: [&'a str; 2],
    /// gfx908's bfloat16 instructions take half as many elements as their successors.
    early_brain: bool,
}

impl<'a> Signature<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (family, rest) = name.split_once('_')?;
        let (result, rest) = rest.split_once('_')?;
        let mut shape = rest.splitn(3, 'x');
        let (size, rest) = (shape.next()?.parse().ok()?, shape.nth(1)?.trim_end_matches("_1k"));
        let (depth, types) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        let mut types = types.rsplit('_');
        let second = types.next()?;
        Some(Self {
            sparse: family.starts_with('s'),
            result,
            size,
            depth: depth.parse().ok()?,
            sources: [types.next().filter(|word| word.ends_with('8')).unwrap_or(second), second],
            early_brain: name.ends_with("bf16") && !name.ends_with("_bf16"),
        })
    }

    /// Small MFMA shapes fill the wave's 64 lanes with several blocks.
    fn mfma_blocks(&self) -> u8 {
        let per_lane = match self.sources[0] {
            "f32" | "xf32" | "f64" => 1,
            _ if self.early_brain => 2,
            _ => 4,
        };
        (64 * per_lane / (u16::from(self.size) * u16::from(self.depth))).max(1) as u8
    }
}

impl Decoder {
    fn element(&self, name: &str, signed: bool) -> Decoded<Element> {
        Ok(match name {
            "f16" => Element::Half,
            "bf16" => Element::Brain,
            "f32" => Element::Single,
            "xf32" => Element::ShortSingle,
            "f64" => Element::Double,
            "i32" => Element::Integer { bits: 32, signed: true },
            "i8" => Element::Integer { bits: 8, signed: true },
            "iu8" => Element::Integer { bits: 8, signed },
            "iu4" => Element::Integer { bits: 4, signed },
            _ => Element::Small(Minifloat::named(name, self.chip.fnuz_floats).ok_or(UNKNOWN)?),
        })
    }

    /// A (0) or B (1), of which all blocks together have `lines` rows or columns.
    fn factor(
        &mut self,
        index: usize,
        signature: &Signature<'_>,
        lines: u8,
        fields: &Fields,
    ) -> Decoded<Factor> {
        let name = match signature.sources[index] {
            "f8f6f4" => {
                let choice = [self.field(10, 8), self.field(63, 61)][index];
                CHOSEN_TYPES.get(choice as usize).ok_or(RESERVED)?
            }
            name => name,
        };
        let element = self.element(name, fields.negate[index])?;
        let depth = signature.depth >> u8::from(signature.sparse && index == 0);
        let groups = match self.generation {
            Gfx9 => 64 / lines,
            Gfx11 => 1,
            // A lane has at least a dword.
            _ if self.wave64 && usize::from(depth) * element.bits() >= 128 => 4,
            _ => 2,
        };
        let (per_lane, is_mfma) = (depth / groups, self.generation == Gfx9);
        let swapped = !is_mfma && groups == 4;
        let mut factor = Factor {
            register: 0,
            element,
            per_lane,
            // gfx950's operands of eight registers are two of four, one after the other.
            run: per_lane >> u8::from(is_mfma && usize::from(per_lane) * element.bits() == 256),
            groups,
            quarters: if swapped { [0, 2, 1, 3] } else { LANE_PATTERNS[0] },
            negate: [false; 2],
            scale: None,
        };
        if fields.sources[index] < FIRST_VGPR {
            return Err(Refusal::Illegal);
        }
        let in_agprs = is_mfma && self.bit(59 + index as u32);
        factor.register = self.vector(fields.sources[index], factor.dwords(), in_agprs);
        Ok(factor)
    }

    /// CBSZ, ABID and BLGP. Returns the set of sparsity indices that they choose.
    fn mfma_modifiers(&self, matrix: &mut Matrix, signature: &Signature<'_>) -> Decoded<u8> {
        let [cbsz, abid, blgp] =
            [self.field(10, 8), self.field(14, 11), self.field(63, 61)].map(|bits| bits as u8);
        let mask = (1 << cbsz) - 1;
        match signature.sources[0] {
            _ if signature.sparse && blgp == 0 => return Ok(if cbsz & 3 == 0 { abid } else { 0 }),
            "f8f6f4" if abid == 0 => matrix.heeds_overflow_mode = true,
            "f64" if cbsz | abid == 0 && (blgp == 0 || self.chip.scope_bits) => {
                let [a, b, c] = self.three_bits(61);
                (matrix.factors[0].negate, matrix.factors[1].negate) = ([a; 2], [b; 2]);
                matrix.negate_addend = c;
            }
            "f8f6f4" | "f64" => return Err(RESERVED),
            _ if signature.sparse || mask >= matrix.blocks || abid > mask => return Err(RESERVED),
            _ => {
                matrix.broadcast = (mask, abid);
                matrix.factors[1].quarters = LANE_PATTERNS[usize::from(blgp)];
            }
        }
        Ok(0)
    }

    /// NEG, NEG_HI and OPSEL. Returns the set of sparsity indices that they choose.
    fn wmma_modifiers(&self, matrix: &mut Matrix, signature: &Signature<'_>) -> Decoded<u8> {
        let (low, high) = (self.three_bits(61), self.three_bits(8));
        let (allowed_low, allowed_high) = match matrix.factors[0].element {
            // NEG has said whether they are signed.
            Element::Integer { .. } => (0b011, 0),
            Element::Small(_) => (0b100, 0b100),
            _ => {
                matrix.factors[0].negate = [low[0], high[0]];
                matrix.factors[1].negate = [low[1], high[1]];
                (0b111, 0b111)
            }
        };
        (matrix.negate_addend, matrix.absolute_addend) = (low[2], high[2]);
        let stray = self.field(63, 61) & !allowed_low | self.field(10, 8) & !allowed_high;
        if stray != 0 || (signature.sparse && (low[2] || high[2])) {
            return Err(RESERVED);
        }
        Ok(self.field(12, 11) as u8)
    }

    fn multiplication(&mut self, name: &str, fields: Fields) -> Decoded<Matrix> {
        let signature = Signature::parse(name).ok_or(UNKNOWN)?;
        if fields.dpp.is_some() {
            return Err(RESERVED);
        }
        let (is_mfma, size) = (self.generation == Gfx9, signature.size);
        let blocks = if is_mfma { signature.mfma_blocks() } else { 1 };
        let accumulator = self.element(signature.result, true)?;
        let mut matrix = Matrix {
            layout: match self.generation {
                Gfx9 => MatrixLayout::Mfma,
                Gfx11 => MatrixLayout::WmmaGfx11 { high: self.bit(13) },
                _ => MatrixLayout::WmmaGfx12,
            },
            size,
            blocks,
            factors: [
                self.factor(0, &signature, size * blocks, &fields)?,
                self.factor(1, &signature, size * blocks, &fields)?,
            ],
            sparsity: None,
            broadcast: (0, 0),
            addend: Place::Vector(0),
            absolute_addend: false,
            negate_addend: false,
            destination: 0,
            accumulator,
            clamp: !is_mfma && fields.clamp,
            heeds_overflow_mode: accumulator == Element::Half,
        };
        let index_set = match is_mfma {
            true => self.mfma_modifiers(&mut matrix, &signature)?,
            false => self.wmma_modifiers(&mut matrix, &signature)?,
        };
        let dwords = matrix.result_dwords(self.wave64);
        let in_agprs = is_mfma && (self.bit(15) || !self.chip.unified_agprs);
        matrix.destination = self.vector(fields.destination, dwords, in_agprs);
        matrix.addend = match (fields.sources[2], accumulator) {
            (number, _) if signature.sparse => {
                let first_bit =
                    u16::from(index_set) * 2 * u16::from(matrix.factors[0].per_lane) % 32;
                matrix.sparsity = Some((self.vgpr_source(number)?, first_bit as u8));
                Place::Vector(matrix.destination)
            }
            (number @ FIRST_VGPR.., _) => Place::Vector(self.vector(number, dwords, in_agprs)),
            (number, Element::Double) => self.place(number, Kind::Double)?,
            (number, Element::Half) => self.place(number, Kind::Half)?,
            (number, Element::Brain) => self.place(number, Kind::BrainPair)?,
            (number, _) => self.place(number, Kind::Int32)?,
        };
        Ok(matrix)
    }

    pub(super) fn matrix(&mut self, name: &str, fields: Fields) -> Decoded {
        Ok(Op::Matrix(Box::new(self.multiplication(name, fields)?)))
    }

    /// `v_mfma_ld_scale_b32` and the multiplication that follows it, which are one instruction.
    pub(super) fn scaled_matrix(&mut self, prefix: Fields) -> Decoded {
        const ABID_SCALED: u32 = 11;
        let bytes = [(11, 59), (12, 60)].map(|(low, high)| [self.bit(low), self.bit(high)]);
        let scaled = self.bit(64 + ABID_SCALED);
        (self.bits, self.dwords) = (self.bits >> 64 & !(1 << ABID_SCALED), 4);
        let name = match self.classify() {
            Ok((Encoding::Vop3p, number, _)) => mnemonic(self.chip, Encoding::Vop3p, number),
            _ => None,
        };
        self.name = match name {
            Some("v_mfma_f32_16x16x128_f8f6f4") => "v_mfma_scale_f32_16x16x128_f8f6f4",
            Some("v_mfma_f32_32x32x64_f8f6f4") => "v_mfma_scale_f32_32x32x64_f8f6f4",
            _ => return Err(Refusal::NotModelled("scales with no multiplication after them")),
        };
        let fields = self.long_fields()?;
        let mut matrix = self.multiplication(&name.unwrap_or_default()[2..], fields)?;
        for (index, [low, high]) in bytes.into_iter().enumerate() {
            let first_bit = match prefix.sources[index] {
                FIRST_VGPR.. => 8 * u8::from(low) + 16 * u8::from(high),
                // A float constant gives its exponent.
                240..=248 => 23,
                _ => return Err(Refusal::NotModelled("a scale in an SGPR or an integer")),
            };
            let place = self.place(prefix.sources[index], Kind::Single)?;
            matrix.factors[index].scale = scaled.then_some((place, first_bit));
        }
        Ok(Op::Matrix(Box::new(matrix)))
    }
}
