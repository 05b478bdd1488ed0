//! From a dispatch packet and a kernel's descriptor to registers, as LLVM's AMDGPU user guide says
//! that firmware goes.

use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::KernelDescriptor;
use kfd_aql::Dispatch;
use kfd_aql::layout::amd_queue_t;
use kfd_pm4::registers::{BufferWord3Gfx10, PgmRsrc1, PgmRsrc2};
use kfd_sim_isa::Registers;
use zerocopy::{FromZeros, IntoBytes};

use super::state::{PacketError, QueueState};
use crate::Cause;
use crate::gpu::Step;
use crate::gpu::dispatch::{Request, bad_dispatch};
use crate::gpu::plan::Grid;
use crate::gpu::port::Route;
use crate::gpu::queue::Turn;
use crate::gpu::symbols::PRELOAD_PROLOGUE;

const MAX_GROUP_THREADS: u64 = 1024;

/// A dispatch packet that firmware accepts, with its kernel's descriptor.
pub(super) struct Checked<'p> {
    packet: &'p Dispatch,
    descriptor: KernelDescriptor,
    pub(super) wave32: bool,
}

fn refuse<T>(turn: &mut Turn<'_>, error: PacketError, message: String) -> Step<T> {
    turn.error = Some(error);
    bad_dispatch(message)
}

impl<'p> Checked<'p> {
    pub(super) fn new(turn: &mut Turn<'_>, packet: &'p Dispatch) -> Step<Self> {
        let chip = turn.port.device.node.chip;
        let threads: u64 = packet.block.iter().map(|&size| u64::from(size)).product();
        let (lds, most_lds, address) = (packet.lds_bytes, chip.lds_kib() * 1024, packet.descriptor);
        if packet.dimensions == 0 {
            return refuse(
                turn,
                PacketError::Dimensions,
                "a grid has 1 to 3 dimensions, not 0".into(),
            );
        } else if !(1..=MAX_GROUP_THREADS).contains(&threads) {
            let message =
                format!("a workgroup of {:?} threads is not 1 to 1024 in all", packet.block);
            return refuse(turn, PacketError::GroupSize, message);
        } else if lds > most_lds {
            let message = format!(
                "the packet asks for {lds} bytes of LDS, but a workgroup can have {most_lds}"
            );
            return refuse(turn, PacketError::LdsSize, message);
        } else if address.is_null() || !address.is_aligned(size_of::<KernelDescriptor>() as u64) {
            let message = format!("kernel_object is {address}, which is no descriptor's address");
            return refuse(turn, PacketError::Code, message);
        }
        let mut descriptor = KernelDescriptor::new_zeroed();
        turn.port.read(Route::Unwatched, address.get(), descriptor.as_mut_bytes())?;
        let wave32 = descriptor.properties().enable_wavefront_size32() && !chip.is_gfx9();
        Ok(Self { packet, descriptor, wave32 })
    }

    pub(super) fn has_scratch_in(&self, queue: &amd_queue_t) -> bool {
        let lanes = if self.wave32 { 32 } else { 64 };
        u64::from(self.packet.private_bytes) * lanes
            <= u64::from(queue.scratch_wave64_lane_byte_size) * 64
    }

