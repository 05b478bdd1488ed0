//! Choosing the steps for instructions.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each needs only the CPU's features: see `StepFn`"
)]

use std::any::Any;

use super::dense::Dense;
use super::memory::{LdsLoads, Transfer, load_scalars, on_general_path};
use super::shuffle::{Table, gather_by, shuffle};
use super::spread::{Measurement, SPREADS, remeasure};
use super::{
    Branch, Broadcast, Commit, Failure, Outcome, Preparation, Program, Programs, broadcast,
    broadcast_widest, call, call_widest, prepare, write_half, write_result,
};
use crate::execute::vector::flushed;
use crate::execute::{Flow, Unit};
use crate::instruction::{
    Action, Condition, Control, CrossLane, Dpp, Instruction, LanePart, Memory, Op, Place, Rest,
    Scalar, ScalarAction, ScalarMemory, ScalarOp, Slice, Source, Space, VectorOp,
};
use crate::memory::Scope;
use crate::registers::sgpr;
use crate::semantics::integer::long_addition;
use crate::semantics::kernel::{Kind, RowAt, RowOp};
use crate::semantics::scalar::{self, ScalarOperands};
use crate::simd::prefers_widest;
use crate::step::{Chains, Step, StepFn};
use crate::wave::{SPARE_ROWS, TEMPORARY_ROWS, Wave, constant_row, mode};

struct Lowering<'w> {
    /// Only its size and MODE count.
    wave: &'w Wave,
    steps: Vec<Step>,
    closures: Vec<Box<dyn Any + Send>>,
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
    branch: Option<Branch>,
    /// An SGPR that is passed on, and how many steps there are up to the one that does so.
    passed: (u8, usize),
}

pub(super) fn lower(instructions: &[Instruction], wave: &Wave) -> Program {
    let mut lowering = Lowering {
        wave,
        steps: Vec::new(),
        closures: Vec::new(),
        rows: SPARE_ROWS,
        spare: 0,
        measured: [None; SPREADS],
        // Blocks that run in turn should each find their own last spreads.
        next_slot: instructions.first().map_or(0, |at| (at.pc / 4 % 61) as usize % SPREADS),
        lds_loads: (Vec::new(), 0),
        broadcasts: Vec::new(),
        branch: None,
        passed: (sgpr::SINK, 0),
    };
    let mut done = 0;
    while let Some(rest @ [at, ..]) = instructions.get(done..) {
        let count = if let Some(addition) = lowering.as_long_addition(rest) {
            let next = lowering.as_long_addition(&rest[2..]);
            lowering.long_addition(addition, next);
            2
        } else {
            lowering.instruction(done as u16, &at.op);
            1
        };
        rest[..count].iter().for_each(|at| lowering.forget_changed_spreads(&at.op));
        done += count;
    }
    lowering.end_lds_loads();
    let Lowering { steps, closures: _closures, rows, branch, .. } = lowering;
    let (mode, steps) = (wave.lowering_mode, Chains::new(&steps));
    Program {
        mode,
        rows,
        steps,
        _closures,
        branch,
        links: Default::default(),
        others: Programs::default(),
    }
}

fn scalar_operands(op: &ScalarOp) -> ScalarOperands {
    let pair = |low: u8, wide: bool, none: u8| [low, if wide { low.wrapping_add(1) } else { none }];
    ScalarOperands {
        constants: op.sources.map(|it| it.constant),
        sources: op.sources.map(|it| pair(it.register, it.wide, sgpr::ZERO)),
        destination: pair(op.destination, op.wide, sgpr::SINK),
    }
}

/// Whether one or two SGPRs from `first` on may be a part of EXEC.
fn is_exec(first: u8) -> bool {
    (sgpr::EXEC - 1..=sgpr::EXEC + 1).contains(&first)
}

