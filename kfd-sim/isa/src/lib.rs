#![doc = include_str!("../README.md")]
#![allow(
    clippy::needless_range_loop,
    reason = "lane loops index several rows, and vectorise best so"
)]

mod assembly;
mod bus;
mod check;
mod chip;
mod decode;
mod dispatch;
mod execute;
mod instruction;
mod memory;
mod observer;
mod opcodes;
mod registers;
mod report;
mod row;
mod semantics;
mod simd;
mod step;
mod support;
mod unset;
mod wave;
mod window;
mod workgroup;

pub use bus::{Access, Atomic, Bus, Path, WaveSync};
pub use chip::Chip;
pub use dispatch::{Dispatch, DispatchError, Registers, TrapHandler};
pub use execute::code::CodeCache;
pub use memory::{Blank, BusError, CacheControl, Provenance, Scope, Segment};
pub use observer::{
    Checks, LINE_BYTES, Lanes, Line, Observer, Piece, Sweep, Synchronisation, Verb,
};
pub use report::{Cause, Exception, Halt, Hazard, Operation, Site, Stop, Use};
pub use support::{Decoded, Support};
pub use window::{StoreWindow, Window};
pub use workgroup::{Progress, Workgroup};
