//! The fast path: instructions lowered to simple steps on whole rows, for one value of MODE.
//!
//! What has no such steps, or turns out not to suit them, goes to [`Unit::execute`]. That general
//! path takes a lane at a time, and the tests compare this one with it.

mod dense;
mod lower;
mod memory;
mod shuffle;
mod spread;
#[cfg(test)]
pub(super) mod tests;

use std::cell::OnceCell;

pub(super) use spread::{SPREADS, Spread};

use super::lane_data::place;
use super::vector::{commit, fetch, finish};
use super::{Interruption, Unit};
use crate::code::CodeCache;
use crate::instruction::{Instruction, Scalar, ScalarOp, Source, VectorOp};
use crate::semantics::kernel::{Kind, ROW, Row, RowFn, RowOp};
use crate::simd::{blend, wide};
use crate::wave::{State, Wave};

/// Rows are numbered as [`Wave::row_index`] does.
///
/// An indirect branch costs as much as an addition of rows. With three kinds, a step takes only one.
#[repr(u8)]
enum Step {
    Rows(RowFn, RowOp, Option<Broadcast>),
    /// One whose operands are all single dwords.
    Scalar(ScalarOp),
    Other(Call),
}

/// It may run only on a CPU with the features, which is why nothing but `run_steps` calls one.
type Call = Box<dyn Fn(&mut Unit<'_>, &[Instruction]) -> Outcome + Send>;

/// An instruction's place among the program's, and why it did not complete.
struct Failure(u16, Box<Interruption>);

type Outcome = Result<(), Failure>;

/// Fills a row with an SGPR or a constant. The one that is not meant is zero.
#[derive(Clone, Copy)]
struct Broadcast {
    to: u8,
    register: u8,
    constant: u32,
}

impl Broadcast {
    #[inline(always)]
    fn run(self, wave: &mut Wave) {
        wave.rows[usize::from(self.to)] = Row([wave.sgpr(self.register) | self.constant; ROW]);
    }
}

/// Goes to `target` if two SGPRs are both zero, or if they are not.
struct Branch {
    tested: [u8; 2],
    if_zero: bool,
    target: u64,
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
    branch: Branch,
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
            match *step {
                Step::Rows(run, ref op, broadcast) => {
                    if let Some(broadcast) = broadcast {
                        broadcast.run(wave);
                    }
                    // SAFETY: the caller vouches for the CPU, and the wave has the program's rows.
                    unsafe { run(op, wave.rows.as_mut_ptr(), &mut wave.sgprs) }
                }
                Step::Scalar(ScalarOp { apply, sources: [a, b], destination, .. }) => {
                    let value = |it: Scalar| u64::from(wave.sgpr(it.register)) | it.constant;
                    let old = wave.sgpr(destination).into();
                    let (result, scc) = apply(value(a), value(b), old, wave.scc());
                    wave.set_scc(scc);
                    wave.sgprs[usize::from(destination)] = result as u32;
                }
                Step::Other(ref call) => call(self, instructions)
                    .map_err(|Failure(index, stop)| (&instructions[usize::from(index)], stop))?,
            }
        }
        let Branch { tested: [low, high], if_zero, target } = program.branch;
        if (self.wave.sgpr(low) | self.wave.sgpr(high) == 0) == if_zero {
            self.wave.pc = target;
        }
        Ok(())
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
    /// As [`write_result`], for 16 bits that go beside the others as they are.
    unsafe fn write_half(wave: &mut Wave, &Commit { from, half, exec, ref op }: &Commit) {
        let (mut row, active) = (wave.rows[from], wave.sgpr(exec));
        let to = wave.row_mut(op.destination, half);
        place(&mut row, to, 2, false, op.part.map(|(slice, _)| slice));
        // SAFETY: the caller vouches for the CPU's features.
        unsafe { blend(to, active, &row) };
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
