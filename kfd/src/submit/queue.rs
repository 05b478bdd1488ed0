//! Launches on a channel, and what its batches share with it.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use kfd_elf_loader::{HiddenConstants, ServiceBuffers};
use kfd_hal::QueueKind;

use super::activities;
use super::batch::recording::Recording;
use super::channel::{Channel, End};
use super::launch::{self, CheckedLaunch};
use super::options::QueueOptions;
use super::repeat::Enqueued;
use super::scratch::{LastScratch, ScratchPool};
use super::services::QueueServices;
use super::shortcut::Shortcut;
use super::uses::{AnyRegions, ArgumentUses, AtHome, LaunchUses, Regions};
use crate::code::arguments::Arguments;
use crate::code::declare::Declaration;
use crate::code::grid::Grid;
use crate::code::kernel::KernelState;
use crate::code::packer::{Packed, pack};
use crate::code::plan::{Plan, QueueArguments};
use crate::engine::aql::{Packet, Work};
use crate::engine::launch::ScratchLayout;
use crate::engine::{Encoder, PATCH_DWORDS};
use crate::error::{Result, error};
use crate::lock::Mutex;
use crate::memory::allocator::GpuAllocator;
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
    pub(super) services: Mutex<QueueServices>,
}

impl QueueShared {
    /// Equals [`Plan::plain_key`] for the launches that can take the shortest PM4 path on this queue,
    /// so that one comparison tells.
    pub(super) fn plain_key(&self) -> usize {
        if self.cooperative || self.has_aql() { usize::MAX } else { self.gpu.key() }
    }

