//! The one check of a launch against its queue, for queues and batches alike.

use alloc::borrow::Cow;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_abi::hsa::{self, hsa_kernel_dispatch_packet_t};
use zerocopy::IntoBytes;

use super::queue::QueueShared;
use crate::code::grid::Grid;
use crate::code::kernel::KernelState;
use crate::code::packer::Packed;
use crate::code::plan::Plan;
use crate::driver::mapped::Mapped;
use crate::engine::launch::{Launch, ScratchLayout};
use crate::error::{Result, error};
use crate::memory::region::Region;

/// The arguments that go in SGPRs.
pub(super) type Preload = [u32; 16];

/// The launch of a plan whose [`plain_key`](Plan::plain_key) is its queue's, and whose arguments add
/// no LDS. For that, [`CheckedLaunch`] has nothing to check or add but the hidden arguments.
///
/// # Safety
///
/// `slot` has the kernel's `slot_bytes`, which nothing else uses.
#[inline(always)]
pub(super) unsafe fn plain<'a>(
    kernel: &'a KernelState,
    plan: &'a Plan,
    slot: Mapped,
) -> Launch<'a> {
    // SAFETY: the caller's promise.
    unsafe { plan.write_hidden(kernel, slot) };
    Launch::plain(&kernel.programs, &plan.shape, GpuAddr::new(slot.addr()))
}

/// A launch of any kernel that one queue can run.
pub(super) struct CheckedLaunch<'a> {
    queue: &'a QueueShared,
    kernel: &'a KernelState,
    pub(super) plan: Cow<'a, Plan>,
    slot: Mapped,
    id: u64,
    pub(super) scratch: ScratchLayout,
    /// What must be kept for `scratch`, unless the caller gave that.
    pub(super) scratch_memory: Option<Region>,
    preload: Preload,
}

impl<'a> CheckedLaunch<'a> {
    /// `scratch` is the layout of a launch that is being changed; a new one gets its own.
    pub(super) fn new(
        queue: &'a QueueShared,
        (kernel, plan, packed): (&'a KernelState, &'a Plan, Packed),
        id: u64,
        scratch: Option<ScratchLayout>,
    ) -> Result<Self> {
        kernel.check_gpu(&queue.gpu)?;
        let plan = plan.with_argument_lds(kernel, packed.lds)?;
        if queue.cooperative {
            let most = kernel.resident_groups(&plan.shape, queue.compute_units.load(Relaxed));
            let groups = plan.groups_run();
            if groups > most.into() {
                return Err(error!(
                    Geometry,
                    "a cooperative grid must be resident at once, but only {most} of {}'s {groups} workgroups fit",
                    kernel.name()
                ));
            }
        }
        let (scratch_memory, scratch) = match scratch {
            None => queue.scratch_for(kernel, &plan)?.unzip(),
            given => (None, given),
        };
        let (scratch, preload) = (scratch.unwrap_or(ScratchLayout::NONE), Preload::default());
        Ok(Self { queue, kernel, plan, slot: packed.slot, id, scratch, scratch_memory, preload })
    }

    fn address(&self, offset: usize) -> GpuAddr {
        GpuAddr::new(self.slot.addr() + offset as u64)
    }

    /// Adds the hidden arguments and the dispatch packet to the explicit arguments, in a copy of
    /// the slot.
    pub(super) fn complete(&mut self, slot: &mut [u8]) {
        let (kernel, apertures) = (self.kernel, self.queue.gpu.gpu().apertures);
        let hidden = self.plan.hidden.with_apertures(apertures.scratch, apertures.lds);
        let filled = kernel.hidden.fill(slot, &hidden.with_queue(self.queue.queue_struct));
        debug_assert!(filled.is_ok(), "a slot holds all of its kernel's arguments");
        if let Some(offset) = kernel.packet_offset {
            let packet = self.packet();
            slot[offset..][..size_of_val(&packet)].copy_from_slice(packet.as_bytes());
        }
        let range = kernel.programs.preload();
        let preload = self.preload[..range.len()].as_mut_bytes();
        preload.copy_from_slice(&slot[range.start * 4..range.end * 4]);
    }

    /// [`Self::complete`], in the slot itself.
    ///
    /// # Safety
    ///
    /// The slot has the kernel's `slot_bytes`, which nothing else uses.
    pub(super) unsafe fn complete_slot(&mut self) {
        // SAFETY: the caller's promise; the GPU reads the slot only after a later doorbell.
        self.complete(unsafe {
            core::slice::from_raw_parts_mut(self.slot.as_ptr(), self.kernel.slot_bytes)
        });
    }

    /// For the engine, once it is complete.
    pub(super) fn launch(&self) -> Launch<'_> {
        Launch {
            is_empty: self.plan.groups_run() == 0,
            cooperative: self.queue.cooperative,
            preload: &self.preload[..self.kernel.programs.preload().len()],
            packet: self.address(self.kernel.packet_offset.unwrap_or(0)),
            queue: self.queue.queue_struct,
            id: self.id,
            scratch: &self.scratch,
            private_bytes: self.plan.private_size,
            ..Launch::plain(&self.kernel.programs, &self.plan.shape, self.address(0))
        }
    }

    /// What the command processor would have read from an AQL queue.
    fn packet(&self) -> hsa_kernel_dispatch_packet_t {
        let Grid { groups, block, .. } = self.plan.grid;
        let [grid_size_x, grid_size_y, grid_size_z] =
            [0, 1, 2].map(|axis| groups[axis] * block[axis]);
        let [workgroup_size_x, workgroup_size_y, workgroup_size_z] =
            block.map(|threads| threads as u16);
        hsa_kernel_dispatch_packet_t {
            header: hsa::HSA_PACKET_TYPE_KERNEL_DISPATCH as u16,
            setup: if grid_size_z > 1 { 3 } else { 1 + u16::from(grid_size_y > 1) },
            workgroup_size_x,
            workgroup_size_y,
            workgroup_size_z,
            grid_size_x,
            grid_size_y,
            grid_size_z,
            private_segment_size: self.plan.private_size,
            group_segment_size: self.plan.shape.lds_bytes(),
            kernel_object: self.kernel.descriptor_address.get(),
            kernarg_address: self.address(0).get(),
            ..Default::default()
        }
    }
}
