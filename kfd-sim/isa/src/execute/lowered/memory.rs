//! Loads and stores whose lanes all fall in one stretch of LDS or of memory, checked as a whole.

use std::cell::Cell;

use zerocopy::IntoBytes;

use super::spread::{SPREADS, Spread, remeasure};
use super::{Failure, Outcome};
use crate::bus::{Access, Path};
use crate::execute::address::{Descriptor, is_canonical};
use crate::execute::lane_data::{Data, pack, place, unpack};
use crate::execute::memory::run_failure;
use crate::execute::{Flow, Unit};
use crate::instruction::{Action, Instruction, LanePart, Memory, ScalarMemory, Space};
use crate::memory::Scope;
use crate::registers::sgpr;
use crate::row::{ROW, Row, first_lanes, lanes_of};
use crate::simd::{blend, gather, gather_narrow, gather_near, is_progression, prefetch, wide};
use crate::wave::{SPARE_ROWS, Wave};
use crate::window::{StoreWindow, Window};

/// How far ahead of a run to prefetch. The next waves tend to go on there.
const PREFETCH_DISTANCE: usize = 2048;

/// Loads from a window that starts at the lowest lane's bytes.
///
/// # Safety
///
/// The CPU has the features. The spread is known, and the window holds its highest lane's bytes.
type LoadFn = unsafe fn(&mut Wave, &Action, Window<'_>, &Spread);

/// A load or store, whose lanes have been measured into a slot of the workspace.
pub(super) struct Transfer {
    index: u16,
    pub(super) memory: Memory,
    pub(super) slot: usize,
    /// The first that it loads or stores.
    register: u16,
    load: LoadFn,
    /// Where the last load of global memory went. The next tends to be as far on again.
    last: Cell<u64>,
}

impl Transfer {
    pub(super) fn new(index: u16, memory: &Memory, slot: usize, wave64: bool) -> Self {
        let load = match memory.bytes {
            4 if wave64 => load_dwords::<1, 2>,
            4 => load_dwords::<1, 1>,
            8 if wave64 => load_dwords::<2, 2>,
            8 => load_dwords::<2, 1>,
            12 if wave64 => load_dwords::<3, 2>,
            12 => load_dwords::<3, 1>,
            16 if wave64 => load_dwords::<4, 2>,
            16 => load_dwords::<4, 1>,
            1 => load_narrow::<u8>,
            _ => load_narrow::<u16>,
        };
        let register = match memory.action {
            Action::Load { to: register, .. } | Action::Store { from: register, .. } => register,
            _ => unreachable!("only loads and stores are transfers"),
        };
        Self { index, memory: *memory, slot, register, load, last: Cell::new(0) }
    }

    /// # Safety
    ///
    /// The CPU has the features.
    #[inline(never)]
    pub(super) unsafe fn run(&self, unit: &mut Unit<'_>, instructions: &[Instruction]) -> Outcome {
        let at = &instructions[usize::from(self.index)];
        // SAFETY: the caller's promise. Each does nothing, and says so, if it needs the general path.
        let is_done = unsafe {
            match (self.memory.space, self.memory.action) {
                (Space::Lds, Action::Load { .. }) => Ok(load_from_lds(unit, self)),
                (Space::Lds, _) => Ok(store_to_lds(unit, self)),
                _ => access_global(unit, self, at),
            }
        };
        let outcome = is_done.and_then(|is_done| if is_done { Ok(()) } else { unit.execute(at) });
        outcome.map_err(|interruption| Failure(self.index, interruption))
    }
}

impl Transfer {
    /// As [`Self::run`], for what may load or store a whole register as it is. It does its own
    /// measuring, which the first with its slot `is_to_measure` for the others.
    #[inline(always)]
    pub(super) unsafe fn run_dwords<const HALVES: usize, const POINTER: bool>(
        &self,
        unit: &mut Unit<'_>,
        all: &[Instruction],
        is_to_measure: bool,
    ) -> Outcome {
        // SAFETY: the caller vouches for the CPU's features.
        unsafe {
            let start = self.start_of_run::<HALVES, POINTER>(unit.wave);
            if let Some(start) = start
                && self.copy_run::<HALVES>(unit, start).is_some()
            {
                return Ok(());
            }
            // The first has measured nothing if the lanes are a run.
            if is_to_measure || start.is_some() {
                let spread = &mut unit.work.memory.spreads[self.slot % SPREADS];
                remeasure::<HALVES, POINTER>(spread, unit.wave, self.memory.lanes, 0);
            }
            self.run(unit, all)
        }
    }

    /// The first lane's part of its address, if all are active and have one dword after another.
    #[inline(always)]
    unsafe fn start_of_run<const HALVES: usize, const POINTER: bool>(
        &self,
        wave: &Wave,
    ) -> Option<u64> {
        let (LanePart::Offset(register) | LanePart::Pointer(register)) = self.memory.lanes else {
            return None;
        };
        let first = SPARE_ROWS + usize::from(register) * HALVES;
        let rows = &wave.rows[first..first + (HALVES << u8::from(POINTER))];
        let (low, high) = (rows[0].0[0], if POINTER { rows[HALVES].0[0] } else { 0 });
        let mut is_run =
            low.checked_add(4 * (HALVES * ROW - 1) as u32) == Some(rows[HALVES - 1].0[ROW - 1]);
        for half in 0..HALVES {
            // SAFETY: the caller vouches for the CPU's features.
            is_run = is_run
                && active(wave, half) == u32::MAX
                && unsafe {
                    is_progression(&rows[half], low + (4 * ROW * half) as u32, 4)
                        && (!POINTER || is_progression(&rows[HALVES + half], high, 0))
                };
        }
        is_run.then_some(u64::from(high) << 32 | u64::from(low))
    }

    /// Moves the register, if the bus has a window for it.
    #[inline(always)]
    fn copy_run<const HALVES: usize>(&self, unit: &mut Unit<'_>, start: u64) -> Option<()> {
        let base =
            unit.wave.scalar(self.memory.base).wrapping_add_signed(self.memory.offset.into());
        let (address, len) = (base.wrapping_add(start), size_of::<[Row; HALVES]>());
        if address >= (1 << 47) - 256 {
            return None;
        }
        let first = SPARE_ROWS + usize::from(self.register) * HALVES;
        let rows = &mut unit.wave.rows[first..first + HALVES];
        if let Action::Store { .. } = self.memory.action {
            store_run(unit.bus.store_window(address, len as u64)?, rows.as_bytes());
        } else {
            let window =
                unit.bus.window(Path::Vector, address, len as u64).filter(|it| it.len() >= len)?;
            prefetch_after_run(window, len);
            // SAFETY: the window is long enough.
            rows.copy_from_slice(&unsafe { window.read::<[Row; HALVES]>(0) });
        }
        Some(())
    }
}

#[inline(always)]
fn prefetch_after_run(window: Window<'_>, len: usize) {
    (0..len.div_ceil(64)).for_each(|line| prefetch(window, PREFETCH_DISTANCE + 64 * line));
}

#[inline(always)]
fn store_run(window: StoreWindow<'_>, bytes: &[u8]) {
    prefetch_after_run(window.as_window(), bytes.len());
    window.fill(bytes);
}

#[inline(never)]
pub(super) fn on_general_path(unit: &mut Unit<'_>, all: &[Instruction], index: u16) -> Outcome {
    unit.execute(&all[usize::from(index)]).map_err(|stop| Failure(index, stop))
}

#[inline(always)]
fn whole_wave<'i>(unit: &Unit<'_>, at: &'i Instruction, memory: &Memory) -> Access<'i> {
    Access {
        path: Path::Vector,
        scope: memory.scope,
        origin: unit.origin(at),
        first_lane: Some(0),
        bytes_per_lane: memory.bytes,
    }
}

/// Loads of whole dwords from LDS, one after another and through one register.
pub(super) struct LdsLoads {
    transfers: Vec<Transfer>,
    /// The offset of every dword, and its register.
    dwords: Vec<(u32, u16)>,
    furthest: u32,
}

impl LdsLoads {
    pub(super) fn suit(memory: &Memory) -> bool {
        let is_load = matches!(memory.action, Action::Load { .. });
        memory.space == Space::Lds && is_load && memory.bytes >= 4
    }

    pub(super) fn new(transfers: Vec<Transfer>) -> Self {
        let mut dwords = Vec::new();
        for Transfer { memory, .. } in &transfers {
            for (offset, action) in
                [(memory.offset, memory.action)].into_iter().chain(memory.second)
            {
                let Action::Load { to, .. } = action else { continue };
                let dword = |index: u16| (offset as u32 + 4 * u32::from(index), to + index);
                dwords.extend((0..memory.data_dwords()).map(dword));
            }
        }
        let furthest = dwords.iter().map(|&(offset, _)| offset).max().unwrap_or(0);
        Self { transfers, dwords, furthest }
    }

    wide! {
        pub(super) unsafe fn run(&self, unit: &mut Unit<'_>, instructions: &[Instruction]) -> Outcome {
            let (wave, lds) = (&mut *unit.wave, &unit.shared.lds[..]);
            let spread = &unit.work.memory.spreads[self.transfers[0].slot % SPREADS];
            let (low, furthest) = (spread.low as usize, self.furthest as usize);
            let is_together = spread.is_known
                && wave.exec() == first_lanes(wave.lanes())
                && spread.near_end.is_some_and(|end| low + furthest + end <= lds.len())
                && low + furthest + spread.span as usize + 4 <= unit.dispatch.usable_lds() as usize;
            if !is_together {
                // SAFETY: the caller vouches for the CPU's features.
                return self.transfers.iter().try_for_each(|it| unsafe { it.run(unit, instructions) });
            }
            let (from, halves) = (Window::from(&lds[low..]), wave.halves());
            for half in 0..halves {
                let (near, first) = (spread.near[half], wave.row_index(0, half));
                let rows = &mut wave.rows[first..];
                for &(offset, to) in &self.dwords {
                    // SAFETY: as above, and the furthest reads end within `lds`.
                    rows[usize::from(to) * halves] = unsafe { gather_near(from, offset as usize, &near) };
                }
            }
            Ok(())
        }
    }
}

#[inline(always)]
fn active(wave: &Wave, half: usize) -> u32 {
    wave.sgpr(sgpr::EXEC + half as u8)
}

wide! {
    unsafe fn load_dwords<const N: usize, const HALVES: usize>(
        wave: &mut Wave,
        action: &Action,
        from: Window<'_>,
        spread: &Spread,
    ) {
        let Action::Load { to, .. } = *action else { return };
        let first = wave.row_index(to, 0);
        let is_near = spread.near_end.is_some_and(|end| end + 4 * (N - 1) <= from.len());
        for half in 0..HALVES {
            let (active, rows) = (active(wave, half), &mut wave.rows[first..first + N * HALVES]);
            // SAFETY: the caller's promise. What reads more than the lanes' bytes has the room.
            unsafe {
                if N == 1 && spread.step == 4 {
                    rows[half] = from.read(half * size_of::<Row>());
                } else if is_near {
                    for index in 0..N {
                        let values = gather_near(from, 4 * index, &spread.near[half]);
                        blend(&mut rows[index * HALVES + half], active, &values);
                    }
                } else {
                    let values = gather::<N>(from, &spread.offsets[half]);
                    for index in 0..N {
                        blend(&mut rows[index * HALVES + half], active, &values[index]);
                    }
                }
            }
        }
    }
}

wide! {
    unsafe fn load_narrow<T: Into<u32>>(
        wave: &mut Wave,
        action: &Action,
        from: Window<'_>,
        spread: &Spread,
    ) {
        let Action::Load { to, signed, half: part } = *action else { return };
        for half in 0..wave.halves() {
            // SAFETY: the caller's promise.
            let mut values = unsafe { gather_narrow::<T>(from, &spread.offsets[half]) };
            place(&mut values, wave.row(to, half), size_of::<T>(), signed, part);
            let active = active(wave, half);
            // SAFETY: as above.
            unsafe { blend(wave.row_mut(to, half), active, &values) };
        }
    }
}

/// Where the lowest lane goes in LDS, for each of two addresses, if no lane goes beyond what is usable.
#[inline(always)]
fn lds_starts(unit: &Unit<'_>, Transfer { memory, slot, .. }: &Transfer) -> Option<[usize; 2]> {
    let spread = &unit.work.memory.spreads[slot % SPREADS];
    let second = memory.second.as_ref().map_or(memory.offset, |second| second.0);
    let start = |offset| (spread.low as u32).wrapping_add_signed(offset) as usize;
    let starts = [start(memory.offset), start(second)];
    let end = starts[0].max(starts[1]) + spread.span as usize + usize::from(memory.bytes);
    (spread.is_known && end <= unit.dispatch.usable_lds() as usize).then_some(starts)
}

unsafe fn load_from_lds(unit: &mut Unit<'_>, transfer: &Transfer) -> bool {
    let Some(starts) = lds_starts(unit, transfer) else { return false };
    let Transfer { memory, slot, load, .. } = transfer;
    let spread = &unit.work.memory.spreads[slot % SPREADS];
    let lds = &unit.shared.lds[..];
    assert!(unit.dispatch.usable_lds() as usize <= lds.len());
    // SAFETY: the caller vouches for the CPU's features, and no lane reaches beyond `lds`.
    unsafe {
        load(unit.wave, &memory.action, lds[starts[0]..].into(), spread);
        if let Some((_, action)) = &memory.second {
            load(unit.wave, action, lds[starts[1]..].into(), spread);
        }
    }
    true
}

/// What a store's lanes hold, one after another.
///
/// # Safety
///
/// The CPU has the features.
#[inline(always)]
unsafe fn stored<'a>(
    wave: &'a mut Wave,
    action: &Action,
    bytes: u8,
    data: &'a mut Data,
) -> &'a [u8] {
    wide! {
        unsafe fn pack_wide(wave: &Wave, from: u16, shift: u8, bytes: u8, data: &mut Data) {
            pack(wave, from, shift, bytes.into(), data);
        }
    }
    match *action {
        Action::Store { from, .. } if bytes == 4 => wave.register_bytes(from),
        Action::Store { from, shift } => {
            // SAFETY: the caller's promise.
            unsafe { pack_wide(wave, from, shift, bytes, data) };
            &data.as_bytes()[..usize::from(bytes) * wave.lanes()]
        }
        _ => &[],
    }
}

