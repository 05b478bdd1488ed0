//! Loads and stores whose registers are no image of memory: formatted, transposing and block transfers.

use zerocopy::IntoBytes;

use super::lane_data::{pack, unpack};
use super::memory::Request;
use super::{Flow, Unit, not_modelled};
use crate::bus::Path;
use crate::chip::Generation::{Gfx9, Gfx12};
use crate::instruction::{Action, Formatted, Instruction, Memory, Reshape, Space};
use crate::registers::sgpr;
use crate::row::{first_lanes, lanes_of};
use crate::semantics::buffer_format::BufferFormat;
use crate::semantics::buffer_format::table::BUFFER_FORMATS;
use crate::semantics::dot::element;

/// A descriptor's `DST_SEL` fields, when they give X, Y, Z and W in order.
const IN_ORDER: u32 = 0o7654;

impl Unit<'_> {
    #[inline(never)]
    pub(super) fn reshaped(&mut self, at: &Instruction, memory: &Memory) -> Flow {
        let Some(reshape) = memory.reshape.filter(|_| self.wave.exec() != 0) else { return Ok(()) };
        self.add_operands(memory);
        match reshape {
            Reshape::Transposed { bits, columns, halved } => {
                self.transposed(at, memory, (bits.into(), columns.into()), halved)
            }
            Reshape::Block => self.block(at, memory),
            Reshape::Formatted(formatted) => self.formatted(at, memory, formatted),
            Reshape::SignExtended => {
                self.exchange(at, memory, self.wave.exec())?;
                let bits = 8 * u32::from(memory.bytes);
                self.widen_into_lds(at, memory, |raw| element(raw as u32, 0, bits, true) as u32)
            }
        }
    }

    /// Moves the data of `lanes` between memory and the workspace.
    #[inline(never)]
    fn exchange(&mut self, at: &Instruction, memory: &Memory, lanes: u64) -> Flow {
        let (bytes, action, scope) = (memory.bytes.into(), &memory.action, memory.scope);
        self.route(memory, Request { at, lanes, bytes, path: Path::Vector, action, scope })
    }

    /// What `lane` has loaded.
    #[inline(always)]
    fn loaded(&self, bytes: u8, lane: usize) -> u128 {
        let (bytes, mut value) = (usize::from(bytes), [0; 16]);
        value[..bytes].copy_from_slice(&self.work.memory.data.as_bytes()[lane * bytes..][..bytes]);
        u128::from_le_bytes(value)
    }

    fn widen_into_lds(
        &mut self,
        at: &Instruction,
        memory: &Memory,
        widen: impl Fn(u128) -> u32,
    ) -> Flow {
        let dwords: [u32; 64] = std::array::from_fn(|lane| widen(self.loaded(memory.bytes, lane)));
        self.work.memory.data[..64].copy_from_slice(&dwords);
        self.deposit_in_lds(at, &Memory { bytes: 4, ..*memory })
    }

    fn transposed(
        &mut self,
        at: &Instruction,
        memory: &Memory,
        (bits, columns): (usize, usize),
        halved: bool,
    ) -> Flow {
        let Action::Load { to, .. } = memory.action else { return Ok(()) };
        if self.wave.exec() != first_lanes(self.wave.lanes()) {
            return Err(not_modelled(format!("lanes masked off, which is undefined: {}", at.name)));
        }
        let loaders = self.wave.lanes() >> u8::from(halved);
        self.exchange(at, memory, first_lanes(loaders))?;
        let (per_lane, mut results) = (8 * usize::from(memory.bytes) / bits, [0u128; 64]);
        for lane in 0..loaders {
            let first = lane & !(columns - 1);
            let place = (lane - first) * per_lane;
            // A lane's elements are neighbours in one row.
            let (row, column) = (place / columns, first + place % columns);
            let mut loaded = self.loaded(memory.bytes, lane);
            for result in &mut results[column..][..per_lane] {
                *result |= (loaded & !(u128::MAX << bits)) << (row * bits);
                loaded >>= bits;
            }
        }
        let dwords = usize::from(memory.bytes / 4) >> u8::from(halved);
        for lane in 0..self.wave.lanes() {
            let column = results[lane % loaders] >> (lane / loaders * dwords * 32);
            for index in 0..dwords {
                self.wave.set_lane(to + index as u16, lane, (column >> (32 * index)) as u32);
            }
        }
        Ok(())
    }

    fn block(&mut self, at: &Instruction, memory: &Memory) -> Flow {
        let (exec, starts) = (self.wave.exec(), self.work.memory.operands);
        for index in lanes_of(self.wave.sgpr(sgpr::M0).into()) {
            self.work.memory.operands = starts.map(|start| start.wrapping_add(4 * index as u64));
            let mut dword = *memory;
            if let Action::Load { to: register, .. } | Action::Store { from: register, .. } =
                &mut dword.action
            {
                *register += index as u16;
            }
            if let Action::Store { from, .. } = dword.action {
                pack(self.wave, from, 0, 4, &mut self.work.memory.data);
            }
            self.exchange(at, &dword, exec)?;
            unpack(self.wave, &dword.action, 4, &self.work.memory.data, exec);
        }
        Ok(())
    }

    /// The format of a buffer's elements, and its `DST_SEL` fields. A buffer that is not bound has none.
    fn format_of(&self, memory: &Memory, own: Option<u8>) -> Flow<Option<(BufferFormat, u32)>> {
        let Space::Buffer { descriptor, .. } = memory.space else { return Ok(None) };
        let (flags, generation) = (self.wave.sgpr(descriptor + 3), self.dispatch.chip.generation);
        let (number, selects) = match (own, generation) {
            (Some(own), _) => (own.into(), IN_ORDER),
            // GFX9's descriptors have the two parts in the other order than its instructions.
            (None, Gfx9) => (flags >> 15 & 15 | (flags >> 12 & 7) << 4, flags),
            (None, _) => (flags >> 12 & 127, flags),
        };
        match BUFFER_FORMATS[(generation as usize).min(2)][number as usize] {
            Some(format) => Ok(Some((format, selects))),
            None if number == 0 || (generation == Gfx9 && number & 15 == 0) => Ok(None),
            None => Err(not_modelled(format!("the reserved buffer format {number}"))),
        }
    }

    fn formatted(&mut self, at: &Instruction, memory: &Memory, formatted: Formatted) -> Flow {
        let (format, exec) = (self.format_of(memory, formatted.format)?, self.wave.exec());
        let memory = &Memory { bytes: format.map_or(0, |(format, _)| format.bytes()), ..*memory };
        if let (Action::Store { from, shift }, Some((format, _))) = (memory.action, format) {
            self.pack_elements(format, formatted, from, shift);
        }
        if format.is_some() {
            self.exchange(at, memory, exec)?;
        }
        let component = |bits: u128, index: usize| {
            let Some((format, selects)) = format else { return 0 };
            let value = match selects >> (3 * index) & 7 {
                1 => format.one(),
                select @ 4.. => format.unpack(bits)[select as usize - 4],
                _ => 0,
            };
            if formatted.d16 { format.to_short(value).into() } else { value }
        };
        let (to, first_bit) = match memory.action {
            Action::Load { to, half, .. } => (to, half.map_or(0, |half| half.shift)),
            Action::LoadToLds => return self.widen_into_lds(at, memory, |bits| component(bits, 0)),
            Action::Store { .. } | Action::Atomic { .. } => return Ok(()),
        };
        for lane in lanes_of(exec) {
            let bits = self.loaded(memory.bytes, lane);
            for index in 0..formatted.components.into() {
                let (offset, slice) = formatted.place(index, first_bit);
                let others = self.wave.lane(to + offset, lane) & !slice.mask();
                self.wave.set_lane(
                    to + offset,
                    lane,
                    others | component(bits, index) << slice.shift,
                );
            }
        }
        Ok(())
    }

    /// Leaves each active lane's element in the workspace.
    fn pack_elements(
        &mut self,
        format: BufferFormat,
        formatted: Formatted,
        from: u16,
        first_bit: u8,
    ) {
        let (wave, bytes) = (&*self.wave, usize::from(format.bytes()));
        for lane in lanes_of(wave.exec()) {
            let component = |index: usize| {
                let (offset, slice) = formatted.place(index, first_bit);
                let value = wave.lane(from + offset, lane) >> slice.shift;
                if formatted.d16 { format.widen_short(value as u16) } else { value }
            };
            // The whole element is written, whatever the instruction supplies.
            let missing = if self.dispatch.chip.generation == Gfx12 { component(0) } else { 0 };
            let element = format.pack(std::array::from_fn(|index| {
                if index < formatted.components.into() { component(index) } else { missing }
            }));
            self.work.memory.data.as_mut_bytes()[lane * bytes..][..bytes]
                .copy_from_slice(&element.to_le_bytes()[..bytes]);
        }
    }
}
