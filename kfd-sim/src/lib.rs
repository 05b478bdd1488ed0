#![doc = include_str!("../README.md")]

mod builder;
mod checks;
mod chips;
mod config;
mod driver;
mod error;
mod gpu;
mod hazards;
mod memory;
mod node;
mod options;
mod os;
mod reports;
mod session;
mod sim;
mod sync;
mod sysfs;
mod tool;

pub use builder::Builder;
pub use checks::{Counts, KernelProfile, Limit, Occupancy, Profile};
pub use driver::inject::{Call, Calls};
pub use driver::machine::Census;
pub use error::Error;
pub use options::{Check, Driver, GpuOptions};
pub use reports::{Cause, Class, Report, SourceLine, Statistics};
pub use sim::Sim;

/// For `kfd sim` and its preloaded library. Any release may change it.
#[doc(hidden)]
pub mod __private {
    pub mod session {
        pub use crate::session::*;
    }
}
