//! The scalar ALU and control encodings: SOP1, SOP2, SOPC, SOPK and SOPP.

use super::operand::LITERAL;
use super::vector::Fields;
use super::{Decoded, Decoder, Gfx11, Refusal, UNKNOWN};
use crate::instruction::{Condition, Control, HardwareField, Op, Relative, Scalar, ScalarOp};
use crate::registers::sgpr;
use crate::semantics::kernel::Kind::{Int32, Uint64};
use crate::semantics::{lane_operation, scalar};

/// The workgroup's own barrier, as GFX12 names it.
const GROUP_BARRIER: u32 = 193;

impl Decoder {
    pub(super) fn scalar_alu(
        &mut self,
        name: &str,
        destination: u32,
        sources: [u32; 2],
    ) -> Decoded {
        let Some(operation) = scalar::operation(name) else {
            let high = name == "cvt_hi_f32_f16";
            let kernel = lane_operation(if high { "cvt_f32_f16" } else { name }).ok_or(UNKNOWN)?;
            let mut fields = Fields::new(destination, [sources[0], sources[1], 0]);
            fields.high[0] = high;
            return self.uniform(kernel, fields);
        };
        let sources = [
            self.scalar(sources[0], operation.sources[0])?,
            self.scalar(sources[1], operation.sources[1])?,
        ];
        let destination = self.scalar_destination(destination, operation.result.dwords());
        Ok(Op::Scalar(ScalarOp {
            apply: operation.apply,
            sources,
            destination,
            wide: operation.result.is_64_bit(),
        }))
    }

    fn scalar_with(&mut self, name: &str, destination: u32, sources: [Scalar; 2]) -> Decoded {
        let operation = scalar::operation(name).ok_or(UNKNOWN)?;
        let destination = self.scalar_destination(destination, operation.result.dwords());
        Ok(Op::Scalar(ScalarOp {
            apply: operation.apply,
            sources,
            destination,
            wide: operation.result.is_64_bit(),
        }))
    }

    pub(super) fn sop1(&mut self, name: &str) -> Decoded {
        let (destination, source) = (self.field(22, 16), self.field(7, 0));
        let wide = name.ends_with("64");
        let word = if wide { Uint64 } else { Int32 };
        let stem = name.trim_end_matches("_b32").trim_end_matches("_b64");
        if let Some((logic, form @ ("saveexec" | "wrexec"))) = stem.rsplit_once('_') {
            let apply = scalar::logic(logic, wide).ok_or(UNKNOWN)?;
            let sources = [self.scalar(source, word)?, Scalar::register(sgpr::EXEC, wide)];
            let destination = self.scalar_destination(destination, word.dwords());
            return Ok(Op::ScalarExec {
                op: ScalarOp { apply, sources, destination, wide },
                save: form == "saveexec",
            });
        }
        Ok(Op::Control(match stem {
            "getpc" => {
                return self.scalar_with(
                    "mov_b64",
                    destination,
                    [Scalar::constant(self.pc.wrapping_add(4)); 2],
                );
            }
            "setpc" => {
                return Ok(Op::Jump { target: self.scalar(source, word)?, link: sgpr::SINK });
            }
            "swappc" => {
                return Ok(Op::Jump {
                    target: self.scalar(source, word)?,
                    link: self.scalar_destination(destination, 2),
                });
            }
            "rfe" => Control::ReturnFromTrap(self.scalar(source, word)?),
            "sendmsg_rtn" => Control::Message {
                id: source as u8,
                destination: self.scalar_destination(destination, word.dwords()),
                wide,
            },
            "sleep_var" => self.scalar(source, word).map(|_| Control::Sleep)?,
            "barrier_signal" | "barrier_signal_isfirst" if source == GROUP_BARRIER => {
                Control::Barrier {
                    signal: true,
                    wait: false,
                    report_first: stem.ends_with("first"),
                }
            }
            "get_barrier_state" if source == GROUP_BARRIER => {
                Control::BarrierState(self.scalar_destination(destination, 1))
            }
            "barrier_signal" | "barrier_signal_isfirst" | "get_barrier_state" => {
                return Err(Refusal::NotModelled("named barriers"));
            }
            "set_gpr_idx_idx" => Control::Indexing {
                enable: None,
                index: Some(self.scalar(source, word)?),
                operands: None,
            },
            _ => match relative(stem) {
                Some(offsets) => Control::MoveRelative {
                    source: Scalar { wide, ..self.scalar(source, word)? },
                    destination: self.scalar_destination(destination, word.dwords()),
                    offsets,
                },
                None => return self.scalar_alu(name, destination, [source, 0]),
            },
        }))
    }

