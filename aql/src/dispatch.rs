//! The packet that launches a kernel.

use kfd_abi::__private::ToLayout;
use kfd_abi::packet::{Describe, EncodeError, Field, Fields};
use kfd_abi::{GpuAddr, KernelDescriptor, Target};

use crate::Header;
use crate::layout::*;
use crate::signal::{check_signal, handle};

const DIMENSIONS: Field = Field::new(
    "dimensions",
    HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS as u8,
    HSA_KERNEL_DISPATCH_PACKET_SETUP_WIDTH_DIMENSIONS as u8,
    &[],
);

/// KERNEL_DISPATCH: runs a kernel over a grid, on all the XCCs of the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Dispatch {
    /// Its order and its fences.
    pub header: Header,
    /// How many axes the grid has: 1 to 3. The others have a size of 1.
    pub dimensions: u8,
    /// Threads of a workgroup.
    pub block: [u16; 3],
    /// Threads, not workgroups, of the grid. The last workgroup of an axis may be partial.
    pub threads: [u32; 3],
    /// Bytes of scratch for each thread, with the kernel's fixed part.
    pub private_bytes: u32,
    /// Bytes of LDS for each workgroup, with the kernel's fixed part.
    pub lds_bytes: u32,
    /// The kernel's descriptor.
    pub descriptor: GpuAddr,
    /// The arguments.
    pub kernarg: GpuAddr,
    /// An `amd_signal_t` that is lowered by 1 at the end, or null.
    pub completion: GpuAddr,
}

impl Dispatch {
    /// The most threads in a workgroup on any GPU (LLVM's `getMaxFlatWorkGroupSize`).
    pub const MAX_BLOCK_THREADS: u32 = 1024;

    /// The least alignment of arguments (`HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT`).
    pub const KERNARG_ALIGNMENT: u32 = 16;

    pub(crate) const DESCRIPTOR_ALIGNMENT: u32 = size_of::<KernelDescriptor>() as u32;

    /// A grid of three dimensions, with no scratch, LDS or signal.
    #[inline]
    pub const fn new(
        header: Header,
        descriptor: GpuAddr,
        kernarg: GpuAddr,
        threads: [u32; 3],
        block: [u16; 3],
    ) -> Self {
        Self {
            header,
            dimensions: 3,
            block,
            threads,
            private_bytes: 0,
            lds_bytes: 0,
            descriptor,
            kernarg,
            completion: GpuAddr::NULL,
        }
    }

    pub(crate) fn parse(c: hsa_kernel_dispatch_packet_t) -> Self {
        Self {
            header: Header::from_bits(c.header),
            dimensions: DIMENSIONS.get(c.setup.into()) as u8,
            block: [c.workgroup_size_x, c.workgroup_size_y, c.workgroup_size_z],
            threads: [c.grid_size_x, c.grid_size_y, c.grid_size_z],
            private_bytes: c.private_segment_size,
            lds_bytes: c.group_segment_size,
            descriptor: GpuAddr::new(c.kernel_object),
            kernarg: GpuAddr::new(c.kernarg_address),
            completion: GpuAddr::new(c.completion_signal.handle),
        }
    }

    /// The packet, without the checks of [`layout`](ToLayout::layout), for a caller whose own have
    /// covered them.
    #[inline]
    pub fn unchecked(&self) -> hsa_kernel_dispatch_packet_t {
        hsa_kernel_dispatch_packet_t {
            header: self.header.bits(HSA_PACKET_TYPE_KERNEL_DISPATCH),
            setup: u16::from(self.dimensions) << DIMENSIONS.low_bit(),
            workgroup_size_x: self.block[0],
            workgroup_size_y: self.block[1],
            workgroup_size_z: self.block[2],
            grid_size_x: self.threads[0],
            grid_size_y: self.threads[1],
            grid_size_z: self.threads[2],
            private_segment_size: self.private_bytes,
            group_segment_size: self.lds_bytes,
            kernel_object: self.descriptor.get(),
            kernarg_address: self.kernarg.get(),
            completion_signal: handle(self.completion),
            ..Default::default()
        }
    }
}

impl ToLayout for Dispatch {
    type Layout = hsa_kernel_dispatch_packet_t;

    #[inline]
    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        self.header.check()?;
        let used = EncodeError::within("a grid's dimensions", self.dimensions.into(), 1, 3)?;
        for axis in 0..3 {
            let (block, threads) = (self.block[axis].into(), self.threads[axis].into());
            if axis < used as usize {
                EncodeError::within("a grid's threads on an axis", threads, 1, u32::MAX)?;
            } else {
                EncodeError::within("a grid's size on an unused axis", threads, 1, 1)?;
                EncodeError::within("a workgroup's size on an unused axis", block, 1, 1)?;
            }
        }
        let block = self.block.iter().map(|&size| u64::from(size)).product();
        EncodeError::within("a workgroup's threads", block, 1, Self::MAX_BLOCK_THREADS)?;
        let descriptor = self.descriptor.get();
        EncodeError::aligned("a kernel's descriptor", descriptor, Self::DESCRIPTOR_ALIGNMENT)?;
        EncodeError::aligned("a kernel's arguments", self.kernarg.get(), Self::KERNARG_ALIGNMENT)?;
        check_signal(self.completion)?;
        Ok(self.unchecked())
    }
}

impl Describe for Dispatch {
    fn name(&self) -> &'static str {
        "KERNEL_DISPATCH"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        self.header.describe(fields);
        fields.count(DIMENSIONS.name(), self.dimensions);
        let block = ["workgroup_size_x", "workgroup_size_y", "workgroup_size_z"];
        for (name, size) in block.into_iter().zip(self.block) {
            fields.count(name, size);
        }
        for (name, size) in
            ["grid_size_x", "grid_size_y", "grid_size_z"].into_iter().zip(self.threads)
        {
            fields.count(name, size);
        }
        fields
            .count("private_segment_size", self.private_bytes)
            .count("group_segment_size", self.lds_bytes)
            .address("kernel_object", self.descriptor)
            .address("kernarg_address", self.kernarg)
            .address("completion_signal", self.completion);
    }
}
