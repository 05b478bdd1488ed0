#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

// The derive of `Arbitrary` names `std`.
#[cfg(feature = "arbitrary")]
extern crate std;

mod barrier;
mod dispatch;
#[cfg(feature = "arbitrary")]
mod fuzzing;
mod header;
mod packet;
mod pm4;
pub mod queue;
mod signal;

pub use barrier::{Barrier, BarrierValue, Condition};
pub use dispatch::Dispatch;
pub use header::{Header, Scope};
/// The packets, `amd_queue_t` and `amd_signal_t` as C has them, generated from AMD's headers.
pub use kfd_abi::hsa as layout;
pub use kfd_abi::packet::{
    Cursor, Decode, DecodeError, Describe, Encode, EncodeError, Full, StreamError,
};
pub use packet::{INVALID_HEADER, Other, PACKET_BYTES, PACKET_DWORDS, Packet};
pub use pm4::Pm4Buffer;
#[cfg(feature = "arbitrary")]
pub use {
    fuzzing::Stream,
    kfd_abi::{ArbitraryFor, OnTarget},
};

/// The packets of an AQL ring, in order.
pub type Decoder<'a> = kfd_abi::packet::Decoder<'a, Packet<'a>>;

/// An AQL packet and the dwords it came from.
pub type Decoded<'a> = kfd_abi::packet::Decoded<'a, Packet<'a>>;
