#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod accelerators;
mod driver;
mod fence;
mod files;
mod gpu_id;
mod ioctl;
#[cfg(target_os = "linux")]
mod linux;
mod memory_tool;
mod open;
mod os;
mod products;
mod render;
mod state;
mod topology;

pub use accelerators::{Accelerator, AcceleratorKind, ListError, accelerators};
pub use driver::events::{
    EventId, EventKind, EventReset, EventWait, HardwareException, MemoryFault, WaitFor,
};
pub use driver::memory::{Allocation, DmabufInfo, MemoryFlags, MemoryHandle, PartialMapError};
pub use driver::queues::{Doorbell, QueueId, QueueKind, QueueSetup, Ring};
pub use driver::{ClockCounters, Kfd, MemoryPolicy, Version};
pub use fence::{FenceError, wait_for_fence};
pub use gpu_id::GpuId;
pub use ioctl::IoctlError;
pub use kfd_abi::Errno;
#[cfg(target_os = "linux")]
pub use linux::Linux;
pub use memory_tool::{ArgumentUse, MemoryTool, Note};
pub use open::OpenError;
pub use os::{Advice, Backing, Fd, OpenMode, Os, Ownership, Placement, Protection, Readiness};
pub use products::Products;
pub use render::{DeviceInfo, RenderNode};
pub use state::{State, StateSlot};
pub use topology::error::{SkipReason, TopologyError};
pub use topology::gpu::Gpu;
pub use topology::records::{Cache, Link, MemoryBank, NodeProperties, ParseError};
pub use topology::wave_save::WaveSaveArea;
pub use topology::{Cpu, SkippedNode, Topology};

/// For the runtime, the command and the library that it preloads. Any release may change it.
#[doc(hidden)]
pub mod __private {
    pub use crate::files::read_file;
    pub use crate::memory_tool::ToolTable;
}
