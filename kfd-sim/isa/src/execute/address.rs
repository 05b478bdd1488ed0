//! Where scratch and buffer accesses land: swizzling, range checks, and what can be wrong with scratch.

use super::memory::Request;
use super::{Flow, Unit, raise};
use crate::bus::Path;
use crate::chip::Generation::{self, Gfx9, Gfx11};
use crate::instruction::{Action, Memory, Space};
use crate::registers::sgpr;
use crate::report::{Exception, Hazard};
use crate::row::lanes_of;
use crate::wave::{GARBAGE, Wave};

/// One for each lane, and one more so that the last lane has a successor to be compared with.
pub(super) type Addresses = [u64; 65];

/// Addresses have 48 bits, sign-extended. Anything else is in no aperture that reaches memory.
#[inline(always)]
pub(super) fn is_canonical(address: u64) -> bool {
    (address << 16) as i64 >> 16 == address as i64
}

#[inline(always)]
pub(super) fn check_canonical(address: u64, lane: Option<u32>) -> Flow {
    if is_canonical(address) {
        Ok(())
    } else {
        Err(raise(Exception::MemoryViolation(address), lane))
    }
}

/// Maps each lane's offset to an address. Each element is followed by those of the other lanes.
#[derive(Debug)]
pub(super) struct Layout {
    /// Where each lane's offset 0 is.
    origins: Addresses,
    /// The logarithms of an element's bytes and of the number of interleaved lanes; 0 if not swizzled.
    element_shift: u32,
    interleave_shift: u32,
    /// The end of the offsets that are in range.
    limit: u64,
}

impl Default for Layout {
    fn default() -> Self {
        Self { origins: [0; 65], element_shift: 0, interleave_shift: 0, limit: 0 }
    }
}

/// An access cut into pieces of `request.bytes`, of which the next is at `start`.
pub(super) struct Pieces<'a> {
    pub(super) request: Request<'a>,
    pub(super) start: usize,
}

/// A buffer resource.
pub(super) struct Descriptor {
    pub(super) base: u64,
    pub(super) stride: u64,
    pub(super) records: u64,
    /// The logarithm of the element's size, if swizzled.
    element_shift: Option<u32>,
    interleave_shift: u32,
    adds_lane: bool,
    range_check: u32,
}

impl Descriptor {
    pub(super) fn read(wave: &Wave, first: u8, generation: Generation) -> Self {
        let [low, high, records, flags] =
            [0, 1, 2, 3].map(|index| wave.sgpr(first.wrapping_add(index)));
        let swizzle = if generation >= Gfx11 { high >> 30 } else { high >> 31 };
        Self {
            base: u64::from(low) | u64::from(high & 0xffff) << 32,
            stride: u64::from(high >> 16 & 0x3fff),
            records: records.into(),
            element_shift: (swizzle != 0).then_some(swizzle + 1),
            interleave_shift: 3 + (flags >> 21 & 3),
            adds_lane: flags & 1 << 23 != 0,
            range_check: flags >> 28 & 3,
        }
    }

    /// For an access with no index: the end of the offsets in range, if they are just added to the base.
    #[inline]
    pub(super) fn linear_limit(&self, generation: Generation, scalar_offset: u64) -> Option<u64> {
        let (indices, limit) = self.limits(generation, false, scalar_offset);
        (self.element_shift.is_none() && !self.adds_lane && indices > 0).then_some(limit)
    }

    /// The ends of the indices and of the offsets that are in range.
    fn limits(&self, generation: Generation, indexed: bool, scalar_offset: u64) -> (u64, u64) {
        let raw = (u64::MAX, self.records.saturating_sub(scalar_offset));
        let structured = (self.records, self.stride);
        match (generation, self.range_check) {
            (Gfx9, _) if self.adds_lane && !indexed => (u64::MAX, u64::MAX),
            (Gfx9, _) if indexed && self.stride != 0 => (self.records, u64::MAX),
            (Gfx9, _) => raw,
            (_, 0) => structured,
            (_, 1) => (self.records, u64::MAX),
            (_, 2) => (u64::MAX, if self.records == 0 { 0 } else { u64::MAX }),
            _ if self.element_shift.is_some() && self.stride != 0 => structured,
            _ => raw,
        }
    }
}

