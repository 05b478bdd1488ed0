#![doc = include_str!("../README.md")]

mod builder;
mod chips;
mod driver;
mod gpu;
mod hazards;
mod inject;
mod machine;
mod memory;
mod node;
mod os;
mod reports;
#[doc(hidden)] // For `kfd sim` and its preloaded library.
pub mod session;
mod sim;
mod sync;
mod sysfs;

pub use builder::{Builder, Driver, Error, GpuOptions};
pub use inject::{Call, Calls};
pub use reports::{Cause, Class, Report, Statistics};
pub use sim::{Census, Sim};
