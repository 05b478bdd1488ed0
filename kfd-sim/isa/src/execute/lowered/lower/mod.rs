//! Choosing the steps for instructions.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each needs only the CPU's features: see `StepFn`"
)]

mod scalar;
mod transfer;
mod vector;

use std::any::Any;

use transfer::is_plain_transfer;

use super::dense::Dense;
use super::memory::{Transfer, on_general_path};
use super::shuffle::shuffle;
use super::spread::{Measurement, SPREADS};
use super::{Branch, Broadcast, Failure, Outcome, Program, Programs, call, call_widest};
use crate::execute::{Flow, Unit};
use crate::instruction::{Condition, Control, CrossLane, Instruction, Op};
use crate::registers::sgpr;
use crate::simd::prefers_widest;
use crate::step::{Chains, Step, StepFn};
use crate::wave::{SPARE_ROWS, Wave};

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

/// Whether one or two SGPRs from `first` on may be a part of EXEC.
fn is_exec(first: u8) -> bool {
    (sgpr::EXEC - 1..=sgpr::EXEC + 1).contains(&first)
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

    fn is_passed(&self, register: u8) -> bool {
        self.passed == (register, self.steps.len())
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
}
