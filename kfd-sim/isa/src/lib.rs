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
    pub(crate) mod buffer_formats;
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

#[doc(hidden)] // For `kfd-sim`, and the tests and fuzz targets of this repository.
pub use {
    bus::{Access, Atomic, Bus, BusError, CacheControl, Path, Scope, WaveSync},
    chip::Chip,
    code::CodeCache,
    dispatch::{Dispatch, DispatchError, Registers, TrapHandler},
    report::{Cause, Exception, Halt, Hazard, Operation, Site, Stop},
    support::{Decoded, Support},
    workgroup::{Progress, Workgroup},
};
