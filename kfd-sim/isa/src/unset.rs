//! Finds kernels that rely on a register which their dispatch did not set up.
//!
//! Compilers read undefined registers on purpose, so a read is no evidence. Instead the unset value is
//! followed through moves and index arithmetic, and reported when it becomes an address, a stored
//! word or, once scaled, a bound check. Every wave starts alike, so one wave's first steps suffice.

use crate::chip::Generation::Gfx12;
use crate::dispatch::Dispatch;
use crate::instruction::{
    Action, Control, CrossLane, Instruction, LanePart, Memory, Op, Place, Scalar, ScalarAction,
    Space, VectorOp,
};
use crate::registers::sgpr;
use crate::report::Hazard;
use crate::semantics::kernel::Kind;

/// How many instructions are followed.
const STEPS: u32 = 400;
/// A dispatch can fill 16 user and 5 system SGPRs.
const DISPATCH_SGPRS: u8 = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Register {
    Scalar(u8),
    Vector(u16),
}

/// A value that stems from an unset register.
#[derive(Clone, Copy, Debug)]
struct Taint {
    origin: Register,
    /// It has been multiplied, as a workgroup id is.
    scaled: bool,
}

#[derive(Debug)]
pub(crate) struct UnsetRegisters {
    tainted: Vec<(Register, Taint)>,
    steps_left: u32,
}

/// Whether the operation `name` passes on a taint, and if so whether it scales it.
fn index_arithmetic(name: &str) -> Option<bool> {
    let stem = name.trim_start_matches("v_dual").split('_').nth(1)?;
    match stem {
        _ if name.contains("_f") => None,
        "mul" | "mulk" | "mad" => Some(true),
        "lshl" | "lshlrev" => {
            Some(name.contains("_or_") || name.contains("_add_") || name.starts_with("s_lshl_b32"))
        }
        "mov" | "add" | "addc" | "addk" | "add3" | "sub" => Some(false),
        // GFX12's y and z workgroup ids are unpacked like this.
        "and" | "lshr"
            if name.starts_with("s_") && name.ends_with("32") && !name.contains("not") =>
        {
            Some(false)
        }
        _ => None,
    }
}

impl UnsetRegisters {
    pub(crate) fn of(dispatch: &Dispatch) -> Self {
        let (registers, chip) = (&dispatch.registers, dispatch.chip);
        let user = registers.user_sgprs() as u8;
        let set = user + dispatch.system_sgprs([0; 3], 0, 0).count() as u8;
        let unwritten =
            (0..user).filter(|&register| registers.user_data[usize::from(register)].is_none());
        let group_yz = chip.generation == Gfx12
            && !registers.wants_group_id(1)
            && !registers.wants_group_id(2);
        let sgprs = unwritten
            .chain(set..DISPATCH_SGPRS)
            .chain(group_yz.then_some(sgpr::TTMP + 7))
            .map(Register::Scalar);
        let vgprs = (registers.thread_id_count() as u16..3)
            .filter(|_| !chip.packed_thread_ids)
            .map(Register::Vector);
        let tainted =
            sgprs.chain(vgprs).map(|origin| (origin, Taint { origin, scaled: false })).collect();
        Self { tainted, steps_left: STEPS }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.steps_left == 0 || self.tainted.is_empty()
    }

    fn taint(&self, register: Register) -> Option<Taint> {
        self.tainted.iter().find(|(known, _)| *known == register).map(|&(_, taint)| taint)
    }

    fn sgprs(&self, first: u8, count: u8) -> Option<Taint> {
        (0..count).find_map(|index| self.taint(Register::Scalar(first.wrapping_add(index))))
    }

    fn scalar(&self, scalar: Scalar) -> Option<Taint> {
        self.sgprs(scalar.register, 1 + u8::from(scalar.wide))
    }

    fn set(&mut self, register: Register, taint: Option<Taint>) {
        self.tainted.retain(|(known, _)| *known != register);
        self.tainted.extend(taint.map(|taint| (register, taint)));
    }

    fn clear_sgprs(&mut self, first: u8, count: u8) {
        self.tainted.retain(|(known, _)| !matches!(*known, Register::Scalar(register) if register.wrapping_sub(first) < count));
    }

    fn clear_vgprs(&mut self, first: u16, count: u16) {
        self.tainted.retain(|(known, _)| !matches!(*known, Register::Vector(register) if register.wrapping_sub(first) < count));
    }

    /// Follows `at`, which is about to run. `whole_wave` says that no thread of the wave is masked off.
    pub(crate) fn step(
        &mut self,
        dispatch: &Dispatch,
        at: &Instruction,
        any_active: bool,
        whole_wave: bool,
    ) -> Option<Hazard> {
        if self.is_done() {
            return None;
        }
        self.steps_left -= 1;
        let origin = self.follow(at, 1 + u8::from(dispatch.wave64), any_active, whole_wave)?.origin;
        self.steps_left = 0;
        Some(match origin {
            Register::Vector(register) => Hazard::VgprNeverSet { register: register.into() },
            Register::Scalar(register @ sgpr::TTMP..) => {
                Hazard::TtmpNeverSet { register: (register - sgpr::TTMP).into() }
            }
            Register::Scalar(register) if u32::from(register) < dispatch.registers.user_sgprs() => {
                Hazard::UserDataNeverWritten { register: register.into() }
            }
            Register::Scalar(register) => Hazard::SgprNeverSet { register: register.into() },
        })
    }

