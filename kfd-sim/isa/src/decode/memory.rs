//! The memory encodings: SMEM, FLAT, GLOBAL, SCRATCH, MUBUF and MTBUF, and their GFX12 successors.

use super::{Decoded, Decoder, Gfx9, Gfx10, Gfx11, Gfx12, Refusal, UNKNOWN};
use crate::instruction::{
    Action, Control, LanePart, Memory, Op, Scalar, ScalarAction, ScalarMemory, Slice, Space,
};
use crate::memory::CacheControl::{
    InvalidateL2, InvalidateScalar, InvalidateVector, WriteBackL2, WriteBackScalar,
};
use crate::memory::Scope;
use crate::opcodes::Encoding;
use crate::semantics::atomic;
use crate::semantics::kernel::Kind::Int32;

/// What a load's or store's mnemonic says about its data.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) bytes: u8,
    pub(super) signed: bool,
    half: Option<Slice>,
}

impl Shape {
    /// Reads words such as `d16_hi_u8` or `sbyte_d16`, in any order.
    pub(super) fn parse(words: &str) -> Decoded<Self> {
        let mut shape = Self { bytes: 0, signed: false, half: None };
        for word in words.split('_') {
            shape.signed |= matches!(word, "i8" | "sbyte" | "i16" | "sshort");
            match word {
                "u8" | "i8" | "b8" | "byte" | "ubyte" | "sbyte" => shape.bytes = 1,
                "u16" | "i16" | "b16" | "short" | "ushort" | "sshort" => shape.bytes = 2,
                "b32" | "dword" => shape.bytes = 4,
                "b64" | "dwordx2" => shape.bytes = 8,
                "b96" | "dwordx3" => shape.bytes = 12,
                "b128" | "dwordx4" => shape.bytes = 16,
                "b256" | "dwordx8" => shape.bytes = 32,
                "b512" | "dwordx16" => shape.bytes = 64,
                "d16" | "hi" => shape.half = Some(Slice::half(word == "hi")),
                "addtid" | "lds" | "2addr" | "stride64" => {}
                _ => return Err(UNKNOWN),
            }
        }
        Ok(shape)
    }

    pub(super) fn dwords(self) -> u16 {
        self.bytes.div_ceil(4).into()
    }

    pub(super) fn load(self, to: u16) -> Action {
        Action::Load { to, signed: self.signed, half: self.half }
    }

    pub(super) fn store(self, from: u16) -> Action {
        Action::Store { from, shift: self.half.map_or(0, |half| half.shift) }
    }
}

/// The fields that say what to do with an address.
pub(super) struct DataFields {
    pub(super) loaded: u32,
    pub(super) stored: u32,
    pub(super) in_agprs: bool,
    pub(super) to_lds: bool,
    /// GLC or SC0, and SC1. GFX12 has its own fields in fixed places.
    policy: (bool, bool),
}

fn scope_field(bits: u32) -> Scope {
    [Scope::ComputeUnit, Scope::Device, Scope::Device, Scope::System][bits as usize]
}

impl Decoder {
    fn scope(&self, (first, second): (bool, bool), atomic: bool) -> Scope {
        let scope = match (self.generation, self.chip.scope_bits) {
            (Gfx12, _) => scope_field(self.field(51, 50)),
            (_, true) if second && (first || atomic) => Scope::System,
            (_, true) if second => Scope::Device,
            (_, false) if first => Scope::Device,
            _ => Scope::ComputeUnit,
        };
        if atomic { scope.max(Scope::Device) } else { scope }
    }

    fn cache_control(&self, name: &str, policy: (bool, bool)) -> Option<Op> {
        let system = self.scope(policy, false) == Scope::System;
        Some(Op::Cache(match name {
            "inv" if system => &[InvalidateVector, InvalidateL2],
            "wbinv" if system => &[WriteBackL2, InvalidateVector, InvalidateL2],
            "inv" | "wbinv" | "gl0_inv" | "gl1_inv" | "wbinvl1" | "wbinvl1_vol" => {
                &[InvalidateVector]
            }
            "invl2" => &[InvalidateL2],
            "wbl2" => &[WriteBackL2],
            "wb" if system => &[WriteBackL2],
            "wb" => &[],
            _ => return None,
        }))
    }

