//! Running a block for the checks and the observer: by batches, or an instruction at a time.

use zerocopy::IntoBytes;

use super::memory::Request;
use super::{Flow, Interruption, Unit, bus_failure};
use crate::assembly::Registers;
use crate::bus::Path;
use crate::check::{Checker, Step, Touch, WaveChecks, steps};
use crate::execute::batches::plan::{Kind, Plan};
use crate::execute::code::Block;
use crate::instruction::{Action, Instruction, Op};
use crate::memory::{Scope, Segment};
use crate::observer::{Lanes, Synchronisation, Verb, find_lines};
use crate::registers::Span;
use crate::report::{Hazard, Operation};
use crate::unset::UnsetRegisters;

impl Unit<'_> {
    #[inline(never)]
    pub(super) fn step_through<'b>(
        &mut self,
        block: &'b Block,
        mut unset: Option<&mut UnsetRegisters>,
    ) -> Result<(), (&'b Instruction, Box<Interruption>)> {
        let Some(mut checker) = self.shared.checker.take() else { return Ok(()) };
        let decoding = (self.dispatch.chip, self.dispatch.wave64);
        let plan =
            block.plan(|pc, words| Plan::new(steps(decoding, pc, words, self.bus.observer())));
        let resumed = checker.waves[self.wave.index as usize].on_resuming.take();
        self.synchronise(resumed);
        let inspects = unset.is_some() || !block.footprint.fits(self.dispatch.allocation);
        // Only a block's last instruction can change the answer.
        let is_batched = !inspects && self.may_run_batches();
        let outcome = plan.batches.iter().try_for_each(|batch| {
            let steps = &plan.steps[batch.steps.clone()];
            if is_batched && batch.kind != Kind::Other {
                let own = (steps, &block.instructions[batch.instructions.clone()]);
                // SAFETY: `may_run_batches` has said yes.
                if unsafe { self.run_batch(batch, own, &mut checker) }? {
                    return Ok(());
                }
            }
            steps.iter().try_for_each(|step| {
                let at = &step.instruction;
                let inspected =
                    if inspects { self.inspect(at, unset.as_deref_mut()) } else { Ok(()) };
                inspected.and_then(|()| self.step(step, &mut checker)).map_err(|stop| (at, stop))
            })
        });
        self.shared.checker = Some(checker);
        outcome
    }

    #[inline]
    pub(super) fn synchronise(&mut self, step: Option<Synchronisation>) {
        if let Some(step) = step.filter(|_| self.dispatch.checks.ordering)
            && let Some(observer) = self.bus.observer()
        {
            observer.synchronise(self.wave.index, step);
        }
    }

    fn step(&mut self, step: &Step, checker: &mut Checker) -> Flow {
        let (at, checks, lanes) = (&step.instruction, self.dispatch.checks, self.wave.exec());
        if self.wave.trap.in_handler {
            return self.perform(at);
        }
        if (checks.counts || step.counting.is_some())
            && let Some(observer) = self.bus.observer()
        {
            observer.instruction(at.pc, at.name, lanes);
        }
        let wave = &mut checker.waves[self.wave.index as usize];
        if let Some(wait) = step.wait {
            let is_done = wave.counters.wait(wait);
            self.synchronise(is_done.then_some(Synchronisation::StoresDone));
            return Ok(());
        } else if checks.waits {
            self.check_waits(step, wave)?;
        }
        if step.synchronises != [None; 2] {
            self.synchronise(step.synchronises[0]);
            wave.on_resuming = step.synchronises[1];
            let waits = wave.on_resuming == Some(Synchronisation::Pass);
            self.synchronise(waits.then_some(Synchronisation::Wait));
        }
        if step.counting.is_none() {
            return self.perform_following(step, checker);
        }
        let tracer = &mut self.shared.tracer;
        (tracer.is_on, tracer.polls, tracer.exchanges) = (true, step.polls, step.exchanges);
        (tracer.is_defined, tracer.met_blanks) = (!wave.taint.touches(&step.named), false);
        tracer.touches.clear();
        let outcome = self.perform_following(step, checker);
        self.shared.tracer.is_on = false;
        outcome?;
        let touches = &self.shared.tracer.touches;
        checker.waves[self.wave.index as usize].counters.issue(
            step,
            lanes,
            |segment| touches.iter().any(|touch| touch.segment == segment),
            touches.iter().any(|touch| touch.segment == Segment::Global && touch.verb.writes()),
        );
        Ok(())
    }

    fn check_waits(&mut self, step: &Step, wave: &mut WaveChecks) -> Flow {
        let Some((load, register)) = wave.counters.early_use(step, self.wave.exec()) else {
            return Ok(());
        };
        let hazard = Hazard::MissingWait {
            register: Registers(Span::vector(register, 1)).to_string(),
            wait: load.counter.wait(self.dispatch.chip),
            load: load.pc,
        };
        self.hazard(&step.instruction, None, hazard)
    }

    /// Runs an instruction. Its accesses take the general path, which alone shows them.
    pub(super) fn perform(&mut self, at: &Instruction) -> Flow {
        match &at.op {
            Op::Nothing => Ok(()),
            Op::Memory(memory) if memory.reshape.is_none() => self.memory(at, memory),
            _ => self.straight(std::slice::from_ref(at)).map_err(|(_, stop)| stop),
        }
    }

    /// Shows a vector access, whose lanes are at their operands or at their `located` addresses.
    #[inline(always)]
    pub(super) fn show(
        &mut self,
        request: Request<'_>,
        segment: Segment,
        located: bool,
        partial: bool,
    ) -> Flow {
        if self.shared.tracer.is_on {
            self.show_request(request, segment, located, partial)
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn show_request(
        &mut self,
        request: Request<'_>,
        segment: Segment,
        located: bool,
        partial: bool,
    ) -> Flow {
        let work = &self.work.memory;
        let all = if located { &work.addresses } else { &work.operands };
        let within = if segment == Segment::Lds { u32::MAX.into() } else { u64::MAX };
        let touch = Touch {
            segment: if request.path == Path::Scratch { Segment::Scratch } else { segment },
            verb: match request.action {
                Action::Store { .. } => Verb::Store,
                Action::Atomic { .. } => Verb::Update,
                _ => Verb::Load,
            },
            is_scalar: false,
            active: request.lanes,
            bytes: request.bytes,
            addresses: std::array::from_fn(|lane| all[lane] & within),
        };
        let returns = matches!(request.action, Action::Atomic { to: Some(_), .. });
        self.show_touch(request.at, touch, (request.scope, returns), Some(partial))
    }

    /// `partial` says which of the temporaries holds what is stored, if any does.
    pub(super) fn show_touch(
        &mut self,
        at: &Instruction,
        mut touch: Touch,
        (scope, returns): (Scope, bool),
        partial: Option<bool>,
    ) -> Flow {
        let origin = self.origin(at);
        let (tracer, work) = (&mut self.shared.tracer, &self.work.memory);
        if !tracer.is_on || touch.active == 0 {
            return Ok(());
        }
        touch.verb = match touch.verb {
            Verb::Load if tracer.polls => Verb::Poll,
            Verb::Update if tracer.exchanges => Verb::Exchange,
            verb => verb,
        };
        if let Some(observer) = self.bus.observer() {
            find_lines(&touch.addresses, touch.active, touch.bytes, &mut tracer.lines);
            let stored = partial.map(|partial| if partial { &work.piece } else { &work.data });
            let lanes = Lanes {
                segment: touch.segment,
                verb: touch.verb,
                scope,
                is_scalar: touch.is_scalar,
                returns,
                active: touch.active,
                bytes: touch.bytes,
                addresses: &touch.addresses,
                lines: &tracer.lines,
                stored: stored.map_or(&[], |data| data.as_bytes()),
                is_defined: tracer.is_defined,
                lds: &self.shared.lds,
                origin,
            };
            let met_blanks = observer.access(&lanes);
            tracer.met_blanks |=
                met_blanks.map_err(|error| bus_failure(error, Operation::Read, None))?;
        }
        tracer.touches.push(touch);
        Ok(())
    }

    /// Shows an access by the wave as a whole.
    pub(super) fn show_scalar(
        &mut self,
        at: &Instruction,
        (segment, verb, scope): (Segment, Verb, Scope),
        address: u64,
        bytes: usize,
    ) -> Flow {
        if !self.shared.tracer.is_on {
            return Ok(());
        }
        let (active, addresses) = (u64::from(bytes > 0), [address; 64]);
        let touch = Touch { segment, verb, is_scalar: true, active, bytes, addresses };
        self.show_touch(at, touch, (scope, true), None)
    }
}
