#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

// The derive of `Arbitrary` names `std`.
#[cfg(feature = "arbitrary")]
extern crate std;

mod address;
pub mod dispatch;
mod error;
#[cfg(feature = "arbitrary")]
mod fuzzing;
mod header;
/// Every dword and field of each packet, generated from AMD's tables.
#[path = "generated/layout.rs"]
pub mod layout;
mod packet;
mod packets;
mod raw;
/// The dword addresses and fields of the compute registers, generated from AMD's headers.
#[path = "generated/registers.rs"]
pub mod registers;
pub mod scratch;
pub mod sequence;

pub use kfd_abi::packet::{
    AtomicOp, Compare, Cursor, Decode, DecodeError, Describe, Encode, EncodeError, Full,
    GcrControl, StreamError,
};
pub use layout::{CachePolicy, EventType};
pub use packet::Packet;
pub use packets::{
    AcquireMem, AtomicMem, Caches, CondExec, CondWrite, CopyData, DispatchDirect, DmaData,
    EventWrite, IndirectBuffer, InvalidateTlbs, MapQueues, Nop, Other, PredExec, QueryStatus,
    ReleaseEvent, ReleaseMem, RunList, SetResources, SetShReg, SetUconfigReg, UnmapQueues,
    WaitRegMem, WriteData,
};
#[cfg(feature = "arbitrary")]
pub use {
    fuzzing::Stream,
    kfd_abi::{ArbitraryFor, OnTarget},
};

/// The packets of a PM4 stream, in order.
pub type Decoder<'a> = kfd_abi::packet::Decoder<'a, Packet<'a>>;

/// A PM4 packet and the dwords it came from.
pub type Decoded<'a> = kfd_abi::packet::Decoded<'a, Packet<'a>>;
