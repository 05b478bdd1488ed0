//! Memory that comes from, or goes to, somewhere else: registered host memory and dma-bufs.

use core::ptr::NonNull;

use kfd_hal::Fd;

use super::allocation::Allocation;
use super::heap::Block;
use super::object::Object;
use super::region::Region;
use crate::error::error;
use crate::process::link::PAGE;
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
        // SAFETY: the caller's promise covers `data`, and so its pages stay mapped.
        let object =
            unsafe { Object::lend(&self.process()?.link, self.gpu(), pages, offset + bytes) }?;
        let whole = Region::of(Allocation::of(self, Block::whole(object)), offset + bytes);
        whole.slice(offset.., 1).map(Buffer::new)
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
        let object = Object::import(&self.process()?.link, self.gpu(), dmabuf)?;
        let bytes = object.bytes();
        Ok(Buffer::new(Region::of(Allocation::of(self, Block::whole(object)), bytes)))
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
        if !memory.dedicated || memory.is_pinned() {
            return Err(error!(
                Invalid,
                "only VRAM or GTT allocated with Memory::dedicated can be exported"
            ));
        }
        // SAFETY: the object holds this buffer alone, and the host only copies from it.
        Ok(unsafe { self.device().process()?.link.kfd().export_dmabuf(block.object.handle()) }?)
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
