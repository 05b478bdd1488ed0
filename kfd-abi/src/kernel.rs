//! Typed views of a kernel descriptor.

use crate::GpuAddr;
use crate::descriptor::{CodeProperties, KernargPreload, KernelDescriptor, Rsrc1, Rsrc2, Rsrc3};

impl KernelDescriptor {
    /// The descriptor in these bytes of a code object.
    ///
    /// ```
    /// # use kfd_abi::KernelDescriptor;
    /// let mut bytes = [0; 64];
    /// bytes[56..58].copy_from_slice(&0x0408_u16.to_le_bytes());
    /// let descriptor = KernelDescriptor::from_bytes(bytes);
    /// assert!(descriptor.properties().enable_sgpr_kernarg_segment_ptr());
    /// assert_eq!(descriptor.wave_lanes(), 32);
    /// ```
    #[inline]
    pub const fn from_bytes(bytes: [u8; 64]) -> Self {
        zerocopy::transmute!(bytes)
    }

    /// Register counts and floating-point modes.
    #[inline]
    pub const fn rsrc1(&self) -> Rsrc1 {
        Rsrc1::from_bits(self.compute_pgm_rsrc1)
    }

    /// The registers that the hardware fills in, and enabled exceptions.
    #[inline]
    pub const fn rsrc2(&self) -> Rsrc2 {
        Rsrc2::from_bits(self.compute_pgm_rsrc2)
    }

    /// Settings of gfx90a and later, whose meaning depends on the generation.
    #[inline]
    pub const fn rsrc3(&self) -> Rsrc3 {
        Rsrc3::from_bits(self.compute_pgm_rsrc3)
    }

    /// The user SGPRs that the kernel wants, its wave size, and whether its stack is dynamic.
    #[inline]
    pub const fn properties(&self) -> CodeProperties {
        CodeProperties::from_bits(self.kernel_code_properties)
    }

    /// Which dwords of the arguments the kernel can take in SGPRs.
    #[inline]
    pub const fn preload(&self) -> KernargPreload {
        KernargPreload::from_bits(self.kernarg_preload)
    }

    /// Lanes in each of the kernel's waves: 32 or 64.
    #[inline]
    pub const fn wave_lanes(&self) -> u32 {
        if self.properties().enable_wavefront_size32() { 32 } else { 64 }
    }

    /// The kernel's first instruction, if the descriptor lies at `address`; `None` on overflow.
    #[inline]
    pub const fn entry(&self, address: GpuAddr) -> Option<GpuAddr> {
        address.checked_add_signed(self.kernel_code_entry_byte_offset)
    }
}