/// Whether an addend may be a part of the lane mask that starts at the SGPR `mask`.
fn adds_mask(op: &VectorOp, mask: u8) -> bool {
    op.sources[..2]
        .iter()
        .any(|it| matches!(it.place, Place::Scalar(it) if it.register.wrapping_sub(mask) < 2))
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
    fn call<F>(&mut self, run: F)
    where
        F: Fn(&mut Unit<'_>, &[Instruction]) -> Outcome + Send + 'static,
    {
        self.call_by(call::<F>, run);
    }

    /// As [`Self::call`], in the widest vectors.
    fn call_widest<F>(&mut self, run: F)
    where
        F: Fn(&mut Unit<'_>, &[Instruction]) -> Outcome + Send + 'static,
    {
        self.call_by(if prefers_widest() { call_widest::<F> } else { call::<F> }, run);
    }

    fn call_by<F: Send + 'static>(&mut self, step: StepFn, run: F) {
        self.closures.push(Box::new(run));
        let kept = self.closures.last().map(|it| std::ptr::from_ref(&**it).cast::<F>());
        self.steps.extend(kept.map(|closure| Step::new(step, closure)));
    }

    fn infallible(&mut self, run: impl Fn(&mut Unit<'_>) + Send + 'static) {
        self.call(
            #[inline(always)]
            move |unit, _| {
                run(unit);
                Ok(())
            },
        );
    }

    fn whole(
        &mut self,
        index: u16,
        run: impl Fn(&mut Unit<'_>, &Instruction) -> Flow + Send + 'static,
    ) {
        self.call(move |unit, all| {
            run(unit, &all[usize::from(index)]).map_err(|stop| Failure(index, stop))
        });
    }

    fn general(&mut self, index: u16) {
        self.whole(index, |unit, at| unit.execute(at));
    }

    fn scalar_access(&mut self, index: u16, memory: ScalarMemory) {
        let is_plain = matches!(memory.action, ScalarAction::Load { .. })
            && (memory.buffer, memory.scope) == (false, Scope::ComputeUnit);
        match if is_plain { memory.bytes } else { 0 } {
            4 => self.scalar_load::<1>(index, memory),
            8 => self.scalar_load::<2>(index, memory),
            16 => self.scalar_load::<4>(index, memory),
            32 => self.scalar_load::<8>(index, memory),
            64 => self.scalar_load::<16>(index, memory),
            _ => self.general(index),
        }
    }

    fn scalar_load<const N: usize>(&mut self, index: u16, memory: ScalarMemory) {
        self.call(
            #[inline(always)]
            move |unit, all| match load_scalars::<N>(unit, &memory) {
                Some(()) => Ok(()),
                None => on_general_path(unit, all, index),
            },
        );
    }

    fn is_passed(&self, register: u8) -> bool {
        self.passed == (register, self.steps.len())
    }

    fn scalar(&mut self, op: ScalarOp) {
        let passed =
            op.sources.iter().position(|it| it.constant == 0 && self.is_passed(it.register));
        match passed.and_then(|index| Some(op.apply.passing?[index])).or(op.apply.step) {
            Some(run) => {
                self.steps.push(Step::new(run, scalar_operands(&op)));
                self.passed = (op.destination, self.steps.len());
            }
            None => self.infallible(move |unit| {
                let result = unit.scalar(&op);
                unit.wave.set_scalar(op.destination, op.wide, result);
            }),
        }
    }

    /// As [`Unit::execute`] does an [`Op::ScalarExec`], by way of [`sgpr::SAVED_EXEC`].
    fn scalar_exec(&mut self, op: ScalarOp, save: bool) {
        let moved = |destination: u8, from: u8| ScalarOp {
            apply: scalar::mov(op.wide),
            sources: [Scalar::register(from, op.wide), Scalar::constant(0)],
            destination,
            wide: op.wide,
        };
        if save {
            self.scalar(moved(sgpr::SAVED_EXEC, sgpr::EXEC));
        }
        self.scalar(ScalarOp { destination: sgpr::EXEC, ..op });
        self.scalar(moved(op.destination, if save { sgpr::SAVED_EXEC } else { sgpr::EXEC }));
    }

    fn instruction(&mut self, index: u16, op: &Op) {
        if !matches!(op, Op::Memory(memory) if is_plain_transfer(memory)) {
            self.end_lds_loads();
        }
        match *op {
            Op::Vector(ref ops) if self.suits(ops) => self.vector(ops, None),
            Op::Permuted(ref ops, ref dpp) if self.suits(ops) => self.vector(ops, Some(dpp)),
            Op::Scalar(op) => self.scalar(op),
            Op::ScalarExec { op, save } if !is_exec(op.destination) => self.scalar_exec(op, save),
            Op::Branch { condition, target } => {
                let mask = |first: u8| [first, first + u8::from(self.wave.wave64)];
                let (tested, if_zero) = match condition {
                    Condition::Always => ([sgpr::ZERO; 2], true),
                    Condition::Scc(set) => ([sgpr::SCC; 2], !set),
                    Condition::VccZero(zero) => (mask(sgpr::VCC), zero),
                    Condition::ExecZero(zero) => (mask(sgpr::EXEC), zero),
                };
                let tested = Some(tested).filter(|it| !it.iter().all(|&it| self.is_passed(it)));
                self.branch = Some(Branch { tested, if_zero, target });
            }
            Op::Memory(ref memory) if is_plain_transfer(memory) => self.transfer(index, memory),
            Op::Matrix(ref matrix) => match Dense::new(matrix, self.wave) {
                Some(dense) => self.call(move |unit, all| match unsafe { dense.run(unit) } {
                    Some(()) => Ok(()),
                    None => on_general_path(unit, all, index),
                }),
                None => self.general(index),
            },
            Op::CrossLane(CrossLane::Gather { .. }) => {
                self.whole(index, |unit, at| unsafe { shuffle(unit, at) })
            }
            Op::ScalarMemory(ref memory) => self.scalar_access(index, **memory),
            Op::Cache(controls) => self.infallible(move |unit| {
                controls.iter().for_each(|&control| unit.bus.cache_control(control))
            }),
            Op::Control(Control::End) => self.infallible(|unit| unit.end()),
            Op::Control(Control::Barrier { signal, wait, report_first }) => {
                self.infallible(move |unit| unit.barrier(signal, wait, report_first))
            }
            _ => self.general(index),
        }
    }

    fn transfer(&mut self, index: u16, memory: &Memory) {
        let wanted = Measurement::of(memory);
        let (slot, is_new) = self.slot_for(wanted);
        let transfer = Transfer::new(index, memory, slot, self.wave.wave64);
        if is_new || !LdsLoads::suit(memory) || slot != self.lds_loads.1 {
            self.end_lds_loads();
        }
        match (self.wave.wave64, memory.lanes) {
            (false, LanePart::Pointer(_)) => {
                self.measure_and_add::<1, true>(transfer, wanted, is_new)
            }
            (true, LanePart::Pointer(_)) => {
                self.measure_and_add::<2, true>(transfer, wanted, is_new)
            }
            (false, _) => self.measure_and_add::<1, false>(transfer, wanted, is_new),
            (true, _) => self.measure_and_add::<2, false>(transfer, wanted, is_new),
        }
    }

    /// Adds a transfer, and if its slot `is_new` the measuring of its lanes.
    fn measure_and_add<const HALVES: usize, const POINTER: bool>(
        &mut self,
        transfer: Transfer,
        it: Measurement,
        is_new: bool,
    ) {
        let slot = transfer.slot;
        if it.may_be_dword_run {
            return self.call_widest(
                #[inline(always)]
                move |unit, all| unsafe {
                    transfer.run_dwords::<HALVES, POINTER>(unit, all, is_new)
                },
            );
        } else if is_new {
            let bias = it.bias();
            self.infallible(move |unit| unsafe {
                let spread = &mut unit.work.memory.spreads[slot % SPREADS];
                remeasure::<HALVES, POINTER>(spread, unit.wave, it.lanes, bias)
            });
        }
        if LdsLoads::suit(&transfer.memory) {
            self.lds_loads.0.push(transfer);
            self.lds_loads.1 = slot;
        } else {
            self.alone(transfer);
        }
    }

    fn alone(&mut self, transfer: Transfer) {
        self.call(move |unit, all| unsafe { transfer.run(unit, all) });
    }

    fn end_lds_loads(&mut self) {
        if !self.lds_loads.0.is_empty() {
            let loads = LdsLoads::new(std::mem::take(&mut self.lds_loads.0));
            self.call(move |unit, all| unsafe { loads.run(unit, all) });
        }
    }

    /// The slot for a spread, and whether it has yet to be measured.
    fn slot_for(&mut self, wanted: Measurement) -> (usize, bool) {
        if let Some(slot) = self.measured.iter().position(|it| *it == Some(wanted)) {
            return (slot, false);
        }
        let slot = self.next_slot;
        (self.measured[slot], self.next_slot) = (Some(wanted), (slot + 1) % SPREADS);
        (slot, true)
    }

    /// Forgets the spreads whose registers or active lanes `op` may change.
    fn forget_changed_spreads(&mut self, op: &Op) {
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
        assert!(usize::from(self.spare) <= TEMPORARY_ROWS);
        self.spare - 2
    }

    fn register(&mut self, first: u16, kind: Kind, half: usize) -> [RowAt; 2] {
        let rows = [first, first + u16::from(kind.is_64_bit())];
        let rows = rows.map(|register| self.wave.row_index(register, half));
        self.rows = self.rows.max(rows[1] + 1);
        rows.map(RowAt::new)
    }

    fn broadcast(&mut self, scalar: Scalar, kind: Kind) -> [RowAt; 2] {
        let (first, mut rows) = (self.take_spare(), [RowAt::default(); 2]);
        let register = if scalar.wide { scalar.register.wrapping_add(1) } else { sgpr::ZERO };
        let high = Scalar { constant: scalar.constant >> 32, register, wide: false };
        for ((to, row), scalar) in (first..first + kind.dwords()).zip(&mut rows).zip([scalar, high])
        {
            let constant = constant_row(scalar.constant as u32).map(RowAt::new);
            *row = constant.filter(|_| scalar.register == sgpr::ZERO).unwrap_or_else(|| {
                let (register, constant) = (scalar.register, scalar.constant as u32);
                let to = RowAt::new(to.into());
                self.broadcasts.push(Broadcast { to, register, constant });
                to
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
                    self.infallible(move |unit| unsafe { prepare(unit, &preparation) });
                    pair(to)
                }
            };
        }
        rows
    }

    fn end_broadcasts(&mut self) {
        let (pairs, rest) = self.broadcasts.as_chunks::<2>();
        let [one, two]: [StepFn; 2] = match prefers_widest() {
            true => [broadcast_widest::<1>, broadcast_widest::<2>],
            false => [broadcast::<1>, broadcast::<2>],
        };
        self.steps.extend(pairs.iter().map(|&pair| Step::new(two, pair)));
        self.steps.extend(rest.iter().map(|&last| Step::new(one, [last])));
        self.broadcasts.clear();
    }

    /// The first two instructions, if they add 64-bit numbers and nothing but the carry links them.
    /// That is how compilers work out nearly every address.
    fn as_long_addition<'i>(&self, instructions: &'i [Instruction]) -> Option<[&'i VectorOp; 2]> {
        let plain = |at: &'i Instruction, names: &[&str]| match &at.op {
            Op::Vector(ops) if names.contains(&at.name) && self.suits(ops) => ops.first(),
            _ => None,
        };
        let low = plain(instructions.first()?, &["v_add_co_u32"])?;
        let high = plain(instructions.get(1)?, &["v_addc_co_u32", "v_add_co_ci_u32"])?;
        let suits = mask_of(high)??.register == low.flags_to
            && !is_exec(low.flags_to)
            && [low.flags_to, sgpr::SINK].contains(&high.flags_to)
            && !high.reads(low.destination)
            && !adds_mask(high, low.flags_to);
        suits.then_some([low, high])
    }

    fn long_addition(&mut self, ops @ [low, high]: [&VectorOp; 2], next: Option<[&VectorOp; 2]>) {
        let is_carry_lost = next.is_some_and(|[next, _]| {
            next.flags_to == low.flags_to && !adds_mask(next, low.flags_to)
        });
        self.end_lds_loads();
        self.spare = 0;
        let sources =
            [0, 1].map(|index| ops.map(|op| self.source(&op.sources[index], Kind::Int32)));
        self.end_broadcasts();
        for half in 0..self.wave.halves() {
            let [a, b] = sources.map(|dwords| dwords.map(|rows| rows[half][0]));
            let operands = RowOp {
                sources: [a, b, Default::default()],
                result: ops.map(|op| self.register(op.destination, Kind::Int32, half)[0]),
                exec: sgpr::EXEC + half as u8,
                flags_to: [
                    if is_carry_lost { sgpr::SINK } else { low.flags_to + half as u8 },
                    sgpr::SINK,
                ],
                ..RowOp::default()
            };
            let kernel = long_addition(high.flags_to == low.flags_to);
            self.steps.extend(kernel.row.map(|run| Step::new(run, operands)));
        }
    }

    /// All sources are prepared, then the results computed, then those that need it committed.
    fn vector(&mut self, ops: &[VectorOp], dpp: Option<&Dpp>) {
        self.spare = 0;
        if let Some(table) = dpp.map(|dpp| Table::new(dpp, ops[0].kernel.sources[0])) {
            self.infallible(move |unit| unsafe { gather_by(unit, &table) });
        }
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
                    committing.push(Commit {
                        from: from.into(),
                        half,
                        exec: of_half(exec),
                        op: *op,
                    });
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
                computing.extend(kernel.row.map(|run| Step::new(run, operands)));
            }
        }
        self.end_broadcasts();
        self.steps.append(&mut computing);
        if first.kernel.result == Kind::Absent && !self.wave.wave64 {
            self.passed = (first.flags_to, self.steps.len());
        }
        for commit in committing {
            match commit.op.part {
                Some((Slice { bits: 16, .. }, Rest::Keep)) if !self.needs_finish(&commit.op) => {
                    self.infallible(move |unit| unsafe { write_half(unit.wave, &commit) })
                }
                _ => self.infallible(move |unit| unsafe { write_result(unit.wave, &commit) }),
            }
        }
    }
}

fn pair(first: u16) -> [RowAt; 2] {
    [first, first + 1].map(|row| RowAt::new(row.into()))
}
