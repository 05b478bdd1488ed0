//! Buffer objects: allocating, mapping and sharing them.

use kfd_abi::GpuAddr;
use kfd_abi::ioctl as sys;

use crate::{Errno, Fd, GpuId, IoctlError, Kfd, ioctl};

/// Linux's `O_CLOEXEC` and `O_RDWR`, which `drm.h` takes from the C library.
const DMABUF_OPEN_FLAGS: u32 = 0o2_000_000 | 0o2;

bitflags::bitflags! {
    /// The kind of a buffer object (exactly one of the first five) and its attributes.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct MemoryFlags: u32 {
        /// The GPU's own memory.
        const VRAM = sys::KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
        /// Host memory that the driver allocates.
        const GTT = sys::KFD_IOC_ALLOC_MEM_FLAGS_GTT;
        /// Host memory that the process already has.
        const USERPTR = sys::KFD_IOC_ALLOC_MEM_FLAGS_USERPTR;
        /// The process's doorbells, 8192 bytes, for a GPU to ring.
        const DOORBELL = sys::KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL;
        /// The 4096 bytes of registers that flush the host data path.
        const MMIO_REMAP = sys::KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP;
        /// The GPU may write it.
        const WRITABLE = sys::KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE;
        /// The GPU may fetch instructions and packets from it.
        const EXECUTABLE = sys::KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE;
        /// VRAM that the CPU can map. It needs a large BAR.
        const PUBLIC = sys::KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC;
        /// No other kind of memory may stand in.
        const NO_SUBSTITUTE = sys::KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE;
        /// An AQL ring that is mapped twice in a row.
        const AQL_QUEUE = sys::KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM;
        /// Coherent with the host. Rings and signals need `UNCACHED` too.
        const COHERENT = sys::KFD_IOC_ALLOC_MEM_FLAGS_COHERENT;
        /// Not held in the GPU's caches.
        const UNCACHED = sys::KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;
        /// Coherent for system-scope atomics between devices.
        const EXT_COHERENT = sys::KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT;
        /// Physically contiguous VRAM (interface 1.16).
        const CONTIGUOUS = sys::KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS;
    }
}

/// The driver's name for a buffer object. It is given out again once freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryHandle(pub u64);

/// A new buffer object, not yet mapped anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// Its name.
    pub handle: MemoryHandle,
    /// Where to map it for the CPU: in the acquired render node, or for
    /// [`MemoryFlags::MMIO_REMAP`] in `/dev/kfd`.
    pub mmap_offset: u64,
}

/// A change of mappings that stopped part of the way through its GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{error}, after {done} of its GPUs")]
#[non_exhaustive]
pub struct PartialMapError {
    /// Why it stopped.
    pub error: IoctlError,
    /// How many GPUs at the start of the list were changed, and stay so.
    pub done: usize,
}

impl From<PartialMapError> for IoctlError {
    fn from(partial: PartialMapError) -> Self {
        partial.error
    }
}

/// What the driver knows of a dma-buf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DmabufInfo {
    /// Its size in bytes.
    pub size: u64,
    /// The GPU that owns it, though the driver may name its first GPU instead.
    pub gpu: GpuId,
    /// `VRAM` or `GTT`, and perhaps `PUBLIC`.
    pub flags: MemoryFlags,
    /// How many bytes of metadata were copied.
    pub metadata_bytes: usize,
}

/// Mapping and unmapping take structs of different types with the same fields.
macro_rules! change_mappings {
    ($kfd:expr, $args:ident, $handle:expr, $gpus:expr) => {{
        let mut args = sys::$args {
            handle: $handle.0,
            device_ids_array_ptr: $gpus.as_ptr().expose_provenance() as u64,
            n_devices: u32::try_from($gpus.len()).unwrap_or(u32::MAX),
            n_success: 0,
        };
        ioctl::call($kfd.os, $kfd.fd, &mut args)
            .map_err(|error| PartialMapError { error, done: args.n_success as usize })
    }};
}

