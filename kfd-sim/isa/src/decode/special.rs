//! Vector instructions that are not one operation within each lane.

use super::operand::FIRST_VGPR;
use super::scalar::relative;
use super::vector::Fields;
use super::{Decoded, Decoder, Refusal, UNKNOWN};
use crate::instruction::{Control, CrossLane, LaneChoice, Op, Place};
use crate::semantics::kernel::Kind::Int32;
use crate::semantics::{integer, lane_operation};

impl Decoder {
    pub(super) fn special(&mut self, name: &str, fields: Fields) -> Decoded {
        let Fields { destination, sources: [first, second, third], .. } = fields;
        let stem = name.trim_end_matches("_b32");
        match stem {
            "nop" | "pipeflush" => return Ok(Op::Nothing),
            "illegal" => return Err(Refusal::Illegal),
            "clrexcp" => return Ok(Op::Control(Control::ClearExceptions)),
            "pk_fmac_f16" => {
                return self.both_halves("fmac_f16", fields, Fields { high: [true; 4], ..fields });
            }
            "accvgpr_mov" => return self.accumulator_move(fields, true, true),
            "swap" | "swap_b16" => return self.swap(stem == "swap_b16", fields),
            "mqsad_u32_u8" => return self.masked_distances(fields),
            _ if name.starts_with("cvt_") => return self.conversion(name, fields),
            _ => {}
        }
        let opposite = stem.starts_with("permlanex");
        let op = match stem {
            "readfirstlane" | "readlane" => CrossLane::Read {
                destination: self.scalar_destination(destination, 1),
                source: self.vgpr_source(first)?,
                lane: if stem == "readlane" { Some(self.scalar(second, Int32)?) } else { None },
            },
            "writelane" => CrossLane::Write {
                destination: self.vgpr(destination, 1),
                value: self.scalar(first, Int32)?,
                lane: self.scalar(second, Int32)?,
            },
            "permlane16" | "permlanex16" => {
                let selectors = [self.scalar(second, Int32)?, self.scalar(third, Int32)?];
                self.permute_lanes(&fields, LaneChoice::Nibbles { selectors, opposite })?
            }
            "permlane16_var" | "permlanex16_var" => {
                let selector = self.vgpr_source(second)?;
                self.permute_lanes(&fields, LaneChoice::PerLane { selector, opposite })?
            }
            "permlane64" => {
                let op = self
                    .permute_lanes(&Fields { high: [true; 4], ..fields }, LaneChoice::OtherHalf)?;
                if self.wave64 { op } else { return Ok(Op::Nothing) }
            }
            "permlane16_swap" | "permlane32_swap" => CrossLane::SwapGroups {
                registers: [self.vgpr(destination, 1), self.vgpr_source(first)?],
                lanes: if stem.contains("16") { 16 } else { 32 },
            },
            _ => CrossLane::MoveRelative {
                offsets: relative(stem).ok_or(UNKNOWN)?,
                destination: self.vgpr(destination, 1),
                source: self.place(first, Int32)?,
                swap: stem == "swaprel",
            },
        };
        if fields.dpp.is_some() || fields.part.is_some() {
            return Err(Refusal::NotModelled("DPP or SDWA on this instruction"));
        }
        Ok(Op::CrossLane(op))
    }

    /// The first two `op_sel` bits of `v_permlane16` are DPP's fetch-inactive and bound-control bits.
    fn permute_lanes(&mut self, fields: &Fields, from: LaneChoice) -> Decoded<CrossLane> {
        let (destination, source) =
            (self.vgpr(fields.destination, 1), self.vgpr_source(fields.sources[0])?);
        Ok(CrossLane::Gather {
            destination,
            source,
            from,
            fetch_inactive: fields.high[0],
            zero_if_missing: fields.high[1],
        })
    }

    /// The sums fill four registers, so this is two operations on pairs.
    fn masked_distances(&mut self, low: Fields) -> Decoded {
        let mut high = Fields { destination: low.destination + 2, ..low };
        high.sources[2] = match low.sources[2] {
            number @ (0..126 | FIRST_VGPR..) => number + 2,
            // A constant is extended: to -1 if a negative integer, else to 0.
            193..=208 => 193,
            _ => 128,
        };
        Ok(Op::Vector(Box::new([
            self.bind(integer::masked_distances(0), low, false)?,
            self.bind(integer::masked_distances(2), high, false)?,
        ])))
    }

    fn swap(&mut self, halves: bool, mut there: Fields) -> Decoded {
        let kernel = lane_operation(if halves { "mov_b16" } else { "mov_b32" }).ok_or(UNKNOWN)?;
        there.split_halves(&kernel);
        let source = self.vgpr_source(there.sources[0])?;
        let mut back = Fields::new(source.into(), [FIRST_VGPR + there.destination; 3]);
        (back.high[0], back.high[3]) = (there.high[3], there.high[0]);
        Ok(Op::Vector(Box::new([
            self.bind(kernel, there, false)?,
            self.bind(kernel, back, false)?,
        ])))
    }

    pub(super) fn accumulator_move(
        &mut self,
        fields: Fields,
        from_agpr: bool,
        to_agpr: bool,
    ) -> Decoded {
        let mut op = self.bind(
            lane_operation("mov_b32").ok_or(UNKNOWN)?,
            Fields::new(0, fields.sources),
            false,
        )?;
        // `bind` took every vector register for a VGPR.
        self.footprint.vgprs = 0;
        op.destination = self.vector(fields.destination, 1, to_agpr);
        if let Place::Vector(source) = &mut op.sources[0].place {
            *source = self.vector((*source).into(), 1, from_agpr);
        }
        Ok(Op::Vector(Box::new([op])))
    }
}
