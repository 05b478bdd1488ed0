//! Typed memory that the host reaches by copying.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;
use core::ops::RangeBounds;
use core::time::Duration;

use kfd_abi::GpuAddr;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::error;
use crate::memory::region::Region;
use crate::{Device, Error, Memory, Result};

/// A type that a buffer can hold: any bits are a value, and it has no padding. Derive zerocopy's
/// `FromBytes`, `IntoBytes` and `Immutable` for a struct of your own.
pub trait Element: FromBytes + IntoBytes + Immutable {}

impl<T: FromBytes + IntoBytes + Immutable> Element for T {}

pub trait AsRegion {
    fn region(&self) -> &Region;
}

/// Memory that a queue's commands can name: a [`Buffer`] or a
/// [`SharedBuffer`](crate::SharedBuffer) of `T`.
pub trait Storage<T>: AsRegion {}

/// Elements of `T` that a GPU can reach.
///
/// A buffer records its last use on each queue. The host waits for them all before it copies in
/// or out, a use on another queue is ordered after those it conflicts with, and dropping defers
/// the free until they are over. A buffer is mapped on another GPU when that one first uses it.
///
/// [`slice`](Self::slice) and [`cast`](Self::cast) give further buffers on the same memory, which
/// may overlap and which share its record. So `&mut` says that a call writes, not that it is alone:
/// if one thread submits work while another copies the same elements, they may see a mix of old
/// and new bytes.
///
/// ```
/// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
/// let buffer = gpu.upload(&[1u32, 2, 3, 4])?;
/// buffer.slice(2..)?.write(0, &[30, 40])?;
/// assert_eq!(buffer.to_vec()?, [1, 2, 30, 40]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Buffer<T> {
    pub(super) region: Region,
    device: Device,
    element: PhantomData<fn() -> T>,
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Buffer").field(&self.region).finish()
    }
}

impl<T> AsRegion for Buffer<T> {
    #[inline]
    fn region(&self) -> &Region {
        &self.region
    }
}

impl<T: Element> Storage<T> for Buffer<T> {}

impl<T: Element> Buffer<T> {
    pub(crate) const SIZE: usize = {
        assert!(size_of::<T>() != 0, "a buffer's elements must have a size");
        assert!(align_of::<T>() <= 256, "a buffer is aligned to 256 bytes");
        size_of::<T>()
    };

    pub(super) fn new(device: &Device, region: Region) -> Self {
        Self { region, device: device.clone(), element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.region.bytes / Self::SIZE
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.region.bytes == 0
    }

    /// The device that allocated it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its kind of memory.
    pub fn memory(&self) -> Memory {
        self.region.allocation.memory()
    }

    /// The GPU address of the first element, for storing in other memory. A launch that follows
    /// such a pointer must declare the buffer with [`Indirect`](crate::Indirect).
    ///
    /// From now on, dropping the buffer defers the free until all work submitted before the drop
    /// is over, whether it named the buffer or not, and [`buffer_at`](crate::Context::buffer_at)
    /// finds it.
    pub fn address(&self) -> GpuAddr {
        self.device.allocator().all.directory.add(&self.region);
        self.region.expose()
    }

    /// A buffer on some of the same elements.
    ///
    /// # Errors
    ///
    /// [`OutOfBounds`](crate::ErrorKind::OutOfBounds).
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.region.slice(range, Self::SIZE).map(|region| Self::new(&self.device, region))
    }

    /// A buffer on the same bytes, with another type.
    ///
    /// # Errors
    ///
    /// If the bytes are not whole, aligned elements of `U`.
    pub fn cast<U: Element>(&self) -> Result<Buffer<U>> {
        self.region
            .cast(Buffer::<U>::SIZE, align_of::<U>())
            .map(|region| Buffer::new(&self.device, region))
    }

    /// A buffer on the same elements whose uses never wait for other queues, for when they touch
    /// different parts or are ordered by signals. The host still waits for every use.
    pub fn unordered(&self) -> Self {
        Self::new(&self.device, Region { ordered: false, ..self.region.clone() })
    }

    /// Maps the buffer on another GPU now, at the same address.
    ///
    /// # Errors
    ///
    /// If that GPU cannot reach the memory: a peer's VRAM needs XGMI or a large BAR.
    pub fn map_on(&self, device: &Device) -> Result<()> {
        self.region.map_on(device.allocator())
    }