impl Unit<'_> {
    /// Fills in the layout of a scratch or buffer access, and decides how small its pieces must be.
    #[inline(always)]
    pub(super) fn plan_pieces<'a>(
        &mut self,
        memory: &Memory,
        mut request: Request<'a>,
    ) -> Flow<Pieces<'a>> {
        let (mut highest, mut misaligned) = (0, 0);
        for (lane, &offset) in self.work.memory.operands.iter().enumerate().take(self.wave.lanes())
        {
            let offset = offset as u32 & 0u32.wrapping_sub((request.lanes >> lane) as u32 & 1);
            (highest, misaligned) = (highest.max(offset), misaligned | offset);
        }
        match memory.space {
            Space::Buffer { descriptor, index } => {
                self.lay_out_buffer(memory, descriptor, index, &mut request, highest)?
            }
            _ => self.lay_out_scratch(&mut request, highest)?,
        }
        let layout = &self.work.memory.layout;
        let all_in_range = u64::from(highest) + request.bytes as u64 <= layout.limit;
        let piece = request.bytes.min(4);
        request.bytes = match layout.interleave_shift {
            _ if matches!(memory.action, Action::Atomic { .. }) => request.bytes,
            0 if all_in_range => request.bytes,
            1.. if misaligned as usize & (piece - 1) != 0 => 1,
            _ => piece,
        };
        Ok(Pieces { request, start: 0 })
    }

    /// Finds the addresses of the piece at `start`, and leaves out the lanes where it is out of range.
    #[inline(always)]
    pub(super) fn locate_piece<'a>(&mut self, request: Request<'a>, start: usize) -> Request<'a> {
        let work = &mut self.work.memory;
        let Layout { origins, element_shift, interleave_shift, limit } = &work.layout;
        let (within, end) =
            ((1u64 << element_shift) - 1, limit.saturating_sub(request.bytes as u64 - 1));
        let mut in_range = 0;
        for lane in 0..self.wave.lanes().min(64) {
            let offset = u64::from((work.operands[lane] as u32).wrapping_add(start as u32));
            work.addresses[lane] = origins[lane]
                .wrapping_add((offset & !within).wrapping_shl(*interleave_shift) | offset & within);
            in_range |= u64::from(offset < end) << lane;
        }
        Request { lanes: request.lanes & in_range, ..request }
    }

    #[inline(always)]
    fn lay_out_scratch(&mut self, request: &mut Request<'_>, highest: u32) -> Flow {
        let wave = &*self.wave;
        let base = if self.dispatch.chip.generation == Gfx9 {
            wave.pair(sgpr::FLAT_SCRATCH)
        } else {
            wave.scratch_base
        };
        let layout = &mut self.work.memory.layout;
        (layout.element_shift, layout.interleave_shift, layout.limit) =
            (2, wave.lanes().ilog2(), u64::MAX);
        (0..wave.lanes().min(64))
            .for_each(|lane| layout.origins[lane] = base.wrapping_add(4 * lane as u64));
        request.path = Path::Scratch;
        // A prologue adds the wave's offset to the low dword, so only the high one still shows garbage.
        self.check_scratch(request, ((base >> 32) as u32).wrapping_sub(GARBAGE) > 1, 0, highest)
    }

    #[inline(never)]
    fn lay_out_buffer(
        &mut self,
        memory: &Memory,
        first: u8,
        index: Option<u16>,
        request: &mut Request<'_>,
        highest: u32,
    ) -> Flow {
        let (wave, generation) = (&*self.wave, self.dispatch.chip.generation);
        let (descriptor, scalar_offset) =
            (Descriptor::read(wave, first, generation), wave.scalar(memory.base));
        let (indices, limit) = descriptor.limits(generation, index.is_some(), scalar_offset);
        let layout = &mut self.work.memory.layout;
        (layout.element_shift, layout.interleave_shift) =
            descriptor.element_shift.map_or((0, 0), |shift| (shift, descriptor.interleave_shift));
        layout.limit = limit;
        let (base, interleaved) =
            (descriptor.base + scalar_offset, (1 << layout.interleave_shift) - 1);
        for lane in lanes_of(request.lanes) {
            let index = index.map_or(0, |index| u64::from(wave.lane(index, lane)))
                + if descriptor.adds_lane { lane as u64 } else { 0 };
            layout.origins[lane] = base
                + (index & !interleaved) * descriptor.stride
                + ((index & interleaved) << layout.element_shift);
            if index >= indices {
                request.lanes &= !(1 << lane);
            }
        }
        let Some(start) = self.scratch_behind(&descriptor) else { return Ok(()) };
        request.path = Path::Scratch;
        let problem = match () {
            () if descriptor.element_shift.is_none() => Some("SWIZZLE_ENABLE is clear"),
            () if !descriptor.adds_lane => Some("ADD_TID_ENABLE is clear"),
            () if 1 << descriptor.interleave_shift != self.wave.lanes() => {
                Some("INDEX_STRIDE is not the wave's size")
            }
            () if limit != u64::MAX || indices < self.wave.lanes() as u64 => {
                Some("its range check cuts the stack off")
            }
            () => None,
        };
        if let Some(problem) = problem {
            self.hazard(request.at, None, Hazard::ScratchDescriptor { problem })?;
        }
        // The stack pointer in the scalar offset counts the bytes of all lanes.
        self.check_scratch(
            request,
            true,
            base.wrapping_sub(start) / self.wave.lanes() as u64,
            highest,
        )
    }

    /// Where the wave's scratch starts, if `descriptor` is the one from the first user SGPRs.
    pub(super) fn scratch_behind(&self, descriptor: &Descriptor) -> Option<u64> {
        let registers = &self.dispatch.registers;
        let ring =
            u64::from(registers.user_data[0]?) | u64::from(registers.user_data[1]? & 0xffff) << 32;
        let start = ring.wrapping_add(self.wave.scratch_offset);
        let is_private = descriptor.adds_lane && descriptor.element_shift.is_some();
        let is_from_ring =
            registers.scratch_enabled() && (descriptor.base == start || descriptor.base == ring);
        let unsized_ring = is_private && self.dispatch.scratch_bytes == 0;
        (!self.dispatch.chip.architected_scratch && (is_from_ring || unsized_ring)).then_some(start)
    }

    #[inline(always)]
    fn check_scratch(
        &mut self,
        request: &Request<'_>,
        has_base: bool,
        frame: u64,
        highest: u32,
    ) -> Flow {
        let size = self.dispatch.scratch_bytes >> self.wave.lanes().ilog2();
        // A frame's last object may be loaded whole with its padding.
        let size = self
            .dispatch
            .checks
            .stack_bytes
            .map_or(size, |asked| size.min(asked.saturating_add(15) & !15));
        let offset = frame + u64::from(highest);
        if has_base && offset + request.bytes as u64 <= size.into() {
            Ok(())
        } else {
            self.report_scratch(request, has_base, offset, size, highest)
        }
    }

    #[cold]
    fn report_scratch(
        &mut self,
        request: &Request<'_>,
        has_base: bool,
        offset: u64,
        size: u32,
        highest: u32,
    ) -> Flow {
        let missing = match () {
            () if !self.dispatch.registers.scratch_enabled() => "RSRC2's SCRATCH_EN is clear",
            () if self.dispatch.scratch_bytes == 0 => "COMPUTE_TMPRING_SIZE gives it no room",
            () if !has_base && self.dispatch.chip.architected_scratch => {
                "COMPUTE_DISPATCH_SCRATCH_BASE was never written"
            }
            () if !has_base => "FLAT_SCRATCH was never set from the user SGPRs",
            () => {
                let lane = lanes_of(request.lanes)
                    .find(|&lane| self.work.memory.operands[lane] as u32 == highest);
                return self.hazard(
                    request.at,
                    lane,
                    Hazard::ScratchBeyondSize { offset: offset as u32, size },
                );
            }
        };
        self.hazard(request.at, None, Hazard::ScratchNotSetUp { missing })
    }
}
