//! A GPU's DRM render node.

use alloc::format;
use alloc::string::String;
use core::ptr;

use kfd_abi::drm::{self, drm_amdgpu_info, drm_amdgpu_info_device};

use crate::{Fd, IoctlError, OpenError, Os, ioctl, open};

/// What the graphics driver knows of a GPU, beyond its topology.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The driver's whole answer. An older driver leaves later fields zero.
    pub raw: drm_amdgpu_info_device,
}

impl DeviceInfo {
    /// Ticks in a second of the counter behind GPU timestamps.
    pub fn counter_hz(&self) -> u64 {
        u64::from(self.raw.gpu_counter_freq) * 1000
    }

    /// Whether the GPU shares the host's memory.
    pub fn is_apu(&self) -> bool {
        self.raw.ids_flags & drm::AMDGPU_IDS_FLAGS_FUSION != 0
    }
}

/// A view of an open `/dev/dri/renderD*`. Dropping it closes nothing.
#[derive(Clone, Copy, Debug)]
pub struct RenderNode<'os> {
    os: &'os dyn Os,
    fd: Fd,
}

impl<'os> RenderNode<'os> {
    /// The device node with this minor number.
    pub fn path(minor: u32) -> String {
        format!("/dev/dri/renderD{minor}")
    }

    /// Opens the node with a GPU's [`drm_render_minor`](crate::NodeProperties::drm_render_minor).
    ///
    /// # Errors
    ///
    /// The error says what to do about it.
    pub fn open(os: &'os dyn Os, minor: u32) -> Result<Self, OpenError> {
        Ok(Self { os, fd: open::device(os, &Self::path(minor))? })
    }

    /// A view of a descriptor that was opened earlier.
    ///
    /// # Safety
    ///
    /// `fd` is a descriptor of an AMD GPU's render node in `os`.
    pub const unsafe fn from_fd(os: &'os dyn Os, fd: Fd) -> Self {
        Self { os, fd }
    }

    /// The descriptor, through which VRAM and GTT are mapped.
    pub const fn fd(self) -> Fd {
        self.fd
    }

    /// Closes the descriptor. Once it was acquired, no other can take its place in this process.
    ///
    /// # Safety
    ///
    /// No copy of this view or its descriptor is used afterwards.
    pub unsafe fn close(self) {
        // SAFETY: the caller gives the descriptor up.
        unsafe { self.os.close(self.fd) }
    }

    /// Describes the GPU (`DRM_IOCTL_AMDGPU_INFO` with `AMDGPU_INFO_DEV_INFO`).
    ///
    /// # Safety
    ///
    /// The node is an AMD GPU's: other drivers give this request number other meanings.
    pub unsafe fn device_info(self) -> Result<DeviceInfo, IoctlError> {
        let mut raw = drm_amdgpu_info_device::default();
        let mut args = drm_amdgpu_info {
            return_pointer: ptr::from_mut(&mut raw).expose_provenance() as u64,
            return_size: size_of_val(&raw) as u32,
            query: drm::AMDGPU_INFO_DEV_INFO,
            ..Default::default()
        };
        // SAFETY: amdgpu writes at most `return_size` bytes of plain integers, during the call.
        unsafe { ioctl::call(self.os, self.fd, &mut args) }?;
        Ok(DeviceInfo { raw })
    }
}