fn scatter<const N: usize>(lds: &mut [u8], offsets: &[Row; 2], lanes: u64, data: &[u8]) {
    for lane in lanes_of(lanes) {
        let offset = offsets[lane / ROW].0[lane % ROW] as usize;
        lds[offset..][..N].copy_from_slice(&data[lane * N..][..N]);
    }
}

unsafe fn store_to_lds(unit: &mut Unit<'_>, transfer: &Transfer) -> bool {
    let Some(starts) = lds_starts(unit, transfer) else { return false };
    let (memory, work, exec) = (&transfer.memory, &mut unit.work.memory, unit.wave.exec());
    let Spread { step, offsets, .. } = &work.spreads[transfer.slot % SPREADS];
    let second = memory.second.as_ref().map(|(_, action)| action);
    for (start, action) in starts.into_iter().zip([Some(&memory.action), second]) {
        let (Some(action), lds) = (action, &mut unit.shared.lds[start..]) else { break };
        // SAFETY: the caller vouches for the CPU's features.
        let data = unsafe { stored(unit.wave, action, memory.bytes, &mut work.data) };
        match memory.bytes {
            bytes if *step == bytes.into() => lds[..data.len()].copy_from_slice(data),
            1 => scatter::<1>(lds, offsets, exec, data),
            2 => scatter::<2>(lds, offsets, exec, data),
            4 => scatter::<4>(lds, offsets, exec, data),
            8 => scatter::<8>(lds, offsets, exec, data),
            12 => scatter::<12>(lds, offsets, exec, data),
            _ => scatter::<16>(lds, offsets, exec, data),
        }
    }
    true
}

