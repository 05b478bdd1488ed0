//! The compute unit: runs one wave's decoded instructions.
//!
//! [`Unit::execute`] does any instruction. [`lowered`] does the common ones faster.

mod address;
mod batches;
mod blanks;
pub(crate) mod code;
mod control;
mod conversion;
mod cross_lane;
mod hardware_registers;
mod lane_data;
mod lds;
mod lowered;
mod matrix;
mod memory;
mod reshape;
mod scalar_memory;
mod stepping;
mod trap;
mod vector;

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};

use lowered::Programs;

use crate::bus::Bus;
use crate::check::{Checker, Tracer};
use crate::dispatch::Dispatch;
use crate::execute::code::{Block, CodeCache, Missing};
use crate::instruction::{Condition, Footprint, Instruction, Op, Scalar, ScalarOp};
use crate::memory::BusError;
use crate::registers::sgpr;
use crate::report::{Cause, Exception, Hazard, Operation, Origin, Site, Stop};
use crate::simd::Simd;
use crate::unset::UnsetRegisters;
use crate::wave::{GARBAGE, State, Wave, mode};

/// What the waves of a workgroup have in common.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub(crate) id: [u32; 3],
    pub(crate) live_waves: u32,
    /// Counts the times that the barrier has opened.
    pub(crate) barrier_generation: u64,
    at_barrier: u32,
    lds: Vec<u8>,
    reported: HashSet<(u64, Discriminant<Hazard>)>,
    /// While there is one, the waves run by [`Unit::step_through`].
    pub(crate) checker: Option<Box<Checker>>,
    pub(crate) spare_checker: Option<Box<Checker>>,
    tracer: Tracer,
}

impl Shared {
    pub(crate) fn start(&mut self, id: [u32; 3], waves: u32, lds_bytes: u32, spoil_lds: bool) {
        (self.id, self.live_waves, self.barrier_generation, self.at_barrier) = (id, waves, 0, 0);
        self.reported.clear();
        if spoil_lds {
            self.lds.clear();
        }
        self.lds.resize(lds_bytes as usize, GARBAGE as u8);
    }

    pub(crate) fn start_checker(&mut self, waves: usize, follows_blanks: bool) {
        let checker = self.checker.insert(self.spare_checker.take().unwrap_or_default());
        checker.start(waves, follows_blanks);
    }

    fn open_barrier_if_full(&mut self) {
        if self.at_barrier > 0 && self.at_barrier >= self.live_waves {
            (self.at_barrier, self.barrier_generation) = (0, self.barrier_generation + 1);
        }
    }
}

/// Temporary rows, kept so that no instruction has to clear any.
#[derive(Debug, Default)]
pub(crate) struct Workspace {
    vector: vector::Temporaries,
    memory: memory::Temporaries,
    matrix: Option<Box<matrix::Temporaries>>,
}

/// Why an instruction did not complete.
enum Interruption {
    Stop(Cause, Option<u32>),
    Exception(Exception, Option<u32>),
    /// See [`BusError::Overhang`].
    Overhang,
}

type Flow<T = ()> = Result<T, Box<Interruption>>;

#[cold]
fn not_modelled(what: impl Into<String>) -> Box<Interruption> {
    Box::new(Interruption::Stop(Cause::NotModelled(what.into()), None))
}

#[cold]
fn raise(exception: Exception, lane: Option<u32>) -> Box<Interruption> {
    Box::new(Interruption::Exception(exception, lane))
}

#[cold]
fn bus_failure(error: BusError, operation: Operation, lane: Option<u32>) -> Box<Interruption> {
    let cause = match error {
        BusError::Fault { address } => Cause::MemoryFault { address, operation },
        BusError::Refused => Cause::Refused,
        BusError::Overhang => return Box::new(Interruption::Overhang),
    };
    Box::new(Interruption::Stop(cause, lane))
}

/// A wave, and everything that it can reach.
pub(crate) struct Unit<'a> {
    pub(crate) wave: &'a mut Wave,
    pub(crate) shared: &'a mut Shared,
    pub(crate) dispatch: &'a Dispatch,
    pub(crate) bus: &'a mut dyn Bus,
    pub(crate) work: &'a mut Workspace,
    pub(crate) simd: Simd,
    /// `s_icache_inv` has run, while its own block was still borrowed from the cache.
    pub(crate) invalidate_code: bool,
}

