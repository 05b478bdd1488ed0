//! The user SGPRs: the values that a kernel finds in its first scalar registers.

use kfd_abi::descriptor::CodeProperties;
use kfd_abi::properties::ScratchBase;
use kfd_abi::{GpuAddr, KernelDescriptor, Target};

use super::DispatchError;
use crate::packets::split;
use crate::registers::{self, BufferWord1};
use crate::scratch::{ScratchLayout, scratch_format};

pub(super) const MAX_USER_SGPRS: u32 =
    registers::COMPUTE_USER_DATA_15 - registers::COMPUTE_USER_DATA_0 + 1;

/// The values that differ from launch to launch. A kernel gets only those that it asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bindings<'a> {
    /// The arguments.
    pub kernarg: GpuAddr,
    /// A 64-byte AQL dispatch packet, which the caller fills in.
    pub dispatch_packet: GpuAddr,
    /// An `amd_queue_t`.
    pub queue: GpuAddr,
    /// A number for the dispatch.
    pub dispatch_id: u64,
    /// The layout that the setup was written with.
    pub scratch: &'a ScratchLayout,
    /// Bytes of scratch for each thread. The descriptor's fixed size is used if that is more.
    pub private_bytes: u32,
    /// The dwords of the arguments that [`Program::preload`](super::Program::preload) names.
    pub preload: &'a [u32],
}

impl Bindings<'_> {
    /// Arguments at `kernarg`, and nothing else.
    #[inline]
    pub const fn new(kernarg: GpuAddr) -> Self {
        Self {
            kernarg,
            dispatch_packet: GpuAddr::NULL,
            queue: GpuAddr::NULL,
            dispatch_id: 0,
            scratch: &ScratchLayout::NONE,
            private_bytes: 0,
            preload: &[],
        }
    }
}

/// Which user SGPRs a kernel has. Their order is that of LLVM's AMDGPU user guide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct UserData {
    pub(super) wanted: CodeProperties,
    pub(super) count: usize,
    pub(super) preload_dwords: usize,
    pub(super) fixed_private_bytes: u32,
    /// The last dword of the scratch buffer's descriptor.
    scratch_format: u32,
}

impl UserData {
    pub(super) fn new(
        target: Target,
        descriptor: &KernelDescriptor,
    ) -> Result<Self, DispatchError> {
        let (gpu, wanted) = (target.properties()?, descriptor.properties());
        if wanted.enable_sgpr_private_segment_buffer() && gpu.scratch.base != ScratchBase::UserSgprs
        {
            return Err(DispatchError::Unsupported { what: "a scratch buffer descriptor", target });
        }
        let sizes = [
            (wanted.enable_sgpr_private_segment_buffer(), 4),
            (wanted.enable_sgpr_dispatch_ptr(), 2),
            (wanted.enable_sgpr_queue_ptr(), 2),
            (wanted.enable_sgpr_kernarg_segment_ptr(), 2),
            (wanted.enable_sgpr_dispatch_id(), 2),
            (wanted.enable_sgpr_flat_scratch_init(), 2),
            (wanted.enable_sgpr_private_segment_size(), 1),
        ];
        let preload_dwords = descriptor.preload().length();
        let needed =
            preload_dwords + sizes.iter().map(|&(on, size)| u32::from(on) * size).sum::<u32>();
        // The declared count may be larger: LLVM pads it on some GPUs.
        let declared = descriptor.rsrc2().gfx6_gfx120_user_sgpr_count();
        for (needed, max) in [(needed.max(declared), MAX_USER_SGPRS), (needed, declared)] {
            if needed > max {
                return Err(DispatchError::UserSgprs { needed, max });
            }
        }
        Ok(Self {
            wanted,
            count: needed as usize,
            preload_dwords: preload_dwords as usize,
            fixed_private_bytes: descriptor.private_segment_fixed_size,
            scratch_format: scratch_format(gpu, descriptor.wave_lanes()),
        })
    }

    /// Whether the arguments' address is all that the kernel wants.
    pub(super) const fn is_kernarg_only(&self) -> bool {
        self.count == 2 && self.wanted.enable_sgpr_kernarg_segment_ptr()
    }

    /// The first register of the arguments' address, if the kernel wants that.
    pub(super) fn kernarg_sgpr(&self) -> Option<usize> {
        let wanted = self.wanted;
        wanted.enable_sgpr_kernarg_segment_ptr().then(|| {
            4 * usize::from(wanted.enable_sgpr_private_segment_buffer())
                + 2 * usize::from(wanted.enable_sgpr_dispatch_ptr())
                + 2 * usize::from(wanted.enable_sgpr_queue_ptr())
        })
    }

    /// The first register of the flat scratch's address, if the kernel wants that.
    pub(super) fn flat_scratch_sgpr(&self) -> Option<usize> {
        let after =
            self.preload_dwords + usize::from(self.wanted.enable_sgpr_private_segment_size());
        self.wanted.enable_sgpr_flat_scratch_init().then(|| self.count - after - 2)
    }

    /// The scratch buffer's descriptor, which takes the first registers.
    #[inline(always)]
    pub(super) fn scratch_buffer(&self, scratch: &ScratchLayout) -> [u32; 4] {
        // The layout's base is below 2^48, so its high dword is within `base_address_hi`.
        let word1 =
            scratch.base.hi() | const { BufferWord1::new().with_swizzle_enable(true).into_bits() };
        [scratch.base.lo(), word1, scratch.bytes, self.scratch_format]
    }

    /// Fills exactly `count` registers. The caller has checked the length of `bindings.preload`.
    pub(super) fn fill(&self, mut sgprs: &mut [u32], bindings: &Bindings<'_>) {
        #[inline]
        fn push<const N: usize>(sgprs: &mut &mut [u32], values: [u32; N]) {
            if let Some((next, rest)) = core::mem::take(sgprs).split_first_chunk_mut() {
                (*next, *sgprs) = (values, rest);
            }
        }
        let pair = |value: u64| <[u32; 2]>::from(split(value));
        let (wanted, scratch) = (self.wanted, bindings.scratch);
        if wanted.enable_sgpr_private_segment_buffer() {
            push(&mut sgprs, self.scratch_buffer(scratch));
        }
        if wanted.enable_sgpr_dispatch_ptr() {
            push(&mut sgprs, pair(bindings.dispatch_packet.get()));
        }
        if wanted.enable_sgpr_queue_ptr() {
            push(&mut sgprs, pair(bindings.queue.get()));
        }
        if wanted.enable_sgpr_kernarg_segment_ptr() {
            push(&mut sgprs, pair(bindings.kernarg.get()));
        }
        if wanted.enable_sgpr_dispatch_id() {
            push(&mut sgprs, pair(bindings.dispatch_id));
        }
        if wanted.enable_sgpr_flat_scratch_init() {
            push(&mut sgprs, pair(scratch.base.get()));
        }
        if wanted.enable_sgpr_private_segment_size() {
            let size = bindings.private_bytes.max(self.fixed_private_bytes);
            push(&mut sgprs, [size.saturating_add(3) & !3]);
        }
        if !sgprs.is_empty() {
            sgprs.iter_mut().zip(bindings.preload).for_each(|(sgpr, value)| *sgpr = *value);
        }
    }
}