    fn access(
        &mut self,
        name: &str,
        address: (Space, Scalar, LanePart, i32),
        data: &DataFields,
    ) -> Decoded {
        let (verb, rest) = name.split_once('_').ok_or(UNKNOWN)?;
        let (bytes, action, reshape) = if verb == "atomic" {
            let update = atomic::update(rest).ok_or(UNKNOWN)?;
            let dwords = u16::from(update.bytes / 4);
            let first =
                self.vector(data.stored, dwords << u8::from(update.takes_second), data.in_agprs);
            let returns = if self.generation == Gfx12 { self.bit(52) } else { data.policy.0 };
            let to = returns.then(|| self.vector(data.loaded, dwords, data.in_agprs));
            (update.bytes, Action::Atomic { update, data: first, second: first + dwords, to }, None)
        } else if let Some((bytes, action, reshape)) = self.reshaped(verb, rest, data)? {
            (bytes, action, Some(reshape))
        } else {
            let shape = Shape::parse(rest)?;
            let action = match (verb, data.to_lds || rest.contains("lds")) {
                ("load", true) => Action::LoadToLds,
                ("load", false) => {
                    shape.load(self.vector(data.loaded, shape.dwords(), data.in_agprs))
                }
                ("store", false) => {
                    shape.store(self.vector(data.stored, shape.dwords(), data.in_agprs))
                }
                _ => return Err(UNKNOWN),
            };
            (shape.bytes, action, None)
        };
        let ((space, base, lanes, offset), scope) =
            (address, self.scope(data.policy, verb == "atomic"));
        Ok(Op::Memory(Box::new(Memory {
            space,
            base,
            lanes,
            offset,
            bytes,
            scope,
            action,
            second: None,
            reshape,
        })))
    }

    pub(super) fn flat(&mut self, encoding: Encoding, name: &str) -> Decoded {
        let (address, scalar, loaded, stored) = match self.generation {
            Gfx12 => (self.field(71, 64), self.field(6, 0), self.field(39, 32), self.field(62, 55)),
            _ => (self.field(39, 32), self.field(54, 48), self.field(63, 56), self.field(47, 40)),
        };
        let data = DataFields {
            loaded,
            stored,
            in_agprs: self.chip.unified_agprs && self.bit(55),
            to_lds: self.generation < Gfx11 && !self.chip.architected_scratch && self.bit(13),
            policy: (self.bit(if self.generation == Gfx11 { 14 } else { 16 }), self.bit(25)),
        };
        if let Some(op) = self.cache_control(name, data.policy) {
            return Ok(op);
        }
        let offset = match (self.generation, encoding) {
            (Gfx12, _) => self.signed_field(95, 72),
            (Gfx10, Encoding::Flat) => self.field(10, 0) as i32,
            (Gfx10, _) => self.signed_field(11, 0),
            (_, Encoding::Flat) => self.field(11, 0) as i32,
            _ => self.signed_field(12, 0),
        };
        let off = [127, 125, 124, 124][self.generation as usize];
        let has_base = encoding != Encoding::Flat && scalar != off && scalar != 127;
        let wide = encoding == Encoding::Global;
        let base = if has_base {
            Scalar::register(self.scalar_registers(scalar, 1 + u16::from(wide)), wide)
        } else {
            Scalar::constant(0)
        };
        let scratch_has_vgpr = match self.generation {
            _ if !self.chip.architected_scratch => scalar == off,
            Gfx11 => self.bit(55),
            Gfx12 => self.bit(49),
            Gfx9 | Gfx10 => self.bit(13),
        };
        let (space, lanes) = match encoding {
            Encoding::Scratch if scratch_has_vgpr => {
                (Space::Scratch, LanePart::Offset(self.vgpr(address, 1)))
            }
            Encoding::Scratch => (Space::Scratch, LanePart::None),
            Encoding::Global if name.contains("addtid") => (Space::Global, LanePart::Consecutive),
            Encoding::Global if has_base => {
                (Space::Global, LanePart::Offset(self.vgpr(address, 1)))
            }
            Encoding::Global => (Space::Global, LanePart::Pointer(self.vgpr(address, 2))),
            _ => (Space::Flat, LanePart::Pointer(self.vgpr(address, 2))),
        };
        self.access(name, (space, base, lanes, offset), &data)
    }

