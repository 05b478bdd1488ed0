//! Prepares the job for a made-up machine. On a bare-metal target this is a whole program, so
//! linking it shows that nothing is missing. On any other, it prints the packets.

#![cfg_attr(target_os = "none", no_std, no_main)]

use kfd_abi::{GpuAddr, Target};
use kfd_no_os::{Error, Gpu, Job, RUN, Window, prepare};
use kfd_pm4::scratch::DeviceShape;

const GPU: Gpu = Gpu {
    target: Target::GFX1100,
    shape: DeviceShape::new(96, 6),
    scratch: GpuAddr::new(0x2000_0000),
    scratch_bytes: 1 << 20,
};

fn job(stream: &mut [u32]) -> Result<Job<'_>, Error> {
    let window = Window { bytes: &mut [0; 32 << 10], address: GpuAddr::new(0x1000_0000) };
    prepare(&GPU, window, &[[7; RUN]; 100], stream)
}

#[cfg(not(target_os = "none"))]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    for packet in kfd_pm4::Decoder::new(GPU.target, job(&mut [0; 128])?.stream) {
        println!("{}", packet?);
    }
    Ok(())
}

#[cfg(target_os = "none")]
mod bare {
    use core::alloc::{GlobalAlloc, Layout};
    use core::hint::{black_box, spin_loop};

    /// The loader links `alloc`, but calls it only to unpack compressed bundles.
    struct NoHeap;

    // SAFETY: it never hands out memory.
    unsafe impl GlobalAlloc for NoHeap {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            core::ptr::null_mut()
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }

    #[global_allocator]
    static HEAP: NoHeap = NoHeap;

    #[unsafe(no_mangle)]
    extern "C" fn _start() -> ! {
        // A real system would put the stream in its ring here.
        let _ = black_box(super::job(&mut [0; 128]));
        halt()
    }

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
        halt()
    }

    fn halt() -> ! {
        loop {
            spin_loop();
        }
    }
}
