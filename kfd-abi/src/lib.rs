#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "arbitrary")]
extern crate alloc;

#[macro_use]
mod layout;

mod address;
#[cfg(feature = "arbitrary")]
mod fuzzing;
mod kernel;
pub mod packet;
mod processor;
pub mod properties;
mod request;

#[path = "generated/descriptor.rs"]
pub mod descriptor;
#[path = "generated/drm.rs"]
pub mod drm;
#[path = "generated/elf.rs"]
pub mod elf;
#[path = "generated/hsa.rs"]
pub mod hsa;
#[path = "generated/ioctl.rs"]
pub mod ioctl;
#[path = "generated/mmap.rs"]
pub mod mmap;
#[path = "generated/sync_file.rs"]
pub mod sync_file;
#[path = "generated/sysfs.rs"]
pub mod sysfs;

pub use address::GpuAddr;
pub use descriptor::KernelDescriptor;
#[cfg(feature = "arbitrary")]
pub use fuzzing::{ArbitraryFor, OnTarget};
pub use processor::{Target, UnknownTarget, UnsupportedTarget};
pub use properties::{Generation, Properties};
pub use request::{Ioctl, Request};
