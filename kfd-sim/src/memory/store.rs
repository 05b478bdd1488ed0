//! Physical memory: one sparse, nameless file, of which every buffer is a range.
//!
//! Offsets are never reused, so an offset also tells one buffer's bytes from any other's.

use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use kfd_hal::{Errno, Fd};
use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::mm::Advice;

use super::huge::{self, MIN_STREAMED_BYTES, Stream};
use super::poison::{self, MAX_EAGER_BYTES, Untouched};
use super::{errno, shared};
use crate::sync::lock;

/// The allowance of a kind of memory.
#[derive(Debug)]
pub(crate) struct Quota {
    total: u64,
    /// Less than `total` when other processes hold some.
    limit: AtomicU64,
    used: AtomicU64,
}

impl Quota {
    pub(crate) fn new(total: u64) -> Arc<Self> {
        Arc::new(Self { total, limit: total.into(), used: 0.into() })
    }

    pub(crate) fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub(crate) fn free(&self) -> u64 {
        self.limit.load(Relaxed).saturating_sub(self.used())
    }

    pub(crate) fn leave(&self, free: u64) {
        self.limit.store(self.used().saturating_add(free).min(self.total), Relaxed);
    }

    pub(crate) fn charge(self: &Arc<Self>, bytes: u64) -> Option<Charge> {
        let fits =
            |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.limit.load(Relaxed));
        self.used.fetch_update(Relaxed, Relaxed, fits).ok()?;
        Some(Charge { quota: self.clone(), bytes })
    }
}

/// A part of a [`Quota`], given back on drop.
#[derive(Debug)]
pub(crate) struct Charge {
    quota: Arc<Quota>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.quota.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// Where pages are, with the index of the GPU that has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    System,
    Vram(usize),
    /// Doorbells or registers.
    Io(usize),
}

#[derive(Debug)]
pub(crate) struct Store {
    file: OwnedFd,
    len: Mutex<u64>,
}

impl Store {
    pub(crate) fn new() -> Result<Arc<Self>, Errno> {
        let file = rustix::fs::memfd_create("gpu-memory", MemfdFlags::CLOEXEC).map_err(errno)?;
        Ok(Arc::new(Self { file, len: Mutex::new(0) }))
    }

    pub(crate) fn fd(&self) -> Fd {
        // SAFETY: the file is open for as long as the machine, which alone uses the result.
        unsafe { Fd::from_raw(self.file.as_raw_fd()) }
    }

    /// Sets aside `len` bytes of offsets.
    pub(crate) fn reserve(&self, len: u64) -> Result<u64, Errno> {
        let mut end = lock(&self.len);
        let start = *end;
        let new_end = start.checked_add(len).ok_or(Errno::ENOMEM)?;
        // Growing past this limit would raise SIGXFSZ.
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        if limit.is_some_and(|limit| new_end > limit) {
            return Err(Errno::EFBIG);
        }
        rustix::fs::ftruncate(&self.file, new_end).map_err(errno)?;
        *end = new_end;
        Ok(start)
    }

    /// Allocates `len` zeroed bytes, a multiple of the page size.
    pub(crate) fn allocate(
        self: &Arc<Self>,
        len: u64,
        domain: Domain,
    ) -> Result<Arc<Pages>, Errno> {
        let offset = self.reserve(len)?;
        let size = len as usize;
        let window = huge::map(&self.file, offset, size).map_err(errno)?;
        // SAFETY: a forked child never uses the parent's machine. If this fails it only wastes space.
        let _ = unsafe { rustix::mm::madvise(window, size, Advice::LinuxDontFork) };
        Ok(Arc::new(Pages {
            store: self.clone(),
            offset,
            len,
            domain,
            window: NonNull::new(window.cast()).ok_or(Errno::ENOMEM)?,
            flushes_when_cpu_mapped: OnceLock::new(),
            was_flushed: AtomicBool::new(false),
            may_be_read_back: AtomicBool::new(false),
            gpu_has_written: AtomicBool::new(false),
            is_event_page: AtomicBool::new(false),
            outside_writes: AtomicU64::new(0),
            untouched: OnceLock::new(),
            stream: Stream::default(),
        }))
    }
}

/// The memory of one buffer object.
#[derive(Debug)]
pub(crate) struct Pages {
    store: Arc<Store>,
    pub(crate) offset: u64,
    pub(crate) len: u64,
    pub(crate) domain: Domain,
    /// The model's own mapping, which the client cannot take away.
    window: NonNull<u8>,
    /// Set once the client maps the pages: for VRAM, to its GPU's count of HDP flushes.
    pub(crate) flushes_when_cpu_mapped: OnceLock<u64>,
    /// A flush is known to have followed that.
    pub(crate) was_flushed: AtomicBool,
    /// They hold an AQL dispatch's arguments or code, so the host may flush them by a load.
    pub(crate) may_be_read_back: AtomicBool,
    pub(crate) gpu_has_written: AtomicBool,
    /// They hold the events' slots, which waves write at will and the driver resets.
    pub(crate) is_event_page: AtomicBool,
    /// Changes before and after a write by SDMA or a peer, which tells those from the CPU's.
    pub(crate) outside_writes: AtomicU64,
    untouched: OnceLock<Untouched>,
    stream: Stream,
}

