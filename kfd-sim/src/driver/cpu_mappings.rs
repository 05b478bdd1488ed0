//! `mmap` and `munmap`.

use std::ops::Range;
use std::ptr::{NonNull, with_exposed_provenance_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use kfd_abi::mmap::*;
use kfd_hal::{Advice, Backing, Errno, Linux, Os, Placement, Protection};
use rangemap::RangeMap;

use super::buffers::Allocation;
use super::files::FileId;
use super::machine::Machine;
use super::{File, Outcome, device_by_id, is_inherited, refuse, require, svm};
use crate::Driver;
use crate::memory::{Domain, PAGE, Pages};
use crate::sync::lock;

/// What a descriptor shows at some offset.
#[derive(Clone, Debug)]
struct Shown {
    pages: Arc<Pages>,
    /// A mapping keeps a buffer's memory allocated, even after the buffer is freed.
    _allocation: Option<Arc<Allocation>>,
}

#[derive(Clone, Debug)]
struct CpuMapping {
    /// Keeps neighbours from merging.
    serial: u64,
    device_memory: Option<Shown>,
}

impl PartialEq for CpuMapping {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl Eq for CpuMapping {}

/// Everything that was mapped through the machine.
#[derive(Debug, Default)]
pub(crate) struct CpuMappings {
    ranges: Mutex<RangeMap<u64, CpuMapping>>,
    serial: AtomicU64,
}

impl CpuMappings {
    pub(crate) fn count(&self) -> usize {
        lock(&self.ranges).len()
    }

    /// Whether any of `range` shows a buffer object, doorbells or registers.
    pub(crate) fn shows_device_memory(&self, range: &Range<u64>) -> bool {
        lock(&self.ranges).overlapping(range).any(|(_, mapping)| mapping.device_memory.is_some())
    }

    pub(crate) fn unmap_all(&self) {
        for (range, _) in std::mem::take(&mut *lock(&self.ranges)) {
            let (start, len) = (range.start as usize, (range.end - range.start) as usize);
            // SAFETY: the machine made the mapping, and its owners are gone with the machine.
            let _ = unsafe { rustix::mm::munmap(with_exposed_provenance_mut(start), len) };
        }
    }
}

fn page_range(address: NonNull<u8>, len: usize) -> Range<u64> {
    let start = address.as_ptr().expose_provenance() as u64;
    start..start.saturating_add((len as u64).div_ceil(PAGE).saturating_mul(PAGE))
}

/// `kfd_mmap`.
fn kfd_pages(machine: &Machine, offset: u64, len: u64) -> Outcome<Arc<Pages>> {
    let gpu_id = ((offset & KFD_MMAP_GPU_ID_MASK) >> KFD_MMAP_GPU_ID_SHIFT) as u32;
    let device =
        || device_by_id(machine, gpu_id).or_else(|refusal| refuse(Errno::ENODEV, refusal.why));
    let pages = match offset & KFD_MMAP_TYPE_MASK {
        KFD_MMAP_TYPE_DOORBELL => &device()?.doorbells,
        KFD_MMAP_TYPE_MMIO => &device()?.hdp.registers,
        KFD_MMAP_TYPE_EVENTS if machine.options().driver < Driver::Latest => {
            return machine.host.events.map_page(len);
        }
        _ => {
            return refuse(Errno::EINVAL, format!("the driver maps nothing at offset {offset:#x}"));
        }
    };
    require!(
        len == pages.len,
        EINVAL,
        "offset {offset:#x} maps exactly {} bytes, not {len}",
        pages.len
    );
    Ok(pages.clone())
}

fn shown(
    machine: &Machine,
    id: FileId,
    file: File,
    offset: u64,
    len: u64,
) -> Outcome<(Shown, u64)> {
    require!(
        offset.is_multiple_of(PAGE),
        EINVAL,
        "offset {offset:#x} is not a multiple of the page size"
    );
    let (allocation, skipped) = match file {
        File::Kfd => {
            return Ok((Shown { pages: kfd_pages(machine, offset, len)?, _allocation: None }, 0));
        }
        File::Render(_) => (lock(&machine.process).mappable(machine, id, offset)?, 0),
        File::DmaBuf(allocation) => (allocation, offset),
        File::Text | File::Hidden => return refuse(Errno::ENODEV, "a sysfs file cannot be mapped"),
    };
    let Some(pages) = allocation.memory.pages().cloned() else {
        return refuse(Errno::EPERM, "a user pointer cannot be mapped again");
    };
    let fits = skipped.checked_add(len).is_some_and(|end| end <= pages.len);
    require!(fits, EINVAL, "{len} bytes asked for, but the buffer has {}", pages.len);
    Ok((Shown { pages, _allocation: Some(allocation) }, skipped))
}

/// # Safety
///
/// As [`Os::mmap`].
pub(crate) unsafe fn mmap(
    machine: &Machine,
    placement: Placement,
    len: usize,
    protection: Protection,
    mut backing: Backing,
) -> Result<NonNull<u8>, Errno> {
    let rounded = (len as u64).checked_next_multiple_of(PAGE).ok_or(Errno::ENOMEM)?;
    let mut device_memory = None;
    if let Backing::Shared { fd, offset } = backing {
        match machine.files.find(fd.raw()) {
            Some((id, file)) => {
                let found = shown(machine, id, file, offset, rounded);
                let (shown, skipped) = found.map_err(|refusal| refusal.report(machine, "mmap"))?;
                machine.reports.trace(format_args!("mmap {len:#x} bytes of offset {offset:#x}"));
                backing = Backing::Shared {
                    fd: machine.store.fd(),
                    offset: shown.pages.offset + skipped,
                };
                shown.pages.show_to_host();
                device_memory = Some(shown);
            }
            None if is_inherited(fd.raw()) => return Err(Errno::EBADF),
            None => {}
        }
    }
    let mappings = &machine.host.cpu_mappings;
    // Held across the call, or another thread's `munmap` of the same addresses could be recorded late.
    let mut ranges = lock(&mappings.ranges);
    // SAFETY: the caller owns whatever this replaces.
    let address = unsafe { Linux.mmap(placement, len, protection, backing) }?;
    if let Some(Shown { pages, .. }) = &device_memory {
        pages.flushes_when_cpu_mapped.get_or_init(|| match pages.domain {
            Domain::Vram(gpu) => machine.gpus.devices[gpu].hdp.flushes(),
            _ => 0,
        });
        if let Domain::Io(_) = pages.domain {
            // SAFETY: the mapping is new. It can only fail on a host that has no `fork` to guard.
            let _ = unsafe { Linux.madvise(address, len, Advice::DontFork) };
        }
    }
    let serial = mappings.serial.fetch_add(1, Relaxed);
    ranges.insert(page_range(address, len), CpuMapping { serial, device_memory });
    let lost_queue_buffer = svm::forget(machine, page_range(address, len));
    drop(ranges);
    svm::evict_if(machine, lost_queue_buffer);
    Ok(address)
}

/// # Safety
///
/// As [`Os::munmap`].
pub(crate) unsafe fn munmap(
    machine: &Machine,
    address: NonNull<u8>,
    len: usize,
) -> Result<(), Errno> {
    let mut outcome = Err(Errno::EINVAL);
    unmapping(machine, page_range(address, len), || {
        // SAFETY: the caller owns the range.
        outcome = unsafe { Linux.munmap(address, len) };
        outcome.is_ok()
    });
    outcome
}

/// Forgets what `pages` showed, if `call` says that it has taken that away.
pub(crate) fn unmapping(machine: &Machine, pages: Range<u64>, call: impl FnOnce() -> bool) {
    let mut ranges = lock(&machine.host.cpu_mappings.ranges);
    if call() {
        ranges.remove(pages.clone());
        let lost_queue_buffer = svm::forget(machine, pages);
        drop(ranges);
        svm::evict_if(machine, lost_queue_buffer);
    }
}
