//! Vector loads and stores, and which of them can share a spread.

use super::{Lowering, is_exec};
use crate::execute::lowered::memory::{LdsLoads, Transfer};
use crate::execute::lowered::spread::{Measurement, SPREADS, remeasure};
use crate::instruction::{Action, LanePart, Memory, Op, Space};
use crate::wave::mode;

pub(super) fn is_plain_transfer(memory: &Memory) -> bool {
    matches!(memory.action, Action::Load { .. } | Action::Store { .. })
        && matches!(memory.lanes, LanePart::Offset(_) | LanePart::Pointer(_))
        && !matches!(memory.space, Space::Scratch | Space::Buffer { index: Some(_), .. })
        && memory.reshape.is_none()
}

impl Lowering<'_> {
    pub(super) fn transfer(&mut self, index: u16, memory: &Memory) {
        let wanted = Measurement::of(memory);
        let (slot, is_new) = self.slot_for(wanted);
        let transfer = Transfer::new(index, memory, slot, self.wave.wave64);
        if is_new || !LdsLoads::suit(memory) || slot != self.lds_loads.1 {
            self.end_lds_loads();
        }
        match (self.wave.wave64, memory.lanes) {
            (false, LanePart::Pointer(_)) => {
                self.measure_and_add::<1, true>(transfer, wanted, is_new)
            }
            (true, LanePart::Pointer(_)) => {
                self.measure_and_add::<2, true>(transfer, wanted, is_new)
            }
            (false, _) => self.measure_and_add::<1, false>(transfer, wanted, is_new),
            (true, _) => self.measure_and_add::<2, false>(transfer, wanted, is_new),
        }
    }

    /// Adds a transfer, and if its slot `is_new` the measuring of its lanes.
    fn measure_and_add<const HALVES: usize, const POINTER: bool>(
        &mut self,
        transfer: Transfer,
        it: Measurement,
        is_new: bool,
    ) {
        let slot = transfer.slot;
        if it.may_be_dword_run {
            return self.call_widest(
                #[inline(always)]
                move |unit, all| unsafe {
                    transfer.run_dwords::<HALVES, POINTER>(unit, all, is_new)
                },
            );
        } else if is_new {
            let bias = it.bias();
            self.infallible(move |unit| unsafe {
                let spread = &mut unit.work.memory.spreads[slot % SPREADS];
                remeasure::<HALVES, POINTER>(spread, unit.wave, it.lanes, bias)
            });
        }
        if LdsLoads::suit(&transfer.memory) {
            self.lds_loads.0.push(transfer);
            self.lds_loads.1 = slot;
        } else {
            self.alone(transfer);
        }
    }

    fn alone(&mut self, transfer: Transfer) {
        self.call(move |unit, all| unsafe { transfer.run(unit, all) });
    }

    pub(super) fn end_lds_loads(&mut self) {
        if !self.lds_loads.0.is_empty() {
            let loads = LdsLoads::new(std::mem::take(&mut self.lds_loads.0));
            self.call(move |unit, all| unsafe { loads.run(unit, all) });
        }
    }

    /// The slot for a spread, and whether it has yet to be measured.
    fn slot_for(&mut self, wanted: Measurement) -> (usize, bool) {
        if let Some(slot) = self.measured.iter().position(|it| *it == Some(wanted)) {
            return (slot, false);
        }
        let slot = self.next_slot;
        (self.measured[slot], self.next_slot) = (Some(wanted), (slot + 1) % SPREADS);
        (slot, true)
    }

    /// Forgets the spreads whose registers or active lanes `op` may change.
    pub(super) fn forget_changed_spreads(&mut self, op: &Op) {
        let changes = |register: u16| {
            let is_among = |first: u16, count: u16| register.wrapping_sub(first) < count;
            match op {
                Op::Vector(ops) | Op::Permuted(ops, _) => ops.iter().any(|op| {
                    self.wave.mode & mode::INDEXING != 0
                        || op.flags_to_exec
                        || is_exec(op.flags_to)
                        || is_among(op.destination, op.kernel.result.dwords())
                }),
                Op::Scalar(op) => is_exec(op.destination),
                Op::Matrix(it) => is_among(it.destination, it.result_dwords(self.wave.wave64)),
                Op::Memory(memory) if is_plain_transfer(memory) => {
                    let loads = |action: &Action| matches!(*action, Action::Load { to, .. } if is_among(to, memory.data_dwords()));
                    loads(&memory.action) || memory.second.is_some_and(|(_, it)| loads(&it))
                }
                _ => true,
            }
        };
        self.measured = self.measured.map(|slot| {
            slot.filter(|it| match it.lanes {
                LanePart::Offset(register) => !changes(register),
                LanePart::Pointer(register) => !changes(register) && !changes(register + 1),
                LanePart::None | LanePart::Consecutive => false,
            })
        });
    }
}
