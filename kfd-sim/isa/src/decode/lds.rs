//! The DS encoding: LDS accesses, and the lane permutations and wave synchronisation that share it.

use super::memory::Shape;
use super::{Decoded, Decoder, Gfx9, Refusal, UNKNOWN};
use crate::instruction::{
    Action, Control, CrossLane, LaneChoice, LanePart, Memory, Op, Reshape, Scalar, Space,
    SyncOperation,
};
use crate::memory::Scope;
use crate::registers::sgpr;
use crate::semantics::atomic;

impl Decoder {
    /// A data or result register, which may be an AGPR.
    fn lds_register(&mut self, low_bit: u32, count: u16) -> u16 {
        self.vector(
            self.field(low_bit + 7, low_bit),
            count,
            self.chip.unified_agprs && self.bit(25),
        )
    }

    fn lds_address(&mut self) -> u16 {
        self.vgpr(self.field(39, 32), 1)
    }

    pub(super) fn lds(&mut self, name: &str) -> Decoded {
        let offset = self.field(15, 0) as u16;
        if let Some(name) = name.strip_prefix("gws_") {
            let (operation, has_value) = match name {
                "init" => (SyncOperation::Init, true),
                "barrier" => (SyncOperation::Barrier, true),
                "sema_v" | "sema_br" => (SyncOperation::Post, name == "sema_br"),
                "sema_p" => (SyncOperation::Take, false),
                _ => (SyncOperation::ReleaseAll, false),
            };
            let value = has_value.then(|| self.lds_register(32, 1));
            return Ok(Op::Control(Control::WaveSync { operation, value, resource: offset as u8 }));
        }
        if self.bit(if self.generation == Gfx9 { 16 } else { 17 }) {
            return Err(Refusal::NotModelled("the global data share"));
        }
        Ok(Op::CrossLane(match name {
            "nop" => return Ok(Op::Nothing),
            "append" | "consume" => CrossLane::Count {
                destination: self.lds_register(56, 1),
                offset,
                up: name == "append",
            },
            "permute_b32" => CrossLane::Scatter {
                destination: self.lds_register(56, 1),
                source: self.lds_register(40, 1),
                address: self.lds_address(),
                offset,
            },
            "swizzle_b32" | "bpermute_b32" | "bpermute_fi_b32" => {
                let (source, from) = match name {
                    "swizzle_b32" => (self.lds_address(), LaneChoice::Swizzle(offset)),
                    _ => (
                        self.lds_register(40, 1),
                        LaneChoice::Addressed { address: self.lds_address(), offset },
                    ),
                };
                let (destination, fetch_inactive) =
                    (self.lds_register(56, 1), name.contains("_fi_"));
                CrossLane::Gather {
                    destination,
                    source,
                    from,
                    fetch_inactive,
                    zero_if_missing: true,
                }
            }
            _ => return self.lds_access(name),
        }))
    }

    fn lds_access(&mut self, name: &str) -> Decoded {
        // Spell the two-address forms of older generations as GFX11 does.
        let name = name.replacen("2st64_", "_2addr_stride64_", 1);
        let name = match name.split_once('_') {
            Some((verb @ ("read2" | "write2" | "wrxchg2"), rest)) => {
                format!("{}_2addr_{rest}", verb.trim_end_matches('2'))
            }
            _ => name,
        };
        let (verb, rest) = name.split_once('_').ok_or(UNKNOWN)?;
        let (rest, reshape) = match rest.split_once("_tr_b") {
            Some((rest, bits)) => {
                let bits = bits.parse().map_err(|_| UNKNOWN)?;
                (rest, Some(Reshape::Transposed { bits, columns: 16, halved: false }))
            }
            None => (rest, None),
        };
        let two = name.contains("2addr");
        let (bytes, actions) = match verb {
            "read" | "load" => {
                let shape = Shape::parse(rest)?;
                let to = self.lds_register(56, shape.dwords() << u8::from(two));
                (shape.bytes, [shape.load(to), shape.load(to + shape.dwords())])
            }
            "write" | "store" => {
                let shape = Shape::parse(rest)?;
                let second = self.lds_register(48, if two { shape.dwords() } else { 0 });
                (
                    shape.bytes,
                    [shape.store(self.lds_register(40, shape.dwords())), shape.store(second)],
                )
            }
            _ => {
                let plain = name.replace("_rtn", "").replace("_2addr", "").replace("_stride64", "");
                let update = atomic::update(&plain).ok_or(UNKNOWN)?;
                let dwords = u16::from(update.bytes / 4);
                let to =
                    name.contains("_rtn").then(|| self.lds_register(56, dwords << u8::from(two)));
                let first = self.lds_register(40, dwords);
                let other =
                    self.lds_register(48, if two || update.takes_second { dwords } else { 0 });
                // `ds_cmpst` has the value to compare with first; `ds_cmpstore` has it second.
                let (data, second) = if verb == "cmpst" { (other, first) } else { (first, other) };
                let also =
                    Action::Atomic { update, data: other, second, to: to.map(|to| to + dwords) };
                (update.bytes, [Action::Atomic { update, data, second, to }, also])
            }
        };
        let unit = i32::from(bytes) * if name.contains("stride64") { 64 } else { 1 };
        let (base, lanes) = if name.contains("addtid") {
            (Scalar::register(sgpr::M0, false), LanePart::Consecutive)
        } else {
            (Scalar::constant(0), LanePart::Offset(self.lds_address()))
        };
        Ok(Op::Memory(Box::new(Memory {
            space: Space::Lds,
            base,
            lanes,
            offset: if two { self.field(7, 0) as i32 * unit } else { self.field(15, 0) as i32 },
            bytes,
            scope: Scope::ComputeUnit,
            action: actions[0],
            second: two.then(|| (self.field(15, 8) as i32 * unit, actions[1])),
            reshape,
        })))
    }
}
