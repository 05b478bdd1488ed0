//! Code that is built twice: for the GPU with its kernel, and for the host without.

#![no_std]
#![cfg_attr(target_arch = "amdgpu", feature(abi_gpu_kernel, stdarch_amdgpu, core_intrinsics))]
#![cfg_attr(target_arch = "amdgpu", expect(internal_features, reason = "only they can trap"))]

/// The threads in a workgroup.
pub const BLOCK: u32 = 64;

/// How many steps of the Collatz sequence lead from `n` to 1.
///
/// # Panics
///
/// If `n` is 0, which never gets there.
pub fn steps(mut n: u64) -> u32 {
    assert!(n != 0);
    let mut steps = 0;
    while n != 1 {
        n = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

#[cfg(target_arch = "amdgpu")]
mod gpu {
    use core::arch::amdgpu::{workgroup_id_x, workitem_id_x};

    /// Sets element `i` of `out` to the steps from `first + i`.
    ///
    /// # Safety
    ///
    /// `out` has `len` elements, and workgroups have [`BLOCK`](super::BLOCK) threads.
    #[unsafe(no_mangle)]
    unsafe extern "gpu-kernel" fn collatz(out: *mut u32, len: u32, first: u64) {
        let i = workgroup_id_x() * super::BLOCK + workitem_id_x();
        if i < len {
            // SAFETY: the element exists, and no other thread has this `i`.
            unsafe { out.add(i as usize).write(super::steps(first + u64::from(i))) };
        }
    }

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
        core::intrinsics::abort()
    }
}
