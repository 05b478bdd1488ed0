//! Memory as GPUs reach it.
//!
//! The host may write any of it at any time, so none of it is ever behind a Rust reference,
//! except to an atomic.

mod huge;
mod page_table;
mod poison;
mod shared;
mod store;
pub(crate) mod user;

pub(crate) use page_table::{Mapping, Memory, PageTable};
pub(crate) use poison::POISON;
pub(crate) use store::{Charge, Domain, Pages, Quota, Store};

use kfd_hal::Errno;

/// The size of a page, on the GPU and on the host.
pub(crate) const PAGE: u64 = 4096;

pub(crate) fn errno(error: rustix::io::Errno) -> Errno {
    Errno::new(error.raw_os_error() as u16)
}
