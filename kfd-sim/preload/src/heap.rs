//! The model allocates from glibc's own heap, whichever `malloc` the program has.
//!
//! Allocators such as jemalloc call `munmap` with their locks held. The model is told of that, and
//! must not call them back. glibc's `malloc` passes the hooks by.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{CStr, c_void};
use std::mem::transmute_copy;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::hook::at_load;

/// What `malloc` aligns to.
const ALIGNMENT: usize = 16;

struct Functions {
    calloc: unsafe extern "C" fn(usize, usize) -> *mut u8,
    memalign: unsafe extern "C" fn(usize, usize) -> *mut u8,
    free: unsafe extern "C" fn(*mut u8),
}

/// `F` must be the type of the function that is named.
unsafe fn find<F>(name: &CStr) -> Option<F> {
    // SAFETY: glibc is loaded, as this library needs it, and is never unloaded.
    unsafe {
        let glibc = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let address = libc::dlsym(glibc, name.as_ptr());
        (!address.is_null()).then(|| transmute_copy::<*mut c_void, F>(&address))
    }
}

fn functions() -> Option<&'static Functions> {
    static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();
    // SAFETY: each field has the type of its function.
    let find_all = || unsafe {
        Some(Functions {
            calloc: find(c"calloc")?,
            memalign: find(c"memalign")?,
            free: find(c"free")?,
        })
    };
    FUNCTIONS.get_or_init(find_all).as_ref()
}

at_load!(functions());

struct Glibc;

#[global_allocator]
static HEAP: Glibc = Glibc;

// SAFETY: each method is the C function of the same meaning, with the layout's alignment kept.
unsafe impl GlobalAlloc for Glibc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: an alignment is a power of two.
        functions()
            .map_or(null_mut(), |glibc| unsafe { (glibc.memalign)(layout.align(), layout.size()) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is that of `alloc`, and what is cleared was just allocated.
        unsafe {
            if let (Some(glibc), ..=ALIGNMENT) = (functions(), layout.align()) {
                return (glibc.calloc)(1, layout.size());
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block came from these functions.
        functions().inspect(|glibc| unsafe { (glibc.free)(block) });
    }
}