// SAFETY: the window is shared memory that is only accessed as such, from any thread.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// Where a run is for as long as `self` lasts. It may still be waiting for its poison.
    #[inline]
    pub(crate) fn pointer(&self, offset: u64, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len as u64 <= self.len - offset, "access outside a buffer");
        self.window.as_ptr().wrapping_add(offset as usize)
    }

    #[inline]
    fn store(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: `pointer` checks that the run is within the window.
        unsafe { shared::write(self.pointer(offset, bytes.len()), bytes) }
    }

    #[inline]
    fn touch(&self, offset: u64, len: u64, overwrites: bool) {
        if let Some(untouched) = self.untouched.get() {
            untouched.touch(offset..offset + len, overwrites, |at, bytes| self.store(at, bytes));
        }
    }

    /// Bytes around `offset` that are not waiting for their poison.
    pub(crate) fn touched_around(&self, offset: u64) -> Range<u64> {
        self.untouched.get().map_or(0..self.len, |untouched| untouched.touched_around(offset))
    }

    /// Writes bytes that [`Self::touched_around`] has given.
    #[inline]
    pub(crate) fn write_touched(&self, offset: u64, bytes: &[u8]) {
        self.store(offset, bytes);
    }

    /// Poisons bytes that nothing uses yet.
    pub(crate) fn poison(&self, range: Range<u64>) {
        let is_whole = range.start == 0 && range.end.next_multiple_of(super::PAGE) == self.len;
        if is_whole && self.flushes_when_cpu_mapped.get().is_none() {
            self.untouched.get_or_init(|| Untouched::new(range.end));
        } else {
            let end = range.end.min(range.start + MAX_EAGER_BYTES);
            poison::fill(range.start..end, |at, bytes| self.write(at, bytes));
        }
    }

    /// The host is about to map them.
    pub(crate) fn show_to_host(&self) {
        self.touch(0, self.len.min(MAX_EAGER_BYTES), false);
        self.untouched.get().inspect(|untouched| untouched.give_up());
    }

    #[inline]
    pub(crate) fn read(&self, offset: u64, bytes: &mut [u8]) {
        self.touch(offset, bytes.len() as u64, false);
        // SAFETY: `pointer` checks that the run is within the window.
        unsafe { shared::read(self.pointer(offset, bytes.len()), bytes) }
    }

    /// As [`Self::read`], in the host's widest loads.
    #[inline]
    pub(crate) fn dwords<const N: usize>(&self, offset: u64) -> [u32; N] {
        self.touch(offset, 4 * N as u64, false);
        // SAFETY: `pointer` checks that the run is within the window, and any bits are dwords.
        unsafe { self.pointer(offset, 4 * N).cast::<[u32; N]>().read_unaligned() }
    }

    #[inline]
    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) {
        self.touch(offset, bytes.len() as u64, true);
        self.store(offset, bytes);
        if bytes.len() >= MIN_STREAMED_BYTES {
            self.follow_stream(offset, bytes.len() as u64);
        }
    }

    #[inline(never)]
    fn follow_stream(&self, offset: u64, len: u64) {
        let start = self.offset + offset;
        if let Some(page) = self.stream.page_due(start..start + len, self.offset + self.len) {
            huge::collapse(
                self.pointer(page.start - self.offset, (page.end - page.start) as usize),
            );
        }
    }

    pub(crate) fn update(&self, offset: u64, size: usize, new: &dyn Fn(u64) -> u64) -> u64 {
        assert!(matches!(size, 4 | 8) && offset.is_multiple_of(size as u64), "misaligned atomic");
        self.touch(offset, size as u64, false);
        // SAFETY: the word is aligned, and `pointer` checks that it is within the window.
        unsafe { shared::update(self.pointer(offset, size), size, new) }
    }

    /// The `index`-th 64-bit word.
    pub(crate) fn word(&self, index: u32) -> &AtomicU64 {
        // SAFETY: the word is aligned, and within the window, which lasts as long as `self`.
        unsafe { AtomicU64::from_ptr(self.pointer(u64::from(index) * 8, 8).cast()) }
    }

    #[inline]
    pub(crate) fn note_gpu_write(&self) {
        if !self.gpu_has_written.load(Relaxed) {
            self.gpu_has_written.store(true, SeqCst);
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the window is ours, and no borrow of it is left.
        let _ = unsafe { rustix::mm::munmap(self.window.as_ptr().cast(), self.len as usize) };
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // If this fails, the memory is only kept until the machine ends.
        let _ = rustix::fs::fallocate(&self.store.file, hole, self.offset, self.len);
    }
}
