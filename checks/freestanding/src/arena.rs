//! An allocator that never frees, which is enough for a program that does one thing.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::UnsafeCell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

const BYTES: usize = 64 << 20;

struct Arena {
    used: AtomicUsize,
    bytes: UnsafeCell<[u8; BYTES]>,
}

// SAFETY: `used` gives each byte to one allocation.
unsafe impl Sync for Arena {}

// SAFETY: allocations are aligned, lie inside `bytes` and never overlap.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let padded = layout.size().saturating_add(layout.align());
        let grow = |used: usize| used.checked_add(padded).filter(|&end| end <= BYTES);
        let Ok(offset) = self.used.fetch_update(Relaxed, Relaxed, grow) else {
            return core::ptr::null_mut();
        };
        let start = self.bytes.get().cast::<u8>().wrapping_add(offset);
        start.wrapping_add(start.addr().wrapping_neg() % layout.align())
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ARENA: Arena = Arena { used: AtomicUsize::new(0), bytes: UnsafeCell::new([0; BYTES]) };
