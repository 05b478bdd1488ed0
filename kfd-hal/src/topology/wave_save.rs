//! The size of the area in which the driver saves preempted waves (CWSR).

use kfd_abi::GpuAddr;
use kfd_abi::ioctl::kfd_context_save_area_header;

use crate::{EventId, Gpu};

// From `kfd_queue_ctx_save_restore_size` in the driver's `kfd_queue.c`.
const PAGE_BYTES: u32 = 4096;
const CONTROL_STACK_END_BYTES: u32 = 8;
const DEBUG_BYTES_PER_WAVE: u32 = 32;
const DEBUG_ALIGNMENT: u32 = 64;

/// The sizes of a compute queue's wave-save area, which the driver checks to the byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WaveSaveArea {
    /// Bytes of the control stack at the start of each chiplet's part.
    pub control_stack_bytes: u32,
    /// Bytes of each chiplet's part. The parts come first, one after another.
    pub bytes_per_xcc: u32,
    /// Bytes that follow them for a debugger, for each chiplet.
    pub debug_bytes_per_xcc: u32,
    /// The number of parts.
    pub xccs: u32,
    /// Bytes to allocate.
    pub total_bytes: u64,
    /// Bytes that the GPU needs beyond those, where the driver's size is too small; mostly 0. Map a
    /// second buffer of this size directly behind the first, for as long as the queue lives.
    pub overflow_bytes: u64,
}

impl WaveSaveArea {
    pub(super) fn new(gpu: &Gpu, vgpr_bytes_per_cu: u32) -> Self {
        let (terms, given) = (&gpu.target_properties().wave_save, gpu.properties());
        let units = gpu.compute_units_per_xcc();
        let most_waves = terms.max_waves_per_engine.map_or(u32::MAX, |n| n * gpu.engines_per_xcc());
        let waves = (units * terms.waves_per_cu).min(most_waves);

        let fixed = size_of::<kfd_context_save_area_header>() as u32 + CONTROL_STACK_END_BYTES;
        let stack = (fixed + waves * terms.control_stack_bytes_per_wave)
            .next_multiple_of(PAGE_BYTES)
            .min(terms.max_control_stack_bytes.unwrap_or(u32::MAX));
        let lds = terms.lds_bytes_per_cu.unwrap_or(given.lds_size_in_kb * 1024);
        let formula = |vgpr_bytes: u32| {
            let unit_bytes = vgpr_bytes + terms.other_register_bytes_per_cu + lds;
            stack + (units * unit_bytes).next_multiple_of(PAGE_BYTES)
        };
        let (control_stack_bytes, bytes_per_xcc) = match (given.ctl_stack_size, given.cwsr_size) {
            (0, _) | (_, 0) => (stack, formula(vgpr_bytes_per_cu)),
            stated => stated,
        };

        let debug_bytes_per_xcc = (waves * DEBUG_BYTES_PER_WAVE).next_multiple_of(DEBUG_ALIGNMENT);
        let xccs = gpu.xccs();
        let total = |bytes_per_xcc: u32| {
            ((u64::from(bytes_per_xcc) + u64::from(debug_bytes_per_xcc)) * u64::from(xccs))
                .next_multiple_of(PAGE_BYTES.into())
        };
        let total_bytes = total(bytes_per_xcc);
        // The driver's figure is trusted, except on a GPU where some drivers have it wrong.
        let overflow_bytes = terms
            .old_vgpr_bytes_per_cu
            .map_or(0, |_| total(formula(terms.vgpr_bytes_per_cu)).saturating_sub(total_bytes));
        Self {
            control_stack_bytes,
            bytes_per_xcc,
            debug_bytes_per_xcc,
            xccs,
            total_bytes,
            overflow_bytes,
        }
    }

    /// The header that each chiplet's part starts with, and its byte offset in the area.
    ///
    /// On a queue's exception the driver ORs the causes into the 64 bits at `error_word`, through
    /// the CPU's mapping, and sets the signal event `error_event`.
    pub fn headers(
        &self,
        error_word: GpuAddr,
        error_event: EventId,
    ) -> impl Iterator<Item = (u64, kfd_context_save_area_header)> + use<> {
        let Self { bytes_per_xcc, debug_bytes_per_xcc, xccs, .. } = *self;
        (0..xccs).map(move |xcc| {
            let header = kfd_context_save_area_header {
                // Only a debugger reads these two, and no real area comes near 4 GiB.
                debug_offset: (xccs - xcc).saturating_mul(bytes_per_xcc),
                debug_size: debug_bytes_per_xcc.saturating_mul(xccs),
                err_payload_addr: error_word.get(),
                err_event_id: error_event.0,
                ..Default::default()
            };
            (u64::from(xcc) * u64::from(bytes_per_xcc), header)
        })
    }
}
