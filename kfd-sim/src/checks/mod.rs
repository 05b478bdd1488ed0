//! Finding a kernel's own bugs, and counting what it does.
//!
//! Unlike the hazard checks, these do not sample. `memory` runs on the bus, beside every access.
//! The others are observers, for which the interpreter runs an instruction at a time.

mod allocations;
mod bounds;
mod profile;
pub(crate) mod races;
mod unwritten;

use std::fmt;
use std::str::FromStr;
use std::sync::{Mutex, RwLock};

pub(crate) use allocations::Allocations;
pub(crate) use bounds::{Allowed, Bounds, Trespass, count};
pub use profile::{Counts, KernelProfile, Limit, Occupancy, Profile};
pub(crate) use profile::{Profiler, Tally};
pub(crate) use unwritten::{Unwritten, Written};

/// A kind of bug that the software GPU looks for in kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Check {
    /// Accesses outside a buffer, LDS or the stack, after a free, or writes through `&buffer`.
    Memory,
    /// Uses of bytes that were never written.
    Init,
    /// Conflicting accesses that nothing orders.
    Races,
    /// Uses of a register before the wait for its load.
    Waits,
    /// All of those.
    All,
}

impl Check {
    const NAMES: [(&str, Self); 5] = [
        ("memory", Self::Memory),
        ("init", Self::Init),
        ("races", Self::Races),
        ("waits", Self::Waits),
        ("all", Self::All),
    ];

    pub(crate) fn bits(self) -> u8 {
        if self == Self::All { (1 << Self::All as u8) - 1 } else { 1 << self as u8 }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].0)
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|&(_, check)| check).ok_or_else(|| {
            format!(
                "there is no check {text:?}; there are {}",
                Self::NAMES.map(|it| it.0).join(", ")
            )
        })
    }
}

/// What the checks keep for a whole machine.
#[derive(Debug, Default)]
pub(crate) struct Checker {
    pub(crate) allocations: RwLock<Allocations>,
    pub(crate) unwritten: Unwritten,
    pub(crate) races: races::Detector,
    pub(crate) profiler: Mutex<Profiler>,
}
