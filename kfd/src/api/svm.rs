//! Shared virtual memory: ordinary host memory that GPUs reach at the same addresses.

use core::ptr::NonNull;

use kfd_abi::GpuAddr;
use kfd_abi::ioctl::{self, kfd_ioctl_svm_attribute};

use crate::driver::svm::SvmPages;
use crate::{Context, Device, Result};

bitflags::bitflags! {
    /// How the driver treats an [`SvmRange`].
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct SvmFlags: u32 {
        /// The host can always reach the pages.
        const HOST_ACCESS = ioctl::KFD_IOCTL_SVM_FLAG_HOST_ACCESS;
        /// Fine-grained coherence among all who have access.
        const COHERENT = ioctl::KFD_IOCTL_SVM_FLAG_COHERENT;
        /// Any GPU in the preferred one's XGMI hive may hold the pages.
        const HIVE_LOCAL = ioctl::KFD_IOCTL_SVM_FLAG_HIVE_LOCAL;
        /// GPUs only read.
        const GPU_READ_ONLY = ioctl::KFD_IOCTL_SVM_FLAG_GPU_RO;
        /// GPUs may execute.
        const GPU_EXECUTABLE = ioctl::KFD_IOCTL_SVM_FLAG_GPU_EXEC;
        /// GPUs mostly read.
        const GPU_READ_MOSTLY = ioctl::KFD_IOCTL_SVM_FLAG_GPU_READ_MOSTLY;
        /// The pages stay mapped, as if XNACK were off.
        const GPU_ALWAYS_MAPPED = ioctl::KFD_IOCTL_SVM_FLAG_GPU_ALWAYS_MAPPED;
        /// Coherence among GPUs for atomics of device scope.
        const EXT_COHERENT = ioctl::KFD_IOCTL_SVM_FLAG_EXT_COHERENT;
    }
}

/// What one GPU may do with an [`SvmRange`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SvmAccess {
    /// Nothing.
    None,
    /// Use the pages where they are.
    InPlace,
    /// Use the pages, which may move to it.
    Migrate,
}

impl SvmAccess {
    const ATTRIBUTES: [(Self, u32); 3] = [
        (Self::None, ioctl::KFD_IOCTL_SVM_ATTR_NO_ACCESS),
        (Self::InPlace, ioctl::KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE),
        (Self::Migrate, ioctl::KFD_IOCTL_SVM_ATTR_ACCESS),
    ];
}

/// Where the pages of an [`SvmRange`] are, or should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SvmLocation {
    /// System memory.
    Host,
    /// The VRAM of the device with this index.
    Device(usize),
}

/// Pages of this process that GPUs reach at the host's own addresses, so that pointers inside
/// them mean the same on both sides. Pass [`address`](Self::address) to a kernel.
///
/// With XNACK off, a GPU reaches the range only after [`set_access`](Self::set_access). Its uses
/// are not tracked, and its settings last until the pages are unmapped.
#[derive(Clone, Debug)]
pub struct SvmRange {
    context: Context,
    address: GpuAddr,
    pages: SvmPages,
}

impl Context {
    /// Describes the pages that hold `data`.
    ///
    /// # Errors
    ///
    /// If no GPU has SVM, or the pages lie beyond the GPUs' addresses.
    ///
    /// # Safety
    ///
    /// The pages stay mapped while the range is used, and GPUs may be given access to them.
    pub unsafe fn svm_range<T>(&self, data: NonNull<[T]>) -> Result<SvmRange> {
        let start = data.cast::<u8>().as_ptr().expose_provenance();
        let (driver, bytes) = (&self.process.waiter().driver, data.len() * size_of::<T>());
        // SAFETY: the caller's promise.
        let pages = unsafe { SvmPages::new(driver, start, bytes) }?;
        self.process.allocator.note_untracked();
        Ok(SvmRange { context: self.clone(), address: GpuAddr::new(start as u64), pages })
    }
}

impl SvmRange {
    /// The address of the data, on the host and on every GPU.
    pub fn address(&self) -> GpuAddr {
        self.address
    }

