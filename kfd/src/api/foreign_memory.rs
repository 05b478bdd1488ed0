//! Memory that comes from, or goes to, somewhere else: registered host memory and dma-bufs.

use alloc::sync::Arc;
use core::ops::Range;
use core::ptr::NonNull;

use kfd_hal::Fd;

use crate::driver::connection::PAGE;
use crate::driver::heap::Block;
use crate::driver::object::Object;
use crate::driver::reservation::Reservation;
use crate::error::error;
use crate::memory::region::Region;
use crate::{Buffer, Device, Element, Result};

impl Device {
    /// Lends the GPU host memory where it lies, with no copy. Its [`address`](Buffer::address) on
    /// the GPU is not the host's; [`SvmRange`](crate::SvmRange) gives that.
    ///
    /// # Errors
    ///
    /// If the memory is not writable: the driver asks for that even if the GPU only reads.
    ///
    /// # Safety
    ///
    /// `data` stays allocated, and is touched only through the buffer or while that is
    /// [idle](Buffer::wait_idle), until every handle to the buffer is gone and the work that uses
    /// it has finished.
    pub unsafe fn register<T: Element>(&self, data: NonNull<[T]>) -> Result<Buffer<T>> {
        let bytes = data.len() * Buffer::<T>::SIZE;
        if bytes == 0 {
            return self.alloc_in(0, crate::Memory::gtt());
        }
        let start = data.cast::<u8>().as_ptr();
        let offset = start.addr() % PAGE;
        let Some(pages) = NonNull::new(start.wrapping_sub(offset)) else {
            return Err(error!(Invalid, "{start:p} lies in the null page"));
        };
        let gpu = self.checked()?;
        gpu.all.note_untracked();
        // SAFETY: the caller's promise covers `data`, and so its pages stay mapped.
        let object = unsafe { Object::lend(gpu.connection(), gpu.gpu(), pages, offset + bytes) }?;
        Ok(Buffer::new(self, Region::new(gpu, Block::whole(object), offset..offset + bytes, false)))
    }

    /// The memory behind a dma-buf that an AMD GPU exported. `dmabuf` is a descriptor of this
    /// device's `Os`, and may be closed afterwards.
    ///
    /// Work on the other side is not tracked, even within this process: wait for its fence first.
    ///
    /// # Errors
    ///
    /// If it is no such dma-buf, or this GPU cannot reach it.
    pub fn import_fd(&self, dmabuf: Fd) -> Result<Buffer<u8>> {
        self.import_to(dmabuf, None)
    }

    /// See [`Object::import`].
    pub(super) fn import_to(
        &self,
        dmabuf: Fd,
        place: Option<(Arc<Reservation>, Range<usize>)>,
    ) -> Result<Buffer<u8>> {
        let gpu = self.checked()?;
        let object = Object::import(gpu.connection(), gpu.gpu(), dmabuf, place)?;
        gpu.all.note_untracked();
        let bytes = 0..object.bytes();
        Ok(Buffer::new(self, Region::new(gpu, Block::whole(object), bytes, false)))
    }

    /// [`import_fd`](Self::import_fd), from one of `std`'s descriptors.
    ///
    /// # Errors
    ///
    /// As [`import_fd`](Self::import_fd).
    #[cfg(all(feature = "std", unix))]
    pub fn import(&self, dmabuf: impl std::os::fd::AsFd) -> Result<Buffer<u8>> {
        use std::os::fd::AsRawFd;
        // SAFETY: it is borrowed, so it stays open during the call.
        self.import_fd(unsafe { Fd::from_raw(dmabuf.as_fd().as_raw_fd()) })
    }
}

impl<T: Element> Buffer<T> {
    /// A dma-buf for the whole allocation, as a descriptor that the caller must close. It keeps the
    /// memory alive by itself.
    ///
    /// # Errors
    ///
    /// Unless the buffer is [`dedicated`](crate::Memory::dedicated) VRAM or GTT.
    pub fn export_fd(&self) -> Result<Fd> {
        let (memory, block) = (self.memory(), self.region.allocation.block());
        if !memory.dedicated || memory.is_pinned() || block.object.is_growable() {
            return Err(error!(
                Invalid,
                "only VRAM or GTT allocated with Memory::dedicated can be exported"
            ));
        }
        self.device().checked()?.all.note_untracked();
        // SAFETY: the object holds this buffer alone, and the host only copies from it.
        unsafe { block.object.export() }
    }

    /// [`export_fd`](Self::export_fd), as one of `std`'s descriptors.
    ///
    /// # Errors
    ///
    /// As [`export_fd`](Self::export_fd).
    #[cfg(all(feature = "std", unix))]
    pub fn export(&self) -> Result<std::os::fd::OwnedFd> {
        use std::os::fd::FromRawFd;
        let dmabuf = self.export_fd()?;
        // SAFETY: it is new and ours, and an `Os` under `std` hands out the process's descriptors.
        Ok(unsafe { std::os::fd::OwnedFd::from_raw_fd(dmabuf.raw()) })
    }
}
