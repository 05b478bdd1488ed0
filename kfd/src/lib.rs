#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

// The layers. Each imports only from those before it, as `cargo xtask layers` checks.
mod fault;

mod error;

mod primitives;

mod usage;

mod rank;

mod lock;

mod code_map;

mod driver;

mod sync;

mod memory;

mod engine;

mod service;

mod profile;

mod code;

mod submit;

mod transfer;

mod api;

pub use kfd_abi::{GpuAddr, Target};
pub use kfd_hostcall::rocm::OutputStream;
pub use {
    kfd_abi as abi, kfd_elf_loader as loader, kfd_hal as hal, kfd_pm4 as pm4, kfd_sdma as sdma,
    zerocopy,
};

pub use crate::api::address_range::AddressRange;
pub use crate::api::batch::Batch;
pub use crate::api::buffer::{Buffer, Element, Storage};
#[cfg(feature = "std")]
pub use crate::api::completion::{Callback, Completion, CompletionFd};
pub use crate::api::context::{Context, ContextOptions};
pub use crate::api::device::Device;
pub use crate::api::executable::{Executable, LoadOptions};
pub use crate::api::fence::Fence;
#[cfg(feature = "foreign")]
pub use crate::api::foreign;
pub use crate::api::kernel::{Kernel, PreparedLaunch};
pub use crate::api::overlap::Overlap;
pub use crate::api::queue::{Compute, ComputeQueue, Engine, Queue, Sdma, SdmaQueue};
pub use crate::api::recorder::Recorder;
pub use crate::api::shared::{SharedBuffer, Word};
pub use crate::api::signal::Signal;
pub use crate::api::svm::{SvmAccess, SvmFlags, SvmLocation, SvmRange};
pub use crate::code::arguments::{
    Argument, ArgumentBytes, Arguments, Indirect, Lds, MemoryArgument, Value,
};
pub use crate::code::grid::{Dim3, Grid};
pub use crate::code::list::ArgumentList;
pub use crate::driver::memory_kind::Memory;
pub use crate::engine::command::{Atomic, Condition, SignalUpdate};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::fault::{CodeLocation, Fault, FaultKind};
pub use crate::profile::timeline::{Span, SpanKind, Timeline};
pub use crate::submit::batch::launches::LaunchId;
pub use crate::submit::options::QueueOptions;
pub use crate::submit::pitched::Rows;
pub use crate::sync::services::Polled;
