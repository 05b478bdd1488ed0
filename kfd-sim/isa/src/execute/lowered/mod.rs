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

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::ptr::NonNull;

pub(super) use spread::{SPREADS, Spread};

use super::lane_data::place;
use super::vector::{commit, fetch, finish};
use super::{Interruption, Unit};
use crate::execute::code::{Block, CodeCache};
use crate::instruction::{Instruction, Source, VectorOp};
use crate::row::{ROW, Row};
use crate::semantics::kernel::{Kind, RowAt};
use crate::simd::{blend, wide, widest};
use crate::step::{Chains, Context, Cursor, Passed, Registers};
use crate::wave::{State, Wave};

/// An instruction's place among the program's, and why it did not complete.
struct Failure(u16, Box<Interruption>);

type Outcome = Result<(), Failure>;

/// The [`Context`] of a program's steps.
struct Running<'r, 'u> {
    unit: &'r mut Unit<'u>,
    instructions: &'r [Instruction],
    failure: Option<Failure>,
}

impl Running<'_, '_> {
    /// They hold until the wave is next borrowed.
    #[inline(always)]
    fn registers(&mut self) -> Registers {
        let Wave { rows, sgprs, .. } = &mut *self.unit.wave;
        Registers { rows: rows.as_mut_ptr(), sgprs }
    }
}

/// The step for a pointer to a closure that needs more than the registers.
macro_rules! call {
    ($features:ident, $name:ident) => {
        $features! {
            unsafe fn $name<F: Fn(&mut Unit<'_>, &[Instruction]) -> Outcome>(
                at: Cursor,
                _: Registers,
                context: Context,
                _: Passed,
            ) -> Passed {
                // SAFETY: as for any `StepFn`, and the program owns the closure.
                unsafe {
                    let running = context.cast::<Running<'_, '_>>().as_mut();
                    match (**at.operands::<*const F>())(running.unit, running.instructions) {
                        Ok(()) => at.go_on(running.registers(), context, Passed::default()),
                        Err(failure) => fail(running, failure),
                    }
                }
            }
        }
    };
}
call!(wide, call);
// A load must wait for narrower stores to land, so what feeds the widest steps is as wide.
call!(widest, call_widest);

#[cold]
#[inline(never)]
fn fail(running: &mut Running<'_, '_>, failure: Failure) -> Passed {
    running.failure = Some(failure);
    Passed::FAILURE
}

/// Fills a row with an SGPR or a constant. The one that is not meant is zero.
#[derive(Clone, Copy)]
struct Broadcast {
    to: RowAt,
    register: u8,
    constant: u32,
}

/// The step for `N` of them.
macro_rules! broadcast {
    ($features:ident, $name:ident) => {
        $features! {
            unsafe fn $name<const N: usize>(at: Cursor, registers: Registers, context: Context, _: Passed) -> Passed {
                // SAFETY: as for any `StepFn`.
                unsafe {
                    for &Broadcast { to, register, constant } in at.operands::<[Broadcast; N]>() {
                        *to.of(registers) = Row([registers.sgpr(register) | constant; ROW]);
                    }
                    at.go_on(registers, context, Passed::default())
                }
            }
        }
    };
}
broadcast!(wide, broadcast);
broadcast!(widest, broadcast_widest);

/// Goes to `target` if two SGPRs are both zero, or if they are not.
struct Branch {
    /// `None` for the one that the last step passes.
    tested: Option<[u8; 2]>,
    if_zero: bool,
    target: u64,
}

impl Branch {
    #[inline(always)]
    fn is_taken(&self, wave: &Wave, passed: Passed) -> bool {
        match self.tested {
            Some([low, high]) => (wave.sgpr(low) | wave.sgpr(high) == 0) == self.if_zero,
            None => (passed.value() == 0) == self.if_zero,
        }
    }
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
    steps: Chains,
    /// What the steps point to.
    _closures: Vec<Box<dyn Any + Send>>,
    branch: Option<Branch>,
    /// The programs that came next when the branch was not taken, and when it was.
    links: [Cell<Link>; 2],
    others: Programs,
}

/// A way to a block's program that saves looking for it and checking it.
#[derive(Clone, Copy, Default)]
struct Link {
    /// The [`CodeCache::stamp`] under which it holds.
    stamp: u64,
    to: Option<(NonNull<Block>, NonNull<Program>)>,
}

