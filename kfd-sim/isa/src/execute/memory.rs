//! Vector memory instructions: sending each lane to its memory, and runs of lanes to the bus.

use zerocopy::IntoBytes;

use super::address::{Addresses, Layout, check_canonical};
use super::lane_data::{Data, move_pieces, pack, repeat_lane, unpack};
use super::lowered::{SPREADS, Spread};
use super::{Flow, Interruption, Unit, bus_failure, not_modelled, raise};
use crate::bus::{Access, Atomic, Path};
use crate::instruction::{Action, Instruction, LanePart, Memory, Space};
use crate::memory::{BusError, LDS_APERTURE, SCRATCH_APERTURE, Scope, Segment};
use crate::report::{Exception, Operation};
use crate::row::{ROW, first_lanes, lanes_of};
use crate::semantics::kernel::join;
use crate::simd::wide;

#[derive(Debug)]
pub(super) struct Temporaries {
    /// What the instruction's operands add up to: an address, or an offset into its space.
    pub(super) operands: Addresses,
    /// Where one piece of each lane's access goes.
    pub(super) addresses: Addresses,
    pub(super) layout: Layout,
    pub(super) data: Data,
    pub(super) piece: Data,
    pub(super) spreads: [Spread; SPREADS],
}

impl Default for Temporaries {
    fn default() -> Self {
        Self {
            operands: [0; 65],
            addresses: [0; 65],
            layout: Layout::default(),
            data: [0; 256],
            piece: [0; 256],
            spreads: Default::default(),
        }
    }
}

/// One access by some lanes.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) at: &'a Instruction,
    pub(super) lanes: u64,
    pub(super) bytes: usize,
    pub(super) path: Path,
    pub(super) action: &'a Action,
    pub(super) scope: Scope,
}

