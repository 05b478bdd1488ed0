//! A queue's shader registers, and the dispatch that they describe.

use kfd_pm4::DispatchDirect;
use kfd_pm4::registers::*;
use kfd_sim_isa::Registers;

use crate::Cause;
use crate::gpu::dispatch::{Request, bad_dispatch};
use crate::gpu::plan::Grid;
use crate::gpu::queue::Turn;
use crate::gpu::{Step, bad_packet, not_modelled};
use crate::hazards::Xccs;

/// The compute registers lie from here on. Those below belong to graphics.
const FIRST: u32 = COMPUTE_DISPATCH_INITIATOR;
const COUNT: usize = 0x80;

/// Each register's last value, and the XCCs that have it.
#[derive(Debug)]
pub(super) struct ShaderRegisters([(u32, Xccs); COUNT]);

impl Default for ShaderRegisters {
    fn default() -> Self {
        Self([(0, Xccs::default()); COUNT])
    }
}

/// The registers as a dispatch finds them. `None` was not written on all of its XCCs.
struct Written([Option<u32>; COUNT]);

impl ShaderRegisters {
    pub(super) fn set(&mut self, xccs: Xccs, first: u32, values: &[u32]) -> Step {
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
        for ((old, holders), &new) in registers.iter_mut().zip(values) {
            *holders = if *old == new { Xccs(holders.0 | xccs.0) } else { xccs };
            *old = new;
        }
        Ok(())
    }

    pub(super) fn request(
        &self,
        turn: &mut Turn<'_>,
        packet: &DispatchDirect,
    ) -> Step<Option<Request>> {
        let xccs = turn.port.xccs();
        Written(self.0.map(|(value, holders)| xccs.without(holders).is_empty().then_some(value)))
            .request(turn, packet)
    }
}

impl Written {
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

    /// `None` for an empty grid, which needs no other register.
    fn request(&self, turn: &mut Turn<'_>, packet: &DispatchDirect) -> Step<Option<Request>> {
        let chip = turn.port.device.node.chip;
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
            ..Registers::default()
        };
        let limits = self.get(COMPUTE_RESOURCE_LIMITS).map(ResourceLimits::from);
        Ok(Some(Request { registers, grid, limits, asked: None }))
    }
}