// SAFETY: links stay within one code cache, which one thread owns at a time.
unsafe impl Send for Link {}

/// The programs for some instructions, each made when first needed. There is rarely a second.
#[derive(Default)]
pub(crate) struct Programs(OnceCell<Box<Program>>);

impl std::fmt::Debug for Programs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Programs").finish_non_exhaustive()
    }
}

impl Programs {
    /// Those of one instruction.
    #[inline]
    pub(super) fn of(at: &Instruction) -> &Self {
        let programs = at.lowered.get_or_init(|| Box::new(Self::default()));
        programs.downcast_ref().expect("nothing else is kept there")
    }

    #[inline(always)]
    pub(super) fn get(&self, instructions: &[Instruction], wave: &Wave) -> &Program {
        match self.0.get() {
            Some(program) if program.mode == wave.lowering_mode => program,
            _ => self.find(instructions, wave),
        }
    }

    #[cold]
    fn find(&self, instructions: &[Instruction], wave: &Wave) -> &Program {
        let first = self.0.get_or_init(|| Box::new(lower::lower(instructions, wave)));
        if first.mode == wave.lowering_mode { first } else { first.others.find(instructions, wave) }
    }
}

impl Unit<'_> {
    /// Runs blocks for as long as they are at hand and need no checking, as [`Unit::run`] does.
    ///
    /// # Safety
    ///
    /// [`Simd::detect`](crate::simd::Simd::detect) has said yes. `first` is from `code`.
    #[inline(never)]
    pub(super) unsafe fn run_blocks<'b>(
        &mut self,
        code: &'b CodeCache,
        first: &'b Block,
        executed: &mut u64,
        limit: u64,
    ) -> Result<(), (&'b Instruction, Box<Interruption>)> {
        let (mut next, mut unlinked) = (Some(first), None::<&Cell<Link>>);
        let stamp = code.stamp(self.dispatch.allocation);
        while let Some(mut block) = next {
            let mut program = block.programs.get(&block.instructions, self.wave);
            if let Some(link) = unlinked {
                link.set(Link { stamp, to: Some((block.into(), program.into())) });
            }
            loop {
                (*executed, self.wave.pc) = (*executed + u64::from(block.count), block.end);
                // SAFETY: the caller's promise.
                let passed = unsafe { self.run_steps(program, &block.instructions) }?;
                // Only a branch leaves MODE and the wave's state as they were.
                let Some(branch) = &program.branch else {
                    unlinked = None;
                    break;
                };
                let link = if branch.is_taken(self.wave, passed) {
                    self.wave.pc = branch.target;
                    &program.links[1]
                } else {
                    &program.links[0]
                };
                unlinked = Some(link);
                let Link { stamp: made_under, to: Some(to) } = link.get() else { break };
                if made_under != stamp || *executed >= limit {
                    break;
                }
                // SAFETY: both are boxed, and `code` drops no block unless it drops them all.
                (block, program) = unsafe { (to.0.as_ref(), to.1.as_ref()) };
            }
            if self.wave.state != State::Ready || *executed >= limit || self.invalidate_code {
                break;
            }
            next = code.fitting_block(self.dispatch, self.wave.pc);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Self::run_blocks`]. The program was made from `instructions`, for this size of wave.
    #[inline(always)]
    pub(super) unsafe fn run_lowered<'b>(
        &mut self,
        program: &Program,
        instructions: &'b [Instruction],
    ) -> Result<(), (&'b Instruction, Box<Interruption>)> {
        // SAFETY: the caller's promise.
        let passed = unsafe { self.run_steps(program, instructions) }?;
        if let Some(branch) = program.branch.as_ref().filter(|it| it.is_taken(self.wave, passed)) {
            self.wave.pc = branch.target;
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn run_steps<'b>(
        &mut self,
        program: &Program,
        instructions: &'b [Instruction],
    ) -> Result<Passed, (&'b Instruction, Box<Interruption>)> {
        assert!(program.rows <= self.wave.rows.len(), "registers that were never reserved");
        let mut running = Running { unit: self, instructions, failure: None };
        let context = NonNull::from(&mut running);
        // SAFETY: the caller vouches for the CPU, and the wave has the program's rows.
        let passed =
            unsafe { program.steps.run(|| { context }.as_mut().registers(), context.cast()) };
        running
            .failure
            .map_or(Ok(passed), |Failure(at, stop)| Err((&instructions[usize::from(at)], stop)))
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
