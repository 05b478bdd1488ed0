//! Scalar operations and loads.

use super::Lowering;
use crate::execute::lowered::memory::{load_scalars, on_general_path};
use crate::instruction::{Scalar, ScalarAction, ScalarMemory, ScalarOp};
use crate::memory::Scope;
use crate::registers::sgpr;
use crate::semantics::scalar::{self, ScalarOperands};
use crate::step::Step;

fn scalar_operands(op: &ScalarOp) -> ScalarOperands {
    let pair = |low: u8, wide: bool, none: u8| [low, if wide { low.wrapping_add(1) } else { none }];
    ScalarOperands {
        constants: op.sources.map(|it| it.constant),
        sources: op.sources.map(|it| pair(it.register, it.wide, sgpr::ZERO)),
        destination: pair(op.destination, op.wide, sgpr::SINK),
    }
}

impl Lowering<'_> {
    pub(super) fn scalar_access(&mut self, index: u16, memory: ScalarMemory) {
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

    pub(super) fn scalar(&mut self, op: ScalarOp) {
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
    pub(super) fn scalar_exec(&mut self, op: ScalarOp, save: bool) {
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
}
