#![doc = include_str!("../README.md")]
#![allow(
    clippy::needless_range_loop,
    reason = "lane loops index several rows, and vectorise best so"
)]

mod bus;
mod chip;
mod code;
mod decode;
mod dispatch;
mod execute;
mod generated {
    pub(crate) mod opcodes;
}
mod instruction;
mod opcodes;
mod report;
mod semantics;
mod support;
mod unset;
mod wave;
mod workgroup;

pub use bus::{Access, Atomic, Bus, BusError, CacheControl, Path, Scope, WaveSync};
pub use chip::Chip;
pub use code::CodeCache;
pub use dispatch::{Dispatch, DispatchError, Registers, TrapHandler};
pub use report::{Cause, Exception, Halt, Hazard, Operation, Site, Stop};
pub use support::{Decoded, Support};
pub use workgroup::{Progress, Workgroup};