/// The lowest lane's address, if the `len` bytes from there on are just memory.
#[inline(always)]
fn lowest_address(unit: &Unit<'_>, memory: &Memory, low: u64, len: u64) -> Option<u64> {
    let base = unit.wave.scalar(memory.base);
    let address = if let Space::Buffer { descriptor, .. } = memory.space {
        let generation = unit.dispatch.chip.generation;
        let descriptor = Descriptor::read(unit.wave, descriptor, generation);
        let offset = u64::from((low as u32).wrapping_add_signed(memory.offset));
        let limit = descriptor.linear_limit(generation, base)?.min(1 << 32);
        (offset + len <= limit && unit.scratch_behind(&descriptor).is_none())
            .then_some(descriptor.base + base + offset)?
    } else {
        base.wrapping_add_signed(memory.offset.into()).wrapping_add(low)
    };
    // No aperture comes within an instruction's offset of a canonical address.
    (is_canonical(address) && is_canonical(address.wrapping_add(len))).then_some(address)
}

/// Loads through a window, or makes the one bus call that [`Unit::memory`] would.
unsafe fn access_global(unit: &mut Unit<'_>, transfer: &Transfer, at: &Instruction) -> Flow<bool> {
    let Transfer { memory, slot, load, .. } = transfer;
    let spread = &unit.work.memory.spreads[slot % SPREADS];
    let (len, is_run) =
        (u64::from(spread.span) + u64::from(memory.bytes), spread.step == memory.bytes.into());
    let address = lowest_address(unit, memory, spread.low, len).filter(|_| spread.is_known);
    let Some(address) = address else { return Ok(false) };
    let is_store = matches!(memory.action, Action::Store { .. });
    if !is_store
        && memory.scope == Scope::ComputeUnit
        && let Some(window) = unit.bus.window(Path::Vector, address, len)
        && window.len() as u64 >= len
    {
        if is_run {
            prefetch_after_run(window, len as usize);
        } else {
            let stride = address.wrapping_sub(transfer.last.replace(address)) as usize;
            prefetch(window, stride);
            prefetch(window, stride.wrapping_add(spread.span as usize));
        }
        // SAFETY: the caller vouches for the CPU's features, and the window is long enough.
        unsafe { load(unit.wave, &memory.action, window, spread) };
        return Ok(true);
    }
    if !is_run {
        return Ok(false);
    }
    let access = whole_wave(unit, at, memory);
    let (wave, data, len) = (&mut *unit.wave, &mut unit.work.memory.data, len as usize);
    let outcome = match memory.action {
        Action::Load { to, .. } if memory.bytes == 4 => {
            unit.bus.load(&access, address, wave.register_bytes(to))
        }
        Action::Load { .. } => (unit.bus.load(&access, address, &mut data.as_mut_bytes()[..len]))
            .map(|()| unpack(wave, &memory.action, memory.bytes.into(), data, wave.exec())),
        _ => {
            // SAFETY: the caller vouches for the CPU's features.
            let bytes = unsafe { stored(wave, &memory.action, memory.bytes, data) };
            if memory.scope == Scope::ComputeUnit
                && let Some(window) = unit.bus.store_window(address, len as u64)
            {
                store_run(window, bytes);
                return Ok(true);
            }
            unit.bus.store(&access, address, bytes)
        }
    };
    outcome.map(|()| true).map_err(|error| run_failure(error, &access, address, len, is_store))
}

/// Loads `N` dwords through a pointer in SGPRs, if the bus has a window for them.
#[inline(always)]
pub(super) fn load_scalars<const N: usize>(
    unit: &mut Unit<'_>,
    memory: &ScalarMemory,
) -> Option<()> {
    let offset = unit.wave.scalar(memory.register_offset).wrapping_add_signed(memory.offset.into());
    let address = unit.wave.pair(memory.base).wrapping_add(offset) & !3;
    let window = unit.bus.window(Path::Scalar, address, 4 * N as u64)?;
    (window.len() >= 4 * N && is_canonical(address)).then(|| {
        // SAFETY: the window is long enough.
        let dwords = unsafe { window.read::<[u32; N]>(0) };
        unit.wave.sgprs[memory.data.into()..][..N].copy_from_slice(&dwords);
    })
}
