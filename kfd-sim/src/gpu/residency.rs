//! Which workgroups of a dispatch are on the compute units.
//!
//! A workgroup that does not end within its slice stays resident, and others start beside it, up
//! to what the compute units hold. So workgroups that wait for each other get on. They go round the
//! XCCs one by one, and in order: a full XCC holds up the others.

use std::collections::{BTreeSet, VecDeque};

use kfd_sim_isa::Workgroup;

use super::observer::GroupChecks;
use super::plan::Plan;
use crate::hazards::MAX_XCCS;

/// After this many slices of workgroups that are busy but do not end, one more is let in.
pub(super) const BUSY_SLICES_PER_ADMISSION: u32 = 8;

/// Where a workgroup is: its XCC, and its place among those there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub(super) xcc: usize,
    pub(super) slot: u32,
}

#[derive(Debug)]
pub(super) struct Resident {
    pub(super) workgroup: Box<Workgroup>,
    pub(super) seat: Seat,
    pub(super) checks: GroupChecks,
}

/// A number of workgroups for each XCC.
pub(super) type PerXcc = [u32; MAX_XCCS];

#[derive(Debug, Default)]
pub(super) struct Residency {
    /// The next workgroup to start, and its XCC.
    pub(super) next: Option<[u32; 3]>,
    pub(super) next_xcc: usize,
    /// Those that have started and are not on a thread, longest waiting first.
    pub(super) parked: VecDeque<Resident>,
    /// Those that have started and not ended. Halted ones never do.
    pub(super) live: PerXcc,
    /// The unused slots below the highest that was ever used.
    pub(super) free_slots: [BTreeSet<u32>; MAX_XCCS],
    /// How hard the resident workgroups press for another to start.
    pub(super) pressure: u32,
}

pub(super) enum Next {
    Start([u32; 3], Seat),
    Resume(Resident),
}

impl Residency {
    /// The next workgroup, if there is room for it.
    pub(super) fn startable(&self, capacity: &PerXcc) -> Option<[u32; 3]> {
        self.next.filter(|_| self.live[self.next_xcc] < capacity[self.next_xcc])
    }

    pub(super) fn take(&mut self, plan: &Plan, capacity: &PerXcc) -> Option<Next> {
        let is_wanted = self.parked.is_empty() || self.pressure >= BUSY_SLICES_PER_ADMISSION;
        let Some(id) = self.startable(capacity).filter(|_| is_wanted) else {
            return self.parked.pop_front().map(Next::Resume);
        };
        let xcc = self.next_xcc;
        let slot = self.free_slots[xcc].pop_first().unwrap_or(self.live[xcc]);
        self.live[xcc] += 1;
        (self.next, self.next_xcc, self.pressure) = (plan.grid.after(id), plan.xccs.after(xcc), 0);
        Some(Next::Start(id, Seat { xcc, slot }))
    }
}
