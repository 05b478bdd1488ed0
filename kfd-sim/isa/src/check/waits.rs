//! The counters of outstanding memory instructions, and the registers that still await a load.
//!
//! A counter's instructions return in order, except scalar ones. So a wait for at most N covers an
//! instruction exactly when N of its kind have followed it, and a scalar one only when N is 0.

use super::step::{RegisterSet, Step};
use crate::chip::Chip;
use crate::chip::Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
use crate::instruction::{Action, Control, CrossLane, Instruction, Op, ScalarAction};
use crate::memory::Segment;
use crate::registers::{FIRST_SGPR, Span};

/// No counter holds more, so the wave stalls until the oldest has returned.
const MOST_OUTSTANDING: u32 = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counter {
    /// Vector loads. On GFX9, stores too.
    Load,
    Store,
    Lds,
    Scalar,
}

impl Counter {
    /// The instruction that waits for it.
    pub(crate) fn wait(self, chip: &Chip) -> &'static str {
        match (self, chip.generation) {
            (Self::Load | Self::Store, Gfx12) => "s_wait_loadcnt",
            (Self::Lds, Gfx12) => "s_wait_dscnt",
            (Self::Scalar, Gfx12) => "s_wait_kmcnt",
            (Self::Load | Self::Store, _) => "s_waitcnt vmcnt",
            _ => "s_waitcnt lgkmcnt",
        }
    }
}

/// For each [`Counter`], how many instructions may stay outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait([u32; 4]);

impl Wait {
    pub(crate) const NONE: Self = Self([u32::MAX; 4]);

    /// Both, with nothing counted between them.
    pub(crate) fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|counter| self.0[counter].min(other.0[counter])))
    }

    /// Whether it covers an instruction that `later` ones of its kind have followed.
    #[inline(always)]
    fn covers(&self, counter: Counter, later: u32) -> bool {
        self.0[counter as usize] <= if counter == Counter::Scalar { 0 } else { later }
    }

    /// The fields are those of LLVM's `AMDGPUBaseInfo.cpp`.
    pub(super) fn of(chip: &Chip, at: &Instruction) -> Option<Self> {
        const ANY: u32 = u32::MAX;
        let bits = |low: u32, count: u32| at.words[0] >> low & ((1 << count) - 1);
        let (whole, early_loads) = (bits(0, 16), bits(0, 4) | bits(14, 2) << 4);
        Some(Self(match (at.name, chip.generation) {
            ("s_waitcnt", Gfx9) => [early_loads, ANY, bits(8, 4), bits(8, 4)],
            ("s_waitcnt", Gfx10) => [early_loads, ANY, bits(8, 6), bits(8, 6)],
            ("s_waitcnt", Gfx11) => [bits(10, 6), ANY, bits(4, 6), bits(4, 6)],
            ("s_waitcnt" | "s_wait_idle", _) => [0; 4],
            ("s_waitcnt_vmcnt" | "s_wait_loadcnt", _) => [whole, ANY, ANY, ANY],
            ("s_waitcnt_vscnt" | "s_wait_storecnt", _) => [ANY, whole, ANY, ANY],
            ("s_waitcnt_lgkmcnt", _) => [ANY, ANY, whole, whole],
            ("s_wait_dscnt", _) => [ANY, ANY, whole, ANY],
            ("s_wait_kmcnt", _) => [ANY, ANY, ANY, whole],
            ("s_wait_loadcnt_dscnt", _) => [bits(8, 6), ANY, bits(0, 6), ANY],
            ("s_wait_storecnt_dscnt", _) => [ANY, bits(8, 6), bits(0, 6), ANY],
            _ => return None,
        }))
    }
}

/// How an instruction is counted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counting {
    counter: Counter,
    /// It counts as an LDS instruction too.
    is_flat: bool,
    /// The operand that it fills later.
    pub(crate) result: Option<Span>,
    /// That is half a register, whose other half is free to use.
    is_half: bool,
}

/// The first register that an instruction with a counter fills.
fn first_result(op: &Op) -> Option<u16> {
    let scalar = |register: u8| FIRST_SGPR + u16::from(register);
    match op {
        Op::Memory(memory) => match memory.action {
            Action::Load { to, .. } => Some(to),
            Action::Atomic { to, .. } => to,
            _ => None,
        },
        Op::ScalarMemory(memory) => match memory.action {
            ScalarAction::Load { .. } | ScalarAction::Atomic { returns: true, .. } => {
                Some(scalar(memory.data))
            }
            _ => None,
        },
        Op::CrossLane(
            CrossLane::Gather { destination, .. }
            | CrossLane::Scatter { destination, .. }
            | CrossLane::Count { destination, .. },
        ) => Some(*destination),
        Op::Control(Control::ReadClock(destination) | Control::Message { destination, .. }) => {
            Some(scalar(*destination))
        }
        _ => None,
    }
}

