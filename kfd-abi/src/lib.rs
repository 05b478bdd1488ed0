#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

mod address;
#[path = "generated/elf.rs"]
pub mod elf;
pub mod properties;
mod target;

pub use address::GpuAddr;
pub use properties::{Generation, Properties};
pub use target::{Target, UnknownTarget, UnsupportedTarget};
