//! The memory behind kernels' stacks, grown on demand.

use alloc::sync::Arc;

use kfd_pm4::scratch::{DeviceShape, ScratchLayout, ScratchNeed};

use super::Profile;
use crate::code::kernel::KernelState;
use crate::code::plan::Plan;
use crate::memory::allocation::Allocation;
use crate::{Device, Error, ErrorKind, Memory, Result};

/// Unless a single workgroup needs more, a queue takes at most this share of VRAM, and runs fewer
/// waves at a time.
const VRAM_SHARE: u64 = 8;

/// One queue's scratch. Growing replaces the allocation; work in flight and batches keep the old.
#[derive(Default)]
pub(crate) struct ScratchPool {
    memory: Option<Arc<Allocation>>,
    bytes: u64,
    /// The most that was tried for, so that a shortage is not met again on every launch.
    tried: u64,
}

impl ScratchPool {
    fn grow(&mut self, device: &Device, need: &ScratchNeed, wanted: u64) -> Result<()> {
        let least = need.min_bytes();
        *self = Self::default();
        let mut bytes = wanted.min(device.available_memory()? / 2).max(least);
        loop {
            match Allocation::new(device, bytes as usize, Memory::vram().dedicated()) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && bytes > least => {
                    bytes = (bytes / 4).max(least)
                }
                memory => {
                    *self = Self { memory: Some(memory?), bytes, tried: wanted };
                    return Ok(());
                }
            }
        }
    }
}

impl Profile {
    /// Scratch for a launch, if it uses any. It never waits for the GPU unless memory is short.
    pub(crate) fn scratch_for(
        &self,
        kernel: &KernelState,
        plan: &Plan,
    ) -> Result<Option<(Arc<Allocation>, ScratchLayout)>> {
        if !kernel.program.uses_scratch() {
            return Ok(None);
        }
        let node = self.device.node();
        let shape = DeviceShape::new(node.compute_units(), node.engines_per_xcc() * node.xccs())
            .with_xccs(node.xccs())
            .with_slots_per_cu(node.properties().max_slots_scratch_cu);
        let need = kernel.program.scratch_need(shape, &plan.geometry, plan.private_size);
        let need = need.map_err(|error| kernel.refuse(error))?;
        // A cooperative grid cannot make do with fewer waves.
        let share = if self.cooperative { u64::MAX } else { node.vram_bytes() / VRAM_SHARE };
        let wanted = need.full_bytes().min(share).max(need.min_bytes());

        let mut pool = self.scratch.lock(self.device.process()?.os());
        if wanted > pool.tried || need.min_bytes() > pool.bytes {
            pool.grow(&self.device, &need, wanted)?;
        }
        let memory = pool.memory.clone().filter(|_| !self.cooperative || pool.bytes >= wanted);
        let memory = memory.ok_or_else(|| Error::out_of_memory(wanted, "scratch", 0))?;
        let layout = need
            .layout(memory.block().address(), pool.bytes)
            .map_err(|error| kernel.refuse(error))?;
        Ok(Some((memory, layout)))
    }
}
