//! The short path for a whole wave that loads or stores consecutive dwords of global memory.

use super::address::check_canonical;
use super::memory::run_failure;
use super::{Flow, Unit};
use crate::bus::{Access, Path};
use crate::instruction::{Action, Instruction, LanePart, Memory, Space};
use crate::semantics::kernel::ROW;
use crate::wave::{Wave, first_lanes};

/// Lane 0's value, if each further lane's is `STEP` more without wrapping.
#[inline(always)]
fn progression<const STEP: u32>(wave: &Wave, register: u16) -> Option<u32> {
    let first = wave.row(register, 0).0[0];
    first.checked_add(STEP * (wave.lanes() as u32 - 1))?;
    let mut differences = 0;
    for half in 0..wave.halves() {
        let (row, start) = (wave.row(register, half), first + STEP * (half * ROW) as u32);
        for lane in 0..ROW {
            differences |= row.0[lane] ^ (start + STEP * lane as u32);
        }
    }
    (differences == 0).then_some(first)
}

/// Where the run starts, if the register is its image.
#[inline(always)]
fn run_start(wave: &Wave, memory: &Memory) -> Option<u64> {
    if memory.space != Space::Global
        || memory.bytes != 4
        || wave.exec() != first_lanes(wave.lanes())
    {
        return None;
    }
    let lane_part = match memory.lanes {
        LanePart::Offset(register) => progression::<4>(wave, register)?.into(),
        LanePart::Pointer(register) => {
            u64::from(progression::<4>(wave, register)?)
                | u64::from(progression::<0>(wave, register + 1)?) << 32
        }
        LanePart::None | LanePart::Consecutive => return None,
    };
    Some(wave.scalar(memory.base).wrapping_add_signed(memory.offset.into()).wrapping_add(lane_part))
}

impl Unit<'_> {
    /// Makes the one bus call that [`Unit::memory`] would, with no copy. `None` if it would do more.
    #[inline(always)]
    pub(super) fn whole_register(&mut self, at: &Instruction, memory: &Memory) -> Option<Flow> {
        let (register, store) = match memory.action {
            Action::Load { to, .. } => (to, false),
            Action::Store { from, .. } => (from, true),
            Action::LoadToLds | Action::Atomic { .. } => return None,
        };
        let address = run_start(self.wave, memory)?;
        if let Err(violation) = check_canonical(address, Some(0)) {
            return Some(Err(violation));
        }
        let access = Access {
            path: Path::Vector,
            scope: memory.scope,
            origin: self.origin(at),
            first_lane: Some(0),
            bytes_per_lane: 4,
        };
        let run = self.wave.register_bytes(register);
        let outcome = match store {
            true => self.bus.store(&access, address, run),
            false => self.bus.load(&access, address, run),
        };
        Some(outcome.map_err(|error| run_failure(error, &access, address, run.len(), store)))
    }
}
