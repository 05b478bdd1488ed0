//! Regions that grow in place, into addresses that were reserved for them.

use super::allocator::GpuAllocator;
use super::region::Region;
use crate::driver::heap::Block;
use crate::driver::memory_kind::Memory;
use crate::driver::object::Object;
use crate::error::{Result, error};

impl Region {
    /// An empty region with room for `capacity` elements of `size` bytes.
    pub(crate) fn reserve(
        gpu: &GpuAllocator,
        capacity: usize,
        size: usize,
        memory: Memory,
    ) -> Result<Self> {
        let bytes = Self::check_request(gpu, capacity, size, memory)?;
        let object = Object::growable(gpu.connection(), gpu.gpu(), bytes, memory)?;
        Ok(Self::new(gpu, Block::whole(object), 0..bytes, false).without_contents())
    }

    /// How long it can become.
    pub(crate) fn capacity_bytes(&self) -> usize {
        match self.allocation.block().object.is_growable() {
            true => (self.allocation.uses.addresses().end - self.address.get()) as usize,
            false => self.bytes,
        }
    }

    /// Makes it at least `len` elements of `size` bytes long.
    pub(crate) fn grow(&mut self, len: usize, size: usize) -> Result<()> {
        let (gpu, object) = (&self.allocation.owner, &self.allocation.block().object);
        let capacity = self.capacity_bytes() / size;
        if len > capacity {
            return Err(error!(
                OutOfBounds,
                "a buffer with room for {capacity} elements cannot grow to {len}; make it with \
                 Device::reserve and a larger capacity"
            ));
        }
        gpu.connection().check()?;
        let end = (self.address.get() - object.address().get()) as usize + len * size;
        let (more, gpus) = (end.saturating_sub(object.backed_bytes()), &gpu.waiter().driver.gpus);
        gpu.with_reclaim(more, object.memory(), &mut || object.grow(gpu.gpu(), gpus, end))?;
        self.bytes = self.bytes.max(len * size);
        Ok(())
    }
}