    fn follow(
        &mut self,
        at: &Instruction,
        mask_dwords: u8,
        any_active: bool,
        whole_wave: bool,
    ) -> Option<Taint> {
        match &at.op {
            Op::Scalar(op) => {
                // High dwords are often undefined by design, so only low ones count.
                let source = op.sources.iter().find_map(|source| self.sgprs(source.register, 1));
                if at.name.starts_with("s_cmp") {
                    return source.filter(|taint| taint.scaled);
                }
                self.clear_sgprs(op.destination, 1 + u8::from(op.wide));
                self.set(
                    Register::Scalar(op.destination),
                    passed_on(source, at.name).filter(|_| op.destination < sgpr::VCC),
                );
            }
            Op::Vector(ops) | Op::Permuted(ops, _) => {
                let sources =
                    [ops.first(), ops.get(1)].map(|op| op.and_then(|op| self.first_source(op)));
                for (op, source) in ops.iter().zip(sources) {
                    self.clear_sgprs(op.flags_to, mask_dwords);
                    if op.kernel.result == Kind::Absent {
                        return source.filter(|taint| taint.scaled && any_active);
                    }
                    // Other lanes may hold good values, which a taint on the register would smear.
                    let result = passed_on(source, at.name)
                        .filter(|_| whole_wave && ops.len() == 1 && op.part.is_none());
                    self.clear_vgprs(op.destination, op.kernel.result.dwords());
                    self.set(Register::Vector(op.destination), result);
                }
            }
            Op::Memory(memory) => {
                let used = self.used_by(memory).filter(|_| any_active);
                for action in [Some(memory.action), memory.second.map(|(_, action)| action)]
                    .into_iter()
                    .flatten()
                {
                    if let Action::Load { to, .. } | Action::Atomic { to: Some(to), .. } = action {
                        self.clear_vgprs(to, memory.data_dwords());
                    }
                }
                return used;
            }
            Op::ScalarMemory(memory) => {
                let used = self
                    .sgprs(memory.base, if memory.buffer { 4 } else { 2 })
                    .or(self.scalar(memory.register_offset));
                if !matches!(memory.action, ScalarAction::Store) {
                    self.clear_sgprs(memory.data, memory.bytes.div_ceil(4));
                }
                return used;
            }
            Op::ScalarExec { op, .. } => self.clear_sgprs(op.destination, 2),
            Op::Uniform(op) => self.clear_sgprs(op.destination as u8, 1),
            Op::Jump { link, .. } => self.clear_sgprs(*link, 2),
            Op::CrossLane(CrossLane::Read { destination, .. }) => self.clear_sgprs(*destination, 1),
            Op::CrossLane(
                CrossLane::Write { destination, .. } | CrossLane::Gather { destination, .. },
            ) => {
                self.clear_vgprs(*destination, 1);
            }
            Op::Control(Control::SetRegister(_, value)) => return self.scalar(*value),
            Op::Control(Control::GetRegister(_, destination)) => self.clear_sgprs(*destination, 1),
            Op::Nothing
            | Op::Cache(_)
            | Op::Branch { .. }
            | Op::Control(Control::Barrier { .. } | Control::Sleep) => {}
            // Whatever else writes registers is too rare at a kernel's start to be worth following.
            _ => self.steps_left = 0,
        }
        None
    }

    fn first_source(&self, op: &VectorOp) -> Option<Taint> {
        op.operands().filter(|(_, kind)| *kind != Kind::Mask).find_map(|(source, _)| {
            match source.place {
                Place::Scalar(scalar) => self.sgprs(scalar.register, 1),
                Place::Vector(register) => self.taint(Register::Vector(register)),
                Place::Gathered | Place::LanesBelow(_) => None,
            }
        })
    }

    fn used_by(&self, memory: &Memory) -> Option<Taint> {
        let vgpr = |register| self.taint(Register::Vector(register));
        let lanes = match memory.lanes {
            LanePart::Offset(register) => vgpr(register),
            LanePart::Pointer(register) => vgpr(register).or(vgpr(register + 1)),
            LanePart::None | LanePart::Consecutive => None,
        };
        let other = match (memory.space, memory.action) {
            (Space::Buffer { descriptor, .. }, _) => self.sgprs(descriptor, 4),
            // Wider stores may hold padding, and other spaces spills.
            (Space::Global, Action::Store { from, .. }) if memory.bytes == 4 => vgpr(from),
            _ => None,
        };
        self.scalar(memory.base).or(lanes).or(other)
    }
}

fn passed_on(source: Option<Taint>, name: &str) -> Option<Taint> {
    let source = source?;
    Some(Taint { scaled: source.scaled | index_arithmetic(name)?, ..source })
}
