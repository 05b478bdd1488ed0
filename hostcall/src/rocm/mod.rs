//! The services that ROCm's device libraries expect, as HIP, OpenCL and Triton kernels use them.
//!
//! A kernel asks for each by a hidden argument:
//!
//! | Argument | Is the address of | For |
//! | --- | --- | --- |
//! | `hidden_hostcall_buffer` | the block of a [`Server`] | `printf`, `assert`, and the memory behind `malloc` |
//! | `hidden_heap_v1` | [`heap_image`], in device memory | `malloc` |
//! | `hidden_printf_buffer` | a [`PrintfBuffer`] | OpenCL's `printf`, and HIP's `-mprintf-kind=buffered` |
//! | `hidden_multigrid_sync_arg` | [`grid_sync_image`] | the grid barrier |
//!
//! The device uses read-modify-write atomics on all of them. The layouts are those of ROCm's CLR
//! (`devhostcall.hpp`, `devhcmessages.cpp`, `rocprintf.cpp`, `device.hpp`) and of its device
//! libraries (`hostcall_impl.cl`, `dm.cl`, `cg.cl`).

mod buffered;
mod server;

use alloc::{vec, vec::Vec};

pub use buffered::{Formats, PrintfBuffer};
pub use server::{Handler, Server};

/// The most text that one `printf` may give.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// Where a kernel's text is meant to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputStream {
    /// That of `printf`.
    Stdout,
    /// That of a failed `assert`.
    Stderr,
}

impl OutputStream {
    fn of_control(control: u64) -> Self {
        if control & 1 == 0 { Self::Stdout } else { Self::Stderr }
    }
}

/// The state of a device heap that has no memory yet.
pub fn heap_image() -> Vec<u8> {
    const SIZE_CLASSES: usize = 16;
    const COUNTER_BYTES: usize = 128;
    /// How many slabs of each class the state itself has room to record.
    const RECORDABLE_SLABS: u32 = 256;
    let mut image = vec![0; 128 << 10];
    // That is the third array of counters.
    for counter in image.chunks_mut(COUNTER_BYTES).skip(2 * SIZE_CLASSES).take(SIZE_CLASSES) {
        counter[..4].copy_from_slice(&RECORDABLE_SLABS.to_le_bytes());
    }
    image
}

/// The length of [`grid_sync_image`].
pub const GRID_SYNC_BYTES: usize = 48;

/// The barrier of a grid that runs on one GPU, with so many workgroups and threads in all.
pub fn grid_sync_image(groups: u32, threads: u64) -> [u8; GRID_SYNC_BYTES] {
    let mut image = [0; GRID_SYNC_BYTES];
    image[12..16].copy_from_slice(&1u32.to_le_bytes());
    image[24..32].copy_from_slice(&threads.to_le_bytes());
    image[40..44].copy_from_slice(&groups.to_le_bytes());
    image
}
