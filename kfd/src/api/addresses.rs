//! Buffers for code that holds pointers: finding one by its address, and growing one in place.

use kfd_abi::GpuAddr;

use crate::memory::region::Region;
use crate::{Buffer, Context, Device, Element, Memory, Result};

impl Context {
    /// The bytes from `address` to the end of the memory that holds it. Memory is found from the
    /// first call of [`Buffer::address`] on any part of it, until its last handle is dropped.
    ///
    /// ```
    /// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
    /// let buffer = gpu.upload(b"pointer")?;
    /// let rest = gpu.context().buffer_at(buffer.address().wrapping_add(2)).unwrap();
    /// assert_eq!(rest.to_vec()?, b"inter");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn buffer_at(&self, address: GpuAddr) -> Option<Buffer<u8>> {
        let waiter = self.process.waiter();
        waiter.connection.check().ok()?;
        let region = self.process.allocator.directory.find(waiter.os(), address)?;
        Some(Buffer::new(&self.device(region.allocation.owner.index).ok()?, region))
    }
}

impl Device {
    /// An empty buffer that can [grow](Buffer::grow) to `capacity` elements without moving. Until
    /// then it takes only addresses, so the capacity may exceed the GPU's memory.
    ///
    /// ```
    /// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
    /// let mut cache = gpu.reserve::<f32>(1 << 34, kfd::Memory::vram())?;
    /// let address = cache.address();
    /// cache.grow(1000)?;
    /// assert_eq!((cache.len(), cache.address()), (1000, address));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the process has no such range of addresses, or the device lacks that kind of memory.
    pub fn reserve<T: Element>(&self, capacity: usize, memory: Memory) -> Result<Buffer<T>> {
        let region = Region::reserve(self.allocator(), capacity, Buffer::<T>::SIZE, memory)?;
        Ok(Buffer::new(self, region))
    }
}

impl<T: Element> Buffer<T> {
    /// How many elements it can [grow](Self::grow) to. That is its length, unless its memory came
    /// from [`Device::reserve`].
    pub fn capacity(&self) -> usize {
        self.region.capacity_bytes() / Self::SIZE
    }

    /// Makes it at least `len` elements long. Its address and its contents stay, and work that
    /// uses it goes on. Other handles to the memory keep their lengths.
    ///
    /// # Errors
    ///
    /// [`OutOfBounds`](crate::ErrorKind::OutOfBounds) past the [capacity](Self::capacity), or
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory). The buffer is then as it was.
    pub fn grow(&mut self, len: usize) -> Result<()> {
        self.region.grow(len, Self::SIZE)
    }
}