    pub(super) fn sopc(&mut self, name: &str) -> Decoded {
        let sources = [self.field(7, 0), self.field(15, 8)];
        if name == "set_gpr_idx_on" {
            let (index, operands) = (Some(self.scalar(sources[0], Int32)?), Some(sources[1] as u8));
            return Ok(Op::Control(Control::Indexing { enable: Some(true), index, operands }));
        }
        self.scalar_alu(name, 0, sources)
    }

    fn branch_target(&self) -> u64 {
        self.pc.wrapping_add_signed(4 + 4 * i64::from(self.signed_field(15, 0)))
    }

    pub(super) fn sopk(&mut self, name: &str) -> Decoded {
        let number = self.field(22, 16);
        let immediate =
            if name.ends_with("u32") { self.field(15, 0) } else { self.signed_field(15, 0) as u32 };
        let immediate = Scalar::constant(immediate.into());
        let field = HardwareField {
            id: self.field(5, 0) as u8,
            shift: self.field(10, 6) as u8,
            bits: self.field(15, 11) as u8 + 1,
        };
        Ok(match name {
            "getreg_b32" => {
                Op::Control(Control::GetRegister(field, self.scalar_destination(number, 1)))
            }
            "setreg_b32" => Op::Control(Control::SetRegister(field, self.scalar(number, Int32)?)),
            "setreg_imm32_b32" => {
                Op::Control(Control::SetRegister(field, self.scalar(LITERAL, Int32)?))
            }
            "call_b64" => Op::Jump {
                target: Scalar::constant(self.branch_target()),
                link: self.scalar_destination(number, 2),
            },
            "movk_i32" => self.scalar_with("mov_b32", number, [immediate; 2])?,
            "cmovk_i32" => self.scalar_with("cmov_b32", number, [immediate; 2])?,
            _ if name == "version" || name.starts_with("waitcnt") => Op::Nothing,
            _ => {
                let register = self.scalar(number, Int32)?;
                self.scalar_with(&name.replacen("k_", "_", 1), number, [register, immediate])?
            }
        })
    }

    pub(super) fn sopp(&mut self, name: &str) -> Decoded {
        let immediate = self.field(15, 0);
        let branch = |condition| Ok(Op::Branch { condition, target: self.branch_target() });
        let set_mode = |shift| {
            Control::SetRegister(
                HardwareField { id: 1, shift, bits: 4 },
                Scalar::constant(immediate.into()),
            )
        };
        Ok(Op::Control(match name {
            "branch" => return branch(Condition::Always),
            "cbranch_scc0" | "cbranch_scc1" => return branch(Condition::Scc(name.ends_with('1'))),
            "cbranch_vccz" | "cbranch_vccnz" => {
                return branch(Condition::VccZero(!name.ends_with("nz")));
            }
            "cbranch_execz" | "cbranch_execnz" => {
                return branch(Condition::ExecZero(!name.ends_with("nz")));
            }
            "endpgm" | "endpgm_saved" | "endpgm_ordered_ps_done" => Control::End,
            "code_end" => return Err(Refusal::Illegal),
            "barrier" => Control::Barrier { signal: true, wait: true, report_first: false },
            "barrier_wait" if immediate == 0xffff => {
                Control::Barrier { signal: false, wait: true, report_first: false }
            }
            "barrier_wait" => return Err(Refusal::NotModelled("named barriers")),
            "sleep" => Control::Sleep,
            "sethalt" => Control::Halt(immediate as u8),
            "trap" => Control::Trap(immediate as u8),
            "sendmsg" => {
                let id =
                    if self.generation >= Gfx11 { immediate as u8 } else { immediate as u8 & 15 };
                Control::Message { id, destination: sgpr::SINK, wide: false }
            }
            "icache_inv" => Control::InvalidateInstructions,
            "round_mode" => set_mode(0),
            "denorm_mode" => set_mode(4),
            "set_gpr_idx_off" => {
                Control::Indexing { enable: Some(false), index: None, operands: None }
            }
            "set_gpr_idx_mode" => {
                Control::Indexing { enable: None, index: None, operands: Some(immediate as u8) }
            }
            "nop"
            | "clause"
            | "delay_alu"
            | "setprio"
            | "wakeup"
            | "incperflevel"
            | "decperflevel"
            | "ttracedata"
            | "ttracedata_imm"
            | "inst_prefetch"
            | "set_inst_prefetch_distance" => return Ok(Op::Nothing),
            // With no debugger, the branches that test for one are never taken.
            _ if name.starts_with("wait") || name.starts_with("cbranch_cdbg") => {
                return Ok(Op::Nothing);
            }
            _ => return Err(UNKNOWN),
        }))
    }
}

/// Which operands of the relative move `stem` are offset.
pub(super) fn relative(stem: &str) -> Option<Relative> {
    Some(match stem {
        "movrels" => Relative::Source,
        "movreld" => Relative::Destination,
        "movrelsd" => Relative::Both,
        "movrelsd_2" | "swaprel" => Relative::Split,
        _ => return None,
    })
}
