//! Why a topology, or one node of it, cannot be used.

use alloc::string::String;
use core::fmt;

use kfd_abi::{UnknownTarget, UnsupportedTarget};

use super::{MAX_ENTRIES, MAX_FILE_BYTES};
use crate::{Errno, OpenError, ParseError};

/// A file or directory of the topology that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopologyError {
    pub(super) path: String,
    pub(super) problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    Os(Errno),
    Parse(ParseError),
    /// What a copy has of a file that the driver would not show.
    Blank,
    NotANumber,
    KeepsChanging,
}

impl TopologyError {
    /// The file or directory.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The system's error, unless the fault is in what was read.
    pub fn errno(&self) -> Option<Errno> {
        match self.problem {
            Problem::Os(errno) => Some(errno),
            _ => None,
        }
    }
}

impl fmt::Display for TopologyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot read {}: ", self.path)?;
        match self.problem {
            Problem::Os(Errno::EFBIG) => write!(f, "it has over {MAX_FILE_BYTES} bytes"),
            Problem::Os(Errno::E2BIG) => write!(f, "it has over {MAX_ENTRIES} entries"),
            Problem::Os(Errno::EPERM) => f.write_str("a device cgroup hides this GPU (EPERM)"),
            Problem::Os(errno) => errno.fmt(f),
            Problem::Parse(error) => error.fmt(f),
            Problem::Blank => f.write_str(
                "it has no known property, like a copy made where a cgroup hides this GPU",
            ),
            Problem::NotANumber => f.write_str("it should hold one decimal number of 32 bits"),
            Problem::KeepsChanging => f.write_str("GPUs keep coming and going; try again"),
        }
    }
}

impl core::error::Error for TopologyError {}

/// Why a node is not among a topology's GPUs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SkipReason {
    /// One of its files is hidden, missing or malformed.
    #[error(transparent)]
    Unreadable(#[from] TopologyError),
    /// Its processor is not known, or the driver is too old to name it.
    #[error(transparent)]
    UnknownTarget(#[from] UnknownTarget),
    /// Its processor is known, but cannot be driven.
    #[error(transparent)]
    UnsupportedTarget(#[from] UnsupportedTarget),
    /// It claims a figure that no GPU has.
    #[error("{what} is {value}, not between {min} and {max}")]
    #[non_exhaustive]
    Implausible {
        /// Which figure.
        what: &'static str,
        /// What it claims.
        value: u32,
        /// The least that is accepted.
        min: u32,
        /// The most that is accepted.
        max: u32,
    },
    /// Its render node will not open.
    #[error(transparent)]
    Inaccessible(#[from] OpenError),
    /// The user left it out.
    #[error("ROCR_VISIBLE_DEVICES leaves it out")]
    NotVisible,
}
