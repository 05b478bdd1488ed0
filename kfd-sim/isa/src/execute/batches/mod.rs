//! The checks' fast path: a [`Batch`] in which they find nothing runs as lowered steps.
//!
//! It reports nothing itself. Where there may be something to report or to follow, it leaves the
//! batch to [`stepping`](super::stepping), and the tests compare the two.

pub(super) mod plan;
#[cfg(test)]
pub(super) mod tests;

use zerocopy::{FromBytes, IntoBytes};

use self::plan::{Batch, Kind};
use super::address::{Descriptor, is_canonical};
use super::{Interruption, Unit};
use crate::check::{Checker, Step};
use crate::instruction::{Action, Instruction, Op, Space};
use crate::memory::Segment;
use crate::observer::Synchronisation;
use crate::observer::sweep::{Base, Sweep};
use crate::simd::wide;
use crate::wave::{Wave, mode};

/// The dwords that a store writes, with those of inactive lanes.
fn stored_dwords<'w>(wave: &'w Wave, at: &Instruction) -> &'w [u32] {
    let Op::Memory(memory) = &at.op else { return &[] };
    let Action::Store { from, .. } = memory.action else { return &[] };
    let [first, end] = [0, memory.bytes / 4].map(|it| wave.row_index(from + u16::from(it), 0));
    FromBytes::ref_from_bytes(wave.rows[first..end].as_bytes()).unwrap_or_default()
}

impl Unit<'_> {
    /// Whether instructions do only what their encodings say, and nobody wants to hear of each.
    pub(super) fn may_run_batches(&self) -> bool {
        self.simd.is_wide()
            && !self.dispatch.checks.counts
            && !self.wave.trap.in_handler
            && self.wave.mode & mode::INDEXING == 0
            && self.wave.enabled_exceptions() == 0
    }

    wide! {
        /// Returns whether the batch has run. `steps` and `instructions` are its own.
        ///
        /// # Safety
        ///
        /// [`Self::may_run_batches`] has said yes.
        pub(super) unsafe fn run_batch<'b>(
            &mut self,
            batch: &Batch,
            (steps, instructions): (&[Step], &'b [Instruction]),
            checker: &mut Checker,
        ) -> Result<bool, (&'b Instruction, Box<Interruption>)> {
            let wave = &checker.waves[self.wave.index as usize];
            if wave.taint.is_among(&batch.named)
                || self.dispatch.checks.waits && wave.counters.may_be_early(&batch.stages)
                || batch.kind != Kind::Arithmetic && !self.admit(batch, steps, checker)
            {
                return Ok(false);
            }
            if !instructions.is_empty() {
                // SAFETY: the caller's promise.
                unsafe { self.run_lowered(batch.programs.get(instructions, self.wave), instructions) }?;
            }
            if batch.stages.len() > 1 {
                let is_done = checker.waves[self.wave.index as usize].counters.wait(batch.wait());
                self.synchronise(is_done.then_some(Synchronisation::StoresDone));
            }
            Ok(true)
        }
    }

    /// Shows a batch's accesses before they are made, and counts them if they are admitted.
    #[inline(always)]
    fn admit(&mut self, batch: &Batch, steps: &[Step], checker: &mut Checker) -> bool {
        let (mut sweeps, lanes) = (batch.sweeps.borrow_mut(), self.wave.exec());
        let wave = &mut checker.waves[self.wave.index as usize];
        for sweep in sweeps.iter_mut() {
            let may_meet_blanks = sweep.segment() == Segment::Lds && !checker.stored.is_empty();
            if may_meet_blanks || self.locate(sweep).is_none() {
                return false;
            }
        }
        let global_store =
            sweeps.first().filter(|it| it.writes() && it.segment() == Segment::Global);
        let stored =
            global_store.map_or(&[][..], |_| stored_dwords(self.wave, &steps[0].instruction));
        let is_admitted = !(global_store.is_some() && wave.copies.has_suspects())
            && self.bus.observer().is_some_and(|it| it.admit(self.wave.index, &sweeps, stored));
        if !is_admitted {
            return false;
        }
        if let Some(store) = global_store.filter(|_| checker.follows_blanks) {
            wave.copies.remember(store.addresses(), lanes);
        }
        for step in steps {
            wave.counters.issue(step, lanes, |it| it == Segment::Global, global_store.is_some());
        }
        true
    }

    #[inline(always)]
    fn locate(&self, sweep: &mut Sweep) -> Option<()> {
        let (wave, base) = (&*self.wave, sweep.base);
        sweep.locate(
            wave,
            #[inline(always)]
            |low, offset, len| {
                let low = low.wrapping_add_signed(offset.into());
                let start = match base {
                    Base::Scalar { pointer, offset } => {
                        wave.pair(pointer).wrapping_add(wave.scalar(offset)).wrapping_add(low) & !3
                    }
                    Base::Vector { space: Space::Lds, scalar, .. } => {
                        let start = u64::from(wave.scalar(scalar).wrapping_add(low) as u32);
                        return (start + len <= self.dispatch.usable_lds().into()).then_some(start);
                    }
                    Base::Vector { space: Space::Buffer { descriptor, .. }, scalar, .. } => {
                        let (generation, scalar) =
                            (self.dispatch.chip.generation, wave.scalar(scalar));
                        let descriptor = Descriptor::read(wave, descriptor, generation);
                        let limit = descriptor.linear_limit(generation, scalar)?.min(1 << 32);
                        let offset = u64::from(low as u32);
                        (offset + len <= limit && self.scratch_behind(&descriptor).is_none())
                            .then_some(descriptor.base + scalar + offset)?
                    }
                    Base::Vector { scalar, .. } => wave.scalar(scalar).wrapping_add(low),
                };
                // No aperture comes within an instruction's offset of a canonical address.
                (is_canonical(start) && is_canonical(start.checked_add(len)?)).then_some(start)
            },
        )
    }
}
