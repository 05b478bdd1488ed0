#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

// The derive of `Arbitrary` names `std`.
#[cfg(feature = "arbitrary")]
extern crate std;

#[cfg(feature = "arbitrary")]
mod fuzzing;
/// Every dword and field of each packet, generated from AMD's headers.
#[path = "generated/layout.rs"]
pub mod layout;
mod packet;
mod packets;
pub mod sequence;
mod shape;

pub use kfd_abi::packet::{
    AtomicOp, Compare, Cursor, Decode, DecodeError, Describe, Encode, EncodeError, Full,
    GcrControl, StreamError,
};
pub use packet::Packet;
pub use packets::{
    Atomic, CondExe, ConstantFill, CopyLinear, Fence, GcrRequest, Indirect, Nop, Other, PollRegMem,
    PtePde, SrbmWrite, Timestamp, Trap, VmInvalidation, WriteLinear,
};
#[cfg(feature = "arbitrary")]
pub use {
    fuzzing::Stream,
    kfd_abi::{ArbitraryFor, OnTarget},
};

/// The packets of an SDMA stream, in order.
pub type Decoder<'a> = kfd_abi::packet::Decoder<'a, Packet<'a>>;

/// An SDMA packet and the dwords it came from.
pub type Decoded<'a> = kfd_abi::packet::Decoded<'a, Packet<'a>>;
