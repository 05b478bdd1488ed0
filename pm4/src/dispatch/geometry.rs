//! The shape of a launch, and its limits.

use kfd_abi::{KernelDescriptor, Properties};

use super::DispatchError;
use crate::registers::PgmRsrc2;

/// The most threads in a workgroup on any GPU (LLVM's AMDGPU user guide).
const MAX_BLOCK_THREADS: u32 = 1024;

/// What a GPU and a kernel allow a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The LDS of one workgroup: the node's `lds_size_in_kb`, in bytes.
    pub lds_bytes: u32,
    /// Threads in a workgroup: the kernel's `max_flat_workgroup_size`. Never more than 1,024.
    pub block_threads: u32,
}

impl Limits {
    /// Limits of `lds_bytes` and `block_threads` for each workgroup.
    pub const fn new(lds_bytes: u32, block_threads: u32) -> Self {
        Self { lds_bytes, block_threads }
    }

    /// Lowered to what the registers can express, and to what the GPU can hold.
    pub(super) fn clamped(self, gpu: &Properties, descriptor: &KernelDescriptor) -> Self {
        let lds_units = (self.lds_bytes / gpu.lds_unit_bytes).min(PgmRsrc2::LDS_SIZE.max());
        let threads = self.block_threads.min(MAX_BLOCK_THREADS);
        Self::new(
            lds_units * gpu.lds_unit_bytes,
            threads.min(threads_with_registers(gpu, descriptor)),
        )
    }
}

/// The largest workgroup whose waves all get their vector registers. A larger one would never
/// start. Metadata does not rule that out: it may be absent, or for a sibling with more registers.
fn threads_with_registers(gpu: &Properties, descriptor: &KernelDescriptor) -> u32 {
    let rsrc1 = descriptor.rsrc1();
    // A GFX9 CU and a WGP have four SIMDs, and a later CU has two (LLVM's `getEUsPerCU`).
    let simds = if gpu.wave32 && !rsrc1.gfx10_plus_wgp_mode() { 2 } else { 4 };
    simds
        * gpu.vgprs.waves_per_simd(rsrc1.granulated_workitem_vgpr_count())
        * descriptor.wave_lanes()
}

/// What every supported GPU has: 64 KiB of LDS and 1,024 threads.
impl Default for Limits {
    fn default() -> Self {
        Self::new(64 << 10, MAX_BLOCK_THREADS)
    }
}

/// The shape of a launch, as asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct LaunchShape {
    /// The id of the first workgroup.
    pub start: [u32; 3],
    /// Workgroups from there.
    pub groups: [u32; 3],
    /// Threads in a workgroup.
    pub block: [u32; 3],
    /// Bytes of LDS beyond the kernel's own.
    pub dynamic_lds_bytes: u32,
}

impl LaunchShape {
    /// `groups` workgroups of `block` threads each.
    #[inline]
    pub const fn new(groups: [u32; 3], block: [u32; 3]) -> Self {
        Self { start: [0; 3], groups, block, dynamic_lds_bytes: 0 }
    }

    /// Numbers the workgroups from `start`, to run a part of a larger grid.
    #[inline]
    #[must_use]
    pub const fn with_start(self, start: [u32; 3]) -> Self {
        Self { start, ..self }
    }

    /// Adds `bytes` of LDS to the kernel's own.
    #[inline]
    #[must_use]
    pub const fn with_dynamic_lds(self, bytes: u32) -> Self {
        Self { dynamic_lds_bytes: bytes, ..self }
    }

    /// Threads in a workgroup.
    #[inline(always)]
    pub(super) fn block_threads(&self, max: u32) -> Result<u32, DispatchError> {
        let [x, y, z] = self.block;
        match x.checked_mul(y).and_then(|threads| threads.checked_mul(z)) {
            Some(threads) if threads != 0 && threads <= max => Ok(threads),
            _ => Err(DispatchError::Block { block: self.block, max }),
        }
    }

    /// Where the workgroups end in one dimension. The block must have been checked.
    #[inline(always)]
    pub(super) fn end(&self, dimension: usize) -> Result<u32, DispatchError> {
        let (start, groups, block) =
            (self.start[dimension], self.groups[dimension], self.block[dimension]);
        let end = u64::from(start) + u64::from(groups);
        // Kernels, and the dispatch packet that they may read, count threads in 32 bits.
        if groups == 0 || end * u64::from(block) > u32::MAX.into() {
            let axis = ['x', 'y', 'z'][dimension];
            return Err(DispatchError::Grid { axis, start, groups, max: u32::MAX / block });
        }
        Ok(end as u32)
    }
}

/// A [`LaunchShape`] that one [`Program`](super::Program) has checked, ready to be written with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// `COMPUTE_START_X` to `COMPUTE_NUM_THREAD_Z`.
    pub(super) start_and_block: [[u32; 3]; 2],
    pub(super) end: [u32; 3],
    /// `COMPUTE_PGM_RSRC2.LDS_SIZE`, in place.
    pub(super) lds_field: u32,
    pub(super) lds_bytes: u32,
    pub(super) group_waves: u32,
}

impl Geometry {
    pub(super) const NONE: Self = Self {
        start_and_block: [[0; 3]; 2],
        end: [0; 3],
        lds_field: 0,
        lds_bytes: 0,
        group_waves: 0,
    };

    /// Whether the two give the same setup, with the same program and scratch layout. They may
    /// differ in their number of workgroups and in LDS.
    #[inline]
    pub fn same_setup(&self, other: &Self) -> bool {
        self.start_and_block == other.start_and_block
    }

    /// Waves in a workgroup.
    #[inline]
    pub const fn group_waves(&self) -> u32 {
        self.group_waves
    }

    /// A workgroup's static and dynamic LDS.
    #[inline]
    pub const fn lds_bytes(&self) -> u32 {
        self.lds_bytes
    }
}
