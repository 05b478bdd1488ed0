//! An enqueued launch that differs from the one before it only in its workgroups and its arguments.
//! Its block and LDS have been checked, its code is marked, and its registers are set.

use kfd_abi::GpuAddr;

use super::channel::{Channel, End};
use super::shortcut::Shortcut;
use super::uses::Uses;
use crate::code::grid::Grid;
use crate::code::kernel::KernelState;
use crate::code::packer::Packed;
use crate::code::plan::Plan;
use crate::engine::aql::Dispatch;
use crate::engine::launch::REPEAT_DWORDS;

/// What a launch must share with this one to repeat it.
pub(super) struct Enqueued {
    /// The kernel's descriptor. No other can take its address, as the run keeps the code loaded.
    kernel: GpuAddr,
    /// Of [`block_and_lds`].
    shape: (u64, u64),
    /// With the kernel's own.
    lds_bytes: u32,
}

/// What of a grid is in the registers that a repeat leaves alone, in as few words as hold it.
#[inline(always)]
fn block_and_lds(grid: &Grid) -> (u64, u64) {
    let ([x, y, z], pair) = (grid.block, |low, high| u64::from(low) | u64::from(high) << 32);
    (pair(x, grid.lds), pair(y, z))
}

impl Enqueued {
    /// Nothing repeats it.
    pub(super) const NONE: Self = Self { kernel: GpuAddr::NULL, shape: (0, 0), lds_bytes: 0 };

    /// Of a launch that takes the shortcut.
    #[inline(always)]
    pub(super) fn new(kernel: &KernelState, Plan { grid, shape, .. }: &Plan) -> Self {
        let can_repeat = kernel.is_simple && grid.part.is_none();
        let kernel = if can_repeat { kernel.descriptor_address } else { GpuAddr::NULL };
        Self { kernel, shape: block_and_lds(grid), lds_bytes: shape.lds_bytes() }
    }
}

impl Shortcut {
    /// Enqueues the launch if it is a repeat, or returns `false`. `uses` need not have the code.
    ///
    /// # Safety
    ///
    /// The slot has the kernel's `slot_bytes`, which nothing else uses.
    #[inline(always)]
    pub(super) unsafe fn repeat(
        &self,
        channel: &mut Channel,
        (kernel, grid, Packed { slot, lds }): (&KernelState, &Grid, Packed),
        uses: &impl Uses,
    ) -> bool {
        let is_repeat = self.enqueued.kernel == kernel.descriptor_address
            && self.enqueued.shape == block_and_lds(grid)
            && lds == 0
            && uses.are_checked(&channel.user)
            && grid.is_whole();
        if !is_repeat {
            return false;
        }
        // SAFETY: the caller's promise.
        unsafe { self.arguments.write_standard(kernel, slot, &grid.hidden()) };
        let arguments = GpuAddr::new(slot.addr());
        if channel.is_usual_pm4(REPEAT_DWORDS, End::Open) {
            let mut submission = channel.prepare_usual(uses, REPEAT_DWORDS, End::Open);
            *submission.body_array() = kernel.programs.repeat(grid.groups, arguments);
            submission.commit();
        } else if channel.is_usual_aql(End::Open) {
            let (shape, sizes) = ((grid.groups, grid.block), (0, self.enqueued.lds_bytes));
            let packet = Dispatch::new((self.enqueued.kernel, arguments), shape, sizes).packet();
            channel.dispatch(uses, (&packet, arguments), End::Open);
        } else {
            return false;
        }
        true
    }
}
