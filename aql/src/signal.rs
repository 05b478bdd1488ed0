//! How packets and queues name a signal.

use kfd_abi::GpuAddr;
use kfd_abi::packet::EncodeError;

use crate::layout::{amd_signal_t, hsa_signal_t};

pub(crate) const SIGNAL_ALIGNMENT: u32 = align_of::<amd_signal_t>() as u32;

#[inline]
pub(crate) const fn handle(signal: GpuAddr) -> hsa_signal_t {
    hsa_signal_t { handle: signal.get() }
}

#[inline]
pub(crate) fn check_signal(signal: GpuAddr) -> Result<(), EncodeError> {
    EncodeError::aligned("a signal's address", signal.get(), SIGNAL_ALIGNMENT).map(drop)
}
