//! From instruction words to [`Instruction`]s. Any words decode: at worst to an illegal instruction.

#[cfg(test)]
mod against_llvm;
mod conversion;
#[cfg(test)]
mod coverage;
mod lds;
mod matrix;
mod memory;
mod operand;
mod packed;
mod reshape;
mod scalar;
mod special;
mod vector;

use crate::chip::Chip;
use crate::chip::Generation::{self, Gfx9, Gfx10, Gfx11, Gfx12};
use crate::instruction::{Footprint, Instruction, MAX_DWORDS, Op};
use crate::opcodes::{Encoding, mnemonic};
use crate::registers::Span;

/// Why words do not become an operation.
#[derive(Clone, Copy, Debug)]
enum Refusal {
    Illegal,
    NotModelled(&'static str),
}

type Decoded<T = Op> = Result<T, Refusal>;

/// The refusal for an opcode that the table has and the interpreter lacks.
const UNKNOWN: Refusal = Refusal::NotModelled("this instruction");

struct Decoder {
    chip: &'static Chip,
    generation: Generation,
    wave64: bool,
    pc: u64,
    bits: u128,
    name: &'static str,
    /// The encoding's length, after which a literal may follow.
    dwords: u8,
    has_literal: bool,
    /// Some operand is misaligned, or runs off the end of its file.
    undefined_register: bool,
    footprint: Footprint,
    named: Vec<Span>,
}

/// Decodes the instruction that starts with `words`.
pub(crate) fn decode(
    chip: &'static Chip,
    wave64: bool,
    pc: u64,
    words: [u32; MAX_DWORDS],
) -> Instruction {
    decode_naming(chip, wave64, pc, words).0
}

/// Also lists the registers of each operand.
pub(crate) fn decode_naming(
    chip: &'static Chip,
    wave64: bool,
    pc: u64,
    words: [u32; MAX_DWORDS],
) -> (Instruction, Vec<Span>) {
    let bits = words.iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(word));
    let mut decoder = Decoder::new(chip, wave64, pc, bits);
    let op = decoder.classify().and_then(|(encoding, number, dwords)| {
        decoder.dwords = dwords;
        decoder.operation(
            encoding,
            number,
            mnemonic(chip, encoding, number).ok_or(Refusal::Illegal)?,
        )
    });
    let (op, footprint) = match op {
        Ok(_) if decoder.undefined_register => {
            (Op::NotModelled("misaligned or reserved registers"), Footprint::default())
        }
        Ok(op) => (op, decoder.footprint),
        Err(Refusal::Illegal) => (Op::Illegal, Footprint::default()),
        Err(Refusal::NotModelled(what)) => (Op::NotModelled(what), Footprint::default()),
    };
    if matches!(op, Op::Nothing | Op::Illegal | Op::NotModelled(_)) {
        decoder.named.clear();
    }
    let instruction = Instruction {
        op,
        pc,
        name: decoder.name,
        words,
        dwords: decoder.dwords + u8::from(decoder.has_literal),
        wave64,
        footprint,
        lowered: Default::default(),
    };
    (instruction, decoder.named)
}

impl Decoder {
    fn new(chip: &'static Chip, wave64: bool, pc: u64, bits: u128) -> Self {
        let (generation, footprint) = (chip.generation, Footprint::default());
        Self {
            chip,
            generation,
            wave64,
            pc,
            bits,
            name: "an unknown word",
            dwords: 1,
            has_literal: false,
            undefined_register: false,
            footprint,
            named: Vec::new(),
        }
    }

    /// Bits `high` to `low`, counted through the instruction as AMD's manuals do.
    fn field(&self, high: u32, low: u32) -> u32 {
        (self.bits >> low) as u32 & u32::MAX >> (31 - (high - low))
    }

    fn signed_field(&self, high: u32, low: u32) -> i32 {
        let spare = 31 - (high - low);
        (self.field(high, low) << spare) as i32 >> spare
    }

    fn bit(&self, index: u32) -> bool {
        self.field(index, index) != 0
    }

