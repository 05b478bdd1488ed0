//! What the checks and the profiler need to know of a dispatch.

use kfd_sim_isa::{Checks, Registers};

use super::plan::{Footprint, Grid};
use super::port::{Port, Route};
use super::queue::Turn;
use super::symbols::Kernel;
use super::{Step, observer};
use crate::Check;
use crate::checks::races::Identity;
use crate::checks::{Bounds, Limit, Occupancy};
use crate::chips::Chip;
use crate::sync::{lock, read};

/// The most bytes of arguments that are searched for pointers.
const MAX_ARGUMENT_BYTES: u32 = 4096;

/// How AMD's runtime names its copy and fill kernels.
const RUNTIME_KERNELS: &str = "__amd_rocclr_";

#[derive(Debug, Default)]
pub(super) struct Subject {
    /// The kernel's first instruction.
    pub(super) entry: u64,
    pub(super) bounds: Bounds,
    /// The race detector's number for its first workgroup.
    pub(super) first_group: Option<u32>,
}

/// The kernel's descriptor says which user SGPRs hold the address of its arguments.
fn bounds(port: &mut Port<'_>, kernel: &Kernel, registers: &Registers) -> Option<Bounds> {
    let (descriptor, wanted) = kernel.descriptor.map(|it| (it, it.properties()))?;
    let earlier = [
        (wanted.enable_sgpr_private_segment_buffer(), 4),
        (wanted.enable_sgpr_dispatch_ptr(), 2),
        (wanted.enable_sgpr_queue_ptr(), 2),
    ];
    let first: usize = earlier.iter().filter(|it| it.0).map(|it| it.1).sum();
    let address =
        u64::from(registers.user_data[first]?) | u64::from(registers.user_data[first + 1]?) << 32;
    let mut arguments = vec![0; descriptor.kernarg_size.min(MAX_ARGUMENT_BYTES) as usize];
    wanted
        .enable_sgpr_kernarg_segment_ptr()
        .then(|| port.read(Route::Unwatched, address, &mut arguments))?
        .ok()?;
    Some(Bounds::new(
        &read(&port.gpus.checker.allocations),
        kernel.descriptor_address?,
        address,
        &arguments,
    ))
}

impl Subject {
    /// `asked` are the sizes of LDS and stack in an AQL packet.
    pub(super) fn new(
        port: &mut Port<'_>,
        kernel: &Kernel,
        registers: &Registers,
        asked: Option<[u32; 2]>,
    ) -> (Self, Checks) {
        let options = port.gpus.options();
        let bounds = options
            .checks(Check::All)
            .then(|| bounds(port, kernel, registers))
            .flatten()
            .unwrap_or_default();
        let exact = |index: usize, declared: Option<u32>| {
            asked.map(|it| it[index]).or(declared).filter(|_| options.checks(Check::Memory))
        };
        let checks = Checks {
            waits: options.checks(Check::Waits),
            blanks: options.checks(Check::Init),
            ordering: options.checks(Check::Races),
            counts: options.profiles,
            // Ours and ROCr's have no symbols.
            only_copies: kernel.descriptor.is_none() || kernel.name.starts_with(RUNTIME_KERNELS),
            lds_bytes: exact(0, bounds.lds_bytes),
            stack_bytes: exact(1, bounds.stack_bytes),
        };
        let start = kernel.descriptor.zip(kernel.descriptor_address);
        let entry = start.map_or(registers.program, |(it, at)| {
            at.wrapping_add_signed(it.kernel_code_entry_byte_offset)
        });
        (Self { entry, bounds, first_group: None }, checks)
    }

    /// Tells the race detector and the profiler that the dispatch starts.
    pub(super) fn begin(
        &mut self,
        turn: &Turn<'_>,
        kernel: &Kernel,
        grid: &Grid,
        needs: Footprint,
    ) -> Step {
        let (gpus, queue) = (turn.port.gpus, turn.queue);
        if gpus.options().profiles {
            let (occupancy, code) = (occupancy(turn.port.device.node.chip, needs), || {
                gpus.reports.sources.code_at(self.entry)
            });
            lock(&gpus.checker.profiler).launch((kernel.name.clone(), self.entry), occupancy, code);
        }
        if gpus.options().checks(Check::Races) {
            let identity = Identity {
                gpu: queue.gpu,
                queue: queue.id,
                kernel: kernel.name.clone(),
                entry: self.entry,
                wave64: needs.lanes == 64,
                first_group: grid.start,
                groups: std::array::from_fn(|axis| grid.end[axis] - grid.start[axis]),
            };
            self.first_group = Some(
                gpus.checker
                    .races
                    .begin(identity, &queue.order)
                    .ok_or_else(observer::race_limit)?,
            );
        }
        Ok(())
    }
}

/// As LLVM works it out, for the four SIMDs of a GFX9 compute unit or of a workgroup processor.
fn occupancy(chip: &Chip, needs: Footprint) -> Occupancy {
    const SIMDS: u32 = 4;
    let (slots, file_bytes) =
        (chip.waves_per_simd(), chip.vgpr_bytes_per_unit() / chip.simds_per_unit());
    let vgprs = needs.vgpr_bytes_per_wave / needs.lanes / 4;
    // From GFX10.3 a register file is dealt out in 64 pieces.
    let granule = if chip.gc >= (10, 3, 0) { file_bytes / 64 } else { 1 };
    let by_registers = file_bytes / needs.vgpr_bytes_per_wave.next_multiple_of(granule);
    let lds_bytes = chip.lds_kib() * 1024 * SIMDS / chip.simds_per_unit();
    let by_lds = lds_bytes
        .checked_div(needs.lds_bytes)
        .map_or(u32::MAX, |groups| (groups * needs.waves).div_ceil(SIMDS));
    let limits =
        [(slots, Limit::WaveSlots), (by_registers, Limit::Registers), (by_lds, Limit::Lds)];
    let (waves, limit) = limits.into_iter().min_by_key(|it| it.0).unwrap_or(limits[0]);
    Occupancy { waves, slots, limit, vgprs, lds_bytes: needs.lds_bytes }
}
