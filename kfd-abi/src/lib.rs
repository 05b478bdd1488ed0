#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "arbitrary")]
extern crate alloc;

// Generated code reads the same here as in the packet crates.
#[cfg(feature = "arbitrary")]
extern crate self as kfd_abi;

#[macro_use]
mod layout;

mod address;
mod errno;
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
pub use errno::Errno;
#[cfg(feature = "arbitrary")]
pub use fuzzing::{ArbitraryFor, OnTarget};
pub use processor::{Target, UnknownTarget, UnsupportedTarget};
pub use properties::{Generation, Properties};
pub use request::{Ioctl, Request};

/// For the packet crates and the runtime. Any release may change it.
#[doc(hidden)]
pub mod __private {
    pub use crate::packet::encode::ToLayout;
    pub use crate::packet::error::check_event_id;
    pub use crate::packet::span::{Source, Span};
    pub use crate::packet::stream::read_layout;
    pub use crate::properties::rows::TrapHandler;

    #[cfg(feature = "arbitrary")]
    pub mod fuzzing {
        pub use crate::packet::fuzzing::*;
    }
}
