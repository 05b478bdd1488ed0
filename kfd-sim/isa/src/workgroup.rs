//! A workgroup, and the order in which its waves run.

use std::sync::Arc;

use crate::bus::{Bus, WaveSync};
use crate::dispatch::Dispatch;
use crate::execute::code::CodeCache;
use crate::execute::{Shared, Unit, Workspace};
use crate::instruction::Instruction;
use crate::report::{Cause, Halt, Origin, Site, Stop};
use crate::simd::Simd;
use crate::unset::UnsetRegisters;
use crate::wave::{State, Wave};

/// The most instructions that a wave runs before the next has its turn.
const TURN: u64 = 2048;

/// How far [`Workgroup::run`] got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every wave has ended.
    Finished,
    /// The budget is spent.
    Running,
    /// Every live wave sleeps or waits for something outside the workgroup: run others, then this again.
    Waiting,
    /// A wave has halted, and no other can go on.
    Halted(Box<Halt>),
    /// The workgroup cannot go on.
    Stopped(Box<Stop>),
}

/// The waves, LDS and barrier of one workgroup. Reuse it: `start` allocates only to grow.
#[derive(Debug, Default)]
pub struct Workgroup {
    dispatch: Option<Arc<Dispatch>>,
    /// Those past `wave_count` are kept for their memory.
    waves: Vec<Wave>,
    wave_count: usize,
    next_wave: usize,
    shared: Shared,
    workspace: Box<Workspace>,
    /// Follows the first wave of a dispatch's first workgroup.
    unset: Option<UnsetRegisters>,
    stop: Option<Box<Stop>>,
    instructions: u64,
}

impl Workgroup {
    /// Sets up the workgroup `id` of `dispatch`.
    ///
    /// `size` is the dispatch's block, or less for a partial group. `scratch_slot` is below
    /// [`Dispatch::scratch_slots`], and differs among the queue's live workgroups.
    pub fn start(
        &mut self,
        dispatch: &Arc<Dispatch>,
        id: [u32; 3],
        size: [u32; 3],
        scratch_slot: u32,
    ) {
        let first = dispatch.claim_first_group();
        // As on hardware, VGPRs and LDS keep what the last workgroup left. The first gets plain garbage.
        self.wave_count = dispatch.start_waves(&mut self.waves, id, size, scratch_slot, first);
        self.shared.start(id, self.wave_count as u32, dispatch.lds_bytes, first);
        if let Some(checker) = self.shared.checker.take() {
            self.shared.spare_checker = Some(checker);
        }
        if dispatch.checks.need_steps() {
            self.shared.start_checker(self.wave_count, dispatch.checks.blanks);
        }
        self.unset = first.then(|| UnsetRegisters::of(dispatch));
        (self.next_wave, self.stop, self.instructions) = (0, None, 0);
        if !self.dispatch.as_ref().is_some_and(|known| Arc::ptr_eq(known, dispatch)) {
            self.dispatch = Some(Arc::clone(dispatch));
        }
    }

    /// Runs the waves in turn for about `budget` wave instructions in all.
    pub fn run(&mut self, bus: &mut dyn Bus, code: &mut CodeCache, budget: u64) -> Progress {
        let simd = Simd::detect();
        let limit = self.instructions.saturating_add(budget);
        // Turns in a row after which no other wave could go further than before.
        let mut idle_turns = 0;
        while self.stop.is_none() && self.shared.live_waves > 0 && idle_turns < self.wave_count {
            if self.instructions >= limit {
                return Progress::Running;
            }
            let index = self.next_wave;
            self.next_wave = if index + 1 < self.wave_count { index + 1 } else { 0 };
            match self.take_turn(index, simd, bus, code, (limit - self.instructions).min(TURN)) {
                Ok(true) => idle_turns = 0,
                Ok(false) => idle_turns += 1,
                Err(stop) => self.stop = Some(stop),
            }
        }
        self.standstill()
    }

    /// Wave instructions executed since `start`.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// Returns whether the wave did more than wait.
    fn take_turn(
        &mut self,
        index: usize,
        simd: Simd,
        bus: &mut dyn Bus,
        code: &mut CodeCache,
        turn: u64,
    ) -> Result<bool, Box<Stop>> {
        let Some(dispatch) = self.dispatch.as_deref() else { return Ok(false) };
        let wave = &mut self.waves[index];
        let ready = match wave.state {
            State::Ready | State::Sleeping => true,
            State::AtBarrier => wave.signalled_in != self.shared.barrier_generation,
            State::AtGlobalBarrier { resource, ticket } => {
                bus.global_wave_sync(resource, WaveSync::Released { ticket }).map_err(|_| Stop {
                    cause: Cause::Refused,
                    site: site_of(wave, &self.shared, "after ds_gws_barrier"),
                })?
            }
            State::Halted | State::Ended => false,
        };
        if !ready {
            return Ok(false);
        }
        wave.state = State::Ready;
        code.prepare_for(dispatch.chip);
        let generation = self.shared.barrier_generation;
        let mut unit = Unit {
            wave,
            shared: &mut self.shared,
            dispatch,
            bus,
            work: &mut self.workspace,
            simd,
            invalidate_code: false,
        };
        let unset = self.unset.as_mut().filter(|_| index == 0);
        unit.run(code, turn, unset, &mut self.instructions)?;
        let waits = matches!(unit.wave.state, State::Sleeping | State::AtGlobalBarrier { .. });
        Ok(!waits || generation != self.shared.barrier_generation)
    }

    /// What it means that no wave is running.
    fn standstill(&self) -> Progress {
        let waves = &self.waves[..self.wave_count];
        let in_state = |state| waves.iter().find(|wave| wave.state == state);
        if let Some(stop) = &self.stop {
            Progress::Stopped(stop.clone())
        } else if self.shared.live_waves == 0 {
            Progress::Finished
        } else if waves
            .iter()
            .any(|wave| matches!(wave.state, State::Sleeping | State::AtGlobalBarrier { .. }))
        {
            Progress::Waiting
        } else if let Some(wave) = in_state(State::Halted) {
            let (exception, site) = wave
                .trap
                .cause
                .clone()
                .unwrap_or_else(|| (None, site_of(wave, &self.shared, "a halt")));
            Progress::Halted(Box::new(Halt { exception, site }))
        } else {
            let wave = in_state(State::AtBarrier).unwrap_or(&waves[0]);
            Progress::Stopped(Box::new(Stop {
                cause: Cause::Deadlock,
                site: site_of(wave, &self.shared, "after a barrier"),
            }))
        }
    }
}

fn site_of(wave: &Wave, shared: &Shared, what: &'static str) -> Site {
    Origin {
        instruction: &Instruction::placeholder(wave.pc, what),
        group: shared.id,
        wave: wave.index,
    }
    .site(None)
}
