//! The memory behind kernels' stacks, grown on demand.

use super::queue::QueueShared;
use super::uses::User;
use crate::code::kernel::KernelState;
use crate::code::plan::Plan;
use crate::driver::memory_kind::Memory;
use crate::engine::launch::{ScratchLayout, ScratchNeed, refused};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::sync::uses::Access;

/// Unless a single workgroup needs more, a queue takes at most this share of VRAM, and runs fewer
/// waves at a time.
const VRAM_SHARE: u64 = 8;

/// The bytes that each of `xccs` should have.
fn wanted(gpu: &GpuAllocator, need: &ScratchNeed, cooperative: bool, xccs: u64) -> u64 {
    // A cooperative grid cannot make do with fewer waves.
    let share = if cooperative { u64::MAX } else { gpu.node().vram_bytes() / VRAM_SHARE / xccs };
    need.full_bytes().min(share).max(need.min_bytes())
}

/// As much of `wanted` as there is room for, and at least `least`; and how much that is.
fn allocate(gpu: &GpuAllocator, least: u64, wanted: u64) -> Result<(Region, u64)> {
    let mut bytes = wanted.min(gpu.available_bytes()? / 2).max(least);
    loop {
        match Region::allocate(gpu, bytes as usize, 1, Memory::vram().dedicated()) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && bytes > least => {
                bytes = (bytes / 4).max(least)
            }
            memory => return Ok((memory?.without_contents(), bytes)),
        }
    }
}

/// The scratch of a queue's PM4 launches, each of which lays it out in its own way. Growing
/// replaces the allocation; work in flight and batches keep the old.
#[derive(Default)]
pub(crate) struct ScratchPool {
    memory: Option<Region>,
    bytes: u64,
    /// The most that was tried for, so that a shortage is not met again on every launch.
    tried: u64,
}

impl QueueShared {
    /// It never waits for the GPU unless memory is short.
    pub(super) fn scratch_for(&self, need: &ScratchNeed) -> Result<(Region, ScratchLayout)> {
        let wanted = wanted(&self.gpu, need, self.cooperative, 1);
        let mut pool = self.scratch.lock(self.gpu.os());
        if wanted > pool.tried || need.min_bytes() > pool.bytes {
            *pool = ScratchPool::default();
            let (memory, bytes) = allocate(&self.gpu, need.min_bytes(), wanted)?;
            *pool = ScratchPool { memory: Some(memory), bytes, tried: wanted };
        }
        let memory = pool.memory.clone().filter(|_| !self.cooperative || pool.bytes >= wanted);
        let memory = memory.ok_or_else(|| Error::out_of_memory(wanted, "scratch", 0))?;
        let layout = need.layout(memory.address, pool.bytes).map_err(refused)?;
        Ok((memory, layout))
    }
}

/// The scratch of a queue's latest launch that had any, for others like it.
pub(super) struct LastScratch {
    /// All of a launch that its layout depends on.
    shape: [u32; 3],
    /// For PM4. An AQL port keeps its own.
    pub(super) layout: ScratchLayout,
    memory: Option<Region>,
    /// The latest use, or 0. While the memory is held, it needs no mark.
    used_until: u64,
}

impl LastScratch {
    pub(super) const NONE: Self =
        Self { shape: [0; 3], layout: ScratchLayout::NONE, memory: None, used_until: 0 };

    pub(super) fn new(
        (kernel, plan): (&KernelState, &Plan),
        layout: ScratchLayout,
        memory: Option<Region>,
    ) -> Self {
        let shape = [plan.private_size, plan.shape.group_waves(), kernel.wave_lanes];
        Self { shape, layout, memory, used_until: 0 }
    }

    #[inline(always)]
    pub(super) fn suits(&self, kernel: &KernelState, plan: &Plan) -> bool {
        let [bytes, waves, lanes] = self.shape;
        bytes == plan.private_size
            && waves == plan.shape.group_waves()
            && lanes == kernel.wave_lanes
    }

    #[inline(always)]
    pub(super) fn use_until(&mut self, value: u64) {
        self.used_until = value;
    }

    /// Comes before anything else that may use or replace the queue's scratch.
    #[inline]
    pub(super) fn release(&mut self, user: &User) {
        // A workgroup has at least one wave.
        if self.shape[1] != 0 {
            self.mark_and_drop(user);
        }
    }

    #[cold]
    fn mark_and_drop(&mut self, user: &User) {
        let Self { memory, used_until, .. } = core::mem::replace(self, Self::NONE);
        if let Some(memory) = memory.filter(|_| used_until != 0) {
            memory.allocation.uses.mark(user.gpu.os(), &user.timeline, used_until, Access::Read);
        }
    }
}

/// The scratch of an AQL port. It has one layout, which a packet gets only when it starts. So
/// that must serve every launch so far.
#[derive(Default)]
pub(super) struct AqlScratch {
    need: Option<ScratchNeed>,
    memory: Option<Region>,
}

impl AqlScratch {
    /// Grows if need be, and then gives `install` the first XCC's share.
    pub(super) fn provide(
        &mut self,
        user: &User,
        need: ScratchNeed,
        cooperative: bool,
        install: &mut dyn FnMut(&ScratchLayout) -> Result<()>,
    ) -> Result<()> {
        let (gpu, need) = (&user.gpu, self.need.map_or(need, |old| old.union(need)));
        if self.memory.is_some() && self.need == Some(need) {
            return Ok(());
        }
        let keep_for_earlier_work = |memory: &Region| {
            let latest = user.timeline.submitted();
            memory.allocation.uses.mark(gpu.os(), &user.timeline, latest, Access::Read);
        };
        self.memory.take().inspect(keep_for_earlier_work);
        let xccs = u64::from(gpu.node().xccs());
        let wanted = wanted(gpu, &need, cooperative, xccs);
        let least = if cooperative { wanted } else { need.min_bytes() };
        let (memory, bytes) = allocate(gpu, least * xccs, wanted * xccs)?;
        let share = need.layout(memory.address, bytes / xccs).map_err(refused)?;
        // Even a failure may have installed it.
        keep_for_earlier_work(&memory);
        install(&share)?;
        *self = Self { need: Some(need), memory: Some(memory) };
        Ok(())
    }
}
