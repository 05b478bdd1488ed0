//! The memory behind the `malloc` of one GPU's kernels.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use kfd_abi::GpuAddr;

use crate::driver::connection::PAGE;
use crate::driver::heap::Block;
use crate::driver::memory_kind::Memory;
use crate::error::Result;
use crate::lock::Mutex;
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::rank::Rank;
use crate::sync::services::Service;
use crate::sync::timeline::Point;

#[derive(Default)]
struct Blocks {
    live: BTreeMap<u64, Block>,
    /// By size and address. Caches may hold their lines, so only this heap can use them for now.
    freed: BTreeMap<(usize, u64), Block>,
    /// The work that was under way at the latest `free`.
    freed_during: Vec<Point>,
}

pub(crate) struct DeviceHeap {
    /// What the device library keeps of its slabs.
    state: Region,
    blocks: Mutex<Blocks>,
}

impl DeviceHeap {
    /// `upload` copies bytes into a region.
    pub(crate) fn new(
        gpu: &GpuAllocator,
        upload: &dyn Fn(&Region, &[u8]) -> Result<()>,
    ) -> Result<Arc<Self>> {
        let image = kfd_hostcall::rocm::heap_image();
        let state = Region::allocate(gpu, image.len(), 1, Memory::vram().dedicated())?;
        upload(&state, &image)?;
        let heap = Self { state, blocks: Mutex::new(Rank::DeviceHeap, Blocks::default()) };
        Ok(gpu.waiter().services.add(gpu.os(), heap))
    }

    fn gpu(&self) -> &GpuAllocator {
        &self.state.allocation.owner
    }

    pub(crate) fn address(&self) -> GpuAddr {
        self.state.address
    }

    /// Blocks of whole pages start on one, and those of 2 MiB on a multiple of that.
    pub(super) fn allocate(&self, bytes: u64) -> Option<u64> {
        let gpu = self.gpu();
        let bytes = usize::try_from(bytes).ok().filter(|_| bytes <= gpu.node().vram_bytes())?;
        let bytes = bytes.next_multiple_of(PAGE);
        let reuse = |most: usize| {
            let freed = &mut self.blocks.lock(gpu.os()).freed;
            let smallest = *freed.range((bytes, 0)..=(most, u64::MAX)).next()?.0;
            freed.remove(&smallest)
        };
        let block = reuse(2 * bytes)
            .or_else(|| gpu.block(bytes, Memory::vram()).ok())
            .or_else(|| reuse(usize::MAX))?;
        let address = block.address().get();
        self.blocks.lock(gpu.os()).live.insert(address, block);
        Some(address)
    }

    pub(super) fn free(&self, address: u64) -> bool {
        let (gpu, mut blocks) = (self.gpu(), self.blocks.lock(self.gpu().os()));
        let Some(block) = blocks.live.remove(&address) else { return false };
        blocks.freed.insert((block.bytes(), address), block);
        blocks.freed_during = gpu.all.timelines.all_pending(gpu.os());
        true
    }
}

impl Service for DeviceHeap {
    fn poll(&self) {
        let (gpu, mut blocks) = (self.gpu(), self.blocks.lock(self.gpu().os()));
        if blocks.freed_during.iter().all(Point::is_settled) {
            blocks.freed_during.clear();
            let freed = core::mem::take(&mut blocks.freed).into_values();
            freed.for_each(|block| gpu.all.free(block, Vec::new()));
        }
    }
}

impl Drop for DeviceHeap {
    /// Every queue that has used it has drained.
    fn drop(&mut self) {
        let (gpu, blocks) = (&self.state.allocation.owner, core::mem::take(self.blocks.get_mut()));
        if super::ARE_BUILT && gpu.connection().fork_word.is_ours() {
            let all = blocks.live.into_values().chain(blocks.freed.into_values());
            all.for_each(|block| gpu.all.free(block, Vec::new()));
        }
    }
}
