//! The one check of a launch against its queue, for queues and batches alike.

use alloc::borrow::Cow;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_hostcall::rocm::grid_sync_image;
use zerocopy::IntoBytes;

use super::queue::QueueShared;
use super::services::Served;
use crate::code::kernel::KernelState;
use crate::code::packer::Packed;
use crate::code::plan::{Plan, QueueArguments};
use crate::driver::mapped::Mapped;
use crate::engine::aql::Dispatch;
use crate::engine::blit::BlitArguments;
use crate::engine::command::Command;
use crate::engine::launch::{Launch, ScratchLayout, ScratchNeed};
use crate::error::{Error, Result, error};
use crate::fault::UNSERVED;
use crate::memory::region::Region;

/// A kernel would hang at its grid barrier, and its metadata does not say whether it has one.
pub(super) fn no_gws() -> Error {
    error!(
        Unsupported,
        "this GPU's grid barrier needs the cooperative queue itself, but AQL cannot express a part \
         of a grid, a condition or raw packets; make the queue without QueueOptions::aql"
    )
}

/// The arguments that go in SGPRs.
pub(super) type Preload = [u32; 16];

/// The launch of a plan whose [`plain_key`](Plan::plain_key) is its queue's, whose kernel has no
/// bindings, and whose arguments add no LDS.
/// For that, [`CheckedLaunch`] has nothing to check or add but the hidden arguments.
///
/// # Safety
///
/// `slot` has the kernel's `slot_bytes`, which nothing else uses.
#[inline(always)]
pub(super) unsafe fn plain<'a>(
    kernel: &'a KernelState,
    plan: &'a Plan,
    slot: Mapped,
    queue: &QueueArguments,
) -> Launch<'a> {
    // SAFETY: the caller's promise.
    unsafe { plan.write_hidden::<false>(kernel, slot, queue) };
    Launch::plain(&kernel.programs, &plan.shape, GpuAddr::new(slot.addr()))
}

/// A launch of any kernel that one queue can run.
pub(super) struct CheckedLaunch<'a> {
    queue: &'a QueueShared,
    kernel: &'a KernelState,
    pub(super) plan: Cow<'a, Plan>,
    slot: Mapped,
    id: u64,
    pub(super) scratch_need: Option<ScratchNeed>,
    /// For PM4.
    pub(super) scratch: ScratchLayout,
    /// It is cooperative, and too large for one XCC.
    pub(super) needs_all_xccs: bool,
    pub(super) served: Served,
    preload: Preload,
}

impl<'a> CheckedLaunch<'a> {
    pub(super) fn new(
        queue: &'a QueueShared,
        (kernel, plan, packed): (&'a KernelState, &'a Plan, Packed),
        id: u64,
        on_aql: bool,
    ) -> Result<Self> {
        kernel.check_gpu(&queue.gpu)?;
        let (plan, node) = (plan.with_argument_lds(kernel, packed.lds)?, queue.gpu.node());
        let mut needs_all_xccs = false;
        if queue.cooperative {
            let on_one = kernel.resident_groups(&plan.shape, queue.compute_units.load(Relaxed));
            let most = u64::from(on_one) * if on_aql { node.xccs().into() } else { 1 };
            let groups = plan.groups_run();
            if groups > most {
                return Err(error!(
                    Geometry,
                    "a cooperative grid must be resident at once, but only {most} of {}'s {groups} workgroups fit",
                    kernel.name()
                ));
            }
            needs_all_xccs = groups > on_one.into();
        }
        let need = || kernel.programs.scratch_need(node, &plan.shape, plan.private_size);
        let scratch_need = kernel.programs.uses_scratch().then(need).transpose();
        let scratch_need = scratch_need.map_err(|error| kernel.refuse(error))?;
        let (slot, scratch, preload) = (packed.slot, ScratchLayout::NONE, Preload::default());
        let served = queue.serve(kernel)?;
        Ok(Self {
            queue,
            kernel,
            plan,
            slot,
            id,
            scratch_need,
            scratch,
            needs_all_xccs,
            served,
            preload,
        })
    }

    /// Lays out the scratch for PM4, and returns the memory that must be kept for it.
    pub(super) fn take_scratch(&mut self) -> Result<Option<Region>> {
        let Some(need) = &self.scratch_need else { return Ok(None) };
        let memory;
        (memory, self.scratch) = self.queue.scratch_for(need)?;
        Ok(Some(memory))
    }

    fn address(&self, offset: usize) -> GpuAddr {
        GpuAddr::new(self.slot.addr() + offset as u64)
    }

    /// Adds the hidden arguments and the dispatch packet to the explicit arguments, in a copy of
    /// the slot.
    pub(super) fn complete(&mut self, slot: &mut [u8]) {
        let (kernel, apertures) = (self.kernel, self.queue.gpu.gpu().apertures);
        let hidden = self.plan.hidden.with_apertures(apertures.scratch, apertures.lds);
        let (hidden, mut services) =
            (hidden.with_queue(self.queue.queue_struct), self.served.buffers);
        if self.queue.cooperative {
            services.grid_sync = self.write_grid_barrier(slot);
        }
        let filled = kernel.hidden.fill_with(slot, &hidden, &services);
        debug_assert!(filled.is_ok(), "a slot holds all of its kernel's arguments");
        if let Some(offset) = kernel.packet_offset {
            let packet = self.dispatch().packet();
            slot[offset..][..size_of_val(&packet)].copy_from_slice(packet.as_bytes());
        }
        let range = kernel.programs.preload();
        let preload = self.preload[..range.len()].as_mut_bytes();
        preload.copy_from_slice(&slot[range.start * 4..range.end * 4]);
    }

    /// Returns where the kernel finds the barrier.
    fn write_grid_barrier(&self, slot: &mut [u8]) -> GpuAddr {
        let (kernel, groups) = (self.kernel, self.plan.groups_run());
        let mut put = |at: usize, bytes: &[u8]| slot[at..][..bytes.len()].copy_from_slice(bytes);
        if let Some(offset) = kernel.gws_init_offset {
            put(offset, BlitArguments::init_barrier(groups).as_bytes());
        }
        let Some(offset) = kernel.grid_sync_offset else { return GpuAddr::NULL };
        let threads = groups * u64::from(self.plan.grid.block.iter().product::<u32>());
        // A barrier leaves it fit for the next, so a batch need not write it again.
        put(offset, &grid_sync_image(groups as u32, threads));
        let can_work = kernel.gws_init_offset.is_some() || self.queue.gpu.node().has_host_atomics();
        if can_work { self.address(offset) } else { UNSERVED }
    }

    /// What must finish before it starts, on the port that has the queue's GWS.
    pub(super) fn gws_init(&self) -> Option<Command<'static>> {
        let offset = self.kernel.gws_init_offset.filter(|_| self.queue.cooperative)?;
        Some(Command::Blit { arguments: self.address(offset), groups: 1 })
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

    /// For PM4, once it is complete.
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

    pub(super) fn dispatch(&self) -> Dispatch {
        self.plan.dispatch(self.kernel, self.address(0))
    }
}
