//! VRAM for the device's `malloc`.

use std::collections::{BTreeSet, HashMap};

use kfd::{Buffer, Device};
use kfd_hostcall::rpc::{DeviceHeap, HEAP_ALIGNMENT};

/// The runtime frees nothing under a running kernel, so freed blocks are handed out again.
pub(super) struct VramHeap {
    device: Device,
    /// The size and memory of the block at each address.
    blocks: HashMap<u64, (u64, Buffer<u8>)>,
    /// The size and address of each unused block.
    unused: BTreeSet<(u64, u64)>,
}

impl VramHeap {
    pub(super) fn new(device: Device) -> Self {
        Self { device, blocks: HashMap::new(), unused: BTreeSet::new() }
    }

    fn new_block(&mut self, bytes: u64) -> Option<u64> {
        let allocate = |bytes: u64| self.device.alloc::<u8>(bytes.try_into().ok()?).ok();
        let mut memory = allocate(bytes)?;
        // The runtime aligns large buffers for the sake of huge pages, but does not promise to.
        if !memory.address().get().is_multiple_of(HEAP_ALIGNMENT) {
            memory = allocate(bytes + HEAP_ALIGNMENT)?;
        }
        let address = memory.address().get().next_multiple_of(HEAP_ALIGNMENT);
        self.blocks.insert(address, (bytes, memory));
        Some(address)
    }

    fn reuse(&mut self, bytes: u64, at_most: u64) -> Option<u64> {
        let smallest = *self.unused.range((bytes, 0)..=(at_most, u64::MAX)).next()?;
        self.unused.take(&smallest).map(|(_, address)| address)
    }
}

impl DeviceHeap for VramHeap {
    fn allocate(&mut self, bytes: u64) -> Option<u64> {
        // Sizes go up in eighths, so that a buffer which grows by steps finds its old block.
        let step = (bytes.checked_next_power_of_two()? / 16).max(HEAP_ALIGNMENT);
        let rounded = bytes.next_multiple_of(step);
        self.reuse(bytes, rounded.saturating_mul(2))
            .or_else(|| self.new_block(rounded))
            .or_else(|| self.reuse(bytes, u64::MAX))
            .or_else(|| self.new_block(bytes.next_multiple_of(HEAP_ALIGNMENT)))
    }

    fn free(&mut self, address: u64) {
        self.unused.extend(self.blocks.get(&address).map(|&(bytes, _)| (bytes, address)));
    }
}
