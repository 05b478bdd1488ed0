//! The fast path, which files plain accesses and only says whether they may race.
//!
//! Filing an access twice does no harm, so one that may is then filed again by [`Detector::access`].

use kfd_sim_isa::{LINE_BYTES, Piece, Sweep};

use super::history::{Kind, Record};
use super::order::Judge;
use super::{Detector, Group, MAX_BYTES, Memory};
use crate::sync::lock;

fn record(group: &Group, index: usize, sweep: &Sweep) -> impl Fn(&Piece) -> Record + use<> {
    let kind = if sweep.writes() { Kind::Write } else { Kind::Read };
    let blank = Record::new(group.number, group.waves[index].now, kind);
    move |&Piece { pc, bytes, first_lane, width }| Record {
        bytes,
        pc: pc as u32,
        width,
        first_lane,
        ..blank
    }
}

impl Group {
    /// Returns whether an access to LDS surely races with nothing.
    pub(crate) fn admit_to_lds(&mut self, wave: u32, sweep: &Sweep) -> bool {
        if self.waves.len() == 1 {
            return true;
        }
        self.reserve_lds(sweep.extent().end);
        let index = wave as usize;
        let (record, wave) = (record(self, index, sweep), &self.waves[index]);
        let judge = Judge {
            launches: None,
            group: self.number,
            siblings: &self.siblings,
            wave,
            physical: 0,
            needs_invalidation: false,
            marks_atomic_stores: false,
        };
        for (address, _, pieces) in sweep.lines() {
            let line = &mut self.lds[(address / LINE_BYTES) as usize];
            line.retire(self.barriers_behind);
            for piece in pieces {
                if line.touch(piece.bytes, wave.signalled) && !sweep.writes() {
                    line.history.0.push(record(piece));
                } else if line.history.add(record(piece), &judge, || 0).is_some() {
                    return false;
                }
            }
        }
        if let Some((_, _, [piece])) = sweep.lines().next().filter(|_| sweep.writes()) {
            self.waves[index].note_lds_store(sweep.lines().len(), piece.width);
        }
        true
    }

    /// All of a batch's accesses have been admitted.
    pub(crate) fn conclude(&mut self, wave: u32, sweeps: &[Sweep]) {
        let loads = sweeps.iter().filter(|it| !it.writes()).map(Sweep::vector_accesses).sum();
        self.waves[wave as usize].note_loads(loads);
    }
}

impl Detector {
    /// Returns whether an access within one mapping of global memory surely races with nothing.
    pub(crate) fn admit(
        &self,
        (group, wave): (&mut Group, u32),
        sweep: &Sweep,
        memory: &mut impl Memory,
    ) -> bool {
        let (index, start, writes) = (wave as usize, sweep.extent().start, sweep.writes());
        let Some(located) = memory.locate(start) else { return false };
        if writes {
            group.waves[index].begin_write();
            if located.is_cached && memory.has_xccs() {
                group.in_l2[index].get_or_insert(group.waves[index].now);
            }
        }
        let (state, record) = (&mut *lock(&self.state), record(group, index, sweep));
        let mut judge = Judge {
            launches: Some(&state.order.launches),
            group: group.number,
            siblings: &group.siblings,
            wave: &group.waves[index],
            physical: 0,
            needs_invalidation: located.is_cached && !writes,
            marks_atomic_stores: memory.marks_atomic_stores(),
        };
        let kept = &mut state.order.bytes;
        for (address, bytes, pieces) in sweep.lines() {
            judge.physical = located.physical.wrapping_add(address.wrapping_sub(start));
            let page = state.pages.page(judge.physical, kept);
            if !writes && page.is_crowded(bytes, &judge) {
                continue;
            }
            let races = page.edit(judge.physical, kept, |history| {
                pieces.iter().any(|piece| history.add(record(piece), &judge, || 0).is_some())
            });
            if races {
                return false;
            } else if !writes {
                page.find_crowd(&judge, kept);
            }
        }
        *kept <= MAX_BYTES
    }
}