impl Unit<'_> {
    pub(super) fn add_operands(&mut self, memory: &Memory) {
        let wave = &*self.wave;
        let base =
            if matches!(memory.space, Space::Buffer { .. }) { 0 } else { wave.scalar(memory.base) };
        let base = base.wrapping_add_signed(memory.offset.into());
        for (half, sums) in
            self.work.memory.operands.chunks_exact_mut(ROW).take(wave.halves()).enumerate()
        {
            match memory.lanes {
                LanePart::None => sums.fill(base),
                LanePart::Consecutive => (0..ROW).for_each(|lane| {
                    sums[lane] = base.wrapping_add(4 * (half * ROW + lane) as u64)
                }),
                LanePart::Offset(register) => {
                    let offsets = wave.row(register, half);
                    (0..ROW)
                        .for_each(|lane| sums[lane] = base.wrapping_add(offsets.0[lane].into()));
                }
                LanePart::Pointer(register) => {
                    let rows = [wave.row(register, half), wave.row(register + 1, half)];
                    (0..ROW).for_each(|lane| sums[lane] = base.wrapping_add(join(rows, lane)));
                }
            }
        }
    }

    #[inline(never)]
    pub(super) fn memory(&mut self, at: &Instruction, memory: &Memory) -> Flow {
        let (exec, bytes) = (self.wave.exec(), usize::from(memory.bytes));
        if exec == 0 {
            return Ok(());
        }
        self.add_operands(memory);
        let (mut action, mut second) = (&memory.action, memory.second.as_ref());
        loop {
            if let Action::Store { from, shift } = *action {
                pack(self.wave, from, shift, bytes, &mut self.work.memory.data);
            }
            self.route(
                memory,
                Request { at, lanes: exec, bytes, path: Path::Vector, action, scope: memory.scope },
            )?;
            unpack(self.wave, action, bytes, &self.work.memory.data, exec);
            if matches!(action, Action::LoadToLds) {
                self.deposit_in_lds(at, memory)?;
            }
            let Some((offset, next)) = second.take() else { return Ok(()) };
            let step = i64::from(offset - memory.offset);
            self.work
                .memory
                .operands
                .iter_mut()
                .for_each(|sum| *sum = sum.wrapping_add_signed(step));
            action = next;
        }
    }

    /// Sends each lane to the memory that its address means.
    pub(super) fn route(&mut self, memory: &Memory, request: Request<'_>) -> Flow {
        wide! {
            unsafe fn route_wide(unit: &mut Unit<'_>, memory: &Memory, request: Request<'_>) -> Flow {
                unit.route_inline(memory, request)
            }
        }
        if self.simd.is_wide() {
            // SAFETY: `simd` has said yes.
            unsafe { route_wide(self, memory, request) }
        } else {
            self.route_inline(memory, request)
        }
    }

    #[inline(always)]
    fn route_inline(&mut self, memory: &Memory, request: Request<'_>) -> Flow {
        let (mut lds, mut spread) = (0, 0);
        match memory.space {
            Space::Global => {}
            Space::Lds => lds = request.lanes,
            Space::Scratch | Space::Buffer { .. } => spread = request.lanes,
            Space::Flat => {
                // The aperture is chosen before the instruction's offset is added.
                let apertures = &self.work.memory.operands;
                let lanes_in = |aperture: u64| {
                    let start = aperture.wrapping_add_signed(memory.offset.into());
                    (0..self.wave.lanes().min(64)).fold(0, |lanes, lane| {
                        lanes | u64::from(apertures[lane].wrapping_sub(start) >> 32 == 0) << lane
                    })
                };
                (lds, spread) = (
                    lanes_in(LDS_APERTURE) & request.lanes,
                    lanes_in(SCRATCH_APERTURE) & request.lanes,
                );
            }
        }
        if lds != 0 {
            self.lds(Request { lanes: lds, ..request })?;
        }
        // The two kinds that reach the bus share one copy of the code that talks to it.
        let mut direct = request.lanes & !(lds | spread);
        let mut pieces = if spread == 0 {
            None
        } else {
            Some(self.plan_pieces(memory, Request { lanes: spread, ..request })?)
        };
        loop {
            let (request, start) = match &mut pieces {
                _ if direct != 0 => {
                    (Request { lanes: std::mem::take(&mut direct), ..request }, None)
                }
                Some(pieces) if pieces.start < request.bytes => {
                    let start = pieces.start;
                    pieces.start += pieces.request.bytes;
                    (self.locate_piece(pieces.request, start), Some(start))
                }
                _ => return Ok(()),
            };
            self.transfer_piece(request, start, usize::from(memory.bytes), spread)?;
        }
    }

    /// Transfers whole lanes at their operands, or the piece at `start` of each at its located address.
    #[inline(always)]
    fn transfer_piece(
        &mut self,
        request: Request<'_>,
        start: Option<usize>,
        whole: usize,
        asked: u64,
    ) -> Flow {
        let (bytes, partial) = (request.bytes, request.bytes != whole);
        let offset = start.unwrap_or(0);
        let store = matches!(request.action, Action::Store { .. });
        let Temporaries { data, piece, .. } = &mut self.work.memory;
        if partial && store {
            move_pieces(bytes, asked, (data, whole, offset), (piece, bytes, 0));
        }
        if start.is_some() && !store {
            // What is out of a buffer's range reads as zero.
            let target = if partial { piece } else { data }.as_mut_bytes();
            lanes_of(asked & !request.lanes)
                .for_each(|lane| target[lane * bytes..][..bytes].fill(0));
        }
        let (located, is_atomic) =
            (start.is_some(), matches!(request.action, Action::Atomic { .. }));
        if store || is_atomic {
            self.show(request, Segment::Global, located, partial)?;
        }
        if is_atomic {
            return self.atomics(
                request,
                start.is_some(),
                if start.is_some() { asked } else { request.lanes },
            );
        }
        self.transfer(request, located, partial)?;
        if !store {
            self.show(request, Segment::Global, located, partial)?;
        }
        if partial && !store {
            let Temporaries { data, piece, .. } = &mut self.work.memory;
            move_pieces(bytes, asked, (piece, bytes, 0), (data, whole, offset));
        }
        Ok(())
    }

    /// One bus call for each run of lanes that follow one another in memory.
    #[inline(always)]
    fn transfer(&mut self, request: Request<'_>, located: bool, partial: bool) -> Flow {
        let Request { lanes, bytes, path, scope, .. } = request;
        let origin = self.origin(request.at);
        let work = &mut self.work.memory;
        let addresses = if located { &work.addresses } else { &work.operands };
        let data = if partial { &mut work.piece } else { &mut work.data };
        let store = matches!(request.action, Action::Store { .. });
        let (follows, repeats) = neighbours(addresses, lanes, bytes as u64);
        let (follows, repeats) =
            (follows & lanes & lanes << 1, if store { 0 } else { repeats & lanes & lanes << 1 });
        let mut left = lanes;
        while left != 0 {
            let first = left.trailing_zeros() as usize;
            let (address, count) =
                (addresses[first], 1 + (follows >> first >> 1).trailing_ones() as usize);
            check_canonical(address, Some(first as u32))?;
            let access = Access {
                path,
                scope,
                origin,
                first_lane: Some(first as u8),
                bytes_per_lane: bytes as u8,
            };
            let run = &mut data.as_mut_bytes()[first * bytes..][..count * bytes];
            let outcome = if store {
                self.bus.store(&access, address, run)
            } else {
                self.bus.load(&access, address, run)
            };
            outcome.map_err(|error| run_failure(error, &access, address, run.len(), store))?;
            let last = first + count - 1;
            let copies = (repeats >> last >> 1).trailing_ones() as usize;
            repeat_lane(data, bytes, last, copies);
            left &= !first_lanes(last + 1 + copies);
        }
        Ok(())
    }

    #[inline(never)]
    fn atomics(&mut self, request: Request<'_>, located: bool, asked: u64) -> Flow {
        let Action::Atomic { update, .. } = *request.action else { return Ok(()) };
        if request.path == Path::Scratch {
            return Err(not_modelled("atomics on scratch, which hardware lacks too"));
        }
        self.each_atomic(Request { lanes: asked, ..request }, |unit, lane, apply| {
            let address =
                if located { &unit.work.memory.addresses } else { &unit.work.memory.operands }
                    [lane];
            let (origin, first_lane) = (unit.origin(request.at), Some(lane as u8));
            let access = Access {
                path: request.path,
                scope: request.scope,
                origin,
                first_lane,
                bytes_per_lane: update.bytes,
            };
            let atomic =
                Atomic { bytes: update.bytes, pcie_has_it: update.pcie_has_it, update: apply };
            if request.lanes >> lane & 1 == 0 {
                Ok(0)
            } else {
                unit.bus_atomic(&access, address, &atomic)
            }
        })
    }

    pub(super) fn bus_atomic(
        &mut self,
        access: &Access<'_>,
        address: u64,
        atomic: &Atomic<'_>,
    ) -> Flow<u64> {
        let lane = access.first_lane.map(u32::from);
        check_canonical(address, lane)?;
        if !address.is_multiple_of(atomic.bytes.into()) {
            return Err(raise(Exception::MemoryViolation(address), lane));
        }
        self.bus
            .atomic(access, address, atomic)
            .map_err(|error| bus_failure(error, Operation::Write, lane))
    }

    /// Gives `perform` each lane's update in turn, and returns the old values to the lanes.
    pub(super) fn each_atomic(
        &mut self,
        request: Request<'_>,
        perform: impl Fn(&mut Self, usize, &dyn Fn(u64) -> u64) -> Flow<u64>,
    ) -> Flow {
        let Action::Atomic { update, data, second, to } = *request.action else { return Ok(()) };
        let (wide, mask) = (update.bytes == 8, first_lanes(8 * usize::from(update.bytes)));
        for lane in lanes_of(request.lanes) {
            let data = self.wave.lane_value(data, wide, lane);
            let second =
                if update.takes_second { self.wave.lane_value(second, wide, lane) } else { 0 };
            let old = perform(self, lane, &|old| (update.apply)(old & mask, data, second) & mask)?;
            if let Some(to) = to {
                self.wave.set_lane_value(to, wide, lane, old);
            }
        }
        Ok(())
    }
}