    /// `slot` is the packet's address, and `index` its number.
    pub(super) fn request(
        &self,
        turn: &mut Turn<'_>,
        (state, queue): (QueueState, &amd_queue_t),
        slot: u64,
        index: u64,
    ) -> Step<Request> {
        let (chip, Self { packet, descriptor, .. }) = (turn.port.device.node.chip, self);
        self.trust_read_backs(turn);
        let (given, fixed) = (packet.private_bytes, descriptor.private_segment_fixed_size);
        if given < fixed {
            let message = format!(
                "private_segment_size is {given}, but the kernel's descriptor says {fixed}"
            );
            turn.port.hazard(Cause::DescriptorMismatch, message);
        }

        let wanted = descriptor.properties();
        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        let fixed_sgprs = [
            (wanted.enable_sgpr_private_segment_buffer(), self.scratch_descriptor(turn, queue)),
            (wanted.enable_sgpr_dispatch_ptr(), pair(slot)),
            (wanted.enable_sgpr_queue_ptr(), pair(state.0)),
            (wanted.enable_sgpr_kernarg_segment_ptr(), pair(packet.kernarg.get())),
            (wanted.enable_sgpr_dispatch_id(), pair(index)),
            (wanted.enable_sgpr_flat_scratch_init(), pair(queue.scratch_backing_memory_location)),
            (wanted.enable_sgpr_private_segment_size(), vec![given.saturating_add(3) & !3]),
        ];
        let preloaded = self.preloaded(turn)?;
        let prologue = if preloaded.is_empty() { 0 } else { PRELOAD_PROLOGUE };
        let fixed_sgprs = fixed_sgprs.into_iter().filter(|(is_wanted, _)| *is_wanted);
        let mut sgprs = fixed_sgprs.flat_map(|(_, values)| values).chain(preloaded);

        let rsrc1 = PgmRsrc1::from(descriptor.compute_pgm_rsrc1);
        let rsrc2 = PgmRsrc2::from(descriptor.compute_pgm_rsrc2)
            .with_lds_size(packet.lds_bytes.div_ceil(chip.lds_granule()))
            .or_else(|error| bad_dispatch(error.to_string()))?;
        let entry =
            packet.descriptor.get().wrapping_add_signed(descriptor.kernel_code_entry_byte_offset);
        let block = packet.block.map(u32::from);
        let registers = Registers {
            program: entry.wrapping_add(prologue) & !0xff,
            // GFX11.0 can only save the waves that are privileged.
            rsrc1: rsrc1.with_privileged(matches!(chip.gc, (11, 0, _))).into(),
            // The driver's own handler is always there. GFX12 has another use for the bit.
            rsrc2: if chip.is_gfx12() { rsrc2 } else { rsrc2.with_trap_present(true) }.into(),
            rsrc3: (!chip.is_gfx9() || chip.has_unified_registers())
                .then_some(descriptor.compute_pgm_rsrc3),
            user_data: std::array::from_fn(|_| sgprs.next()),
            block,
            wave32: self.wave32,
            tmpring_size: Some(if given > 0 { queue.compute_tmpring_size } else { 0 }),
            scratch_base: Some(if given > 0 { queue.scratch_backing_memory_location } else { 0 }),
            ..Registers::default()
        };
        let grid = Grid {
            start: [0; 3],
            end: std::array::from_fn(|axis| packet.threads[axis].div_ceil(block[axis])),
            block,
            last_block: std::array::from_fn(|axis| {
                packet.threads[axis].saturating_sub(1) % block[axis] + 1
            }),
        };
        Ok(Request { registers, grid, limits: None, asked: Some([packet.lds_bytes, given]) })
    }

    /// From GFX10 the runtime leaves the stride between lanes to firmware.
    fn scratch_descriptor(&self, turn: &Turn<'_>, queue: &amd_queue_t) -> Vec<u32> {
        let mut words = queue.scratch_resource_descriptor;
        if !turn.port.device.node.chip.is_gfx9() {
            let (field, stride) = (BufferWord3Gfx10::INDEX_STRIDE, if self.wave32 { 2 } else { 3 });
            words[3] = words[3] & !field.mask() | stride << field.low_bit();
        }
        words.into()
    }

    fn preloaded(&self, turn: &mut Turn<'_>) -> Step<Vec<u32>> {
        let spec = self.descriptor.preload();
        let can_preload = turn.port.device.node.chip.has_unified_registers();
        let mut values = vec![0; if can_preload { spec.length() as usize } else { 0 }];
        let address = self.packet.kernarg.wrapping_add(4 * u64::from(spec.offset()));
        turn.port.read(Route::L2, address.get(), values.as_mut_bytes()).map(|()| values)
    }

    /// AMD's stack reads arguments and code back in place of an HDP flush (CLR's `setKernelArgImpl`,
    /// ROCr's `RegionMemory::Freeze`), and the host's loads cannot be seen.
    fn trust_read_backs(&self, turn: &mut Turn<'_>) {
        for address in
            [self.packet.kernarg, self.packet.descriptor].into_iter().filter(|it| !it.is_null())
        {
            let mapping = turn.port.mapping(address.get(), "a read of").ok();
            if let Some(pages) = mapping.and_then(|mapping| mapping.memory.pages()) {
                pages.may_be_read_back.store(true, SeqCst);
            }
        }
    }
}
