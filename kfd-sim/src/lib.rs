#![doc = include_str!("../README.md")]

mod builder;
mod checks;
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
mod tool;

pub use builder::{Builder, Driver, Error, GpuOptions};
pub use checks::{Check, Counts, KernelProfile, Limit, Occupancy, Profile};
pub use inject::{Call, Calls};
pub use reports::{Cause, Class, Report, SourceLine, Statistics};
pub use sim::{Census, Sim};
