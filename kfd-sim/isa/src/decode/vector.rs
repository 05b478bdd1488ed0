//! The vector ALU encodings VOP1, VOP2, VOPC, VOP3 and VOPD, with their SDWA and DPP extensions.

use super::operand::{FIRST_VGPR, LITERAL};
use super::{Decoded, Decoder, Gfx9, Gfx10, Gfx11, Refusal, UNKNOWN};
use crate::instruction::{
    Dpp, Modifiers, Op, Pattern, Place, Rest, Scalar, Select, Slice, Source, VectorOp,
};
use crate::opcodes::{Encoding, mnemonic};
use crate::registers::sgpr;
use crate::semantics::kernel::{Form, Kernel, Kind};
use crate::semantics::lane_operation;

const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const SDWA: u32 = 249;
const DPP16: u32 = 250;

/// GFX9's VOP3 opcodes below this are the short encodings' operations.
const FIRST_VOP3_ONLY: u32 = 0x1c0;

/// What the vector encodings have in common, before the operation says what it means.
#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub(super) destination: u32,
    pub(super) sources: [u32; 3],
    /// Which 16-bit operands are a high half; the destination is last.
    pub(super) high: [bool; 4],
    pub(super) selects: [Select; 3],
    pub(super) absolute: [bool; 3],
    pub(super) negate: [bool; 3],
    pub(super) part: Option<(Slice, Rest)>,
    /// What a 16-bit result does to the other half.
    pub(super) rest: Rest,
    pub(super) flags_to: u32,
    pub(super) scale: u8,
    pub(super) clamp: bool,
    pub(super) dpp: Option<Dpp>,
}

impl Fields {
    pub(super) fn new(destination: u32, sources: [u32; 3]) -> Self {
        Self {
            destination,
            sources,
            high: [false; 4],
            selects: [Select::Whole; 3],
            absolute: [false; 3],
            negate: [false; 3],
            part: None,
            rest: Rest::Keep,
            flags_to: sgpr::VCC.into(),
            scale: 0,
            clamp: false,
            dpp: None,
        }
    }

    /// From GFX11 on, the top bit of a short encoding's 16-bit VGPR picks the half.
    pub(super) fn split_halves(&mut self, kernel: &Kernel) {
        let second = if kernel.form == Form::MultiplyLiteral { 2 } else { 1 };
        for (index, kind) in [kernel.sources[0], kernel.sources[second]].into_iter().enumerate() {
            if kind.is_16_bit() && self.sources[index] >= FIRST_VGPR {
                self.high[index] = self.sources[index] & 128 != 0;
                self.sources[index] &= !128;
            }
        }
        if kernel.result.is_16_bit() {
            self.high[3] = self.destination & 128 != 0;
            self.destination &= !128;
        }
    }

    fn modifiers(&self, index: usize, kind: Kind) -> Option<Modifiers> {
        let sign = if kind.is_16_bit() { 1 << 15 } else { 1 << 31 };
        let select = match self.selects[index] {
            Select::Whole if self.high[index] && kind.is_16_bit() => {
                Select::Slice { slice: Slice::half(true), signed: false }
            }
            select => select,
        };
        let (clear, flip) =
            (u32::from(self.absolute[index]) * sign, u32::from(self.negate[index]) * sign);
        Some(Modifiers { select, clear, flip }).filter(|modifiers| *modifiers != Modifiers::NONE)
    }
}

fn sdwa_slice(selector: u32) -> Slice {
    match selector as u8 {
        byte @ 0..4 => Slice { shift: 8 * byte, bits: 8 },
        word @ 4..6 => Slice::half(word == 5),
        _ => Slice::WHOLE,
    }
}

impl Decoder {
    /// Three one-bit fields from `low` on.
    pub(super) fn three_bits(&self, low: u32) -> [bool; 3] {
        [low, low + 1, low + 2].map(|index| self.bit(index))
    }