/// Blames the lane whose part of the `len` bytes at `address` was refused.
#[cold]
pub(super) fn run_failure(
    error: BusError,
    access: &Access<'_>,
    address: u64,
    len: usize,
    store: bool,
) -> Box<Interruption> {
    let into_run = match error {
        BusError::Fault { address: fault } => fault.wrapping_sub(address).min(len as u64 - 1),
        BusError::Refused | BusError::Overhang => 0,
    };
    let later_lanes = into_run as u32 / u32::from(access.bytes_per_lane);
    let lane = access.first_lane.map(|first| u32::from(first) + later_lanes);
    bus_failure(error, if store { Operation::Write } else { Operation::Read }, lane)
}

/// The lanes whose address is `step` past their predecessor's, and those where it is the same.
#[inline(always)]
fn neighbours(addresses: &Addresses, lanes: u64, step: u64) -> (u64, u64) {
    let (mut follows, mut repeats) = (0, 0);
    // One lane has no neighbour. Otherwise whole rows are compared, which vectorises.
    for first in [0, ROW]
        .into_iter()
        .filter(|&first| !lanes.is_power_of_two() && (lanes >> first) as u32 != 0)
    {
        let row = &addresses[first..=first + ROW];
        let mut both = 0u64;
        for lane in 0..ROW {
            let distance = row[lane + 1].wrapping_sub(row[lane]);
            both |= (u64::from(distance == step) | u64::from(distance == 0) << ROW) << lane;
        }
        follows |= (both & 0xffff_ffff) << first << 1;
        repeats |= both >> ROW << first << 1;
    }
    (follows, repeats)
}
