//! Loads, stores and atomics through the scalar cache.

use zerocopy::IntoBytes;

use super::address::{Descriptor, check_canonical};
use super::{Flow, Unit, bus_failure};
use crate::bus::{Access, Atomic, Path};
use crate::instruction::{Instruction, Scalar, ScalarAction, ScalarMemory};
use crate::memory::Segment;
use crate::observer::Verb;
use crate::report::Operation;
use crate::row::first_lanes;

impl Unit<'_> {
    /// The address, and how many bytes from there on are in range.
    fn scalar_address(&self, memory: &ScalarMemory) -> (u64, usize) {
        let offset =
            self.wave.scalar(memory.register_offset).wrapping_add_signed(memory.offset.into());
        let alignment = u64::from(memory.bytes.min(4)) - 1;
        if !memory.buffer {
            return (
                self.wave.pair(memory.base).wrapping_add(offset) & !alignment,
                memory.bytes.into(),
            );
        }
        let descriptor = Descriptor::read(self.wave, memory.base, self.dispatch.chip.generation);
        let room = (descriptor.records * descriptor.stride.max(1))
            .saturating_sub(offset & !alignment)
            & !alignment;
        (descriptor.base.wrapping_add(offset) & !alignment, room.min(memory.bytes.into()) as usize)
    }

    #[inline(never)]
    pub(super) fn scalar_memory(&mut self, at: &Instruction, memory: &ScalarMemory) -> Flow {
        let (address, in_range) = self.scalar_address(memory);
        check_canonical(address, None)?;
        let verb = match memory.action {
            ScalarAction::Load { .. } => Verb::Load,
            ScalarAction::Store => Verb::Store,
            ScalarAction::Atomic { .. } => Verb::Update,
        };
        let shown = (Segment::Global, verb, memory.scope);
        if verb != Verb::Load {
            self.show_scalar(at, shown, address, in_range)?;
        }
        let access = Access {
            path: Path::Scalar,
            scope: memory.scope,
            origin: self.origin(at),
            first_lane: None,
            bytes_per_lane: 0,
        };
        let registers = usize::from(memory.data)
            ..usize::from(memory.data) + usize::from(memory.bytes.div_ceil(4));
        match memory.action {
            ScalarAction::Load { signed } => {
                let mut data = [0u32; 16];
                if in_range > 0 {
                    let bytes = &mut data.as_mut_bytes()[..in_range];
                    self.bus
                        .load(&access, address, bytes)
                        .map_err(|error| bus_failure(error, Operation::Read, None))?;
                }
                self.show_scalar(at, shown, address, in_range)?;
                if signed {
                    data[0] = if memory.bytes == 1 {
                        data[0] as i8 as u32
                    } else {
                        data[0] as i16 as u32
                    };
                }
                self.wave.sgprs[registers.clone()].copy_from_slice(&data[..registers.len()]);
            }
            ScalarAction::Store if in_range > 0 => {
                let bytes = &self.wave.sgprs[registers].as_bytes()[..in_range];
                self.bus
                    .store(&access, address, bytes)
                    .map_err(|error| bus_failure(error, Operation::Write, None))?;
            }
            ScalarAction::Store => {}
            ScalarAction::Atomic { update, returns } => {
                let (wide, mask) = (update.bytes == 8, first_lanes(8 * usize::from(update.bytes)));
                let [data, second] = [0, update.bytes / 4]
                    .map(|index| self.wave.scalar(Scalar::register(memory.data + index, wide)));
                let apply = |old| (update.apply)(old & mask, data, second) & mask;
                let atomic =
                    Atomic { bytes: update.bytes, pcie_has_it: update.pcie_has_it, update: &apply };
                let old = if in_range < update.bytes.into() {
                    0
                } else {
                    self.bus_atomic(&access, address, &atomic)?
                };
                if returns {
                    self.wave.set_scalar(memory.data, wide, old);
                }
            }
        }
        Ok(())
    }
}
