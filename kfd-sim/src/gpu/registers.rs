//! A queue's shader registers, and the dispatch that they describe.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::KernelDescriptor;
use kfd_pm4::DispatchDirect;
use kfd_pm4::registers::*;
use kfd_sim_isa::{Dispatch, DispatchError, Registers};

use super::bus::shader_hazard;
use super::launch::{Footprint, Grid, Launch, ScratchLayout};
use super::queue::{Place, Turn};
use super::symbols::KernelCache;
use super::{Step, bad_packet, not_modelled};
use crate::chips::Chip;
use crate::sync::lock;
use crate::{Cause, Report};

/// The compute registers lie from here on. Those below belong to graphics.
const FIRST: u32 = COMPUTE_DISPATCH_INITIATOR;
const COUNT: usize = 0x80;

/// `None` is a register that was never written.
#[derive(Debug)]
pub(super) struct ShaderRegisters([Option<u32>; COUNT]);

impl Default for ShaderRegisters {
    fn default() -> Self {
        Self([None; COUNT])
    }
}

fn bad_dispatch<T>(message: impl Into<String>) -> Step<T> {
    Err(Report::new(Cause::BadDispatch, message))
}

impl ShaderRegisters {
    pub(super) fn set(&mut self, first: u32, values: &[u32]) -> Step {
        let start = first.checked_sub(FIRST).map(|start| start as usize);
        let Some(registers) = start.and_then(|start| self.0.get_mut(start..start + values.len()))
        else {
            return bad_packet(format!(
                "the {} registers from {first:#x} are not all compute registers",
                values.len()
            ));
        };
        if first == COMPUTE_DISPATCH_INITIATOR {
            return not_modelled("a dispatch by a write to COMPUTE_DISPATCH_INITIATOR");
        }
        registers.iter_mut().zip(values).for_each(|(register, value)| *register = Some(*value));
        Ok(())
    }

    fn get(&self, register: u32) -> Option<u32> {
        self.0[(register - FIRST) as usize]
    }

    /// An address that two registers hold without its low byte.
    fn address(&self, low: u32) -> Option<u64> {
        Some(
            (u64::from(PgmHi::from(self.get(low + 1)?).data()) << 32 | u64::from(self.get(low)?))
                << 8,
        )
    }

    /// A register without which there is nothing to run.
    fn vital(&self, register: u32, name: &str) -> Step<u32> {
        self.get(register).map_or_else(|| bad_dispatch(format!("{name} was never written")), Ok)
    }

    fn grid(&self, turn: &mut Turn<'_>, packet: &DispatchDirect) -> Step<Grid> {
        let initiator = packet.initiator;
        let mut grid = Grid::default();
        for (axis, offset) in (0..3).enumerate() {
            let threads = NumThread::from(
                self.vital(COMPUTE_NUM_THREAD_X + offset, "COMPUTE_NUM_THREAD_X, _Y or _Z")?,
            );
            let (block, dimension) = (threads.num_thread_full(), packet.dims[axis]);
            let start = if initiator.force_start_at_000() {
                Some(0)
            } else {
                self.get(COMPUTE_START_X + offset)
            };
            if start.is_none() {
                turn.port.hazard(
                    Cause::RegisterNeverSet,
                    "COMPUTE_START_X, _Y or _Z was never written, and FORCE_START_AT_000 is clear",
                );
            }
            let (end, remainder) = match initiator.use_thread_dimensions() {
                true => (dimension.div_ceil(block.max(1)), dimension % block.max(1)),
                false => (
                    dimension,
                    if initiator.partial_tg_en() { threads.num_thread_partial() } else { 0 },
                ),
            };
            if remainder > block {
                return bad_dispatch(format!(
                    "a partial workgroup of {remainder} threads is larger than a full one of {block}"
                ));
            }
            grid.start[axis] = start.unwrap_or(0);
            grid.end[axis] = end;
            grid.block[axis] = block;
            grid.last_block[axis] = if remainder == 0 { block } else { remainder };
        }
        Ok(grid)
    }

    /// `update_mqd` sets FORCE_SIMD_DIST for a queue with GWS. kfdtest clears it under a grid that
    /// is too large to be resident, which is thus no cooperative one.
    fn check_simd_distribution(&self, turn: &mut Turn<'_>, grid: &Grid, needs: Footprint) {
        let (device, limits) = (turn.port.device, self.get(COMPUTE_RESOURCE_LIMITS));
        if device.node.chip.has_unified_registers()
            && limits.is_some_and(|limits| !ResourceLimits::from(limits).force_simd_dist())
            && lock(&turn.queue.wave_sync).is_some()
            && (2..=needs.capacity(device, turn.queue)).contains(&grid.workgroups())
        {
            turn.port.hazard(
                Cause::UnevenWaves,
                "the driver set FORCE_SIMD_DIST so that this queue's grids are resident at once; keep it in COMPUTE_RESOURCE_LIMITS",
            );
        }
    }

    /// Starts a dispatch, unless it is empty or strict mode has stopped the GPU.
    pub(super) fn launch(
        &self,
        turn: &mut Turn<'_>,
        kernels: &mut KernelCache,
        packet: &DispatchDirect,
        place: Place,
    ) -> Step<Option<Arc<Launch>>> {
        let device = turn.port.device;
        let chip = device.node.chip;
        if !packet.initiator.compute_shader_en() {
            return bad_dispatch("the initiator's COMPUTE_SHADER_EN is clear");
        }
        let grid = self.grid(turn, packet)?;
        if grid.workgroups() == 0 {
            return Ok(None);
        }
        let rsrc3 = match chip.is_gfx9() {
            true => chip.has_unified_registers().then_some(COMPUTE_PGM_RSRC3_GFX90A),
            false => Some(COMPUTE_PGM_RSRC3_GFX10),
        };
        let registers = Registers {
            program: self
                .address(COMPUTE_PGM_LO)
                .map_or_else(|| bad_dispatch("COMPUTE_PGM_LO or _HI was never written"), Ok)?,
            rsrc1: self.vital(COMPUTE_PGM_RSRC1, "COMPUTE_PGM_RSRC1")?,
            rsrc2: self.vital(COMPUTE_PGM_RSRC2, "COMPUTE_PGM_RSRC2")?,
            rsrc3: rsrc3.and_then(|register| self.get(register)),
            user_data: std::array::from_fn(|index| self.get(COMPUTE_USER_DATA_0 + index as u32)),
            block: grid.block,
            wave32: packet.initiator.cs_w32_en(),
            tmpring_size: self.get(COMPUTE_TMPRING_SIZE),
            scratch_base: self.address(COMPUTE_DISPATCH_SCRATCH_BASE_LO),
            shader_engines: chip.engines,
            trap_handler: *lock(&device.trap_handler),
        };
        let kernel = kernels.at(&mut turn.port, registers.program);
        let name_it = |mut report: Box<Report>| {
            report.kernel = Some(kernel.name.to_string());
            report
        };
        let dispatch = Dispatch::new(device.node.shaders, &registers)
            .or_else(|error| match error {
                DispatchError::NotModelled(what) => not_modelled(what),
                other => bad_dispatch(other.to_string()),
            })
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
        self.check_simd_distribution(turn, &grid, footprint);
        let hazards = turn.port.hazards();
        *hazards = std::mem::take(hazards).into_iter().map(name_it).collect();
        check_fit(chip, &registers, footprint).map_err(name_it)?;
        Ok(turn.raise_hazards().then(|| {
            let work = device.races.begin(turn.queue.id, kernel.name);
            Launch::new(dispatch, grid, scratch, work, place, footprint)
        }))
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
