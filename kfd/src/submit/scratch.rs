//! The memory behind kernels' stacks, grown on demand.

use super::queue::QueueShared;
use crate::code::kernel::KernelState;
use crate::code::plan::Plan;
use crate::driver::memory_kind::Memory;
use crate::engine::launch::{ScratchLayout, ScratchNeed};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;

/// Unless a single workgroup needs more, a queue takes at most this share of VRAM, and runs fewer
/// waves at a time.
const VRAM_SHARE: u64 = 8;

/// One queue's scratch. Growing replaces the allocation; work in flight and batches keep the old.
#[derive(Default)]
pub(crate) struct ScratchPool {
    memory: Option<Region>,
    bytes: u64,
    /// The most that was tried for, so that a shortage is not met again on every launch.
    tried: u64,
}

impl ScratchPool {
    fn grow(&mut self, gpu: &GpuAllocator, need: &ScratchNeed, wanted: u64) -> Result<()> {
        let least = need.min_bytes();
        *self = Self::default();
        let mut bytes = wanted.min(gpu.available_bytes()? / 2).max(least);
        loop {
            match Region::allocate(gpu, bytes as usize, 1, Memory::vram().dedicated()) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && bytes > least => {
                    bytes = (bytes / 4).max(least)
                }
                memory => {
                    *self = Self { memory: Some(memory?.without_contents()), bytes, tried: wanted };
                    return Ok(());
                }
            }
        }
    }
}

impl QueueShared {
    /// Scratch for a launch, if it uses any. It never waits for the GPU unless memory is short.
    pub(super) fn scratch_for(
        &self,
        kernel: &KernelState,
        plan: &Plan,
    ) -> Result<Option<(Region, ScratchLayout)>> {
        if !kernel.programs.uses_scratch() {
            return Ok(None);
        }
        let node = self.gpu.node();
        let need = kernel.programs.scratch_need(node, &plan.shape, plan.private_size);
        let need = need.map_err(|error| kernel.refuse(error))?;
        // A cooperative grid cannot make do with fewer waves.
        let share = if self.cooperative { u64::MAX } else { node.vram_bytes() / VRAM_SHARE };
        let wanted = need.full_bytes().min(share).max(need.min_bytes());

        let mut pool = self.scratch.lock(self.gpu.os());
        if wanted > pool.tried || need.min_bytes() > pool.bytes {
            pool.grow(&self.gpu, &need, wanted)?;
        }
        let memory = pool.memory.clone().filter(|_| !self.cooperative || pool.bytes >= wanted);
        let memory = memory.ok_or_else(|| Error::out_of_memory(wanted, "scratch", 0))?;
        let layout =
            need.layout(memory.address, pool.bytes).map_err(|error| kernel.refuse(error))?;
        Ok(Some((memory, layout)))
    }
}