    /// The encoding, opcode and length without a literal.
    fn classify(&self) -> Decoded<(Encoding, u32, u8)> {
        use Encoding::*;
        let field = |high, low| self.field(high, low);
        let segment =
            |bits: u32| [Flat, Scratch, Global].get(bits as usize).copied().ok_or(Refusal::Illegal);
        Ok(match (field(31, 26), self.generation) {
            (0..0x1f, _) => (Vop2, field(30, 25), 1),
            (0x1f, _) if self.bit(25) => (Vop1, field(16, 9), 1),
            (0x1f, _) => (Vopc, field(24, 17), 1),
            (0x20..0x2c, _) => (Sop2, field(29, 23), 1),
            (0x2c..0x30, _) => match field(27, 23) {
                0x1d => (Sop1, field(15, 8), 1),
                0x1e => (Sopc, field(22, 16), 1),
                0x1f => (Sopp, field(22, 16), 1),
                number => (Sopk, number, 1),
            },
            (0x30, Gfx9) | (0x3d, Gfx10 | Gfx11) => (Smem, field(25, 18), 2),
            (0x3d, Gfx12) => (Smem, field(18, 13), 2),
            (0x34, Gfx9) if field(25, 23) == 7 => (Vop3p, field(22, 16), 2),
            (0x34, Gfx9) | (0x35, Gfx10 | Gfx11 | Gfx12) => (Vop3, field(25, 16), 2),
            (0x33, Gfx10 | Gfx11 | Gfx12) if field(25, 24) == 0 => (Vop3p, field(22, 16), 2),
            (0x32, Gfx11 | Gfx12) => (Vopd, field(21, 17), 2),
            (0x36, Gfx9) => (Ds, field(24, 17), 2),
            (0x36, _) => (Ds, field(25, 18), 2),
            (0x37, Gfx9 | Gfx10) => (segment(field(15, 14))?, field(24, 18), 2),
            (0x37, Gfx11) => (segment(field(17, 16))?, field(24, 18), 2),
            (0x3b, Gfx12) => (segment(field(25, 24))?, field(21, 14), 3),
            (0x38, Gfx9) => (Buffer, field(24, 18), 2),
            (0x38, Gfx10 | Gfx11) => (Buffer, field(25, 18), 2),
            (0x31, Gfx12) => (Buffer, field(21, 14), 3),
            (0x3a, Gfx9 | Gfx11) => (TypedBuffer, field(18, 15), 2),
            (0x3a, Gfx10) => (TypedBuffer, field(18, 16) | field(53, 53) << 3, 2),
            (0x3c, Gfx9) => (Image, field(24, 18), 2),
            (0x3c, Gfx10) => (Image, field(24, 18) | field(0, 0) << 7, 2),
            (0x3c, Gfx11) => (Image, field(25, 18), 2),
            (0x34, Gfx12) => (Image, field(21, 14), 3),
            (0x39, Gfx12) => (Sample, field(21, 14), 3),
            (0x31, Gfx9) | (0x3e, Gfx10 | Gfx11 | Gfx12) => (Export, 0, 2),
            (0x35, Gfx9) | (0x32, Gfx10) => (Interpolation, field(17, 16), 1),
            (0x33, Gfx11 | Gfx12) if field(25, 24) == 1 => (Interpolation, field(20, 16), 2),
            (0x33, Gfx11 | Gfx12) if field(25, 24) == 2 => (LdsDirect, field(21, 20), 1),
            _ => return Err(Refusal::Illegal),
        })
    }

    fn operation(&mut self, encoding: Encoding, number: u32, mnemonic: &'static str) -> Decoded {
        self.name = mnemonic;
        let (_, name) = mnemonic.split_once('_').ok_or(UNKNOWN)?;
        match encoding {
            Encoding::Sop1 => self.sop1(name),
            Encoding::Sop2 => {
                self.scalar_alu(name, self.field(22, 16), [self.field(7, 0), self.field(15, 8)])
            }
            Encoding::Sopc => self.sopc(name),
            Encoding::Sopk => self.sopk(name),
            Encoding::Sopp => self.sopp(name),
            Encoding::Smem => self.scalar_memory(name),
            Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc => self.short_vector(encoding, name),
            Encoding::Vop3 => self.long_vector(number, name),
            Encoding::Vop3p => self.packed(name),
            Encoding::Vopd => self.dual(name),
            Encoding::Ds => self.lds(name),
            Encoding::Flat | Encoding::Global | Encoding::Scratch => self.flat(encoding, name),
            Encoding::Buffer | Encoding::TypedBuffer => self.buffer(encoding, name),
            Encoding::Export
            | Encoding::Image
            | Encoding::Interpolation
            | Encoding::LdsDirect
            | Encoding::Sample => Err(UNKNOWN),
        }
    }
}