    /// Binds an operation to its operands. A `uniform` one has an SGPR for a destination.
    pub(super) fn bind(
        &mut self,
        kernel: Kernel,
        mut fields: Fields,
        uniform: bool,
    ) -> Decoded<VectorOp> {
        match kernel.form {
            Form::Accumulate => {
                fields.sources[2] = fields.destination + if uniform { 0 } else { FIRST_VGPR };
                fields.high[2] = fields.high[3];
            }
            Form::AddLiteral => fields.sources[2] = LITERAL,
            Form::MultiplyLiteral => {
                (fields.sources[1], fields.sources[2]) = (LITERAL, fields.sources[1]);
                fields.high.swap(1, 2);
            }
            Form::Plain | Form::LanesBelow(_) => {}
        }
        let mut sources =
            [Source { place: Place::Scalar(Scalar::constant(0)), modifiers: None }; 4];
        for (index, kind) in
            kernel.sources.into_iter().enumerate().take_while(|(_, kind)| *kind != Kind::Absent)
        {
            sources[index] = match (index, kernel.form) {
                (2, Form::LanesBelow(half)) => {
                    Source { place: Place::LanesBelow(half), modifiers: None }
                }
                (3, _) => Source { place: self.place(sgpr::VCC.into(), kind)?, modifiers: None },
                _ => Source {
                    place: self.place(fields.sources[index], kind)?,
                    modifiers: fields.modifiers(index, kind).filter(|_| kind != Kind::Mask),
                },
            };
        }
        let half = kernel.result.is_16_bit().then_some((Slice::half(fields.high[3]), fields.rest));
        let dwords = kernel.result.dwords();
        let has_flags = kernel.flag && !uniform;
        Ok(VectorOp {
            kernel,
            sources,
            destination: if uniform {
                self.scalar_destination(fields.destination, dwords).into()
            } else {
                self.vgpr(fields.destination, dwords)
            },
            part: fields.part.or(half).filter(|(slice, _)| *slice != Slice::WHOLE && dwords == 1),
            flags_to: self.scalar_destination(
                fields.flags_to,
                if has_flags { self.mask_dwords() } else { 0 },
            ),
            flags_to_exec: false,
            scale: fields.scale,
            // Float dot products ignore the bit, and libraries that run on hardware set it.
            clamp: fields.clamp && !matches!(kernel.sources[0], Kind::HalfPair | Kind::BrainPair),
            has_floats: kernel
                .sources
                .iter()
                .chain([&kernel.result])
                .any(|kind| kind.format().is_some()),
        })
    }

    pub(super) fn uniform(&mut self, kernel: Kernel, fields: Fields) -> Decoded {
        if kernel
            .sources
            .iter()
            .zip(fields.sources)
            .any(|(kind, number)| *kind != Kind::Absent && number >= FIRST_VGPR)
        {
            return Err(Refusal::Illegal);
        }
        Ok(Op::Uniform(Box::new(self.bind(kernel, fields, true)?)))
    }

    /// Wraps one or two bound operations, feeding them through DPP if the instruction has it.
    pub(super) fn issue(mut ops: Box<[VectorOp]>, dpp: Option<Dpp>) -> Op {
        let (Some(dpp), Place::Vector(register)) = (dpp, ops[0].sources[0].place) else {
            return Op::Vector(ops);
        };
        ops.iter_mut().for_each(|op| op.sources[0].place = Place::Gathered);
        Op::Permuted(ops, Dpp { register, ..dpp })
    }

    fn single(&mut self, name: &str, kernel: Kernel, mut fields: Fields) -> Decoded {
        let writes_exec = name.starts_with("cmpx");
        if writes_exec && self.generation >= Gfx10 {
            fields.flags_to = sgpr::EXEC.into();
        }
        let op = VectorOp { flags_to_exec: writes_exec, ..self.bind(kernel, fields, false)? };
        Ok(Self::issue(Box::new([op]), fields.dpp))
    }

    /// GFX9 clears the high half after its older 16-bit operations.
    fn rest_after(&self, name: &str, short: bool) -> Rest {
        let multiply_add = name.starts_with("mac_") || name.starts_with("mad");
        let clears = name.contains("legacy") || (short && !multiply_add);
        if self.generation == Gfx9 && clears { Rest::Zero } else { Rest::Keep }
    }

    /// Reads the DPP dword, if source 0 announces one.
    pub(super) fn dpp(&mut self, fields: &mut Fields) -> Decoded<()> {
        let (marker, at) = (fields.sources[0], 32 * u32::from(self.dwords));
        let oldest = if self.dwords > 1 {
            Gfx11
        } else if marker == DPP16 {
            Gfx9
        } else {
            Gfx10
        };
        if !matches!(marker, DPP8 | DPP8_FETCH_INACTIVE | DPP16) || self.generation < oldest {
            return Ok(());
        }
        let mut dpp = Dpp {
            register: 0,
            pattern: Pattern::Eights(self.field(at + 31, at + 8)),
            writable: u64::MAX,
            zero_if_missing: true,
            fetch_inactive: marker == DPP8_FETCH_INACTIVE,
        };
        if marker == DPP16 {
            let control = self.field(at + 16, at + 8) as u16;
            let known = match control {
                0..0x130 => control < 0x100 || control & 15 != 0,
                0x130 | 0x134 | 0x138 | 0x13c | 0x142 | 0x143 => self.generation == Gfx9,
                0x140 | 0x141 => true,
                0x150..0x160 => self.generation > Gfx9 || self.chip.unified_agprs,
                0x160..0x170 => self.generation > Gfx9,
                _ => false,
            };
            if !known {
                return Err(Refusal::NotModelled("a reserved DPP control"));
            }
            let writable = (0..64)
                .filter(|lane| self.bit(at + 28 + lane / 16) && self.bit(at + 24 + lane / 4 % 4));
            dpp.writable = writable.map(|lane| 1 << lane).sum();
            dpp.pattern = Pattern::Rows(control);
            dpp.zero_if_missing = self.bit(at + 19);
            dpp.fetch_inactive = self.generation > Gfx9 && self.bit(at + 18);
            if self.dwords == 1 {
                fields.negate = [self.bit(52), self.bit(54), false];
                fields.absolute = [self.bit(53), self.bit(55), false];
            }
        }
        fields.sources[0] = FIRST_VGPR + self.field(at + 7, at);
        fields.dpp = Some(dpp);
        self.dwords += 1;
        Ok(())
    }

