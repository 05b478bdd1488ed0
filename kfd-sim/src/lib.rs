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
mod options;
mod os;
mod reports;
mod session;
mod sim;
mod sync;
mod sysfs;
mod tool;

pub use builder::{Builder, Error};
pub use checks::{Check, Counts, KernelProfile, Limit, Occupancy, Profile};
pub use inject::{Call, Calls};
pub use options::{Driver, GpuOptions};
pub use reports::{Cause, Class, Report, SourceLine, Statistics};
pub use sim::{Census, Sim};

/// For `kfd sim` and its preloaded library. Any release may change it.
#[doc(hidden)]
pub mod __private {
    pub mod session {
        pub use crate::session::*;
    }
}
