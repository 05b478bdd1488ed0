//! Launches on a channel, and what its batches share with it.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use kfd_abi::GpuAddr;
use kfd_hal::QueueKind;

use super::batch::recording::Recording;
use super::channel::{Channel, End};
use super::launch::{self, CheckedLaunch};
use super::options::QueueOptions;
use super::scratch::ScratchPool;
use super::uses::{AnyRegions, Regions};
use crate::code::arguments::{Arguments, each_region};
use crate::code::kernel::KernelState;
use crate::code::packer::{Packed, pack};
use crate::code::plan::Plan;
use crate::engine::Encoder;
use crate::engine::aql::Work;
use crate::engine::launch::ScratchLayout;
use crate::error::{Result, error};
use crate::lock::Mutex;
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::rank::Rank;
use crate::sync::timeline::Timeline;
use crate::sync::uses::Access;

/// What a queue's batches need of it, even while another thread has the queue.
pub(crate) struct QueueShared {
    pub(super) gpu: GpuAllocator,
    pub(super) timeline: Arc<Timeline>,
    pub(super) encoder: Encoder,
    /// See [`Channel::max_body`].
    pub(super) max_body: usize,
    /// It has an AQL port, and the CU mask allows using that.
    prefers_aql: AtomicBool,
    pub(super) queue_struct: GpuAddr,
    pub(super) cooperative: bool,
    /// The compute units that the CU mask leaves it on each XCC.
    pub(super) compute_units: AtomicU32,
    pub(super) scratch: Mutex<ScratchPool>,
}

impl QueueShared {
    /// Equals [`Plan::plain_key`] for the launches that can take the shortest path on this queue,
    /// so that one comparison tells.
    pub(super) fn plain_key(&self) -> usize {
        if self.cooperative || self.has_aql() { usize::MAX } else { self.gpu.key() }
    }

    pub(super) fn has_aql(&self) -> bool {
        matches!(self.encoder, Encoder::Aql(_))
    }

    pub(crate) fn prefers_aql(&self) -> bool {
        self.prefers_aql.load(Relaxed)
    }
}

pub(crate) struct QueueState {
    // First, so that it drains before the memory below goes.
    pub(crate) channel: Channel,
    /// See [`QueueShared::plain_key`].
    plain_key: usize,
    /// What the launches since the last barrier may be using.
    scratch_layout: ScratchLayout,
    pub(crate) shared: Arc<QueueShared>,
}

/// A kernel's code, and the memory among its arguments.
struct LaunchUses<'a, A>(&'a KernelState, &'a A);

impl<A: Arguments> Regions for LaunchUses<'_, A> {
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(&Region, Access)) {
        visit(&self.0.image, Access::Read);
        each_region(self.1, visit);
    }
}

impl QueueState {
    pub(crate) fn new(gpu: &GpuAllocator, kind: QueueKind, options: &QueueOptions) -> Result<Self> {
        let channel = Channel::new(gpu, kind, options)?;
        let shared = Arc::new(QueueShared {
            gpu: gpu.clone(),
            timeline: channel.timeline().clone(),
            encoder: channel.encoder().clone(),
            max_body: channel.max_body(),
            prefers_aql: channel.has_aql().into(),
            queue_struct: channel.queue_struct(),
            cooperative: options.cooperative,
            compute_units: AtomicU32::new(gpu.node().compute_units_per_xcc()),
            scratch: Mutex::new(Rank::Scratch, ScratchPool::default()),
        });
        let (plain_key, scratch_layout) = (shared.plain_key(), ScratchLayout::NONE);
        Ok(Self { channel, plain_key, scratch_layout, shared })
    }

    /// The path that the runtime is tuned for. Returns the submission's value.
    #[inline(always)]
    pub(crate) fn launch(
        &mut self,
        kernel: &KernelState,
        plan: &Plan,
        arguments: &impl Arguments,
        end: End,
    ) -> Result<u64> {
        self.channel.ready()?;
        let slot = self.channel.take_slot(kernel.slot_bytes)?;
        // SAFETY: the slot has the kernel's `slot_bytes`, and is this launch's alone.
        let packed = unsafe { pack(kernel, arguments, slot, &mut ()) }?;
        let (uses, dwords) = (LaunchUses(kernel, arguments), kernel.programs.launch_dwords());
        if plan.plain_key != self.plain_key
            || packed.lds != 0
            || !self.channel.is_usual(&uses, dwords)
        {
            let uses =
                &|visit: &mut dyn FnMut(&Region, Access)| LaunchUses(kernel, arguments).each(visit);
            return self.launch_any((kernel, plan, packed), uses, end);
        }
        let mut submission = self.channel.prepare_usual(&uses, dwords);
        // SAFETY: as above.
        unsafe { launch::plain(kernel, plan, slot) }.write_pm4(&mut submission.body(), true)?;
        Ok(submission.commit(end))
    }

    #[inline(never)]
    fn launch_any(
        &mut self,
        asked: (&KernelState, &Plan, Packed),
        mut uses: AnyRegions<'_>,
        end: End,
    ) -> Result<u64> {
        let on_aql = self.shared.prefers_aql() && asked.1.grid.part.is_none();
        let mut checked = CheckedLaunch::new(&self.shared, asked, self.channel.last() + 1, on_aql)?;
        // SAFETY: as in `launch`.
        unsafe { checked.complete_slot() };
        self.channel.use_aql(on_aql)?;
        if on_aql {
            checked.scratch_need.map_or(Ok(()), |need| self.channel.provide_scratch(need))?;
            let dispatch = checked.dispatch();
            let commands = &|_| (Work::Dispatch(&dispatch), true);
            return self.channel.submit_aql(&mut uses, (1, commands), &[], end);
        }
        let scratch = checked.take_scratch()?;
        let scratch = scratch.as_ref();
        // Waves of two layouts would share slots.
        if scratch.is_some() && checked.scratch != self.scratch_layout {
            self.channel.set_overlap(false);
        }
        let mut uses: AnyRegions<'_> = &|visit| {
            uses(visit);
            scratch.into_iter().for_each(|scratch| visit(scratch, Access::Read));
        };
        let mut submission = self.channel.prepare(&mut uses, asked.0.programs.launch_dwords())?;
        checked.launch().write_pm4(&mut submission.body(), true)?;
        let value = submission.commit(end);
        if scratch.is_some() {
            self.scratch_layout = checked.scratch;
        }
        Ok(value)
    }

    pub(crate) fn replay(&mut self, recording: &mut Recording) -> Result<u64> {
        if !Arc::ptr_eq(&self.shared, &recording.queue) {
            return Err(error!(Invalid, "the batch was recorded for another queue"));
        }
        // The batch lays the scratch out in its own ways.
        self.scratch_layout = ScratchLayout::NONE;
        recording.replay(&mut self.channel)
    }

    pub(crate) fn set_cu_mask(&mut self, mask: &[u32]) -> Result<()> {
        let (compute_units, prefers_aql) = self.channel.set_cu_mask(mask)?;
        self.shared.compute_units.store(compute_units, Relaxed);
        self.shared.prefers_aql.store(prefers_aql, Relaxed);
        Ok(())
    }
}
