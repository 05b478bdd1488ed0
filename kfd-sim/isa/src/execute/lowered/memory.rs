//! Loads and stores whose lanes all fall in one stretch of LDS or of memory, checked as a whole.

use zerocopy::IntoBytes;

use super::spread::{SPREADS, Spread};
use crate::bus::{Access, Path, Scope, Window};
use crate::execute::address::{Descriptor, is_canonical};
use crate::execute::lane_data::{Data, pack, place, unpack};
use crate::execute::memory::run_failure;
use crate::execute::{Flow, Unit};
use crate::instruction::{Action, Instruction, Memory, Space, sgpr};
use crate::semantics::kernel::{ROW, Row};
use crate::simd::{NEAR_BYTES, blend, gather, gather_narrow, gather_near, prefetch, wide};
use crate::wave::{Wave, lanes_of};

/// How far ahead of a run to prefetch. The next waves tend to go on there.
const PREFETCH_DISTANCE: usize = 1024;

/// Loads from a window that starts at the lowest lane's bytes.
///
/// # Safety
///
/// The CPU has the features. The spread is known, and the window holds its highest lane's bytes.
type LoadFn = unsafe fn(&mut Wave, &Action, Window<'_>, &Spread);

/// A load or store, whose lanes have been measured into a slot of the workspace.
pub(super) struct Transfer {
    memory: Memory,
    slot: usize,
    load: LoadFn,
}

/// Returns false, having done nothing, if the access needs the general path.
pub(super) type TransferFn = unsafe fn(&mut Unit<'_>, &Transfer, &Instruction) -> Flow<bool>;

impl Transfer {
    pub(super) fn new(memory: &Memory, slot: usize, wave64: bool) -> (TransferFn, Box<Self>) {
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
        let run = match (memory.space, memory.action) {
            (Space::Lds, Action::Load { .. }) => load_from_lds,
            (Space::Lds, _) => store_to_lds,
            _ => access_global,
        };
        (run, Box::new(Self { memory: *memory, slot, load }))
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
        let has_room = from.len() >= spread.span as usize + 4 * N + NEAR_BYTES;
        for half in 0..HALVES {
            let (active, rows) = (active(wave, half), &mut wave.rows[first..first + N * HALVES]);
            // SAFETY: the caller's promise. What reads more than the lanes' bytes has the room.
            unsafe {
                if N == 1 && spread.step == 4 {
                    rows[half] = from.read(half * size_of::<Row>());
                } else if spread.is_near && has_room {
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

unsafe fn load_from_lds(unit: &mut Unit<'_>, transfer: &Transfer, _: &Instruction) -> Flow<bool> {
    let Some(starts) = lds_starts(unit, transfer) else { return Ok(false) };
    let Transfer { memory, slot, load } = transfer;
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
    Ok(true)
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

unsafe fn store_to_lds(unit: &mut Unit<'_>, transfer: &Transfer, _: &Instruction) -> Flow<bool> {
    let Some(starts) = lds_starts(unit, transfer) else { return Ok(false) };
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
    Ok(true)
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
    let Transfer { memory, slot, load } = transfer;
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
            prefetch(window, PREFETCH_DISTANCE..PREFETCH_DISTANCE + len as usize);
        }
        // SAFETY: the caller vouches for the CPU's features, and the window is long enough.
        unsafe { load(unit.wave, &memory.action, window, spread) };
        return Ok(true);
    }
    if !is_run {
        return Ok(false);
    }
    let access = Access {
        path: Path::Vector,
        scope: memory.scope,
        origin: unit.origin(at),
        first_lane: Some(0),
        bytes_per_lane: memory.bytes,
    };
    let (wave, data, len) = (&mut *unit.wave, &mut unit.work.memory.data, len as usize);
    let outcome = match memory.action {
        Action::Load { to, .. } if memory.bytes == 4 => {
            unit.bus.load(&access, address, wave.register_bytes(to))
        }
        Action::Load { .. } => (unit.bus.load(&access, address, &mut data.as_mut_bytes()[..len]))
            .map(|()| unpack(wave, &memory.action, memory.bytes.into(), data, wave.exec())),
        // SAFETY: the caller vouches for the CPU's features.
        _ => unit
            .bus
            .store(&access, address, unsafe { stored(wave, &memory.action, memory.bytes, data) }),
    };
    outcome.map(|()| true).map_err(|error| run_failure(error, &access, address, len, is_store))
}
