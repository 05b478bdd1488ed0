//! Operand numbers: registers, inline constants and literals.

use std::f64::consts::TAU;

use super::{Decoded, Decoder, Gfx9, Gfx11, Refusal};
use crate::instruction::{Place, Scalar};
use crate::memory::{LDS_APERTURE, SCRATCH_APERTURE};
use crate::registers::{FIRST_AGPR, Span, sgpr};
use crate::semantics::float::{Float, Half};
use crate::semantics::kernel::{Kind, Value};

pub(super) const LITERAL: u32 = 255;
pub(super) const FIRST_VGPR: u32 = 256;

/// The constants from operand 240 on. Hardware's double for 1/(2 pi) is cut off, not rounded.
const FLOATS: [f64; 9] =
    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits((1.0 / TAU).to_bits() - 1)];

impl Decoder {
    /// The place in the scalar file of operand `number`, or `None` for the null register.
    fn scalar_register(&mut self, number: u32, dwords: u16) -> Option<u8> {
        let register = match number {
            124 | 125 if (number == 124) == (self.generation >= Gfx11) => {
                self.undefined_register |= self.generation == Gfx9;
                return None;
            }
            124 | 125 => sgpr::M0,
            _ => number as u8,
        };
        let general = if self.generation == Gfx9 { sgpr::FLAT_SCRATCH } else { sgpr::VCC };
        let end = u16::from(register) + dwords;
        let room = match register {
            _ if register < general => general,
            sgpr::TTMP..sgpr::M0 => sgpr::M0,
            sgpr::M0 => sgpr::M0 + 1,
            _ => register + 2,
        };
        self.undefined_register |=
            end > room.into() || u16::from(register) % dwords.next_power_of_two().min(4) != 0;
        if register < general {
            self.footprint.sgprs = self.footprint.sgprs.max(end);
        }
        self.named.push(Span::scalar(register, dwords));
        Some(register)
    }

    /// A seven-bit destination.
    pub(super) fn scalar_destination(&mut self, number: u32, dwords: u16) -> u8 {
        if dwords == 0 { None } else { self.scalar_register(number & 127, dwords) }
            .unwrap_or(sgpr::SINK)
    }

    /// A seven-bit source that can only be registers.
    pub(super) fn scalar_registers(&mut self, number: u32, dwords: u16) -> u8 {
        self.scalar_register(number & 127, dwords).unwrap_or(sgpr::ZERO)
    }

    pub(super) fn mask_dwords(&self) -> u16 {
        1 + u16::from(self.wave64)
    }

    fn literal(&mut self) -> Decoded<u32> {
        // GFX9 has literals only in its one-dword encodings.
        if self.dwords >= if self.generation == Gfx9 { 2 } else { 3 } {
            return Err(Refusal::Illegal);
        }
        self.has_literal = true;
        Ok((self.bits >> (32 * self.dwords)) as u32)
    }

    pub(super) fn scalar(&mut self, number: u32, kind: Kind) -> Decoded<Scalar> {
        let wide = kind.is_64_bit() || (kind == Kind::Mask && self.wave64);
        let constant = match number {
            _ if kind == Kind::Absent => 0,
            0..128 => {
                return Ok(Scalar::register(
                    self.scalar_registers(number, 1 + u16::from(wide)),
                    wide,
                ));
            }
            128..=192 => u64::from(number - 128),
            193..=208 => u64::from(number - 192).wrapping_neg(),
            235 => LDS_APERTURE,
            236 => LDS_APERTURE | 0xffff_ffff,
            237 => SCRATCH_APERTURE,
            238 => SCRATCH_APERTURE | 0xffff_ffff,
            240..=248 => {
                let value = FLOATS[number as usize - 240];
                match kind {
                    _ if wide => value.bits(),
                    Kind::Half | Kind::HalfBits | Kind::HalfPair => Half::nearest(value).bits(),
                    Kind::BrainPair => (value as f32).bits() >> 16,
                    _ => (value as f32).bits(),
                }
            }
            239 | 251 | 252 | 254 => {
                return Err(Refusal::NotModelled("POPS, VCCZ, EXECZ or LDS_DIRECT as a source"));
            }
            253 => return Ok(Scalar::register(sgpr::SCC, false)),
            LITERAL => match (self.literal()?, kind) {
                (literal, Kind::Double | Kind::DoubleBits) => u64::from(literal) << 32,
                (literal, Kind::Int64) => literal as i32 as u64,
                (literal, _) => literal.into(),
            },
            _ => return Err(Refusal::Illegal),
        };
        Ok(Scalar::constant(if wide { constant } else { constant & 0xffff_ffff }))
    }

    /// `count` registers from the eight-bit `number` on.
    pub(super) fn vector(&mut self, number: u32, count: u16, accumulator: bool) -> u16 {
        let first = (number & 255) as u16 + if accumulator { FIRST_AGPR } else { 0 };
        if count > 0 {
            self.undefined_register |= first % FIRST_AGPR + count > FIRST_AGPR;
            self.footprint.cover(first, count);
            self.named.push(Span::vector(first, count));
        }
        first
    }

    pub(super) fn vgpr(&mut self, number: u32, count: u16) -> u16 {
        self.vector(number, count, false)
    }

    /// A nine-bit source.
    pub(super) fn place(&mut self, number: u32, kind: Kind) -> Decoded<Place> {
        if number >= FIRST_VGPR && kind != Kind::Mask {
            Ok(Place::Vector(self.vgpr(number, kind.dwords())))
        } else {
            self.scalar(number, kind).map(Place::Scalar)
        }
    }

    /// A nine-bit source that must be a VGPR.
    pub(super) fn vgpr_source(&mut self, number: u32) -> Decoded<u16> {
        if number >= FIRST_VGPR {
            Ok(self.vgpr(number, 1))
        } else {
            Err(Refusal::NotModelled("a scalar source or DPP here"))
        }
    }
}
