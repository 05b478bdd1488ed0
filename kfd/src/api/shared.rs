//! Memory that the host and running kernels use at the same time.

use core::marker::PhantomData;
use core::ops::RangeBounds;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicI32, AtomicI64, AtomicU8, AtomicU32, AtomicU64};

use kfd_abi::GpuAddr;

use super::buffer::AsRegion;
use crate::driver::mapped::Mapped;
use crate::memory::region::Region;
use crate::{Device, Element, Memory, Result, Storage};

pub trait Sealed {}

/// An integer that a [`SharedBuffer`] can hold.
pub trait Word: Element + Copy + Sealed {
    /// Its atomic type.
    type Atomic: Sync;
}

macro_rules! words {
    ($($word:ty => $atomic:ty),*) => {$(
        impl Sealed for $word {}

        impl Word for $word {
            type Atomic = $atomic;
        }
    )*};
}

words!(u8 => AtomicU8, u32 => AtomicU32, i32 => AtomicI32, u64 => AtomicU64, i64 => AtomicI64);

/// Uncached host memory that the host and running kernels may use at the same time.
///
/// The host sees it as atomics and never waits, and its uses on different queues are not ordered.
/// Dropping it defers the free, as with a [`Buffer`](crate::Buffer). A GPU's read-modify-write
/// operations on it need [`Device::has_host_atomics`].
///
/// ```
/// # use std::sync::atomic::Ordering;
/// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
/// let mut flags = gpu.shared::<u32>(4)?;
/// gpu.compute_queue()?.fill(&mut flags, 7)?.wait()?;
/// assert_eq!(flags.atomics()?[3].load(Ordering::Acquire), 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct SharedBuffer<T> {
    pub(super) region: Region,
    element: PhantomData<fn() -> T>,
}

impl<T> AsRegion for SharedBuffer<T> {
    #[inline]
    fn region(&self) -> &Region {
        &self.region
    }
}

impl<T: Word> Storage<T> for SharedBuffer<T> {}

impl<T: Word> SharedBuffer<T> {
    pub(super) fn allocate(device: &Device, len: usize) -> Result<Self> {
        let region =
            Region::allocate_buffer(device.allocator(), len, size_of::<T>(), Memory::MAILBOX)?;
        let shared = Self { region: Region { ordered: false, ..region }, element: PhantomData };
        // A whole allocation comes zeroed from the driver, and may be too large to touch.
        if !shared.region.allocation.block().is_whole() {
            // SAFETY: the bytes are mapped, and nobody else has them yet.
            unsafe { shared.start().as_ptr::<u8>().write_bytes(0, shared.region.bytes) };
        }
        Ok(shared)
    }

    fn start(&self) -> Mapped {
        let block = self.region.allocation.block();
        block.start().add((self.region.address.get() - block.address().get()) as usize)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.region.bytes / size_of::<T>()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.region.bytes == 0
    }

    /// The elements. A forked child does not have the memory, so do not carry the slice across
    /// `fork`.
    ///
    /// # Errors
    ///
    /// [`Forked`](crate::ErrorKind::Forked).
    pub fn atomics(&self) -> Result<&[T::Atomic]> {
        self.region.allocation.owner.connection().check()?;
        // SAFETY: the region is mapped while `self` lives and is aligned for `T`, whose atomic
        // has its layout; the host never touches it but through atomics.
        Ok(unsafe { core::slice::from_raw_parts(self.start().as_ptr(), self.len()) })
    }

    /// The host's pointer to the first element. It has the same value as
    /// [`address`](Self::address).
    pub fn as_ptr(&self) -> NonNull<T> {
        self.region.expose();
        self.start().get().cast()
    }

    /// The GPU address of the first element; see [`Buffer::address`](crate::Buffer::address).
    pub fn address(&self) -> GpuAddr {
        self.region.expose()
    }

    /// A buffer on some of the same elements.
    ///
    /// # Errors
    ///
    /// [`OutOfBounds`](crate::ErrorKind::OutOfBounds).
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self { region: self.region.slice(range, size_of::<T>())?, element: PhantomData })
    }

    /// Maps the buffer on another GPU now, at the same address.
    ///
    /// # Errors
    ///
    /// If the driver refuses.
    pub fn map_on(&self, device: &Device) -> Result<()> {
        self.region.map_on(device.allocator())
    }

    /// Lets work use it again after a fault, as [`Buffer::clear_fault`](crate::Buffer::clear_fault)
    /// does. The host's atomics work regardless.
    ///
    /// # Errors
    ///
    /// [`Forked`](crate::ErrorKind::Forked).
    pub fn clear_fault(&self) -> Result<()> {
        self.region.clear_fault()
    }
}
