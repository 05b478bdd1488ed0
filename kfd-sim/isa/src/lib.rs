#![doc = include_str!("../README.md")]
#![allow(
    clippy::needless_range_loop,
    reason = "lane loops index several rows, and vectorise best so"
)]

mod assembly;
mod bus;
mod check;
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
mod observer;
mod opcodes;
mod report;
mod semantics;
mod simd;
mod step;
mod support;
mod unset;
mod wave;
mod workgroup;

pub use {
    bus::{
        Access, Atomic, Bus, BusError, CacheControl, Path, Scope, StoreWindow, WaveSync, Window,
    },
    check::{Piece, Sweep, taint::Provenance},
    chip::Chip,
    code::CodeCache,
    dispatch::{Dispatch, DispatchError, Registers, TrapHandler},
    observer::{Blank, Checks, LINE_BYTES, Lanes, Line, Observer, Segment, Synchronisation, Verb},
    report::{Cause, Exception, Halt, Hazard, Operation, Site, Stop, Use},
    support::{Decoded, Support},
    workgroup::{Progress, Workgroup},
};
