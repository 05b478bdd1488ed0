//! The error of building a machine.

use kfd_abi::Target;
use kfd_hal::Errno;

/// The most GPUs in a machine, as in the driver.
pub(crate) const MAX_GPUS: usize = 64;

/// Why a machine cannot be built or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The target is outside GFX9 to GFX12.0.
    #[error("the software GPU does not model {0}; choose a target from gfx900 to gfx1201")]
    UnsupportedTarget(Target),
    /// The chip cannot have that many XCCs.
    #[error("{target} cannot have {xccs} XCCs; gfx942 and gfx950 have 1 to 8, and the others 1")]
    #[non_exhaustive]
    XccCount {
        /// The chip.
        target: Target,
        /// The count asked for.
        xccs: u32,
    },
    /// More GPUs than the driver supports.
    #[error("a machine has at most {MAX_GPUS} GPUs, not {0}")]
    TooManyGpus(usize),
    /// A GPU's index is out of range.
    #[error("there is no GPU {index}; the machine has {count}")]
    #[non_exhaustive]
    NoSuchGpu {
        /// The index given.
        index: usize,
        /// How many there are.
        count: usize,
    },
    /// The host's pages are not of 4 KiB.
    #[error("the software GPU needs a host with 4 KiB pages, not {0} bytes")]
    PageSize(usize),
    /// The host refused the memory file or a mapping of it.
    #[error("the software GPU cannot set up its memory: {0}; check the limits that ulimit shows")]
    Host(Errno),
}
