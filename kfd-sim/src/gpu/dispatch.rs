//! Starting a dispatch, from the registers that either front end has derived.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::KernelDescriptor;
use kfd_pm4::registers::*;
use kfd_sim_isa::{Dispatch, Registers};

use super::Step;
use super::bus::shader_hazard;
use super::launch::Launch;
use super::plan::{Footprint, Grid, Plan, ScratchLayout};
use super::queue::Turn;
use super::subject::Subject;
use super::symbols::KernelCache;
use crate::chips::Chip;
use crate::sync::lock;
use crate::{Cause, Report};

pub(super) fn bad_dispatch<T>(message: impl Into<String>) -> Step<T> {
    Err(Report::new(Cause::BadDispatch, message))
}

/// What a front end asks for. It runs on the XCCs that the turn's port acts on.
pub(super) struct Request {
    pub(super) registers: Registers,
    pub(super) grid: Grid,
    /// `COMPUTE_RESOURCE_LIMITS`, if the driver's value has been overwritten.
    pub(super) limits: Option<ResourceLimits>,
    /// The bytes of LDS and of stack that an AQL packet asks for.
    pub(super) asked: Option<[u32; 2]>,
}

/// Starts a dispatch, unless it is empty or strict mode has stopped the GPU.
pub(super) fn start(
    turn: &mut Turn<'_>,
    kernels: &mut KernelCache,
    request: Request,
) -> Step<Option<Arc<Launch>>> {
    let Request { mut registers, grid, limits, asked } = request;
    let (device, xccs) = (turn.port.device, turn.port.xccs());
    let chip = device.node.chip;
    if grid.workgroups() == 0 {
        return Ok(None);
    }
    registers.shader_engines = chip.engines;
    registers.trap_handler = *lock(&device.trap_handler);
    let kernel = kernels.at(&mut turn.port, registers.program);
    if turn.port.gpus.reports.is_tracing() {
        trace(turn, &kernel.name, &registers, &grid);
    }
    let name_it = |mut report: Box<Report>| {
        report.kernel = Some(kernel.name.to_string());
        report
    };
    let (mut subject, checks) = Subject::new(&mut turn.port, &kernel, &registers, asked);
    let dispatch = Dispatch::with_checks(device.node.shaders, &registers, checks)
        .or_else(|error| bad_dispatch(error.to_string()))
        .map_err(name_it)?;

    turn.port.hazards().extend(dispatch.hazards().iter().map(shader_hazard));
    if let Some((cause, message)) =
        kernel.descriptor.and_then(|descriptor| contradiction(chip, &descriptor, &registers))
    {
        turn.port.hazard(cause, message);
    }
    let scratch = dispatch.scratch_slots().map(|slots| ScratchLayout {
        slots,
        base: registers.scratch_base,
        wave_size: TmpringSize::from(registers.tmpring_size.unwrap_or(0)).wavesize(),
    });
    if scratch.is_some_and(|new| {
        lock(&turn.queue.launches)
            .iter()
            .any(|old| old.scratch.is_some_and(|old| old.collides_with(new)))
    }) {
        turn.port.hazard(Cause::WrongScratch, "the scratch wave size changed while a dispatch with the old one may run; drain the queue first");
    }
    let footprint = footprint(chip, &registers, dispatch.waves_per_group());
    check_memory_policy(turn);
    check_simd_distribution(turn, limits, &grid, footprint);
    check_compute_units(turn);
    let hazards = turn.port.hazards();
    *hazards = std::mem::take(hazards).into_iter().map(name_it).collect();
    check_fit(chip, &registers, footprint).map_err(name_it)?;
    if !turn.raise_hazards() {
        return Ok(None);
    }
    subject.begin(turn, &kernel, &grid, footprint).map_err(name_it)?;
    let work = device.races.begin_work(turn.queue.id, kernel.name, true);
    super::timeline::begin_launch(turn, work.began, &work.name, &grid);
    let plan = Plan { dispatch, grid, footprint, xccs, first_xcc: turn.queue.first_xcc };
    let launch = Launch::new(plan, subject, scratch, work, turn.place.unwrap_or_default());
    lock(&turn.queue.launches).push_back(launch.clone());
    turn.done.dispatches += 1;
    Ok(Some(launch))
}

fn trace(turn: &Turn<'_>, kernel: &str, registers: &Registers, grid: &Grid) {
    let list = |[x, y, z]: [u32; 3]| format!("{x},{y},{z}");
    let mut line = format!(
        "start of {} groups={} block={} lanes={} program={:#x}",
        kernel.escape_debug(),
        list(std::array::from_fn(|axis| grid.end[axis] - grid.start[axis])),
        list(grid.block),
        if registers.wave32 { 32 } else { 64 },
        registers.program,
    );
    let named = [
        ("rsrc1", Some(registers.rsrc1.into())),
        ("rsrc2", Some(registers.rsrc2.into())),
        ("rsrc3", registers.rsrc3.map(u64::from)),
        ("tmpring_size", registers.tmpring_size.map(u64::from)),
        ("scratch_base", registers.scratch_base),
    ];
    for (name, value) in named {
        value.map(|value| write!(line, " {name}={value:#x}"));
    }
    let used = PgmRsrc2::from(registers.rsrc2).user_sgpr() as usize;
    for (index, value) in registers.user_data.iter().enumerate().take(used) {
        value.map(|value| write!(line, " s{index}={value:#x}"));
    }
    turn.trace(&line);
}

