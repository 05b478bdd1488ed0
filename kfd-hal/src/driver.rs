//! `/dev/kfd`, and the ioctls that concern a whole process or GPU.

use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use kfd_abi::ioctl::{self as sys, kfd_process_device_apertures};
use kfd_abi::{GpuAddr, Ioctl};

use crate::{Fd, GpuId, IoctlError, OpenError, Os, RenderNode, ioctl, open};

pub(crate) mod events;
pub(crate) mod memory;
pub(crate) mod queues;
pub(crate) mod svm;

/// The version of the driver's interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// Always 1 so far.
    pub major: u32,
    /// Grows with each addition: 14 brought event ages.
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// Clocks sampled together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClockCounters {
    /// The GPU's counter, which ticks at [`DeviceInfo::counter_hz`](crate::DeviceInfo::counter_hz).
    pub gpu_ticks: u64,
    /// The host's `CLOCK_MONOTONIC_RAW`, in nanoseconds.
    pub raw_ns: u64,
    /// The host's `CLOCK_BOOTTIME`, in nanoseconds.
    pub boot_ns: u64,
}

/// Whether memory is kept coherent with the host by default. GFX9 and later ignore the value,
/// but not [the call](Kfd::set_memory_policy).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryPolicy {
    /// Coherent.
    Coherent,
    /// Not coherent.
    NonCoherent,
}

/// A view of an open `/dev/kfd`, with one method for each ioctl.
///
/// It is as cheap as a reference, and dropping it closes nothing: the driver's state belongs to
/// the process and outlives every descriptor anyway. Each ioctl is repeated after `EINTR`, and
/// for about four seconds after `EAGAIN`.
///
/// Most ioctls give `EINVAL` for an unknown GPU, `ESRCH` or `ENODEV` before
/// [`acquire_vm`](Self::acquire_vm), and `EBADF` in a forked child.
///
/// ```no_run
/// use kfd_hal::{Kfd, Linux};
///
/// println!("KFD {}", Kfd::open(&Linux)?.version()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Kfd<'os> {
    os: &'os dyn Os,
    fd: Fd,
}

impl<'os> Kfd<'os> {
    /// The device node.
    pub const PATH: &'static str = open::KFD_NODE;

    /// Opens the driver. The first open fixes the set of GPUs that this process sees.
    ///
    /// # Errors
    ///
    /// The error says what to do about it.
    pub fn open(os: &'os dyn Os) -> Result<Self, OpenError> {
        Ok(Self { os, fd: open::device(os, Self::PATH)? })
    }

    /// A view of a descriptor that was opened earlier.
    ///
    /// # Safety
    ///
    /// `fd` is a descriptor of `/dev/kfd` in `os`.
    pub const unsafe fn from_fd(os: &'os dyn Os, fd: Fd) -> Self {
        Self { os, fd }
    }

    /// The descriptor, through which doorbells and the MMIO page are mapped.
    pub const fn fd(self) -> Fd {
        self.fd
    }

    /// Closes the descriptor, which frees none of the driver's objects.
    ///
    /// # Safety
    ///
    /// No copy of this view or its descriptor is used afterwards.
    pub unsafe fn close(self) {
        // SAFETY: the caller gives the descriptor up.
        unsafe { self.os.close(self.fd) }
    }

    /// Makes any ioctl, such as one that has no method here, and returns the updated arguments.
    ///
    /// # Safety
    ///
    /// The addresses in `args` are valid for what the request does with them, and its effects
    /// break no memory that is in use.
    #[inline]
    pub unsafe fn ioctl<T: Ioctl>(self, mut args: T) -> Result<T, IoctlError> {
        // SAFETY: the caller vouches for the request.
        unsafe { ioctl::call(self.os, self.fd, &mut args) }?;
        Ok(args)
    }

    /// The interface's version (`GET_VERSION`).
    pub fn version(self) -> Result<Version, IoctlError> {
        // SAFETY: a query that carries no address.
        let args = unsafe { self.ioctl(sys::kfd_ioctl_get_version_args::default()) }?;
        Ok(Version { major: args.major_version, minor: args.minor_version })
    }

    /// Makes the render node's address space this process's own on `gpu` (`ACQUIRE_VM`).
    ///
    /// There is no undoing it. Keep `render` open: buffers are mapped through it.
    ///
    /// # Errors
    ///
    /// `EBUSY` if another descriptor came first, such as ROCm's in the same process.
    pub fn acquire_vm(self, gpu: GpuId, render: RenderNode<'_>) -> Result<(), IoctlError> {
        let drm_fd = render.fd().raw() as u32;
        // SAFETY: it carries no address and frees nothing.
        unsafe { self.ioctl(sys::kfd_ioctl_acquire_vm_args { drm_fd, gpu_id: gpu.0 }) }.map(drop)
    }

    /// Whether this process's GPUs retry page faults (`SET_XNACK_MODE`, as a query).
    ///
    /// # Errors
    ///
    /// `EPERM` if the kernel was built without SVM.
    pub fn xnack(self) -> Result<bool, IoctlError> {
        Ok(self.xnack_mode(-1)? > 0)
    }

