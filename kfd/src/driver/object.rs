//! One allocation of the driver's (a buffer object), with its addresses and its mappings.

mod growth;

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::AtomicUsize;

use kfd_abi::GpuAddr;
use kfd_hal::{
    Advice, Backing, Errno, Fd, GpuId, Kfd, MemoryFlags, MemoryHandle, Placement, Protection,
};

use super::connection::{Connection, PAGE, system};
use super::gpu::Gpu;
use super::mapped::Mapped;
use super::memory_kind::Memory;
use super::reservation::Reservation;
use crate::error::{Result, error};
use crate::lock::Mutex;
use crate::rank::Rank;

/// VRAM aligned to this is mapped with large pages, which spare the GPU's TLB.
const LARGE_PAGE: usize = 2 << 20;

pub(crate) struct Object {
    reservation: Arc<Reservation>,
    /// `None` until the driver has made the object.
    handle: Option<MemoryHandle>,
    start: Mapped,
    bytes: usize,
    /// Where the host reaches `start`, if it can.
    host: Option<Mapped>,
    memory: Memory,
    owner: GpuId,
    mapped_on: Mutex<Vec<GpuId>>,
    /// The memory of an object that grows. It has no handle itself.
    pieces: Option<Box<Mutex<growth::Pieces>>>,
    /// Keeps threads from copying through aliased buffers at the same time.
    pub(crate) host_access: Mutex<()>,
    /// The heap's tally while it trims.
    pub(crate) free_blocks: AtomicUsize,
}

impl Object {
    fn reserve(connection: &Connection, gpu: &Gpu, bytes: usize, memory: Memory) -> Result<Self> {
        let bytes = bytes.max(1).next_multiple_of(PAGE);
        let align = if memory.is_vram() && bytes >= LARGE_PAGE { LARGE_PAGE } else { PAGE };
        let reservation = match memory.address {
            Some(at) => Reservation::at(connection, &gpu.addresses, bytes, at),
            None => Reservation::anywhere(connection, &gpu.addresses, bytes, align),
        }?;
        Ok(Self::within(Arc::new(reservation), 0, bytes, gpu, memory))
    }

    fn within(
        reservation: Arc<Reservation>,
        offset: usize,
        bytes: usize,
        gpu: &Gpu,
        memory: Memory,
    ) -> Self {
        Self {
            start: reservation.start.add(offset),
            reservation,
            handle: None,
            bytes,
            host: None,
            memory,
            owner: gpu.id(),
            mapped_on: Mutex::new(Rank::Mappings, Vec::new()),
            pieces: None,
            host_access: Mutex::new(Rank::HostAccess, ()),
            free_blocks: AtomicUsize::new(0),
        }
    }

    /// New memory, mapped on `gpu`. `bytes` is at most `isize::MAX`.
    pub(crate) fn allocate(
        connection: &Connection,
        gpu: &Gpu,
        bytes: usize,
        memory: Memory,
    ) -> Result<Self> {
        Self::reserve(connection, gpu, bytes, memory)?.back(gpu)
    }

    /// `bytes` of new memory as two adjacent objects, the first of `first_bytes`, a multiple of a
    /// page.
    pub(crate) fn allocate_split(
        connection: &Connection,
        gpu: &Gpu,
        (first_bytes, bytes): (usize, usize),
        memory: Memory,
    ) -> Result<[Self; 2]> {
        let mut first = Self::reserve(connection, gpu, bytes, memory)?;
        let rest = core::mem::replace(&mut first.bytes, first_bytes) - first_bytes;
        let second = Self::within(first.reservation.clone(), first_bytes, rest, gpu, memory);
        Ok([first.back(gpu)?, second.back(gpu)?])
    }

    /// Puts memory behind the addresses.
    fn back(self, gpu: &Gpu) -> Result<Self> {
        let (memory, mut object) = (self.memory, self);
        let (address, size) = (object.address(), object.bytes as u64);
        if memory.is_pinned() {
            object.map_host(Backing::Anonymous)?;
            // SAFETY: the pages are ours, and outlive the object.
            unsafe { object.register(object.start) }?;
        } else {
            // SAFETY: the addresses are reserved for this object.
            let made = unsafe { object.kfd().alloc_memory(gpu.id(), address, size, memory.flags) }?;
            object.handle = Some(made.handle);
            if memory.is_host_visible() {
                object.map_host(Backing::Shared { fd: gpu.render, offset: made.mmap_offset })?;
            }
        }
        object.map_on(gpu)?;
        Ok(object)
    }

