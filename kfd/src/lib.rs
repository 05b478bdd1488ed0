#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod batch;
mod code;
#[cfg(feature = "std")]
mod completion;
mod context;
mod device;
mod error;
mod fault;
#[cfg(feature = "foreign")]
pub mod foreign;
mod lock;
mod memory;
mod primitives;
mod process;
mod queue;
mod sync;
mod trap_code;

pub use kfd_abi::{GpuAddr, Target};
pub use {
    kfd_abi as abi, kfd_elf_loader as loader, kfd_hal as hal, kfd_pm4 as pm4, kfd_sdma as sdma,
    zerocopy,
};

pub use crate::batch::{Atomic, Batch, LaunchId};
pub use crate::code::arguments::{Argument, Arguments, Indirect, Lds, MemoryArgument, Value};
pub use crate::code::executable::{Executable, LoadOptions};
pub use crate::code::grid::{Dim3, Grid};
pub use crate::code::kernel::Kernel;
pub use crate::code::list::ArgumentList;
pub use crate::code::plan::PreparedLaunch;
#[cfg(feature = "std")]
pub use crate::completion::{Callback, Completion, CompletionFd};
pub use crate::context::{Context, ContextOptions};
pub use crate::device::Device;
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::fault::{CodeLocation, Fault, FaultKind};
pub use crate::memory::buffer::{Buffer, Element, Storage};
pub use crate::memory::options::Memory;
pub use crate::memory::shared::{SharedBuffer, Word};
pub use crate::memory::svm::{SvmAccess, SvmFlags, SvmLocation, SvmRange};
pub use crate::queue::options::QueueOptions;
pub use crate::queue::overlap::Overlap;
pub use crate::queue::{Compute, ComputeQueue, Engine, Queue, Sdma, SdmaQueue};
pub use crate::sync::fence::Fence;
pub use crate::sync::signal::{Condition, Signal, SignalUpdate};

/// Runs the guide's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/runtime.md")]
struct Guide;