    /// Turns the retrying of page faults on or off (`SET_XNACK_MODE`).
    ///
    /// # Errors
    ///
    /// `EBUSY` while a queue exists; `EPERM` if some GPU of the process cannot retry.
    pub fn set_xnack(self, enabled: bool) -> Result<(), IoctlError> {
        self.xnack_mode(enabled.into()).map(drop)
    }

    fn xnack_mode(self, xnack_enabled: i32) -> Result<i32, IoctlError> {
        // SAFETY: it carries no address, and changes nothing while GPU code could run.
        Ok(unsafe { self.ioctl(sys::kfd_ioctl_set_xnack_mode_args { xnack_enabled }) }?
            .xnack_enabled)
    }

    /// Turns the delivery of queue exceptions on or off (`RUNTIME_ENABLE`).
    ///
    /// # Errors
    ///
    /// Turning it on gives `EBUSY` if it is on already, and `EEXIST` if a queue exists.
    pub fn runtime_enable(self, enabled: bool) -> Result<(), IoctlError> {
        let mode_mask = if enabled { sys::KFD_RUNTIME_ENABLE_MODE_ENABLE_MASK } else { 0 };
        let args = sys::kfd_ioctl_runtime_enable_args { mode_mask, ..Default::default() };
        // SAFETY: its one address, `r_debug`, is null and is only ever handed to a debugger.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Installs the code that waves run on a trap, and its data (`SET_TRAP_HANDLER`).
    ///
    /// # Safety
    ///
    /// `code` is a correct handler for `gpu`. It and `data` stay mapped while installed.
    pub unsafe fn set_trap_handler(
        self,
        gpu: GpuId,
        code: GpuAddr,
        data: GpuAddr,
    ) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_set_trap_handler_args {
            tba_addr: code.get(),
            tma_addr: data.get(),
            gpu_id: gpu.0,
            ..Default::default()
        };
        // SAFETY: the caller vouches for both addresses.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Sets the default cache policy, with no alternate aperture (`SET_MEMORY_POLICY`).
    ///
    /// Call it for every GPU, after [`acquire_vm`](Self::acquire_vm) and before the first queue. On
    /// GFX10 nothing else places the LDS and scratch apertures, or allows unaligned accesses. On
    /// GFX9 a later call would overwrite the XNACK mode. AMD's runtime passes `NonCoherent`.
    pub fn set_memory_policy(self, gpu: GpuId, policy: MemoryPolicy) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_set_memory_policy_args {
            gpu_id: gpu.0,
            default_policy: match policy {
                MemoryPolicy::Coherent => sys::KFD_IOC_CACHE_POLICY_COHERENT,
                MemoryPolicy::NonCoherent => sys::KFD_IOC_CACHE_POLICY_NONCOHERENT,
            },
            alternate_policy: sys::KFD_IOC_CACHE_POLICY_COHERENT,
            ..Default::default()
        };
        // SAFETY: the aperture is empty, so it carries no address.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Names the base of scratch memory (`SET_SCRATCH_BACKING_VA`). GFX9 and later do without.
    ///
    /// # Safety
    ///
    /// `base` is 64 KiB aligned, and the GPU may use the memory there as scratch.
    pub unsafe fn set_scratch_backing(self, gpu: GpuId, base: GpuAddr) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_set_scratch_backing_va_args {
            va_addr: base.get() >> 16,
            gpu_id: gpu.0,
            ..Default::default()
        };
        // SAFETY: the caller vouches for the address.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Samples the clocks (`GET_CLOCK_COUNTERS`). An unknown GPU reads 0 and is no error.
    pub fn clock_counters(self, gpu: GpuId) -> Result<ClockCounters, IoctlError> {
        let args = sys::kfd_ioctl_get_clock_counters_args { gpu_id: gpu.0, ..Default::default() };
        // SAFETY: a query that carries no address.
        let args = unsafe { self.ioctl(args) }?;
        Ok(ClockCounters {
            gpu_ticks: args.gpu_clock_counter,
            raw_ns: args.cpu_clock_counter,
            boot_ns: args.system_clock_counter,
        })
    }

    /// The address ranges of each GPU of this process (`GET_PROCESS_APERTURES_NEW`).
    pub fn apertures(self) -> Result<Vec<kfd_process_device_apertures>, IoctlError> {
        // SAFETY: with a count of 0 the driver only answers with the real count.
        let mut args =
            unsafe { self.ioctl(sys::kfd_ioctl_get_process_apertures_new_args::default()) }?;
        let mut list = vec![kfd_process_device_apertures::default(); args.num_of_nodes as usize];
        args.kfd_process_device_apertures_ptr = list.as_mut_ptr().expose_provenance() as u64;
        // SAFETY: `list` has room for `num_of_nodes` entries, and is written only during the call.
        list.truncate(unsafe { self.ioctl(args) }?.num_of_nodes as usize);
        Ok(list)
    }
}