impl Counting {
    pub(super) fn of(chip: &Chip, at: &Instruction, named: &[Span]) -> Option<Self> {
        let first = first_result(&at.op);
        let mut candidates = named.iter().copied().filter(|span| Some(span.first) == first);
        // The decoder names a vector memory instruction's result after its address, and others' first.
        let is_first = at.name.starts_with("s_") || at.name.starts_with("ds_");
        let result = if is_first { candidates.next() } else { candidates.next_back() };
        let family = at.name.split('_').next()?;
        let counter = match family {
            "ds" => Counter::Lds,
            "s" if result.is_some() || matches!(at.op, Op::ScalarMemory(_)) => Counter::Scalar,
            "global" | "flat" | "scratch" | "buffer" | "tbuffer" => {
                let writes = ["store", "atomic", "_wb"].iter().any(|verb| at.name.contains(verb));
                let is_store = writes && result.is_none() && chip.generation != Gfx9;
                if is_store { Counter::Store } else { Counter::Load }
            }
            _ => return None,
        };
        Some(Self { counter, is_flat: family == "flat", result, is_half: at.name.contains("d16") })
    }
}

/// A load that no wait has covered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outstanding {
    pub(crate) result: Span,
    pub(crate) counter: Counter,
    pub(crate) pc: u64,
    /// How many its counter had counted with it.
    ticket: u32,
    lanes: u64,
    is_half: bool,
}

impl Outstanding {
    /// How many its counter has counted since.
    #[inline(always)]
    fn later(&self, issued: &[u32; 4]) -> u32 {
        issued[self.counter as usize].wrapping_sub(self.ticket)
    }
}

/// One wave's.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    issued: [u32; 4],
    outstanding: Vec<Outstanding>,
    /// For the first two counters, the ticket of the last write to global memory, until it is done.
    last_write: [Option<u32>; 2],
}

impl Counters {
    pub(crate) fn clear(&mut self) {
        self.outstanding.clear();
        self.last_write = [None; 2];
    }

    /// Counts an instruction that has run in `lanes`. `reached` tells where its lanes went.
    #[inline(always)]
    pub(crate) fn issue(
        &mut self,
        step: &Step,
        lanes: u64,
        reached: impl Fn(Segment) -> bool,
        wrote_globally: bool,
    ) {
        let Some(Counting { counter, is_flat, result, is_half }) = step.counting else { return };
        for each in [Some(counter), is_flat.then_some(Counter::Lds)].into_iter().flatten() {
            let ticket = self.issued[each as usize].wrapping_add(1);
            self.issued[each as usize] = ticket;
            if let Some(last) = self.last_write.get_mut(each as usize).filter(|_| wrote_globally) {
                *last = Some(ticket);
            }
            let returns_there = match each {
                Counter::Lds if is_flat => reached(Segment::Lds),
                _ => !is_flat || reached(Segment::Global) || reached(Segment::Scratch),
            };
            if let Some(result) = result.filter(|_| returns_there) {
                let pc = step.instruction.pc;
                self.outstanding.push(Outstanding {
                    result,
                    counter: each,
                    pc,
                    ticket,
                    lanes,
                    is_half,
                });
            }
        }
        if self.outstanding.len() > 4 * MOST_OUTSTANDING as usize {
            self.outstanding.retain(|load| load.later(&self.issued) < MOST_OUTSTANDING);
        }
    }

    /// Returns whether the last outstanding write to global memory is now done.
    #[inline]
    pub(crate) fn wait(&mut self, wait: Wait) -> bool {
        self.outstanding.retain(|load| !wait.covers(load.counter, load.later(&self.issued)));
        let had_writes = self.last_write != [None; 2];
        for (counter, last) in [Counter::Load, Counter::Store].into_iter().zip(&mut self.last_write)
        {
            last.take_if(|it| {
                wait.covers(counter, self.issued[counter as usize].wrapping_sub(*it))
            });
        }
        had_writes && self.last_write == [None; 2]
    }

    /// Whether [`Self::early_use`] could find anything in a batch with these stages.
    #[inline(always)]
    pub(crate) fn may_be_early(&self, stages: &[(Wait, RegisterSet)]) -> bool {
        self.outstanding.iter().any(|load| {
            let later = load.later(&self.issued);
            (stages.iter().take_while(|(wait, _)| !wait.covers(load.counter, later)))
                .any(|(_, used)| used.overlaps(load.result))
        })
    }

    /// A load whose result `step` would use in `lanes`, with the register. It is then forgotten.
    pub(crate) fn early_use(&mut self, step: &Step, lanes: u64) -> Option<(Outstanding, u16)> {
        let name = step.instruction.name;
        let is_narrow = || ["16", "b8", "byte", "short"].iter().any(|size| name.contains(size));
        let found = step.used().find_map(|span| {
            let load = self.outstanding.iter().find(|load| {
                load.result.overlaps(span)
                    && (load.counter == Counter::Scalar
                        || load.lanes & lanes != 0 && load.later(&self.issued) < MOST_OUTSTANDING)
                    && !(load.is_half && is_narrow())
            })?;
            Some((*load, span.first.max(load.result.first)))
        })?;
        self.outstanding.retain(|load| load.result != found.0.result);
        Some(found)
    }
}