    fn sdwa(&mut self, encoding: Encoding, fields: &mut Fields) {
        self.dwords = 2;
        fields.sources[0] = self.field(39, 32);
        for (index, at) in [48, 56].into_iter().enumerate() {
            fields.sources[index] =
                fields.sources[index] & 255 | if self.bit(at + 7) { 0 } else { FIRST_VGPR };
            let slice = sdwa_slice(self.field(at + 2, at));
            if slice != Slice::WHOLE {
                fields.selects[index] = Select::Slice { slice, signed: self.bit(at + 3) };
            }
            (fields.negate[index], fields.absolute[index]) = (self.bit(at + 4), self.bit(at + 5));
        }
        if encoding != Encoding::Vopc {
            let rest =
                [Rest::Zero, Rest::SignExtend, Rest::Keep, Rest::Keep][self.field(44, 43) as usize];
            fields.part = Some((sdwa_slice(self.field(42, 40)), rest));
            (fields.clamp, fields.scale) = (self.bit(45), self.field(47, 46) as u8);
        } else if self.bit(47) {
            fields.flags_to = self.field(46, 40);
        }
    }

    pub(super) fn short_vector(&mut self, encoding: Encoding, name: &str) -> Decoded {
        let sources = [self.field(8, 0), FIRST_VGPR + self.field(16, 9), sgpr::VCC.into()];
        let mut fields = Fields {
            rest: self.rest_after(name, true),
            ..Fields::new(self.field(24, 17), sources)
        };
        if sources[0] == SDWA && self.generation < Gfx11 {
            self.sdwa(encoding, &mut fields);
        } else {
            self.dpp(&mut fields)?;
        }
        let Some(kernel) = lane_operation(name).filter(|_| !name.starts_with("accvgpr")) else {
            return self.special(name, fields);
        };
        if self.generation >= Gfx11 {
            fields.split_halves(&kernel);
        }
        self.single(name, kernel, fields)
    }

    /// The fields that VOP3 and VOP3P have in the same places.
    pub(super) fn long_fields(&mut self) -> Decoded<Fields> {
        let sources = [self.field(40, 32), self.field(49, 41), self.field(58, 50)];
        let mut fields = Fields {
            clamp: self.bit(15),
            negate: self.three_bits(61),
            ..Fields::new(self.field(7, 0), sources)
        };
        self.dpp(&mut fields)?;
        Ok(fields)
    }

    pub(super) fn long_vector(&mut self, number: u32, name: &str) -> Decoded {
        let mut fields = self.long_fields()?;
        fields.rest = self.rest_after(name, number < FIRST_VOP3_ONLY);
        fields.scale = self.field(60, 59) as u8;
        fields.absolute = self.three_bits(8);
        fields.high = [11, 12, 13, 14].map(|index| self.bit(index));
        if let Some(kernel) = name.strip_prefix("s_").and_then(lane_operation) {
            return self.uniform(kernel, fields);
        }
        let Some(mut kernel) = lane_operation(name) else { return self.special(name, fields) };
        if name.starts_with("bitop3") {
            kernel.immediate =
                (self.field(60, 59) << 6 | self.field(10, 8) << 3 | self.field(63, 61)) as u8;
            (fields.scale, fields.absolute, fields.negate) = (0, [false; 3], [false; 3]);
        } else if kernel.result == Kind::Absent {
            fields.flags_to = fields.destination;
        } else if kernel.flag {
            (fields.flags_to, fields.absolute, fields.high) =
                (self.field(14, 8), [false; 3], [false; 4]);
        }
        self.single(name, kernel, fields)
    }

    pub(super) fn dual(&mut self, second_name: &str) -> Decoded {
        let first_name =
            mnemonic(self.chip, Encoding::Vopd, self.field(25, 22)).ok_or(Refusal::Illegal)?;
        let first_destination = self.field(63, 56);
        let second_destination = self.field(55, 49) << 1 | !first_destination & 1;
        let mut slot = |name: &str, destination, at: u32| {
            let kernel = name
                .split_once("dual_")
                .and_then(|(_, name)| lane_operation(name))
                .ok_or(UNKNOWN)?;
            let sources = [
                self.field(at + 8, at),
                FIRST_VGPR + self.field(at + 16, at + 9),
                sgpr::VCC.into(),
            ];
            self.bind(kernel, Fields::new(destination, sources), false)
        };
        let ops =
            [slot(first_name, first_destination, 0)?, slot(second_name, second_destination, 32)?];
        if self.wave64 {
            Err(Refusal::NotModelled("VOPD in a wave64"))
        } else {
            Ok(Op::Vector(Box::new(ops)))
        }
    }
}
