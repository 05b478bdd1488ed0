//! Ranges of addresses. GPUs use the same numbers as the host, so holding a range in the process is
//! what keeps two allocations apart, even when the CPU cannot reach them.

use core::ops::RangeInclusive;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use kfd_abi::GpuAddr;
use kfd_hal::{Backing, Errno, Placement, Protection};

use super::connection::{Connection, PAGE, system};
use super::mapped::Mapped;
use crate::error::{Error, Result, error};

/// Left unmapped on either side, so that an overrun is a fault and not another mapping's ruin.
const GUARD_BYTES: usize = PAGE;
/// Places tried when the system's own choice is out of the GPUs' reach.
const PROBES: u32 = 64;

/// The addresses that every GPU of the process can use. The driver maps others without complaint,
/// and the first access then fails.
pub(crate) struct AddressSpace {
    usable: RangeInclusive<u64>,
    /// Where the search for a low place goes on, in bytes past the middle.
    probed: AtomicU64,
}

impl AddressSpace {
    pub(crate) fn new(usable: RangeInclusive<u64>) -> Self {
        Self { usable, probed: AtomicU64::new(0) }
    }

    fn holds(&self, start: u64, bytes: usize) -> bool {
        let last = start.saturating_add(bytes as u64 - 1);
        self.usable.contains(&start) && self.usable.contains(&last)
    }

    pub(crate) fn check(&self, start: u64, bytes: usize) -> Result<()> {
        if self.holds(start, bytes) {
            return Ok(());
        }
        let (base, limit) = (self.usable.start(), self.usable.end());
        Err(error!(
            Invalid,
            "the {bytes} bytes at {start:#x} are not within the GPUs' addresses, {base:#x} to {limit:#x}"
        ))
    }

    /// A page in the upper half, away from the program and its heap, from which the next call's is
    /// `step` bytes on.
    fn next_probe(&self, step: u64) -> u64 {
        let half = (self.usable.end() / 2).max(1);
        (half + self.probed.fetch_add(step, Relaxed) % half).next_multiple_of(PAGE as u64)
    }
}

pub(crate) struct Reservation {
    pub(super) connection: Connection,
    /// The first byte that may be used.
    pub(crate) start: Mapped,
    mapping: Mapped,
    mapping_bytes: usize,
    is_kept: AtomicBool,
}

impl Reservation {
    /// `bytes`, a multiple of a page, at a multiple of `align` and between guard pages.
    pub(crate) fn anywhere(
        connection: &Connection,
        space: &AddressSpace,
        bytes: usize,
        align: usize,
    ) -> Result<Self> {
        let padded = bytes + (align - PAGE) + 2 * GUARD_BYTES;
        // The system reuses an address at once, and so would hide a stale pointer from a memory tool.
        // Under a sanitizer of the host's, the other places may be refused.
        let unused = connection.tool().map(|_| Self::low(connection, space, padded));
        let is_refused = |error: &Error| matches!(error.errno(), None | Some(Errno::EINVAL));
        let first =
            unused.filter(|it| !it.as_ref().is_err_and(is_refused)).unwrap_or_else(|| {
                Self::map(connection, Placement::Anywhere, padded).map_err(system("mmap", padded))
            })?;
        let mut found = match space.holds(first.start.addr(), padded) {
            true => first,
            false => Self::low(connection, space, padded)?,
        };
        let guarded = found.start.add(GUARD_BYTES);
        found.start = guarded.add(guarded.addr().wrapping_neg() as usize % align);
        Ok(found)
    }

    /// Goes on from the last place. Hosts with more address bits than a GPU need it, as AArch64 may.
    #[cold]
    fn low(connection: &Connection, space: &AddressSpace, bytes: usize) -> Result<Self> {
        for probe in 0..PROBES {
            let at = space.next_probe((bytes as u64).wrapping_shl(probe / 2));
            if space.holds(at, bytes) {
                match Self::map(connection, if_free(at), bytes) {
                    Err(Errno::EEXIST) => {}
                    result => return result.map_err(system("mmap", bytes)),
                }
            }
        }
        let limit = space.usable.end();
        Err(error!(OutOfMemory, "found no {bytes} free bytes below the GPUs' limit of {limit:#x}"))
    }

    /// Exactly these addresses. It has no guard pages, since the caller may want the next ones too.
    pub(super) fn at(
        connection: &Connection,
        space: &AddressSpace,
        bytes: usize,
        at: GpuAddr,
    ) -> Result<Self> {
        if at.is_null() || !at.is_aligned(PAGE as u64) {
            return Err(error!(Invalid, "{at} is not a page-aligned address above zero"));
        }
        space.check(at.get(), bytes)?;
        Self::map(connection, if_free(at.get()), bytes).map_err(|errno| match errno {
            Errno::EEXIST => error!(Invalid, "part of the {bytes} bytes at {at} is already in use"),
            _ => system("mmap", bytes)(errno),
        })
    }

    fn map(connection: &Connection, placement: Placement, bytes: usize) -> Result<Self, Errno> {
        // SAFETY: neither of the placements in this file replaces a mapping.
        let mapping =
            unsafe { connection.os.mmap(placement, bytes, Protection::None, Backing::Anonymous) }?;
        let (mapping, is_kept) = (Mapped::new(mapping), AtomicBool::new(false));
        let connection = connection.clone();
        Ok(Self { connection, start: mapping, mapping, mapping_bytes: bytes, is_kept })
    }

    /// Never gives the addresses back.
    pub(super) fn keep_for_good(&self) {
        self.is_kept.store(true, Relaxed);
    }
}

fn if_free(address: u64) -> Placement {
    Placement::IfFree(ptr::with_exposed_provenance_mut(address as usize))
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !*self.is_kept.get_mut() {
            let (os, start) = (self.connection.os(), self.mapping.get());
            // SAFETY: the range is ours, and whatever was in it is gone.
            self.connection
                .release(&mut || unsafe { os.munmap(start, self.mapping_bytes) }.is_ok());
        }
    }
}
