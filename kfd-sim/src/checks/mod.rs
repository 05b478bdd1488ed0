//! Finding a kernel's own bugs, and counting what it does.
//!
//! Unlike the hazard checks, these do not sample. `memory` runs on the bus, beside every access.
//! The others are observers, to which the interpreter shows each access.

mod allocations;
mod bounds;
mod profile;
pub(crate) mod races;
mod unwritten;

use std::sync::{Mutex, RwLock};

pub(crate) use allocations::Allocations;
pub(crate) use bounds::{Allowed, Bounds, Trespass, count};
pub use profile::{Counts, KernelProfile, Limit, Occupancy, Profile};
pub(crate) use profile::{Profiler, Tally};
pub(crate) use unwritten::{Unwritten, Written};

/// What the checks keep for a whole machine.
#[derive(Debug, Default)]
pub(crate) struct Checker {
    pub(crate) allocations: RwLock<Allocations>,
    pub(crate) unwritten: Unwritten,
    pub(crate) races: races::Detector,
    pub(crate) profiler: Mutex<Profiler>,
}
