//! Why a kernel cannot be dispatched.

use kfd_abi::packet::Full;
use kfd_abi::{GpuAddr, Target, UnsupportedTarget};

/// A kernel, its grid or its scratch does not suit the GPU. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DispatchError {
    /// The output buffer is too short.
    #[error(transparent)]
    Full(Full),
    /// Nothing can be encoded for the target.
    #[error(transparent)]
    Target(#[from] UnsupportedTarget),
    /// The descriptor was made for another kind of GPU.
    #[error("the kernel needs {what}, which {target} lacks; rebuild it with -mcpu={target}")]
    #[non_exhaustive]
    Unsupported {
        /// What it asks for.
        what: &'static str,
        /// The GPU.
        target: Target,
    },
    /// The descriptor contradicts itself, or asks for too much.
    #[error("the kernel's descriptor asks for {needed} user SGPRs, but has room for {max}")]
    #[non_exhaustive]
    UserSgprs {
        /// What its properties and preloaded arguments add up to.
        needed: u32,
        /// What it declares, or the hardware's limit.
        max: u32,
    },
    /// The registers cannot hold an address.
    #[error("{what} is at {address}, but must be at a multiple of 256 below 2^48")]
    #[non_exhaustive]
    Address {
        /// What lies there.
        what: &'static str,
        /// The address.
        address: GpuAddr,
    },
    /// A workgroup is empty or too large.
    #[error("a block of {}x{}x{} threads is not from 1 to the {max} that are allowed", block[0], block[1], block[2])]
    #[non_exhaustive]
    Block {
        /// Its size.
        block: [u32; 3],
        /// The limit.
        max: u32,
    },
    /// A grid is empty, or its thread ids pass 32 bits.
    #[error(
        "the grid has {groups} workgroups in {axis} from number {start}, but must have at least 1 and end by {max}"
    )]
    #[non_exhaustive]
    Grid {
        /// The dimension.
        axis: char,
        /// The first workgroup.
        start: u32,
        /// How many there are.
        groups: u32,
        /// Where they must end, with this block.
        max: u32,
    },
    /// A workgroup needs too much LDS.
    #[error("{fixed} bytes of static and {dynamic} of dynamic LDS exceed the GPU's {max}")]
    #[non_exhaustive]
    Lds {
        /// The descriptor's part.
        fixed: u32,
        /// The launch's part.
        dynamic: u32,
        /// The limit.
        max: u32,
    },
    /// A thread needs more scratch than the GPU can give it.
    #[error("a stack of {bytes} bytes a thread exceeds the {max} that this GPU and block allow")]
    #[non_exhaustive]
    StackTooLarge {
        /// What was asked for.
        bytes: u32,
        /// The limit.
        max: u32,
    },
    /// A figure that scratch is sized from is zero.
    #[error(
        "cannot size scratch: the GPU's CUs, engines, XCCs or slots, or a workgroup's waves, are 0"
    )]
    EmptyShape,
    /// The scratch register cannot count a workgroup on every engine.
    #[error("a workgroup of {waves} waves exceeds the {max} scratch slots of a shader engine")]
    #[non_exhaustive]
    TooManyWaves {
        /// Waves in a workgroup.
        waves: u32,
        /// The limit.
        max: u32,
    },
    /// An allocation cannot hold a workgroup on every engine.
    #[error("{bytes} bytes of scratch are too few; the kernel needs at least {min}")]
    #[non_exhaustive]
    ScratchTooSmall {
        /// The allocation's size.
        bytes: u64,
        /// The least that works.
        min: u64,
    },
    /// A scratch layout was made for a smaller kernel or block.
    #[error(
        "the kernel needs {waves} scratch slots of {wave_bytes} bytes on each engine, but the layout has {slots} of {slot_bytes}"
    )]
    #[non_exhaustive]
    ScratchLayout {
        /// Waves in a workgroup.
        waves: u32,
        /// The least that a wave needs.
        wave_bytes: u32,
        /// The layout's slots on each engine.
        slots: u32,
        /// Their size.
        slot_bytes: u32,
    },
    /// The bindings have too many or too few preloaded arguments.
    #[error("the kernel preloads {needed} dwords of its arguments, but {given} were given")]
    #[non_exhaustive]
    Preload {
        /// The descriptor's count.
        needed: usize,
        /// The bindings' count.
        given: usize,
    },
}

// By hand, as the derived one is not inlined, and so hides from a launch that it has failed.
impl From<Full> for DispatchError {
    #[inline]
    fn from(full: Full) -> Self {
        Self::Full(full)
    }
}
