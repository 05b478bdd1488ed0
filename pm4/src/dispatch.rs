//! From a kernel descriptor to the packets that run it.
//!
//! A [`Program`] is made once for each kernel, and a [`Geometry`] once for each grid. A dispatch is
//! then written in two parts:
//!
//! - the *setup*, which a launch may share with the one before it in the same submission;
//! - the *launch*, whose length is fixed for each program, so that it can be rewritten in place.
//!
//! Together they write every register that a dispatch reads, except the CU masks, which are the
//! driver's. An [`Acquire`](crate::sequence::Acquire) must come before them.

mod error;
mod geometry;
mod program;
mod user_data;

use kfd_abi::GpuAddr;

pub use error::DispatchError;
pub use geometry::{Geometry, LaunchShape, Limits};
pub use program::Program;
pub use user_data::Bindings;

use crate::registers::PgmHi;

/// Code and scratch addresses are held without their low bits (`kfdtest`, `Dispatch::BuildIb`).
const ADDRESS_SHIFT: u32 = 8;

/// An address as a `_LO` and a `_HI` register hold it.
pub(crate) fn shifted_address(
    what: &'static str,
    address: GpuAddr,
) -> Result<[u32; 2], DispatchError> {
    let (lo, hi) = crate::packets::split(address.get() >> ADDRESS_SHIFT);
    if !address.is_aligned(1 << ADDRESS_SHIFT) || hi > PgmHi::DATA.max() {
        return Err(DispatchError::Address { what, address });
    }
    Ok([lo, hi])
}