    pub(super) fn arguments(&self, services: ServiceBuffers) -> QueueArguments {
        let apertures = self.gpu.gpu().apertures;
        let standard =
            HiddenConstants::new(apertures.scratch, apertures.lds, self.queue_struct, &services);
        QueueArguments { standard, services }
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
    shortcut: Shortcut,
    /// What the launches since the last barrier may be using.
    scratch_layout: ScratchLayout,
    pub(crate) shared: Arc<QueueShared>,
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
            services: Mutex::new(Rank::QueueServices, QueueServices::default()),
        });
        let (shortcut, scratch_layout) = (Shortcut::new(&shared), ScratchLayout::NONE);
        Ok(Self { channel, shortcut, scratch_layout, shared })
    }

    /// Inline, the checks of constant dimensions fold away, and the plan stays in registers.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn launch_grid<const FENCE: bool>(
        &mut self,
        kernel: &KernelState,
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<()> {
        let (packed, end) = (self.pack(kernel, &arguments)?, End::with_fence(FENCE));
        let Self { channel, shortcut, .. } = self;
        let uses = &AtHome::new(ArgumentUses(&arguments), &channel.user);
        // SAFETY: the slot is from `pack`.
        if !FENCE && unsafe { shortcut.repeat(channel, (kernel, &grid, packed), uses) } {
            return Ok(());
        }
        if let Some(plan) = &Plan::plain(kernel, grid)
            && self.launch_simple((kernel, plan, packed), None, &arguments, end)
        {
            return Ok(());
        }
        // Copies, so that they need a place in memory only on this path.
        self.plan_and_launch::<FENCE>(kernel, &{ grid }, packed, &{ arguments })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn launch_prepared(
        &mut self,
        kernel: &KernelState,
        plan: &Plan,
        packet: Option<&Packet>,
        arguments: impl Arguments,
    ) -> Result<()> {
        let packed = self.pack(kernel, &arguments)?;
        if self.launch_simple((kernel, plan, packed), packet, &arguments, End::Fence) {
            return Ok(());
        }
        self.launch::<true>(kernel, plan, packed, &{ arguments })
    }

    /// The first step of every launch. The slot has the kernel's `slot_bytes`, and is that launch's
    /// alone.
    #[inline(always)]
    fn pack(&mut self, kernel: &KernelState, arguments: &impl Arguments) -> Result<Packed> {
        self.channel.ready()?;
        let slot = self.channel.take_slot(kernel.slot_bytes)?;
        // SAFETY: the slot has just been taken.
        unsafe { pack(kernel, arguments, slot, &mut ()) }
    }

    /// The path that is inlined at each call: the shortcut, for a [simple](KernelState::is_simple)
    /// kernel whose memory has the queue in its home slot. For any other, it returns `false`.
    #[inline(always)]
    fn launch_simple(
        &mut self,
        asked @ (kernel, ..): (&KernelState, &Plan, Packed),
        packet: Option<&Packet>,
        arguments: &impl Arguments,
        end: End,
    ) -> bool {
        let Self { channel, shortcut, .. } = self;
        let uses = &AtHome::new(LaunchUses(kernel, arguments), &channel.user);
        // SAFETY: the slot is from `pack`, and the kernel is simple.
        kernel.is_simple && unsafe { shortcut.launch::<true>(channel, asked, packet, uses, end) }
    }

    #[inline(never)]
    fn plan_and_launch<const FENCE: bool>(
        &mut self,
        kernel: &KernelState,
        grid: &Grid,
        packed: Packed,
        arguments: &impl Arguments,
    ) -> Result<()> {
        match Plan::plain(kernel, *grid) {
            Some(ref plan) => self.launch::<FENCE>(kernel, plan, packed, arguments),
            None => self.launch::<FENCE>(kernel, &Plan::new(kernel, grid, 0)?, packed, arguments),
        }
    }

    /// The shortcut for any kernel and any slot, or else the general path.
    #[inline(never)]
    fn launch<const FENCE: bool>(
        &mut self,
        kernel: &KernelState,
        plan: &Plan,
        packed: Packed,
        arguments: &impl Arguments,
    ) -> Result<()> {
        if kernel.is_watched {
            Declaration::launch(kernel, plan, packed, arguments);
        }
        let (asked, end) = ((kernel, plan, packed), End::with_fence(FENCE));
        let uses = &LaunchUses(kernel, arguments);
        // SAFETY: the slot is from `pack`.
        if unsafe { self.shortcut.launch::<false>(&mut self.channel, asked, None, uses, end) } {
            return Ok(());
        }
        self.launch_any(kernel, plan, packed, &|visit| uses.each(visit), end)
    }

    #[cold]
    #[inline(never)]
    fn launch_any(
        &mut self,
        kernel: &KernelState,
        plan: &Plan,
        packed: Packed,
        mut uses: AnyRegions<'_>,
        end: End,
    ) -> Result<()> {
        let asked = (kernel, plan, packed);
        self.shortcut.enqueued = Enqueued::NONE;
        let on_aql = self.shared.prefers_aql() && plan.grid.part.is_none();
        let mut checked = CheckedLaunch::new(&self.shared, asked, self.channel.last() + 1, on_aql)?;
        // SAFETY: the slot is from `pack`.
        unsafe { checked.complete_slot() };
        if checked.gws_init().is_some() && on_aql != self.shared.has_aql() {
            return Err(launch::no_gws());
        }
        self.channel.use_aql(on_aql)?;
        if kernel.heap.is_some() && !self.shortcut.has_services() {
            self.shortcut.set_services(&self.shared, checked.served.buffers);
            // The host has written the heap, which no launch names.
            self.channel.acquire_all();
        }
        if let Some(init) = checked.gws_init() {
            self.channel.set_overlap(false);
            self.channel.submit_command(init, &[])?;
        }
        // A launch with a printf buffer goes between two sets of packets.
        let (mut before, mut after) = ([0; PATCH_DWORDS + 1], &[][..]);
        let (mut before, prints) = (Cursor::new(&mut before), checked.served.prints.clone());
        if let Some((prints, formats)) = prints.as_ref().zip(kernel.formats()) {
            prints.announce(formats, &mut |it| self.shared.encoder.command(&mut before, it))?;
            after = if on_aql { &prints.hand_over } else { &prints.call };
        }
        let before = before.written();
        let activity = || Some(activities::launch(kernel, &plan.grid));
        if checked.scratch_need.is_some() {
            self.shortcut.scratch.release(&self.channel.user);
        }
        if on_aql {
            if let Some(need) = checked.scratch_need {
                self.channel.provide_scratch(need)?;
                self.shortcut.scratch = LastScratch::new((kernel, plan), ScratchLayout::NONE, None);
            }
            let dispatch = checked.dispatch();
            let all = [Work::Pm4(before), Work::Dispatch(&dispatch), Work::Pm4(after)];
            let works = if prints.is_some() { &all } else { &all[1..2] };
            let commands = &|index: usize| (works[index], true);
            return self.channel.described(activity, |it| {
                it.submit_aql(&mut uses, (works.len(), commands), &[], end).map(drop)
            });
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
        let dwords = before.len() + kernel.programs.launch_dwords() + after.len();
        self.channel.described(activity, |channel| {
            let mut submission = channel.prepare(&mut uses, dwords, end)?;
            let mut body = submission.body();
            body.extend(before)?;
            checked.launch().write_pm4(&mut body, true)?;
            body.extend(after)?;
            Ok(submission.commit())
        })?;
        if scratch.is_some() {
            self.scratch_layout = checked.scratch;
            // The shortcut of a queue with AQL is not for this port.
            if !self.shared.has_aql() {
                self.shortcut.scratch =
                    LastScratch::new((kernel, plan), checked.scratch, scratch.cloned());
            }
        }
        Ok(())
    }

    pub(crate) fn replay(&mut self, recording: &mut Recording) -> Result<u64> {
        if !Arc::ptr_eq(&self.shared, &recording.queue) {
            return Err(error!(Invalid, "the batch was recorded for another queue"));
        }
        // The batch lays the scratch out in its own ways.
        self.scratch_layout = ScratchLayout::NONE;
        self.shortcut.scratch.release(&self.channel.user);
        if self.channel.may_be_recorded() {
            return recording.replay_recorded(&mut self.channel);
        }
        recording.replay(&mut self.channel)
    }

    pub(crate) fn set_cu_mask(&mut self, mask: &[u32]) -> Result<()> {
        let (compute_units, prefers_aql) = self.channel.set_cu_mask(mask)?;
        self.shared.compute_units.store(compute_units, Relaxed);
        self.shared.prefers_aql.store(prefers_aql, Relaxed);
        self.shortcut.follow_engine(&self.shared);
        Ok(())
    }
}