impl Kfd<'_> {
    /// Allocates a buffer object that GPUs will see at `address` (`ALLOC_MEMORY_OF_GPU`).
    ///
    /// # Errors
    ///
    /// `ENOMEM` over the quota; `EINVAL` for size 0, or public VRAM behind a small BAR;
    /// `EADDRINUSE` if an SVM range is there. The address is otherwise checked only when mapped.
    ///
    /// # Safety
    ///
    /// The caller owns the range of addresses until it frees the buffer.
    pub unsafe fn alloc_memory(
        self,
        gpu: GpuId,
        address: GpuAddr,
        size: u64,
        flags: MemoryFlags,
    ) -> Result<Allocation, IoctlError> {
        // SAFETY: the caller owns the range, and no host memory is lent.
        unsafe { self.alloc(gpu, address, size, flags, 0) }
    }

    /// Makes a buffer object of whole, writable pages at `host` (`ALLOC_MEMORY_OF_GPU` with
    /// `USERPTR`). GPUs will see them at `address`, which may differ.
    ///
    /// # Safety
    ///
    /// As for [`alloc_memory`](Self::alloc_memory), and the pages stay mapped until the buffer is
    /// freed.
    pub unsafe fn register_memory(
        self,
        gpu: GpuId,
        address: GpuAddr,
        host: *mut u8,
        size: u64,
        flags: MemoryFlags,
    ) -> Result<MemoryHandle, IoctlError> {
        let (flags, host) = (flags | MemoryFlags::USERPTR, host.expose_provenance() as u64);
        // SAFETY: the caller owns the range and lends the pages.
        Ok(unsafe { self.alloc(gpu, address, size, flags, host) }?.handle)
    }

    /// # Safety
    ///
    /// That of whichever caller above.
    unsafe fn alloc(
        self,
        gpu: GpuId,
        address: GpuAddr,
        size: u64,
        flags: MemoryFlags,
        host: u64,
    ) -> Result<Allocation, IoctlError> {
        let args = sys::kfd_ioctl_alloc_memory_of_gpu_args {
            va_addr: address.get(),
            size,
            handle: 0,
            mmap_offset: host,
            gpu_id: gpu.0,
            flags: flags.bits(),
        };
        // SAFETY: the caller vouches for both addresses.
        let args = unsafe { self.ioctl(args) }?;
        Ok(Allocation { handle: MemoryHandle(args.handle), mmap_offset: args.mmap_offset })
    }

    /// Frees a buffer object (`FREE_MEMORY_OF_GPU`).
    ///
    /// # Errors
    ///
    /// `EBUSY` while it is mapped on any GPU; `EPERM` for the event page.
    ///
    /// # Safety
    ///
    /// The caller owns `handle` and does not use it again.
    pub unsafe fn free_memory(self, handle: MemoryHandle) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_free_memory_of_gpu_args { handle: handle.0 };
        // SAFETY: the caller gives the buffer up.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Maps a buffer object on each of `gpus` (`MAP_MEMORY_TO_GPU`). Doing so twice is harmless.
    ///
    /// # Errors
    ///
    /// `ENOMEM` also stands for a bad handle. `EINVAL`: an empty list, an address that is null,
    /// unaligned or taken, or VRAM that a peer cannot reach.
    ///
    /// # Safety
    ///
    /// The caller owns `handle`, and those GPUs may reach its memory.
    pub unsafe fn map_memory(
        self,
        handle: MemoryHandle,
        gpus: &[GpuId],
    ) -> Result<(), PartialMapError> {
        // SAFETY: `gpus` is an array of `u32`, read only during the call.
        unsafe { change_mappings!(self, kfd_ioctl_map_memory_to_gpu_args, handle, gpus) }
    }

    /// Unmaps a buffer object from each of `gpus` (`UNMAP_MEMORY_FROM_GPU`), waiting for nothing.
    ///
    /// # Errors
    ///
    /// `EINVAL` where it is not mapped; `EBUSY` if a live queue is built on it.
    ///
    /// # Safety
    ///
    /// The caller owns `handle`, and no work on those GPUs still uses it.
    pub unsafe fn unmap_memory(
        self,
        handle: MemoryHandle,
        gpus: &[GpuId],
    ) -> Result<(), PartialMapError> {
        // SAFETY: `gpus` is an array of `u32`, read only during the call.
        unsafe { change_mappings!(self, kfd_ioctl_unmap_memory_from_gpu_args, handle, gpus) }
    }

    /// Bytes of VRAM that the driver would still allocate on `gpu` (`AVAILABLE_MEMORY`).
    pub fn available_memory(self, gpu: GpuId) -> Result<u64, IoctlError> {
        let args = sys::kfd_ioctl_get_available_memory_args { gpu_id: gpu.0, ..Default::default() };
        // SAFETY: a query that carries no address.
        Ok(unsafe { self.ioctl(args) }?.available)
    }

    /// A dma-buf of a buffer object, which the caller must close (`EXPORT_DMABUF`).
    ///
    /// It is close-on-exec, and can be mapped for writing.
    ///
    /// # Errors
    ///
    /// `EPERM` for registered host memory.
    ///
    /// # Safety
    ///
    /// The caller owns `handle`, and whoever gets the descriptor may write its memory.
    pub unsafe fn export_dmabuf(self, handle: MemoryHandle) -> Result<Fd, IoctlError> {
        let args = sys::kfd_ioctl_export_dmabuf_args {
            handle: handle.0,
            flags: DMABUF_OPEN_FLAGS,
            dmabuf_fd: 0,
        };
        // SAFETY: the caller may share the buffer; the new descriptor is open until it closes it.
        Ok(unsafe { Fd::from_raw(self.ioctl(args)?.dmabuf_fd as i32) })
    }

    /// Describes a dma-buf (`GET_DMABUF_INFO`), and copies its metadata unless `metadata` is empty.
    ///
    /// # Errors
    ///
    /// `EINVAL` unless it is VRAM or GTT of an AMD GPU, or if `metadata` is too short.
    pub fn dmabuf_info(self, dmabuf: Fd, metadata: &mut [u8]) -> Result<DmabufInfo, IoctlError> {
        type Args = sys::kfd_ioctl_get_dmabuf_info_args;
        // Newer drivers compare the size with the metadata's even when the pointer is null.
        let mut args =
            Args { dmabuf_fd: dmabuf.raw() as u32, metadata_size: u32::MAX, ..Default::default() };
        if !metadata.is_empty() {
            args.metadata_ptr = metadata.as_mut_ptr().expose_provenance() as u64;
            args.metadata_size =
                u32::try_from(metadata.len()).map_err(|_| IoctlError::new::<Args>(Errno::E2BIG))?;
        }
        // SAFETY: the driver writes at most `metadata_size` bytes, and none through null.
        let args = unsafe { self.ioctl(args) }?;
        Ok(DmabufInfo {
            size: args.size,
            gpu: GpuId(args.gpu_id),
            flags: MemoryFlags::from_bits_retain(args.flags),
            metadata_bytes: metadata.len().min(args.metadata_size as usize),
        })
    }

    /// Makes a buffer object of a dma-buf (`IMPORT_DMABUF`). It still has to be mapped.
    ///
    /// # Safety
    ///
    /// The caller owns as many addresses at `address` as the dma-buf has bytes, until it frees
    /// the buffer.
    pub unsafe fn import_dmabuf(
        self,
        gpu: GpuId,
        address: GpuAddr,
        dmabuf: Fd,
    ) -> Result<MemoryHandle, IoctlError> {
        let args = sys::kfd_ioctl_import_dmabuf_args {
            va_addr: address.get(),
            handle: 0,
            gpu_id: gpu.0,
            dmabuf_fd: dmabuf.raw() as u32,
        };
        // SAFETY: the caller owns the range.
        Ok(MemoryHandle(unsafe { self.ioctl(args) }?.handle))
    }
}
