//! An allocator that one thread at a time can make fail, or measure.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::{self, Write};

use kfd_abi::Target;
use kfd_elf_loader::ArgumentValue::{Address, Bytes};
use kfd_elf_loader::{CodeObject, DeviceIsa, HiddenValues, select_first};

use crate::files::*;

thread_local! {
    static FAILS: Cell<bool> = const { Cell::new(false) };
    static LIVE: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

struct Watched;

// SAFETY: every block comes from `System` and goes back to it; null is a lawful answer.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if FAILS.get() {
            return std::ptr::null_mut();
        }
        LIVE.set(LIVE.get() + layout.size() as isize);
        PEAK.set(PEAK.get().max(LIVE.get()));
        // SAFETY: the caller's promises about `layout` are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.set(LIVE.get() - layout.size() as isize);
        // SAFETY: `alloc` got `block` from `System` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

/// What `work` returns, and the most memory that it held.
#[cfg(feature = "compression")]
pub(crate) fn peak_bytes<T>(work: impl FnOnce() -> T) -> (T, isize) {
    LIVE.set(0);
    PEAK.set(0);
    (work(), PEAK.get())
}

struct Length(usize);

impl Write for Length {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text.len();
        Ok(())
    }
}

#[test]
fn everything_but_unpacking_works_under_an_allocator_that_always_fails() {
    let file =
        host_library(&[(".hip_fatbin", &bundle(&[("gfx1030", GFX1030), ("gfx900", POINTERS_V6)]))]);
    let expected_image = load_at(POINTERS_V6, BASE).unwrap();
    let (mut image, mut kernarg, mut messages) =
        (vec![0; expected_image.len()], [0; 280], Length(0));

    FAILS.set(true);
    let allocation_failed = Vec::<u8>::new().try_reserve(1).is_err();
    let bytes = select_first(&file, &DeviceIsa::new(Target::GFX900)).unwrap();
    let object = CodeObject::parse(&bytes).unwrap();
    object.load(&mut image, BASE).unwrap();
    let kernels = object.kernels().flatten().count();
    let recurse = object.kernel("recurse").unwrap().unwrap();
    recurse.write_arguments(&mut kernarg, &[Address(BASE), Bytes(&[1]), Bytes(&[2; 8])]).unwrap();
    recurse.hidden_layout().fill(&mut kernarg, &HiddenValues::new([5, 1, 1], [1, 1, 1])).unwrap();
    let wrong_gpu = select_first(&file, &DeviceIsa::new(Target::GFX1100)).unwrap_err();
    write!(messages, "{wrong_gpu}").unwrap();
    FAILS.set(false);

    assert!(allocation_failed && image == expected_image && messages.0 > 50);
    assert_eq!((kernels, kernarg[8], kernarg[24]), (4, 1, 5));
}
