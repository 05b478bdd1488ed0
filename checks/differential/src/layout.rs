//! What `kernels/differential/harness.h` lays down.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Threads in a workgroup.
pub const BLOCK: u32 = 128;
/// Threads in a launch. Each has one [`Input`].
pub const THREADS: usize = 256;
/// Workgroups in the launch of a uniform twin.
pub const UNIFORM_GROUPS: u32 = 32;
/// Values that a thread may put.
pub const SLOTS: usize = 63;
/// Words of output: a row for each slot, and one that all threads share.
pub const WORDS: usize = (SLOTS + 1) * THREADS;

/// One thread's operands, with floats as their bits.
#[derive(Clone, Copy, Debug, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Input {
    pub(crate) abc: [u64; 3],
    pub(crate) pqr: [u64; 3],
    pub(crate) ijk: [u32; 3],
    pub(crate) xyz: [u32; 3],
    pub(crate) h: [u16; 4],
}

/// Whether the kernel runs with one thread in each workgroup.
pub fn is_uniform_twin(kernel: &str) -> bool {
    kernel.ends_with("_uniform")
}
