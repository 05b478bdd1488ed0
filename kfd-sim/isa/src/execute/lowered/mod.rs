//! The fast path: instructions lowered to simple steps on whole rows, for one value of MODE.
//!
//! What has no such steps, or turns out not to suit them, goes to [`Unit::execute`]. That general
//! path takes a lane at a time, and the tests compare this one with it.

mod lower;
mod memory;
mod shuffle;
mod spread;

use std::cell::OnceCell;

pub(super) use spread::{SPREADS, Spread};

use super::vector::{commit, fetch, finish};
use super::{Flow, Interruption, Unit};
use crate::code::CodeCache;
use crate::instruction::{Instruction, LanePart, Op, Scalar, ScalarOp, Source, VectorOp};
use crate::semantics::kernel::{Kind, ROW, Row, RowFn, RowOp};
use crate::simd::{blend, wide};
use crate::wave::{State, Wave};

/// Rows are numbered as [`Wave::row_index`] does, and instructions by their place in the program's.
///
/// Larger steps are called through pointers, which keeps them out of the loop that runs the steps.
#[repr(u8)]
enum Step {
    Rows(RowFn, RowOp),
    /// Fills a row with the low dword of a scalar.
    Broadcast {
        to: u16,
        scalar: Scalar,
    },
    Prepare(unsafe fn(&mut Unit<'_>, &Preparation), Box<Preparation>),
    Commit(unsafe fn(&mut Wave, &Commit), Box<Commit>),
    Dpp(unsafe fn(&mut Unit<'_>, &shuffle::Table), Box<shuffle::Table>),
    /// One whose operands are all single dwords, and any other.
    NarrowScalar(ScalarOp),
    Scalar(ScalarOp),
    /// Branches if two SGPRs are both zero, or if they are not.
    Branch {
        tested: [u8; 2],
        if_zero: bool,
        target: u64,
    },
    Measure {
        run: spread::MeasureFn,
        slot: usize,
        lanes: LanePart,
        bias: u32,
    },
    Transfer(u16, memory::TransferFn, Box<memory::Transfer>),
    Whole(u16, unsafe fn(&mut Unit<'_>, &Instruction) -> Flow),
}

/// Puts a source that has modifiers, or must be flushed, in the row `to` and perhaps the next.
struct Preparation {
    to: usize,
    half: usize,
    kind: Kind,
    source: Source,
}

/// Writes a result that was left in the rows from `from` on, in the lanes that the SGPR `exec` has.
struct Commit {
    from: usize,
    half: usize,
    exec: u8,
    op: VectorOp,
}

pub(super) struct Program {
    /// The [`Wave::lowering_mode`] that it is for.
    mode: u32,
    /// How many of the wave's rows its steps reach.
    rows: usize,
    steps: Box<[Step]>,
    others: Box<Programs>,
}

/// The programs for some instructions, each made when first needed. There is rarely a second.
#[derive(Default)]
pub(crate) struct Programs(OnceCell<Program>);

impl std::fmt::Debug for Programs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Programs").finish_non_exhaustive()
    }
}

impl Programs {
    #[inline(always)]
    pub(super) fn get(&self, instructions: &[Instruction], wave: &Wave) -> &Program {
        match self.0.get() {
            Some(program) if program.mode == wave.lowering_mode => program,
            _ => self.find(instructions, wave),
        }
    }

    #[cold]
    fn find(&self, instructions: &[Instruction], wave: &Wave) -> &Program {
        let first = self.0.get_or_init(|| lower::lower(instructions, wave));
        if first.mode == wave.lowering_mode { first } else { first.others.find(instructions, wave) }
    }
}

impl Unit<'_> {
    wide! {
        /// Runs blocks for as long as they are at hand and need no checking, as [`Unit::run`] does.
        ///
        /// # Safety
        ///
        /// [`Simd::detect`](crate::simd::Simd::detect) has said yes.
        pub(super) unsafe fn run_blocks<'b>(
            &mut self,
            code: &'b CodeCache,
            executed: &mut u64,
            limit: u64,
        ) -> Result<(), (&'b Instruction, Box<Interruption>)> {
            while let Some(block) = code.recent_block(self.dispatch, self.wave.pc)
                && block.footprint.fits(self.dispatch.allocation)
            {
                *executed += u64::from(block.count);
                self.wave.pc = block.end;
                let program = block.programs.get(&block.instructions, self.wave);
                // SAFETY: the caller's promise.
                unsafe { self.run_steps(program, &block.instructions) }?;
                if self.wave.state != State::Ready || *executed >= limit || self.invalidate_code {
                    break;
                }
            }
            Ok(())
        }
    }

    wide! {
        /// # Safety
        ///
        /// As for [`Self::run_blocks`].
        pub(super) unsafe fn run_lowered<'b>(
            &mut self,
            program: &Program,
            instructions: &'b [Instruction],
        ) -> Result<(), (&'b Instruction, Box<Interruption>)> {
            // SAFETY: the caller's promise.
            unsafe { self.run_steps(program, instructions) }
        }
    }

    #[inline(always)]
    unsafe fn run_steps<'b>(
        &mut self,
        program: &Program,
        instructions: &'b [Instruction],
    ) -> Result<(), (&'b Instruction, Box<Interruption>)> {
        assert!(program.rows <= self.wave.rows.len(), "registers that were never reserved");
        for step in &program.steps {
            let wave = &mut *self.wave;
            // SAFETY: the caller vouches for the CPU's features, and the wave has the program's rows.
            unsafe {
                match *step {
                    Step::Rows(run, ref op) => run(op, wave.rows.as_mut_ptr(), &mut wave.sgprs),
                    Step::Broadcast { to, scalar } => {
                        let value = wave.sgpr(scalar.register) | scalar.constant as u32;
                        wave.rows[usize::from(to)] = Row([value; ROW]);
                    }
                    Step::Prepare(run, ref preparation) => run(self, preparation),
                    Step::Commit(run, ref commit) => run(wave, commit),
                    Step::Dpp(run, ref table) => run(self, table),
                    Step::NarrowScalar(ScalarOp {
                        apply, sources: [a, b], destination, ..
                    }) => {
                        let value = |it: Scalar| u64::from(wave.sgpr(it.register)) | it.constant;
                        let old = wave.sgpr(destination).into();
                        let (result, scc) = apply(value(a), value(b), old, wave.scc());
                        wave.set_scc(scc);
                        wave.sgprs[usize::from(destination)] = result as u32;
                    }
                    Step::Scalar(ref op) => {
                        let result = self.scalar(op);
                        self.wave.set_scalar(op.destination, op.wide, result);
                    }
                    Step::Branch { tested: [low, high], if_zero, target } => {
                        if (wave.sgpr(low) | wave.sgpr(high) == 0) == if_zero {
                            wave.pc = target;
                        }
                    }
                    Step::Measure { run, slot, lanes, bias } => {
                        run(&mut self.work.memory.spreads[slot % SPREADS], wave, lanes, bias)
                    }
                    Step::Transfer(index, run, ref transfer) => {
                        let at = &instructions[usize::from(index)];
                        if !run(self, transfer, at).map_err(|stop| (at, stop))? {
                            self.execute(at).map_err(|stop| (at, stop))?;
                        }
                    }
                    Step::Whole(index, run) => {
                        let at = &instructions[usize::from(index)];
                        run(self, at).map_err(|stop| (at, stop))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The general path, for the commonest instructions that take it without a look at all the others.
fn general(op: &Op) -> fn(&mut Unit<'_>, &Instruction) -> Flow {
    match op {
        Op::ScalarMemory(_) => |unit, at| match &at.op {
            Op::ScalarMemory(memory) => unit.scalar_memory(at, memory),
            _ => unit.execute(at),
        },
        Op::Control(_) => |unit, at| match &at.op {
            Op::Control(control) => unit.control(at, control),
            _ => unit.execute(at),
        },
        _ => |unit, at| unit.execute(at),
    }
}

wide! {
    unsafe fn prepare(unit: &mut Unit<'_>, &Preparation { to, half, kind, ref source }: &Preparation) {
        let gathered = &unit.work.vector.gathered[half & 1];
        let rows = &mut unit.work.vector.sources[0];
        fetch(unit.wave, source, kind, half, gathered, rows);
        unit.wave.rows[to] = rows[0];
        if kind.is_64_bit() {
            unit.wave.rows[to + 1] = rows[1];
        }
    }
}

wide! {
    unsafe fn write_result(wave: &mut Wave, &Commit { from, half, exec, ref op }: &Commit) {
        let (mut rows, active) = ([wave.rows[from], wave.rows[from + 1]], wave.sgpr(exec));
        finish(wave, op, &mut rows);
        // SAFETY: the caller vouches for the CPU's features.
        commit(wave, op, half, &mut rows, |to, values| unsafe { blend(to, active, values) });
    }
}
