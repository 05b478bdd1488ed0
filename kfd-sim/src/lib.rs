#![doc = include_str!("../README.md")]

mod builder;
mod chips;
mod driver;
mod gpu;
mod hazards;
mod inject;
mod journal;
mod machine;
mod memory;
mod node;
mod os;
mod report;
#[doc(hidden)] // For `kfd sim` and its preloaded library.
pub mod session;
mod sim;
mod sync;
mod sysfs;

pub use builder::{Builder, Driver, Error, GpuOptions};
pub use inject::{Call, Calls};
pub use report::{Cause, Class, Report};
pub use sim::{Census, Sim, Statistics};
