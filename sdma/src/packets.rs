//! One type for each packet. Flags stay in their generated dwords, so that every bit can be read
//! and set; counts are plain lengths, and addresses are joined.

mod control;
mod driver;
mod other;
mod signal;
mod transfer;

use kfd_abi::packet::Dword;

pub use control::{GcrRequest, Nop};
pub use driver::{CondExe, Indirect, PtePde, SrbmWrite, VmInvalidation};
pub use other::Other;
pub use signal::{Atomic, Fence, PollRegMem, Timestamp, Trap};
pub use transfer::{ConstantFill, CopyLinear, WriteLinear};

use crate::layout::Opcode;

// The numbers that no header of the kernel holds.

/// The GCR request of user queues: `SDMA_SUBOP_USER_GCR` in ROCr's `sdma_registers.h`.
pub(crate) const SUB_OP_USER_GCR: u32 = 1;
/// The `fillsize` of a dword fill, as a power of two: ROCr, `BlitSdma::BuildFillCommand`.
pub(crate) const FILL_SIZE_DWORD: u32 = 2;
/// Clocks between a poll's reads: ROCr, `BlitSdma::BuildPollCommand`.
const POLL_INTERVAL: u32 = 4;
/// Of an indirect buffer: Linux, `sdma_v6_0_ring_emit_ib`.
pub(crate) const IB_ALIGNMENT: u32 = 32;

pub(crate) const fn dwords_of<L>() -> usize {
    size_of::<L>() / 4
}

pub(crate) const OPCODE_BITS: u32 = Opcode::OP.mask() | Opcode::SUB_OP.mask();

/// A packet's first dword: its flags and its opcode.
#[inline]
pub(crate) fn with_opcode<H: From<u32> + Into<u32>>(flags: H, op: u32, sub_op: u32) -> H {
    H::from(
        flags.into() & !OPCODE_BITS
            | op << Opcode::OP.low_bit()
            | sub_op << Opcode::SUB_OP.low_bit(),
    )
}

fn without_opcode<H: Dword>(header: H) -> H {
    H::from(header.into() & !OPCODE_BITS)
}
