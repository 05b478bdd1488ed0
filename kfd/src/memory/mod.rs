//! GPU memory, from the driver's objects up to typed buffers.

pub(crate) mod allocation;
pub(crate) mod buffer;
mod foreign;
pub(crate) mod heap;
pub(crate) mod mapped;
pub(crate) mod object;
pub(crate) mod options;
pub(crate) mod reclaim;
pub(crate) mod region;
pub(crate) mod shared;
pub(crate) mod svm;
pub(crate) mod transfer;
