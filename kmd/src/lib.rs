#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

pub mod discovery;
pub mod doorbell;
pub mod firmware;
pub mod interrupt;
mod member;
pub mod mqd;
pub mod psp;
mod unlisted;
pub mod vm;

pub use kfd_abi::{GpuAddr, Target, UnsupportedTarget};
pub use kfd_pm4::scratch::DeviceShape;
pub use member::{Member, Truncated};

/// Linux's constants and layouts, under their C names. A struct is a module that holds its `SIZE`
/// in bytes, and a [`Member`] for each member.
#[allow(missing_docs, nonstandard_style)]
#[path = "generated"]
pub mod sys {
    pub mod discovery;
    pub mod doorbell;
    pub mod firmware;
    pub mod interrupt;
    pub mod mqd;
    pub mod psp;
    pub mod vm;
}

/// A generic target stands for its first member, as in [`Target::properties`].
fn processor(target: Target) -> Target {
    target.members().first().copied().unwrap_or(target)
}

/// Bytes in the GPU's smallest page.
pub const PAGE_BYTES: u64 = sys::vm::AMDGPU_GPU_PAGE_SIZE;
