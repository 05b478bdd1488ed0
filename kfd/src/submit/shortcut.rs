//! Launches that need no more than their queue has already set up.

use kfd_abi::GpuAddr;
use kfd_elf_loader::ServiceBuffers;
use zerocopy::IntoBytes;

use super::channel::{Channel, End};
use super::launch;
use super::queue::QueueShared;
use super::scratch::LastScratch;
use super::uses::Uses;
use crate::code::kernel::{CALLS_HOST, KernelState, USES_SCRATCH};
use crate::code::plan::{Plan, QueueArguments};
use crate::driver::mapped::Mapped;
use crate::engine::launch::{Launch, MAX_LAUNCH_DWORDS};

/// A key that no plan has.
const NEVER: usize = usize::MAX;

pub(super) struct Shortcut {
    /// The [`Plan::plain_key`] of the launches that can take it through PM4, and through AQL.
    pm4_key: usize,
    aql_key: usize,
    /// Clears [`CALLS_HOST`] from a key, once `arguments` has the services.
    key_mask: usize,
    arguments: QueueArguments,
    queue_struct: GpuAddr,
    pub(super) scratch: LastScratch,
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

    #[inline(always)]
    fn admits(&self, key: usize, kernel: &KernelState, plan: &Plan) -> bool {
        let wanted = plan.plain_key & self.key_mask;
        wanted == key || wanted == key | USES_SCRATCH && self.scratch.suits(kernel, plan)
    }

    /// Submits the launch and returns its value, or does nothing if it needs more. For such a
    /// launch, [`CheckedLaunch`](launch::CheckedLaunch) would have nothing to check.
    ///
    /// # Safety
    ///
    /// `slot` has the kernel's `slot_bytes`, which nothing else uses. It holds the explicit
    /// arguments, which add no LDS.
    #[inline(always)]
    pub(super) unsafe fn launch(
        &mut self,
        channel: &mut Channel,
        (kernel, plan, slot): (&KernelState, &Plan, Mapped),
        uses: &impl Uses,
        end: End,
    ) -> Option<u64> {
        let (programs, arguments) = (&kernel.programs, GpuAddr::new(slot.addr()));
        if !uses.are_checked(&channel.user) {
            return None;
        }
        if channel.is_usual_pm4(MAX_LAUNCH_DWORDS, end) && self.admits(self.pm4_key, kernel, plan) {
            let value = channel.last() + 1;
            let mut submission = channel.prepare_usual(uses, MAX_LAUNCH_DWORDS, end);
            // SAFETY: no launch is longer than the longest.
            let body = unsafe { submission.shorten(programs.launch_dwords()) };
            programs.write_dispatch(body, &plan.shape, arguments);
            // SAFETY: the caller's promise.
            unsafe { plan.write_hidden(kernel, slot, &self.arguments) };
            if kernel.has_bindings {
                // SAFETY: as above.
                unsafe { self.bind(body, (kernel, plan, slot), value) };
            }
            return Some(submission.commit());
        }
        if channel.is_usual_aql(end)
            && self.admits(self.aql_key, kernel, plan)
            && plan.grid.part.is_none()
        {
            // SAFETY: the caller's promise.
            unsafe { plan.write_hidden(kernel, slot, &self.arguments) };
            return Some(channel.dispatch(uses, &launch::dispatch(kernel, plan, arguments), end));
        }
        None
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
        let mut launch = Launch::plain(&kernel.programs, &plan.shape, GpuAddr::new(slot.addr()));
        (launch.queue, launch.id) = (self.queue_struct, value);
        launch.private_bytes = plan.private_size;
        if kernel.programs.uses_scratch() {
            launch.scratch = self.scratch.use_until(value);
        }
        if let Some(offset) = kernel.packet_offset {
            let packet = launch::dispatch(kernel, plan, launch.arguments).unordered_packet();
            // SAFETY: the caller's promise, and the slot has room for the packet there.
            unsafe { slot.add(offset).write(packet.as_bytes()) };
            launch.packet = GpuAddr::new(slot.add(offset).addr());
        }
        let preload = kernel.programs.preload();
        // SAFETY: the caller's promise. The slot is aligned, and covers the preloaded dwords.
        launch.preload = unsafe {
            core::slice::from_raw_parts(slot.add(4 * preload.start).as_ptr(), preload.len())
        };
        launch.bind(body);
    }
}