    /// The page whose first word flushes the GPU's host data path.
    pub(crate) fn mmio(connection: &Connection, gpu: &Gpu) -> Result<Self> {
        let flags = MemoryFlags::MMIO_REMAP | MemoryFlags::WRITABLE | MemoryFlags::COHERENT;
        let mut object = Self::reserve(connection, gpu, PAGE, Memory { flags, ..Memory::gtt() })?;
        // SAFETY: the addresses are reserved for this object.
        let made = unsafe {
            connection.kfd().alloc_memory(gpu.id(), object.address(), PAGE as u64, flags)
        }?;
        object.handle = Some(made.handle);
        object.map_host(Backing::Shared { fd: connection.fd, offset: made.mmap_offset })?;
        Ok(object)
    }

    /// Somebody else's pages. They get GPU addresses of their own, so two ranges may share a page.
    ///
    /// # Safety
    ///
    /// `bytes` from the page-aligned `pages` stay mapped while a GPU or the host uses the object.
    pub(crate) unsafe fn lend(
        connection: &Connection,
        gpu: &Gpu,
        pages: NonNull<u8>,
        bytes: usize,
    ) -> Result<Self> {
        let mut object = Self::reserve(connection, gpu, bytes, Memory::pinned())?;
        // SAFETY: the caller's promise.
        unsafe { object.register(Mapped::new(pages)) }?;
        object.map_on(gpu)?;
        Ok(object)
    }

    /// The memory behind a dma-buf. The driver gives the host no way in. `place` is a reservation,
    /// and the offsets in it that the memory may take from their start.
    pub(crate) fn import(
        connection: &Connection,
        gpu: &Gpu,
        dmabuf: Fd,
        place: Option<(Arc<Reservation>, Range<usize>)>,
    ) -> Result<Self> {
        let info =
            connection.kfd().dmabuf_info(dmabuf, &mut []).map_err(|error| match error.errno() {
                Errno::EINVAL => error!(Invalid, "the descriptor is not a dma-buf from an AMD GPU"),
                _ => error.into(),
            })?;
        let flags = info.flags & (MemoryFlags::VRAM | MemoryFlags::GTT) | MemoryFlags::WRITABLE;
        let memory = Memory { flags, ..Memory::vram().dedicated() };
        let bytes = info.size as usize;
        let mut object = match place {
            None => Self::reserve(connection, gpu, bytes, memory)?,
            Some((reservation, room)) if bytes <= room.len() => {
                Self::within(reservation, room.start, bytes, gpu, memory)
            }
            Some((_, Range { start, end })) => {
                return Err(error!(
                    OutOfBounds,
                    "{bytes} bytes at offset {start} do not fit a range of {end}"
                ));
            }
        };
        // SAFETY: the addresses are reserved for this object.
        object.handle =
            Some(unsafe { connection.kfd().import_dmabuf(gpu.id(), object.address(), dmabuf) }?);
        object.map_on(gpu)?;
        Ok(object)
    }

    /// # Safety
    ///
    /// As for [`Self::lend`].
    unsafe fn register(&mut self, pages: Mapped) -> Result<()> {
        let (kfd, address, size) = (self.kfd(), self.address(), self.bytes as u64);
        // SAFETY: the addresses are reserved for this object, and the caller vouches for the pages.
        let handle = unsafe {
            kfd.register_memory(self.owner, address, pages.as_ptr(), size, self.memory.flags)
        }?;
        (self.handle, self.host) = (Some(handle), Some(pages));
        Ok(())
    }

