//! Choosing the steps for instructions.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each needs only the CPU's features: see `Call`"
)]

use super::dense::Dense;
use super::memory::{LdsLoads, Transfer, load_scalars};
use super::shuffle::{Table, gather_by, shuffle};
use super::spread::{Measurement, SPREADS};
use super::{
    Branch, Broadcast, Commit, Failure, Outcome, Preparation, Program, Step, prepare, write_half,
    write_result,
};
use crate::bus::Scope;
use crate::execute::vector::flushed;
use crate::execute::{Flow, Unit};
use crate::instruction::{
    Action, Condition, CrossLane, Dpp, Instruction, LanePart, Memory, Op, Place, Rest, Scalar,
    ScalarAction, ScalarMemory, Slice, Source, Space, VectorOp, sgpr,
};
use crate::semantics::kernel::{Kind, RowAt, RowOp};
use crate::wave::{SPARE_ROWS, Wave, mode};

struct Lowering<'w> {
    /// Only its size and MODE count.
    wave: &'w Wave,
    steps: Vec<Step>,
    rows: usize,
    /// How many spare rows the instruction at hand has taken.
    spare: u16,
    /// What each slot has the spread of, while that holds.
    measured: [Option<Measurement>; SPREADS],
    next_slot: usize,
    /// Loads that more may join, and their slot.
    lds_loads: (Vec<Transfer>, usize),
    /// Those for the instruction at hand.
    broadcasts: Vec<Broadcast>,
    branch: Branch,
}

pub(super) fn lower(instructions: &[Instruction], wave: &Wave) -> Program {
    let mut lowering = Lowering {
        wave,
        steps: Vec::new(),
        rows: SPARE_ROWS,
        spare: 0,
        measured: [None; SPREADS],
        // Blocks that run in turn should each find their own last spreads.
        next_slot: instructions.first().map_or(0, |at| (at.pc / 4 % 61) as usize % SPREADS),
        lds_loads: (Vec::new(), 0),
        broadcasts: Vec::new(),
        branch: Branch { tested: [sgpr::ZERO; 2], if_zero: false, target: 0 },
    };
    for (index, at) in (0..).zip(instructions) {
        lowering.instruction(index, &at.op);
        lowering.forget_changed_spreads(&at.op);
    }
    lowering.end_lds_loads();
    let Lowering { steps, rows, branch, .. } = lowering;
    Program { mode: wave.lowering_mode, rows, steps: steps.into(), branch, others: Box::default() }
}

