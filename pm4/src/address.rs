//! The addresses of code and scratch, as registers hold them.

use kfd_abi::GpuAddr;

use crate::error::DispatchError;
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