/// `update_mqd` sets FORCE_SIMD_DIST for a queue with GWS. kfdtest clears it under a grid that
/// is too large to be resident, which is thus no cooperative one.
fn check_simd_distribution(
    turn: &mut Turn<'_>,
    limits: Option<ResourceLimits>,
    grid: &Grid,
    needs: Footprint,
) {
    let (chip, xccs) = (turn.port.device.node.chip, turn.port.xccs());
    let capacity = || xccs.iter().map(|xcc| needs.capacity(chip, turn.queue, xcc)).sum();
    if chip.has_unified_registers()
        && limits.is_some_and(|limits| !limits.force_simd_dist())
        && lock(&turn.queue.wave_sync).is_some()
        && (2..=capacity()).contains(&grid.workgroups())
    {
        turn.port.hazard(
            Cause::UnevenWaves,
            "the driver set FORCE_SIMD_DIST so that this queue's grids are resident at once; keep it in COMPUTE_RESOURCE_LIMITS",
        );
    }
}

/// An XCC gets its share of the workgroups even if the mask leaves it nothing to run them on.
fn check_compute_units(turn: &mut Turn<'_>) {
    let units = &turn.queue.compute_units;
    let bare = turn.port.xccs().iter().find(|&xcc| units[xcc].load(SeqCst) == 0);
    let count = turn.port.device.node.xccs;
    if let Some(xcc) = bare.filter(|_| units.iter().any(|units| units.load(SeqCst) > 0)) {
        turn.port.hazard(
            Cause::WrongXccs,
            format!("the mask enables no compute unit of XCC {xcc}, so its workgroups never start; bit n is for XCC n % {count}"),
        );
    }
}

/// On GFX10, only `set_cache_memory_policy_v10` fills in SH_MEM_CONFIG and SH_MEM_BASES.
fn check_memory_policy(turn: &mut Turn<'_>) {
    let device = turn.port.device;
    if device.node.chip.gc.0 == 10 && !device.has_memory_policy.load(SeqCst) {
        turn.port.hazard(
            Cause::NoMemoryPolicy,
            "generic pointers to the stack or LDS and unaligned accesses go wrong on GFX10; call SET_MEMORY_POLICY before the first queue",
        );
    }
}

/// What a workgroup takes of the compute units, from the fields that allocate it.
fn footprint(chip: &Chip, registers: &Registers, waves: u32) -> Footprint {
    let lanes = if registers.wave32 { 32 } else { 64 };
    let granule = if registers.wave32 || chip.has_unified_registers() { 8 } else { 4 };
    let vgprs = (PgmRsrc1::from(registers.rsrc1).vgprs() + 1) * granule;
    let lds_bytes = PgmRsrc2::from(registers.rsrc2).lds_size() * chip.lds_granule();
    Footprint { lanes, waves: waves.max(1), vgpr_bytes_per_wave: vgprs * lanes * 4, lds_bytes }
}

/// A workgroup runs on one compute unit, or in WGP mode on two, and waits for all its registers.
fn check_fit(chip: &Chip, registers: &Registers, needs: Footprint) -> Step {
    let units = if !chip.is_gfx9() && PgmRsrc1::from(registers.rsrc1).wgp_mode() { 2 } else { 1 };
    let simds = chip.simds_per_unit();
    let room = units * simds * (chip.vgpr_bytes_per_unit() / simds / needs.vgpr_bytes_per_wave);
    if needs.waves <= room {
        return Ok(());
    }
    bad_dispatch(format!(
        "a workgroup has {} waves, but only {room} get their VGPRs, so it would never start",
        needs.waves
    ))
}

/// Where the registers say otherwise than the kernel's descriptor, in ways that its code cannot show.
fn contradiction(
    chip: &Chip,
    descriptor: &KernelDescriptor,
    registers: &Registers,
) -> Option<(Cause, String)> {
    let wave32 = descriptor.properties().enable_wavefront_size32();
    let lanes = |wave32| if wave32 { 32 } else { 64 };
    let float_mode = |rsrc1| PgmRsrc1::from(rsrc1).float_mode();
    let user_sgprs = |rsrc2| PgmRsrc2::from(rsrc2).user_sgpr();
    let accumulators = |rsrc3| {
        PgmRsrc3Gfx90a::from(rsrc3).accum_offset() * u32::from(chip.has_unified_registers())
    };
    let rsrc3 = registers.rsrc3.unwrap_or(descriptor.compute_pgm_rsrc3);
    let mismatch = Cause::DescriptorMismatch;
    let fields = [
        (mismatch, "the wave size", lanes(registers.wave32), lanes(wave32 && !chip.is_gfx9())),
        (
            mismatch,
            "RSRC1's FLOAT_MODE",
            float_mode(registers.rsrc1),
            float_mode(descriptor.compute_pgm_rsrc1),
        ),
        (
            mismatch,
            "RSRC2's USER_SGPR",
            user_sgprs(registers.rsrc2),
            user_sgprs(descriptor.compute_pgm_rsrc2),
        ),
        (
            Cause::WrongRsrc3,
            "RSRC3's ACCUM_OFFSET",
            accumulators(rsrc3),
            accumulators(descriptor.compute_pgm_rsrc3),
        ),
    ];
    let (cause, field, given, wanted) =
        fields.into_iter().find(|(.., given, wanted)| given != wanted)?;
    Some((cause, format!("{field} is {given}, but the kernel's descriptor says {wanted}")))
}