fn call(run: impl Fn(&mut Unit<'_>, &[Instruction]) -> Outcome + Send + 'static) -> Step {
    Step::Other(Box::new(run))
}

fn infallible(run: impl Fn(&mut Unit<'_>) + Send + 'static) -> Step {
    call(move |unit, _| {
        run(unit);
        Ok(())
    })
}

fn whole(index: u16, run: impl Fn(&mut Unit<'_>, &Instruction) -> Flow + Send + 'static) -> Step {
    call(move |unit, all| run(unit, &all[usize::from(index)]).map_err(|stop| Failure(index, stop)))
}

fn scalar_access(index: u16, memory: ScalarMemory) -> Step {
    let is_plain = matches!(memory.action, ScalarAction::Load { .. })
        && (memory.buffer, memory.scope) == (false, Scope::ComputeUnit);
    match if is_plain { memory.bytes } else { 0 } {
        4 => whole(index, move |unit, at| load_scalars::<1>(unit, at, &memory)),
        8 => whole(index, move |unit, at| load_scalars::<2>(unit, at, &memory)),
        16 => whole(index, move |unit, at| load_scalars::<4>(unit, at, &memory)),
        32 => whole(index, move |unit, at| load_scalars::<8>(unit, at, &memory)),
        64 => whole(index, move |unit, at| load_scalars::<16>(unit, at, &memory)),
        _ => whole(index, |unit, at| unit.execute(at)),
    }
}

fn is_plain_transfer(memory: &Memory) -> bool {
    matches!(memory.action, Action::Load { .. } | Action::Store { .. })
        && matches!(memory.lanes, LanePart::Offset(_) | LanePart::Pointer(_))
        && !matches!(memory.space, Space::Scratch | Space::Buffer { index: Some(_), .. })
        && memory.reshape.is_none()
}

/// The SGPRs of the operation's source that has a bit for each lane.
fn mask_of(op: &VectorOp) -> Option<Option<Scalar>> {
    let (source, _) = op.operands().find(|(_, kind)| *kind == Kind::Mask)?;
    Some(if let Place::Scalar(scalar) = source.place { Some(scalar) } else { None })
}

impl Lowering<'_> {
    fn instruction(&mut self, index: u16, op: &Op) {
        if !matches!(op, Op::Memory(memory) if is_plain_transfer(memory)) {
            self.end_lds_loads();
        }
        let step = match *op {
            Op::Vector(ref ops) if self.suits(ops) => return self.vector(ops, None),
            Op::Permuted(ref ops, ref dpp) if self.suits(ops) => {
                return self.vector(ops, Some(dpp));
            }
            Op::Scalar(op) if op.wide || op.sources.iter().any(|it| it.wide) => {
                infallible(move |unit| {
                    let result = unit.scalar(&op);
                    unit.wave.set_scalar(op.destination, op.wide, result);
                })
            }
            Op::Scalar(op) => Step::Scalar(op),
            Op::Branch { condition, target } => {
                let mask = |first: u8| [first, first + u8::from(self.wave.wave64)];
                let (tested, if_zero) = match condition {
                    Condition::Always => ([sgpr::ZERO; 2], true),
                    Condition::Scc(set) => ([sgpr::SCC; 2], !set),
                    Condition::VccZero(zero) => (mask(sgpr::VCC), zero),
                    Condition::ExecZero(zero) => (mask(sgpr::EXEC), zero),
                };
                self.branch = Branch { tested, if_zero, target };
                return;
            }
            Op::Memory(ref memory) if is_plain_transfer(memory) => {
                return self.transfer(index, memory);
            }
            Op::Matrix(ref matrix) => match Dense::new(matrix, self.wave) {
                Some(dense) => infallible(move |unit| unsafe { dense.run(unit) }),
                None => whole(index, |unit, at| unit.execute(at)),
            },
            Op::CrossLane(CrossLane::Gather { .. }) => {
                whole(index, |unit, at| unsafe { shuffle(unit, at) })
            }
            Op::ScalarMemory(ref memory) => scalar_access(index, **memory),
            Op::Cache(controls) => infallible(move |unit| {
                controls.iter().for_each(|&control| unit.bus.cache_control(control))
            }),
            Op::Control(control) => whole(index, move |unit, at| unit.control(at, &control)),
            _ => whole(index, |unit, at| unit.execute(at)),
        };
        self.steps.push(step);
    }

    fn transfer(&mut self, index: u16, memory: &Memory) {
        let slot = self.slot_for(memory);
        let transfer = Transfer::new(index, memory, slot, self.wave.wave64);
        if !LdsLoads::suit(memory) || slot != self.lds_loads.1 {
            self.end_lds_loads();
        }
        if LdsLoads::suit(memory) {
            self.lds_loads.0.push(transfer);
            self.lds_loads.1 = slot;
        } else if let Some(run) = transfer.for_dword_runs(self.wave.wave64) {
            self.steps.push(call(move |unit, all| unsafe { run(&transfer, unit, all) }));
        } else {
            self.steps.push(call(move |unit, all| unsafe { transfer.run(unit, all) }));
        }
    }

    fn end_lds_loads(&mut self) {
        if !self.lds_loads.0.is_empty() {
            let loads = LdsLoads::new(std::mem::take(&mut self.lds_loads.0));
            self.steps.push(call(move |unit, all| unsafe { loads.run(unit, all) }));
        }
    }

    /// The slot with the spread of an access's lanes, after the step that this may add.
    fn slot_for(&mut self, memory: &Memory) -> usize {
        let (wanted, lanes) = (Measurement::of(memory), memory.lanes);
        self.measured.iter().position(|it| *it == Some(wanted)).unwrap_or_else(|| {
            let slot = self.next_slot;
            (self.measured[slot], self.next_slot) = (Some(wanted), (slot + 1) % SPREADS);
            let (run, bias) = wanted.how(self.wave.wave64);
            self.end_lds_loads();
            self.steps.push(infallible(move |unit| unsafe {
                run(&mut unit.work.memory.spreads[slot % SPREADS], unit.wave, lanes, bias)
            }));
            slot
        })
    }

    /// Forgets the spreads whose registers or active lanes `op` may change.
    fn forget_changed_spreads(&mut self, op: &Op) {
        let is_exec = |first: u8| (sgpr::EXEC - 1..=sgpr::EXEC + 1).contains(&first);
        let changes = |register: u16| {
            let is_among = |first: u16, count: u16| register.wrapping_sub(first) < count;
            match op {
                Op::Vector(ops) | Op::Permuted(ops, _) => ops.iter().any(|op| {
                    self.wave.mode & mode::INDEXING != 0
                        || op.flags_to_exec
                        || is_exec(op.flags_to)
                        || is_among(op.destination, op.kernel.result.dwords())
                }),
                Op::Scalar(op) => is_exec(op.destination),
                Op::Matrix(it) => is_among(it.destination, it.result_dwords(self.wave.wave64)),
                Op::Memory(memory) if is_plain_transfer(memory) => {
                    let loads = |action: &Action| matches!(*action, Action::Load { to, .. } if is_among(to, memory.data_dwords()));
                    loads(&memory.action) || memory.second.is_some_and(|(_, it)| loads(&it))
                }
                _ => true,
            }
        };
        self.measured = self.measured.map(|slot| {
            slot.filter(|it| match it.lanes {
                LanePart::Offset(register) => !changes(register),
                LanePart::Pointer(register) => !changes(register) && !changes(register + 1),
                LanePart::None | LanePart::Consecutive => false,
            })
        });
    }

    fn suits(&self, ops: &[VectorOp]) -> bool {
        let wave = self.wave;
        let suits = |op: &VectorOp| {
            // The halves of a wave64 run in turn, so the first's flags must not be the second's mask.
            let is_in_sgprs = |mask: Scalar| {
                mask.constant == 0
                    && mask.wide == wave.wave64
                    && !(mask.wide && mask.register.wrapping_add(1) == op.flags_to)
            };
            let is_unusual = wave.needs_exact_floats() || wave.mode & mode::HALF_OVERFLOW != 0;
            op.kernel.row.is_some()
                && !(op.has_floats && is_unusual)
                && !(op.clamp && op.kernel.result.format().is_none())
                && !(op.kernel.flag && (ops.len() > 1 || self.needs_commit(op)))
                && !(op.kernel.flag && wave.wave64 && op.flags_to == sgpr::EXEC + 1)
                && mask_of(op).is_none_or(|mask| mask.is_some_and(is_in_sgprs))
        };
        wave.mode & mode::INDEXING == 0 && ops.iter().all(suits)
    }

    fn needs_commit(&self, op: &VectorOp) -> bool {
        op.part.is_some() || self.needs_finish(op)
    }

    fn needs_finish(&self, op: &VectorOp) -> bool {
        let result = op.kernel.result;
        let is_scaled = result.format().is_some() && (op.clamp || op.scale != 0);
        is_scaled || flushed(self.wave, result, 1).is_some()
    }

    fn take_spare(&mut self) -> u16 {
        self.spare += 2;
        assert!(usize::from(self.spare) <= SPARE_ROWS);
        self.spare - 2
    }

    fn register(&mut self, first: u16, kind: Kind, half: usize) -> [RowAt; 2] {
        let rows = [first, first + u16::from(kind.is_64_bit())];
        let rows = rows.map(|register| self.wave.row_index(register, half));
        self.rows = self.rows.max(rows[1] + 1);
        rows.map(RowAt::in_wave)
    }

    fn broadcast(&mut self, scalar: Scalar, kind: Kind) -> [RowAt; 2] {
        let (first, mut rows) = (self.take_spare(), [RowAt::default(); 2]);
        let register = if scalar.wide { scalar.register.wrapping_add(1) } else { sgpr::ZERO };
        let high = Scalar { constant: scalar.constant >> 32, register, wide: false };
        for ((to, row), scalar) in (first..first + kind.dwords()).zip(&mut rows).zip([scalar, high])
        {
            let constant = RowAt::constant(scalar.constant as u32);
            *row = constant.filter(|_| scalar.register == sgpr::ZERO).unwrap_or_else(|| {
                let (register, constant) = (scalar.register, scalar.constant as u32);
                self.broadcasts.push(Broadcast { to: to as u8, register, constant });
                RowAt::in_wave(to.into())
            });
        }
        rows
    }

    /// The rows that hold a source in each half, after the steps that this adds.
    fn source(&mut self, source: &Source, kind: Kind) -> [[RowAt; 2]; 2] {
        let is_direct = source.modifiers.is_none() && flushed(self.wave, kind, 0).is_none();
        let mut rows = [[RowAt::default(); 2]; 2];
        for half in 0..self.wave.halves() {
            rows[half] = match source.place {
                Place::Vector(first) if is_direct => self.register(first, kind, half),
                Place::Scalar(_) if half == 1 => rows[0],
                Place::Scalar(scalar) if is_direct => self.broadcast(scalar, kind),
                _ => {
                    let to = self.take_spare();
                    let preparation = Preparation { to: to.into(), half, kind, source: *source };
                    self.steps.push(infallible(move |unit| unsafe { prepare(unit, &preparation) }));
                    pair(to)
                }
            };
        }
        rows
    }

    /// All sources are prepared, then the results computed, then those that need it committed.
    fn vector(&mut self, ops: &[VectorOp], dpp: Option<&Dpp>) {
        self.spare = 0;
        let table = dpp.map(|dpp| Table::new(dpp, ops[0].kernel.sources[0]));
        self.steps
            .extend(table.map(|table| infallible(move |unit| unsafe { gather_by(unit, &table) })));
        let exec = if dpp.is_some() { sgpr::DPP_LANES } else { sgpr::EXEC };
        let first = &ops[0];
        let is_read_later = |op: &VectorOp| {
            (0..first.kernel.result.dwords()).any(|dword| op.reads(first.destination + dword))
        };
        let commits =
            ops.iter().any(|op| self.needs_commit(op)) || ops[1..].iter().any(is_read_later);
        let (mut computing, mut committing) = (Vec::new(), Vec::new());
        for op in ops {
            let (kernel, mut sources) = (op.kernel, [[[RowAt::default(); 2]; 2]; 3]);
            for (rows, (source, kind)) in sources.iter_mut().zip(op.operands()) {
                if kind != Kind::Mask {
                    *rows = self.source(source, kind);
                }
            }
            for half in 0..self.wave.halves() {
                let of_half = |register: u8| register.wrapping_add(half as u8);
                let result = if kernel.result == Kind::Absent {
                    [RowAt::default(); 2]
                } else if commits {
                    let from = self.take_spare();
                    let commit = Commit { from: from.into(), half, exec: of_half(exec), op: *op };
                    let run = match op.part {
                        Some((Slice { bits: 16, .. }, Rest::Keep)) if !self.needs_finish(op) => {
                            write_half
                        }
                        _ => write_result,
                    };
                    committing.push(infallible(move |unit| unsafe { run(unit.wave, &commit) }));
                    pair(from)
                } else {
                    self.register(op.destination, kernel.result, half)
                };
                let also = if op.flags_to_exec { sgpr::EXEC } else { sgpr::SINK };
                let operands = RowOp {
                    sources: sources.map(|rows| rows[half]),
                    result,
                    exec: of_half(exec),
                    mask: of_half(mask_of(op).flatten().map_or(sgpr::ZERO, |mask| mask.register)),
                    flags_to: [op.flags_to, also]
                        .map(|to| if to == sgpr::SINK { to } else { of_half(to) }),
                    ieee: self.wave.mode & mode::IEEE != 0,
                    immediate: kernel.immediate,
                };
                computing.extend(kernel.row.map(|run| Step::Rows(run, operands, None)));
            }
        }
        if let Some(Step::Rows(.., broadcast)) = computing.first_mut() {
            *broadcast = self.broadcasts.pop();
        }
        let broadcast = |it: Broadcast| infallible(move |unit| it.run(unit.wave));
        self.steps.extend(self.broadcasts.drain(..).map(broadcast));
        self.steps.append(&mut computing);
        self.steps.append(&mut committing);
    }
}

fn pair(first: u16) -> [RowAt; 2] {
    [first, first + 1].map(|row| RowAt::in_wave(row.into()))
}