    fn map_host(&mut self, backing: Backing) -> Result<()> {
        let (os, placement) =
            (self.reservation.connection.os(), Placement::Replace(self.start.as_ptr()));
        // SAFETY: it replaces only our own reservation.
        unsafe { os.mmap(placement, self.bytes, Protection::ReadWrite, backing) }
            .map_err(system("mmap", self.bytes))?;
        // A child could otherwise write to our rings, or make the driver stall them to copy pages.
        // SAFETY: the range is ours, and a child's handles refuse to work.
        unsafe { os.madvise(self.start.get(), self.bytes, Advice::DontFork) }
            .map_err(system("madvise", self.bytes))?;
        self.host = Some(self.start);
        Ok(())
    }

    pub(crate) fn map_on(&self, gpu: &Gpu) -> Result<()> {
        if let Some(pieces) = &self.pieces {
            return pieces.lock(self.reservation.connection.os()).map_on(gpu);
        }
        let mut mapped_on = self.mapped_on.lock(self.reservation.connection.os());
        if mapped_on.contains(&gpu.id()) {
            return Ok(());
        }
        // SAFETY: the object is ours, and its addresses are reserved on every GPU.
        match unsafe { self.kfd().map_memory(self.handle(), &[gpu.id()]) } {
            Ok(()) => mapped_on.push(gpu.id()),
            Err(failed) if failed.error.errno() == Errno::EINVAL && gpu.id() != self.owner => {
                return Err(error!(
                    Unsupported,
                    "the GPU of node {} cannot reach another GPU's {}: that takes XGMI, or a large \
                     BAR and peer-to-peer PCIe; copy through Memory::gtt",
                    gpu.node.node(),
                    self.memory.name()
                ));
            }
            Err(failed) => return Err(failed.error.into()),
        }
        Ok(())
    }

    /// No work on `gpu` may be using the object.
    pub(crate) fn unmap_from(&self, gpu: &Gpu) -> Result<()> {
        if let Some(pieces) = &self.pieces {
            return pieces.lock(self.reservation.connection.os()).unmap_from(gpu);
        }
        let mut mapped_on = self.mapped_on.lock(self.reservation.connection.os());
        if let Some(index) = mapped_on.iter().position(|&id| id == gpu.id()) {
            // SAFETY: the object is ours, and idle.
            unsafe { self.kfd().unmap_memory(self.handle(), &[gpu.id()]) }
                .map_err(|it| it.error)?;
            mapped_on.swap_remove(index);
        }
        Ok(())
    }

    /// A dma-buf that keeps the memory alive.
    ///
    /// # Safety
    ///
    /// All of the object may be shared, and the host only ever copies from it.
    pub(crate) unsafe fn export(&self) -> Result<Fd> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.kfd().export_dmabuf(self.handle()) }?)
    }

    fn kfd(&self) -> Kfd<'_> {
        self.reservation.connection.kfd()
    }

    pub(super) fn handle(&self) -> MemoryHandle {
        self.handle.unwrap_or(MemoryHandle(0))
    }

    #[inline]
    pub(crate) fn start(&self) -> Mapped {
        self.start
    }

    pub(crate) fn address(&self) -> GpuAddr {
        GpuAddr::new(self.start.addr())
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Where the host reaches the byte at GPU address `address`, if it can.
    pub(crate) fn host(&self, address: u64) -> Option<Mapped> {
        self.host.map(|host| host.add((address - self.start.addr()) as usize))
    }

    pub(crate) fn memory(&self) -> Memory {
        self.memory
    }

    pub(crate) fn owner(&self) -> GpuId {
        self.owner
    }

    /// Never frees the memory, since the driver goes on using it.
    pub(crate) fn keep_for_good(&mut self) {
        self.handle = None;
        self.reservation.keep_for_good();
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let Some(handle) = self.handle else { return };
        let connection = &self.reservation.connection;
        let kfd = connection.kfd();
        for &gpu in self.mapped_on.get_mut().iter() {
            // SAFETY: an object is dropped only once no work uses it.
            connection.release(&mut || unsafe { kfd.unmap_memory(handle, &[gpu]) }.is_ok());
        }
        // SAFETY: as above.
        if !connection.release(&mut || unsafe { kfd.free_memory(handle) }.is_ok()) {
            // A later allocation at these addresses would collide with it.
            self.keep_for_good();
        }
    }
}