    fn set(&self, type_: u32, value: u32) -> Result<()> {
        self.pages.set(&self.context.process.waiter().connection, type_, value)
    }

    fn get(&self, type_: u32, value: u32) -> Result<kfd_ioctl_svm_attribute> {
        self.pages.get(&self.context.process.waiter().connection, type_, value)
    }

    fn set_location(&self, attribute: u32, location: SvmLocation) -> Result<()> {
        let id = match location {
            SvmLocation::Host => ioctl::KFD_IOCTL_SVM_LOCATION_SYSMEM,
            SvmLocation::Device(index) => self.context.device(index)?.allocator().gpu().id().0,
        };
        self.set(attribute, id)
    }

    fn location(&self, attribute: u32) -> Result<Option<SvmLocation>> {
        let gpus = &self.context.process.waiter().driver.gpus;
        Ok(match self.get(attribute, 0)?.value {
            ioctl::KFD_IOCTL_SVM_LOCATION_SYSMEM => Some(SvmLocation::Host),
            id => gpus.iter().position(|gpu| gpu.id().0 == id).map(SvmLocation::Device),
        })
    }

    /// Sets what `device` may do.
    ///
    /// # Errors
    ///
    /// If the driver refuses, as when the range has a hole or holds a buffer. So for every method.
    pub fn set_access(&self, device: &Device, access: SvmAccess) -> Result<()> {
        self.set(SvmAccess::ATTRIBUTES[access as usize].1, device.allocator().gpu().id().0)
    }

    /// What `device` may do with all of the range.
    pub fn access(&self, device: &Device) -> Result<SvmAccess> {
        let answer =
            self.get(ioctl::KFD_IOCTL_SVM_ATTR_ACCESS, device.allocator().gpu().id().0)?.type_;
        let known = SvmAccess::ATTRIBUTES.iter().find(|(_, attribute)| *attribute == answer);
        Ok(known.map_or(SvmAccess::None, |&(access, _)| access))
    }

    /// Moves the pages now.
    pub fn prefetch(&self, to: SvmLocation) -> Result<()> {
        self.set_location(ioctl::KFD_IOCTL_SVM_ATTR_PREFETCH_LOC, to)
    }

    /// Where all of the range was last prefetched to.
    pub fn prefetch_location(&self) -> Result<Option<SvmLocation>> {
        self.location(ioctl::KFD_IOCTL_SVM_ATTR_PREFETCH_LOC)
    }

    /// Sets where the pages go after a fault.
    pub fn set_preferred_location(&self, location: SvmLocation) -> Result<()> {
        self.set_location(ioctl::KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, location)
    }

    /// Where all of the range goes after a fault.
    pub fn preferred_location(&self) -> Result<Option<SvmLocation>> {
        self.location(ioctl::KFD_IOCTL_SVM_ATTR_PREFERRED_LOC)
    }

    /// Turns flags on.
    pub fn insert_flags(&self, flags: SvmFlags) -> Result<()> {
        self.set(ioctl::KFD_IOCTL_SVM_ATTR_SET_FLAGS, flags.bits())
    }

    /// Turns flags off.
    pub fn remove_flags(&self, flags: SvmFlags) -> Result<()> {
        self.set(ioctl::KFD_IOCTL_SVM_ATTR_CLR_FLAGS, flags.bits())
    }

    /// The flags that all of the range has.
    pub fn flags(&self) -> Result<SvmFlags> {
        Ok(SvmFlags::from_bits_retain(self.get(ioctl::KFD_IOCTL_SVM_ATTR_SET_FLAGS, 0)?.value))
    }

    /// Makes a fault move 2^`log2_pages` pages.
    pub fn set_granularity(&self, log2_pages: u8) -> Result<()> {
        self.set(ioctl::KFD_IOCTL_SVM_ATTR_GRANULARITY, log2_pages.into())
    }

    /// The base-2 logarithm of the pages that a fault moves.
    pub fn granularity(&self) -> Result<u8> {
        Ok(self.get(ioctl::KFD_IOCTL_SVM_ATTR_GRANULARITY, 0)?.value as u8)
    }
}
