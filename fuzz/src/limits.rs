//! Bounds on the time and memory that one input may take.
//!
//! libFuzzer's own will not do: its clock runs on while a busy machine keeps the fuzzer waiting,
//! and without a sanitizer it sees no allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// CPU time of all threads. Instrumented code is some ten times slower than a release build.
const CPU_SECONDS: libc::time_t = 10;
const HEAP_BYTES: usize = 100 << 20;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

#[global_allocator]
static HEAP: BoundedHeap = BoundedHeap;

/// The limit is on all that is live, so a leak reaches it too.
struct BoundedHeap;

fn claim(bytes: usize) {
    ALLOCATIONS.fetch_add(1, Relaxed);
    if LIVE_BYTES.fetch_add(bytes, Relaxed).saturating_add(bytes) > HEAP_BYTES {
        die("the heap has grown past its limit\n");
    }
}

// SAFETY: every request goes to `System` unchanged.
unsafe impl GlobalAlloc for BoundedHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        claim(layout.size());
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the block came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        claim(size);
        // SAFETY: the block came from `System`, and the caller's duties are the same.
        unsafe { System.realloc(block, layout, size) }
    }
}

/// Aborts, which makes libFuzzer save the input. Fit for an allocator or a signal handler.
fn die(message: &str) -> ! {
    // SAFETY: the pointer and length are those of `message`.
    unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
    std::process::abort()
}

extern "C" fn out_of_time(_: libc::c_int) {
    die("the input has used up its CPU time\n");
}

fn set_cpu_timer(seconds: libc::time_t) {
    let time = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let timer = libc::itimerval { it_interval: time(0), it_value: time(seconds) };
    // SAFETY: `timer` outlives the call, and the old value is not asked for.
    let result = unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) };
    assert_eq!(result, 0, "the CPU timer cannot be set");
}

/// Runs one input, and aborts if it takes too much CPU time.
pub fn bounded(run: impl FnOnce()) {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        // SAFETY: the handler only writes and aborts, which is safe at any point.
        unsafe { libc::signal(libc::SIGPROF, out_of_time as *const () as libc::sighandler_t) };
    });
    set_cpu_timer(CPU_SECONDS);
    run();
    set_cpu_timer(0);
}

#[track_caller]
pub fn without_allocating<T>(work: impl FnOnce() -> T) -> T {
    let before = ALLOCATIONS.load(Relaxed);
    let result = work();
    assert_eq!(ALLOCATIONS.load(Relaxed), before, "this must not allocate");
    result
}