    /// Waits for the buffer's uses and unmaps it from another GPU, until that one uses it again.
    ///
    /// # Errors
    ///
    /// Unless the buffer is [`dedicated`](Memory::dedicated), this is the only handle to it (in
    /// slices, argument lists and batches too), and `device` is not its owner.
    pub fn unmap_from(&mut self, device: &Device) -> Result<()> {
        let allocation = &self.region.allocation;
        let alone = Arc::strong_count(allocation) == 1 && allocation.block().is_whole();
        let is_peer =
            device != self.device() && Arc::ptr_eq(&device.0.process, &self.device().0.process);
        if !(alone && is_peer) {
            return Err(error!(
                Invalid,
                "only a dedicated buffer with no other handle can be unmapped, and only from a peer"
            ));
        }
        allocation.wait_idle(self.device().timeout())?;
        allocation.uses.revoke_all(device.allocator().os());
        allocation.block().object.unmap_from(device.allocator().gpu())
    }

    /// Waits until no queue uses the buffer, for at most `timeout`. Copying in or out does the
    /// same, under [`Device::timeout`].
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout), or the fault that cut a write short.
    pub fn wait_idle(&self, timeout: Option<Duration>) -> Result<()> {
        self.region.allocation.wait_idle(timeout)?;
        self.region.check_intact()
    }

    /// Accepts whatever a fault has left in the buffer, and in all that share its memory, so that
    /// they can be used again without being overwritten.
    ///
    /// # Errors
    ///
    /// [`Forked`](crate::ErrorKind::Forked).
    pub fn clear_fault(&self) -> Result<()> {
        self.region.clear_fault()
    }

    /// Copies `data` in, from element `offset` on. It is there when this returns.
    ///
    /// # Errors
    ///
    /// [`OutOfBounds`](crate::ErrorKind::OutOfBounds), [`Timeout`](crate::ErrorKind::Timeout) or a fault.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        let range = offset..offset.saturating_add(data.len());
        self.device.0.transfers.write(&self.region.slice(range, Self::SIZE)?, data.as_bytes())
    }

    /// Fills `data` with the elements from `offset` on.
    ///
    /// # Errors
    ///
    /// [`OutOfBounds`](crate::ErrorKind::OutOfBounds), [`Timeout`](crate::ErrorKind::Timeout), or a fault. One that cut a write to this buffer
    /// short is reported until these elements have been overwritten, or until
    /// [`clear_fault`](Self::clear_fault).
    pub fn read(&self, offset: usize, data: &mut [T]) -> Result<()> {
        let range = offset..offset.saturating_add(data.len());
        self.device.0.transfers.read(&self.region.slice(range, Self::SIZE)?, data.as_mut_bytes())
    }

    /// Copies every element out.
    ///
    /// # Errors
    ///
    /// As [`read`](Self::read), and [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the host has no room.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = T::new_vec_zeroed(self.len())
            .map_err(|_| Error::out_of_memory(self.region.bytes as u64, "host memory", 0))?;
        self.read(0, &mut data)?;
        Ok(data)
    }

    /// Fills the whole buffer from `reader`, through a bounded amount of memory.
    ///
    /// # Errors
    ///
    /// The reader's error, `UnexpectedEof` if it ends early, or an [`Error`] wrapped in
    /// `io::Error`. The bytes before the failure may have been written.
    #[cfg(feature = "std")]
    pub fn write_from_reader(&mut self, mut reader: impl std::io::Read) -> std::io::Result<()> {
        self.in_pieces(&mut |piece, bytes| {
            reader.read_exact(bytes)?;
            self.device.0.transfers.write(piece, bytes).map_err(std::io::Error::other)
        })
    }

    /// Writes the whole buffer to `writer`, through a bounded amount of memory.
    ///
    /// # Errors
    ///
    /// The writer's error, or an [`Error`] wrapped in `io::Error`.
    #[cfg(feature = "std")]
    pub fn read_to_writer(&self, mut writer: impl std::io::Write) -> std::io::Result<()> {
        self.in_pieces(&mut |piece, bytes| {
            self.device.0.transfers.read(piece, bytes).map_err(std::io::Error::other)?;
            writer.write_all(bytes)
        })
    }

    /// The caller's code runs with no lock held, so it may use the device too.
    #[cfg(feature = "std")]
    fn in_pieces(
        &self,
        each: &mut dyn FnMut(&Region, &mut [u8]) -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        const PIECE: usize = 16 << 20;
        let mut bytes = alloc::vec![0; self.region.bytes.min(PIECE)];
        (0..self.region.bytes).step_by(PIECE).try_for_each(|start| {
            let range = start..self.region.bytes.min(start + PIECE);
            let piece = self.region.slice(range, 1).map_err(std::io::Error::other)?;
            each(&piece, &mut bytes[..piece.bytes])
        })
    }
}
