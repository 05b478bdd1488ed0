//! Launches that need no more than their queue has already set up.

use kfd_abi::GpuAddr;
use kfd_elf_loader::ServiceBuffers;
use zerocopy::IntoBytes;

use super::channel::{Channel, End};
use super::queue::QueueShared;
use super::repeat::Enqueued;
use super::scratch::LastScratch;
use super::uses::Uses;
use crate::code::kernel::{CALLS_HOST, KernelState, USES_SCRATCH};
use crate::code::packer::Packed;
use crate::code::plan::{Plan, QueueArguments};
use crate::driver::mapped::Mapped;
use crate::engine::aql::Packet;
use crate::engine::launch::{Launch, MAX_LAUNCH_DWORDS, ScratchLayout};

/// A key that no plan has.
const NEVER: usize = usize::MAX;

pub(super) struct Shortcut {
    /// The [`Plan::plain_key`] of the launches that can take it through PM4, and through AQL.
    pm4_key: usize,
    aql_key: usize,
    /// Clears [`CALLS_HOST`] from a key, once `arguments` has the services.
    key_mask: usize,
    pub(super) arguments: QueueArguments,
    queue_struct: GpuAddr,
    pub(super) scratch: LastScratch,
    /// The last launch of the run, if there is a run.
    pub(super) enqueued: Enqueued,
}

impl Shortcut {
    pub(super) fn new(queue: &QueueShared) -> Self {
        let mut shortcut = Self {
            pm4_key: queue.plain_key(),
            aql_key: NEVER,
            key_mask: !0,
            arguments: queue.arguments(ServiceBuffers::default()),
            queue_struct: queue.queue_struct,
            scratch: LastScratch::NONE,
            enqueued: Enqueued::NONE,
        };
        shortcut.follow_engine(queue);
        shortcut
    }

    /// Call it when [`QueueShared::prefers_aql`] may have changed.
    pub(super) fn follow_engine(&mut self, queue: &QueueShared) {
        let is_open = queue.prefers_aql() && !queue.cooperative;
        self.aql_key = if is_open { queue.gpu.key() } else { NEVER };
    }

    pub(super) fn has_services(&self) -> bool {
        self.key_mask & CALLS_HOST == 0
    }

    pub(super) fn set_services(&mut self, queue: &QueueShared, services: ServiceBuffers) {
        (self.arguments, self.key_mask) = (queue.arguments(services), !CALLS_HOST);
    }

    /// Submits the launch, or returns `false` if it needs more. For such a
    /// launch, [`CheckedLaunch`](super::launch::CheckedLaunch) would have nothing to check.
    /// `prepared` is the plan's [packet](Plan::packet), if that is at hand.
    ///
    /// # Safety
    ///
    /// The slot has the kernel's `slot_bytes`, which nothing else uses. `IS_SIMPLE` is set only
    /// for a [simple](KernelState::is_simple) kernel.
    #[inline(always)]
    pub(super) unsafe fn launch<const IS_SIMPLE: bool>(
        &mut self,
        channel: &mut Channel,
        (kernel, plan, Packed { slot, lds }): (&KernelState, &Plan, Packed),
        prepared: Option<&Packet>,
        uses: &impl Uses,
        end: End,
    ) -> bool {
        let (programs, arguments) = (&kernel.programs, GpuAddr::new(slot.addr()));
        let wanted = plan.plain_key & self.key_mask;
        let admits = |key| {
            wanted == key
                || !IS_SIMPLE && wanted == key | USES_SCRATCH && self.scratch.suits(kernel, plan)
        };
        if admits(self.pm4_key) {
            if lds != 0
                || !channel.is_usual_pm4(MAX_LAUNCH_DWORDS, end)
                || !uses.are_checked(&channel.user)
            {
                return false;
            }
            self.note(kernel, plan, end);
            let value = channel.last() + 1;
            let mut submission = channel.prepare_usual(uses, MAX_LAUNCH_DWORDS, end);
            // SAFETY: no launch is longer than the longest.
            let body = unsafe { submission.shorten(programs.launch_dwords()) };
            programs.write_dispatch(body, &plan.shape, arguments);
            // SAFETY: the caller's promise.
            unsafe { plan.write_hidden::<IS_SIMPLE>(kernel, slot, &self.arguments) };
            if !IS_SIMPLE && kernel.has_bindings {
                // SAFETY: as above, and all arguments are now in the slot.
                unsafe { self.bind(body, (kernel, plan, slot), value) };
            }
            submission.commit();
            return true;
        }
        if !admits(self.aql_key)
            || lds != 0
            || !channel.is_usual_aql(end)
            || !uses.are_checked(&channel.user)
        {
            return false;
        }
        let packet = match prepared {
            Some(packet) => packet,
            None if plan.grid.part.is_none() => &plan.dispatch(kernel, arguments).packet(),
            None => return false,
        };
        self.note(kernel, plan, end);
        // SAFETY: the caller's promise.
        unsafe { plan.write_hidden::<IS_SIMPLE>(kernel, slot, &self.arguments) };
        channel.dispatch(uses, (packet, arguments), end);
        true
    }

    #[inline(always)]
    fn note(&mut self, kernel: &KernelState, plan: &Plan, end: End) {
        if end == End::Open {
            self.enqueued = Enqueued::new(kernel, plan);
        }
    }

    /// Gives the PM4 launch `value` what firmware would give it on AQL.
    ///
    /// # Safety
    ///
    /// `slot` has the kernel's `slot_bytes`, which nothing else uses, and holds all arguments.
    #[inline(always)]
    unsafe fn bind(
        &mut self,
        body: &mut [u32; MAX_LAUNCH_DWORDS],
        (kernel, plan, slot): (&KernelState, &Plan, Mapped),
        value: u64,
    ) {
        if kernel.programs.uses_scratch() {
            self.scratch.use_until(value);
        }
        if !kernel.binds_more {
            return kernel.programs.bind_scratch(body, &self.scratch.layout);
        }
        // SAFETY: the caller's promise.
        unsafe { self.bind_all(body, kernel, plan, slot, value) };
    }

    /// # Safety
    ///
    /// As [`Self::bind`].
    #[inline(never)]
    unsafe fn bind_all(
        &self,
        body: &mut [u32; MAX_LAUNCH_DWORDS],
        kernel: &KernelState,
        plan: &Plan,
        slot: Mapped,
        id: u64,
    ) {
        let (programs, arguments) = (&kernel.programs, GpuAddr::new(slot.addr()));
        let mut launch = Launch {
            queue: self.queue_struct,
            id,
            scratch: if programs.uses_scratch() {
                &self.scratch.layout
            } else {
                &ScratchLayout::NONE
            },
            private_bytes: plan.private_size,
            ..Launch::plain(programs, &plan.shape, arguments)
        };
        if let Some(offset) = kernel.packet_offset {
            let packet = plan.dispatch(kernel, arguments).packet();
            // SAFETY: the caller's promise, and the slot has room for the packet there.
            unsafe { slot.add(offset).write(packet.as_bytes()) };
            launch.packet = GpuAddr::new(slot.add(offset).addr());
        }
        let preload = programs.preload();
        // SAFETY: the caller's promise. The slot is aligned, and covers the preloaded dwords.
        launch.preload = unsafe {
            core::slice::from_raw_parts(slot.add(4 * preload.start).as_ptr(), preload.len())
        };
        launch.bind(body);
    }
}