impl Unit<'_> {
    /// Runs about `turn` instructions, or until the wave has to wait, and adds them to `executed`.
    #[inline]
    pub(crate) fn run(
        &mut self,
        code: &mut CodeCache,
        turn: u64,
        mut unset: Option<&mut UnsetRegisters>,
        executed: &mut u64,
    ) -> Result<(), Box<Stop>> {
        let limit = executed.saturating_add(turn);
        while self.wave.state == State::Ready && *executed < limit {
            let unset = unset.as_deref_mut().filter(|unset| !unset.is_done());
            let is_checked = self.shared.checker.is_some();
            let needs_no_look = unset.is_none() && !is_checked && self.simd.is_wide();
            let outcome = if needs_no_look
                && let Some(block) = code.fitting_block(self.dispatch, self.wave.pc)
            {
                // SAFETY: `simd` has said yes.
                unsafe { self.run_blocks(code, block, executed, limit) }
            } else {
                let block = match code.block(self.bus, self.dispatch, self.wave.pc) {
                    // It is recent now.
                    Ok(block)
                        if needs_no_look && block.footprint.fits(self.dispatch.allocation) =>
                    {
                        continue;
                    }
                    Ok(block) => block,
                    Err(missing) => {
                        self.handle_missing_code(missing)?;
                        continue;
                    }
                };
                *executed += u64::from(block.count);
                self.wave.pc = block.end;
                if is_checked {
                    self.step_through(block, unset)
                } else {
                    self.checked(block, unset)
                }
            };
            if let Err((at, interruption)) = outcome {
                self.interrupt(at, *interruption)?;
            }
            if std::mem::take(&mut self.invalidate_code) {
                code.invalidate();
            }
        }
        Ok(())
    }

    #[cold]
    fn handle_missing_code(&mut self, missing: Missing) -> Result<(), Box<Stop>> {
        let at = Instruction::placeholder(self.wave.pc, "the instruction");
        let outcome = match missing {
            Missing::Fetch(error) => Err(bus_failure(error, Operation::Fetch, None)),
            Missing::Stale(address) => {
                self.hazard(&at, None, Hazard::StaleInstructions { address })
            }
        };
        outcome.or_else(|interruption| self.interrupt(&at, *interruption))
    }

    #[cold]
    fn interrupt(&mut self, at: &Instruction, interruption: Interruption) -> Result<(), Box<Stop>> {
        let (cause, lane) = match interruption {
            Interruption::Stop(cause, lane) => (cause, lane),
            Interruption::Overhang => {
                match &mut self.shared.checker {
                    Some(checker) => checker.follows_blanks = true,
                    None => {
                        self.shared.start_checker(self.dispatch.waves_per_group() as usize, true)
                    }
                }
                self.wave.pc = at.pc;
                return Ok(());
            }
            Interruption::Exception(exception, lane) => {
                match self.enter_trap(at, exception, lane) {
                    Ok(()) => return Ok(()),
                    Err(cause) => (cause, lane),
                }
            }
        };
        Err(Box::new(Stop { cause, site: self.origin(at).site(lane) }))
    }

    /// Runs a block one instruction at a time, looking at each one's registers first.
    #[inline(never)]
    fn checked<'b>(
        &mut self,
        block: &'b Block,
        mut unset: Option<&mut UnsetRegisters>,
    ) -> Result<(), (&'b Instruction, Box<Interruption>)> {
        for at in &block.instructions {
            self.inspect(at, unset.as_deref_mut()).map_err(|interruption| (at, interruption))?;
            self.straight(std::slice::from_ref(at))?;
        }
        Ok(())
    }

    fn inspect(&mut self, at: &Instruction, unset: Option<&mut UnsetRegisters>) -> Flow {
        self.check_footprint(at, at.footprint)?;
        let exec = self.wave.exec();
        let whole_wave = exec & self.wave.threads == self.wave.threads;
        let unset = unset.filter(|_| !self.wave.trap.in_handler && !matches!(at.op, Op::Nothing));
        let hazard = unset.and_then(|unset| unset.step(self.dispatch, at, exec != 0, whole_wave));
        hazard.map_or(Ok(()), |hazard| self.hazard(at, None, hazard))
    }

    /// Reports registers beyond the allocation, and makes them exist all the same.
    fn check_footprint(&mut self, at: &Instruction, used: Footprint) -> Flow {
        let room = self.dispatch.allocation;
        if used.fits(room) {
            return Ok(());
        }
        self.wave.reserve(used);
        let beyond =
            |used: u16, room: u16| (used > room).then(|| (u32::from(used) - 1, u32::from(room)));
        let hazard = match (
            beyond(used.vgprs, room.vgprs),
            beyond(used.agprs, room.agprs),
            beyond(used.sgprs, room.sgprs),
        ) {
            (Some((register, offset)), ..)
                if self.dispatch.chip.unified_agprs && used.vgprs <= room.vgprs + room.agprs =>
            {
                Hazard::VgprBeyondAccumOffset { register, offset }
            }
            (Some((register, allocated)), ..) => {
                Hazard::VgprBeyondAllocation { register, allocated }
            }
            (_, Some((register, allocated)), _) => {
                Hazard::AgprBeyondAllocation { register, allocated }
            }
            (.., Some((register, allocated))) => {
                Hazard::SgprBeyondAllocation { register, allocated }
            }
            _ => return Ok(()),
        };
        self.hazard(at, None, hazard)
    }

    fn origin<'i>(&self, instruction: &'i Instruction) -> Origin<'i> {
        Origin { instruction, group: self.shared.id, wave: self.wave.index }
    }

    #[cold]
    fn hazard(&mut self, at: &Instruction, lane: Option<usize>, hazard: Hazard) -> Flow {
        if self.shared.reported.contains(&(at.pc, discriminant(&hazard))) {
            return Ok(());
        }
        self.hazard_at(&self.origin(at).site(lane.map(|lane| lane as u32)), &hazard)
    }

    fn hazard_at(&mut self, site: &Site, hazard: &Hazard) -> Flow {
        if !self.shared.reported.insert((site.pc, discriminant(hazard))) {
            return Ok(());
        }
        let refused = |_| Box::new(Interruption::Stop(Cause::Refused, site.lane));
        self.bus.hazard(hazard, site).map_err(refused)
    }

    /// Runs instructions one by one, each access on the general path.
    fn straight<'b>(
        &mut self,
        instructions: &'b [Instruction],
    ) -> Result<(), (&'b Instruction, Box<Interruption>)> {
        instructions.iter().try_for_each(|at| {
            if !self.simd.is_wide()
                || !matches!(at.op, Op::Vector(_) | Op::Permuted(..) | Op::Matrix(_))
            {
                return self.execute(at).map_err(|interruption| (at, interruption));
            }
            let alone = std::slice::from_ref(at);
            // SAFETY: `simd` has said yes.
            unsafe { self.run_lowered(Programs::of(at).get(alone, self.wave), alone) }
        })
    }

    fn branch(&mut self, condition: Condition, target: u64) {
        let taken = match condition {
            Condition::Always => true,
            Condition::Scc(set) => self.wave.scc() == set,
            Condition::VccZero(zero) => (self.wave.mask(sgpr::VCC) == 0) == zero,
            Condition::ExecZero(zero) => (self.wave.exec() == 0) == zero,
        };
        if taken {
            self.wave.pc = target;
        }
    }

    #[inline(always)]
    fn scalar(&mut self, op: &ScalarOp) -> u64 {
        let wave = &mut *self.wave;
        let (a, b) = (wave.scalar(op.sources[0]), wave.scalar(op.sources[1]));
        let old = wave.scalar(Scalar::register(op.destination, op.wide));
        let (result, scc) = (op.apply.call)(a, b, old, wave.scc());
        wave.set_scc(scc);
        result
    }

    #[inline(never)]
    fn execute(&mut self, at: &Instruction) -> Flow {
        match &at.op {
            Op::Nothing => {}
            Op::Scalar(op) => {
                let result = self.scalar(op);
                self.wave.set_scalar(op.destination, op.wide, result);
            }
            Op::ScalarExec { op, save } => {
                let (before, after) = (self.wave.scalar(op.sources[1]), self.scalar(op));
                self.wave.set_scalar(op.destination, op.wide, if *save { before } else { after });
                self.wave.set_scalar(sgpr::EXEC, op.wide, after);
            }
            Op::Vector(ops) | Op::Permuted(ops, _) => {
                let exec = if let Op::Permuted(_, dpp) = &at.op {
                    self.gather_dpp(dpp, ops)
                } else {
                    self.wave.exec()
                };
                let indexed;
                let ops = if self.wave.mode & mode::INDEXING == 0 {
                    ops
                } else {
                    indexed = self.indexed(at, ops)?;
                    &indexed
                };
                self.vector(ops, exec)?;
            }
            Op::Memory(memory) if memory.reshape.is_some() => self.reshaped(at, memory)?,
            Op::Memory(memory) => self.memory(at, memory)?,
            Op::Branch { condition, target } => self.branch(*condition, *target),
            Op::Jump { target, link } => {
                let target = self.wave.scalar(*target);
                self.wave.set_scalar(*link, true, self.wave.pc);
                self.wave.pc = target & !3;
            }
            Op::Uniform(op) => self.uniform(op)?,
            Op::CrossLane(op) => self.cross_lane(at, op)?,
            Op::Conversion(op) => self.conversion(op),
            Op::Matrix(matrix) => self.matrix(matrix),
            Op::ScalarMemory(memory) => self.scalar_memory(at, memory)?,
            Op::Cache(controls) => {
                controls.iter().for_each(|&control| self.bus.cache_control(control))
            }
            Op::Control(control) => self.control(at, control)?,
            Op::Illegal => return Err(raise(Exception::IllegalInstruction, None)),
            Op::NotModelled(what) => return Err(not_modelled(format!("{what}: {}", at.name))),
        }
        Ok(())
    }
}
