//! Checks of a kernel's own logic, which look at each instruction or batch of them before it runs.
//!
//! They rest on two things that hold for every instruction: the decoder lists the registers that it
//! names, and the general path of `execute` shows its accesses. So none has a table of opcodes.

mod copies;
mod polling;
mod step;
pub(crate) mod taint;
pub(crate) mod waits;

use std::collections::HashMap;

pub(crate) use copies::{Copies, Suspect};
pub(crate) use step::{RegisterSet, Step, steps};

use crate::memory::{Provenance, Segment};
use crate::observer::{Line, Synchronisation, Verb};
use taint::Taint;
use waits::Counters;

/// What is kept for one wave.
#[derive(Debug, Default)]
pub(crate) struct WaveChecks {
    pub(crate) counters: Counters,
    pub(crate) taint: Taint,
    pub(crate) copies: Copies,
    /// What it has done by the time that it runs again.
    pub(crate) on_resuming: Option<Synchronisation>,
}

/// What is kept for one workgroup.
#[derive(Debug, Default)]
pub(crate) struct Checker {
    /// Blank bytes are followed through the registers.
    pub(crate) follows_blanks: bool,
    pub(crate) waves: Vec<WaveChecks>,
    /// The undefined bits that were stored in each byte of LDS or scratch.
    pub(crate) stored: HashMap<(Segment, u64), (u8, Provenance)>,
}

impl Checker {
    pub(crate) fn start(&mut self, waves: usize, follows_blanks: bool) {
        self.follows_blanks = follows_blanks;
        self.stored.clear();
        self.waves.resize_with(waves.max(self.waves.len()), WaveChecks::default);
        for wave in &mut self.waves[..waves] {
            wave.counters.clear();
            wave.taint.clear();
            wave.copies.clear();
            wave.on_resuming = None;
        }
    }
}

/// One access of the instruction at hand.
#[derive(Clone, Debug)]
pub(crate) struct Touch {
    pub(crate) segment: Segment,
    pub(crate) verb: Verb,
    pub(crate) is_scalar: bool,
    pub(crate) active: u64,
    pub(crate) bytes: usize,
    pub(crate) addresses: [u64; 64],
}

impl Touch {
    /// Each byte's address, with its lane.
    pub(crate) fn each_byte(&self) -> impl Iterator<Item = (usize, u64)> {
        crate::row::lanes_of(self.active).flat_map(move |lane| {
            (0..self.bytes as u64).map(move |byte| (lane, self.addresses[lane].wrapping_add(byte)))
        })
    }
}

/// What the instruction at hand tells its accesses, and they tell it.
#[derive(Debug, Default)]
pub(crate) struct Tracer {
    pub(crate) is_on: bool,
    pub(crate) polls: bool,
    pub(crate) exchanges: bool,
    pub(crate) is_defined: bool,
    pub(crate) lines: Vec<Line>,
    pub(crate) touches: Vec<Touch>,
    pub(crate) met_blanks: bool,
}
