//! Page tables: four levels of 512 entries, for 48 bits of address.
//!
//! A physical address is what the hubs use: a bus address for system memory, and for VRAM an offset
//! into it, plus the hub's `MC_VM_FB_OFFSET` and the GPU's share of an XGMI hive.

mod entry;
mod memory;
mod tables;

use kfd_abi::{GpuAddr, Target, UnsupportedTarget};

pub use entry::{Attributes, Entry, Format, Level, MemoryType};
pub use memory::{ENTRIES, TableMemory, TablePool};
pub use tables::PageTables;

/// Why an entry or a mapping is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The target is not supported.
    #[error(transparent)]
    Unsupported(#[from] UnsupportedTarget),
    /// An address or a size is not whole pages.
    #[error("{what} {value:#x} is not a multiple of {alignment:#x}")]
    Misaligned {
        /// Which number it is.
        what: &'static str,
        /// The number.
        value: u64,
        /// What it must be a multiple of.
        alignment: u64,
    },
    /// A range does not fit 48 bits.
    #[error("{bytes:#x} bytes at {what} {start:#x} do not fit 48 bits")]
    TooHigh {
        /// Which address it is.
        what: &'static str,
        /// The address.
        start: u64,
        /// The range's size.
        bytes: u64,
    },
    /// The GPU has no such memory type.
    #[error("{target} has no memory type {}", memory_type.get())]
    MemoryType {
        /// The GPU.
        target: Target,
        /// The type.
        memory_type: MemoryType,
    },
    /// The level cannot hold such an entry, or the fragment is too large.
    #[error("no such entry can be made: {0}")]
    BadEntry(&'static str),
    /// Part of the range is in use.
    #[error("{0} is mapped already; unmap it first")]
    Mapped(GpuAddr),
    /// The range covers only part of what the GPU may translate as one.
    #[error(
        "the range cuts through the {bytes:#x} bytes at {start}, which were mapped as one; unmap them whole"
    )]
    Cuts {
        /// Where that page or fragment starts.
        start: GpuAddr,
        /// Its size.
        bytes: u64,
    },
    /// [`TableMemory::allocate`] gave nothing.
    #[error("there is no memory for another page table")]
    OutOfTables,
}

/// `start` and `bytes` are multiples of `alignment`, and the range fits an address.
fn check_range(what: &'static str, start: u64, bytes: u64, alignment: u64) -> Result<(), Error> {
    for (what, value) in [(what, start), ("the size", bytes)] {
        if !value.is_multiple_of(alignment) {
            return Err(Error::Misaligned { what, value, alignment });
        }
    }
    if start.saturating_add(bytes) > 1 << crate::unlisted::ADDRESS_BITS {
        return Err(Error::TooHigh { what, start, bytes });
    }
    Ok(())
}