    pub(super) fn buffer(&mut self, encoding: Encoding, name: &str) -> Decoded {
        let (address, register, descriptor, scalar, offset) = match self.generation {
            Gfx12 => (
                self.field(71, 64),
                self.field(39, 32),
                self.field(47, 41),
                self.field(6, 0),
                self.field(94, 72),
            ),
            _ => (
                self.field(39, 32),
                self.field(47, 40),
                self.field(52, 48) * 4,
                self.field(63, 56),
                self.field(11, 0),
            ),
        };
        let [has_offset, has_index, reports_failure] = match self.generation {
            Gfx9 | Gfx10 => [12, 13, 55],
            Gfx11 => [54, 55, 53],
            Gfx12 => [62, 63, 22],
        }
        .map(|index| self.bit(index));
        let typed = encoding == Encoding::TypedBuffer;
        let data = DataFields {
            loaded: register,
            stored: register,
            in_agprs: self.chip.unified_agprs && reports_failure,
            to_lds: self.generation < Gfx11 && !typed && self.bit(16),
            policy: (self.bit(14), self.bit(if typed { 53 } else { 15 })),
        };
        if let Some(op) = self.cache_control(name, data.policy) {
            return Ok(op);
        }
        if reports_failure && !data.in_agprs {
            return Err(Refusal::NotModelled("the TFE bit"));
        }
        let first = self.vgpr(address, u16::from(has_index) + u16::from(has_offset));
        let lanes = if has_offset {
            LanePart::Offset(first + u16::from(has_index))
        } else {
            LanePart::None
        };
        let space = Space::Buffer {
            descriptor: self.scalar_registers(descriptor, 4),
            index: has_index.then_some(first),
        };
        let base = self.scalar(scalar, Int32)?;
        self.access(name, (space, base, lanes, offset as i32), &data)
    }

    pub(super) fn scalar_memory(&mut self, name: &str) -> Decoded {
        let data = self.field(12, 6);
        match name {
            "dcache_inv" | "dcache_inv_vol" => return Ok(Op::Cache(&[InvalidateScalar])),
            "dcache_wb" | "dcache_wb_vol" => return Ok(Op::Cache(&[WriteBackScalar])),
            "gl1_inv" => return Ok(Op::Cache(&[InvalidateVector])),
            "memtime" | "memrealtime" => {
                return Ok(Op::Control(Control::ReadClock(self.scalar_destination(data, 2))));
            }
            "get_waveid_in_workgroup" => {
                return Ok(Op::Control(Control::WaveInGroup(self.scalar_destination(data, 1))));
            }
            _ if name.contains("prefetch") || name.starts_with("atc_probe") => {
                return Ok(Op::Nothing);
            }
            _ => {}
        }
        let buffer = name.starts_with("buffer_");
        let (verb, rest) = name.trim_start_matches("buffer_").split_once('_').ok_or(UNKNOWN)?;
        let coherent = self.bit(if self.generation == Gfx11 { 14 } else { 16 });
        let (bytes, action, data) = match verb {
            "load" => {
                let shape = Shape::parse(rest)?;
                (
                    shape.bytes,
                    ScalarAction::Load { signed: shape.signed },
                    self.scalar_destination(data, shape.dwords()),
                )
            }
            "store" => {
                let shape = Shape::parse(rest)?;
                (shape.bytes, ScalarAction::Store, self.scalar_registers(data, shape.dwords()))
            }
            "atomic" => {
                let update = atomic::update(rest).ok_or(UNKNOWN)?;
                let dwords = u16::from(update.bytes / 4) << u8::from(update.takes_second);
                (
                    update.bytes,
                    ScalarAction::Atomic { update, returns: coherent },
                    self.scalar_destination(data, dwords),
                )
            }
            _ => return Err(UNKNOWN),
        };
        let immediate = self.signed_field(if self.generation == Gfx12 { 55 } else { 52 }, 32);
        let (register, offset) = match (self.generation, self.bit(17), self.bit(14)) {
            (Gfx9, true, false) => (None, immediate),
            (Gfx9, false, false) => (Some(self.field(38, 32)), 0),
            (Gfx9, false, true) => (Some(self.field(63, 57)), 0),
            _ => (Some(self.field(63, 57)), immediate),
        };
        let scope = match self.generation {
            Gfx12 => scope_field(self.field(22, 21)),
            _ if coherent || verb == "atomic" => Scope::Device,
            _ => Scope::ComputeUnit,
        };
        Ok(Op::ScalarMemory(Box::new(ScalarMemory {
            base: self.scalar_registers(self.field(5, 0) * 2, if buffer { 4 } else { 2 }),
            buffer,
            register_offset: register
                .map_or(Ok(Scalar::constant(0)), |number| self.scalar(number, Int32))?,
            offset,
            data,
            bytes,
            scope,
            action,
        })))
    }
}
