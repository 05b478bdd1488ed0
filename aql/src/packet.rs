//! Any AQL packet, and decoding.

use kfd_abi::__private::{ToLayout, read_layout};
use kfd_abi::packet::{Decode, DecodeError, Describe, EncodeError, Fields, Value};
use kfd_abi::{GpuAddr, Target};
use zerocopy::transmute;

use crate::header::TYPE;
use crate::layout::*;
use crate::{Barrier, BarrierValue, Dispatch, Header, Pm4Buffer, pm4};

/// The length of every packet.
pub const PACKET_BYTES: usize = size_of::<hsa_kernel_dispatch_packet_t>();

/// The same in dwords.
pub const PACKET_DWORDS: usize = PACKET_BYTES / 4;

/// The first dword of a slot that holds no packet. Start a ring with it in every slot; the GPU puts
/// it back after each packet.
pub const INVALID_HEADER: u32 = HSA_PACKET_TYPE_INVALID << HSA_PACKET_HEADER_TYPE;

kfd_abi::any_packet! {
    /// Any AQL packet.
    ///
    /// ```
    /// # use kfd_abi::{GpuAddr, Target};
    /// # use kfd_aql::{Decode, Packet};
    /// let mut slot = [0; 16];
    /// slot[0] = 0x1503;
    /// let decoded = Packet::decode(Target::GFX942, &slot).unwrap();
    /// assert!(matches!(decoded.packet, Packet::Barrier(it) if it.header.barrier));
    /// ```
    #[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
    pub enum Packet<'a> {
        Dispatch(Dispatch),
        Barrier(Barrier),
        BarrierValue(BarrierValue),
        Pm4Buffer(Pm4Buffer),
        Other(Other<'a>),
    }
}

impl Packet<'_> {
    /// The packet's order and fences.
    pub fn header(&self) -> Header {
        Header::from_bits(self.unchecked()[0] as u16)
    }

    /// The signal that is lowered when the packet completes, or null. Every type has it last.
    pub fn completion(&self) -> GpuAddr {
        let [.., lo, hi] = self.unchecked();
        GpuAddr::from_lo_hi(lo, hi)
    }

    fn unchecked(&self) -> [u32; PACKET_DWORDS] {
        match self {
            Self::Dispatch(packet) => transmute!(packet.unchecked()),
            Self::Barrier(packet) => transmute!(packet.unchecked()),
            Self::BarrierValue(packet) => transmute!(packet.unchecked()),
            Self::Pm4Buffer(packet) => transmute!(packet.unchecked()),
            Self::Other(packet) => *packet.dwords,
        }
    }
}

impl<'a> Decode<'a> for Packet<'a> {
    fn length(_: Target, _: &[u32]) -> Result<usize, DecodeError> {
        Ok(PACKET_DWORDS)
    }

    fn parse(target: Target, dwords: &'a [u32]) -> Result<Self, DecodeError> {
        let short = DecodeError::Truncated { needed: PACKET_DWORDS, available: dwords.len() };
        let other = Other { dwords: dwords.first_chunk().ok_or(short)? };
        Ok(match (other.kind(), other.vendor_format()) {
            (HSA_PACKET_TYPE_KERNEL_DISPATCH, _) => {
                Self::Dispatch(Dispatch::parse(read_layout(dwords).0))
            }
            (kind @ (HSA_PACKET_TYPE_BARRIER_AND | HSA_PACKET_TYPE_BARRIER_OR), _) => {
                let any = kind == HSA_PACKET_TYPE_BARRIER_OR;
                Self::Barrier(Barrier::parse(read_layout(dwords).0, any))
            }
            (_, Some(HSA_AMD_PACKET_TYPE_BARRIER_VALUE)) => {
                Self::BarrierValue(BarrierValue::parse(read_layout(dwords).0))
            }
            (_, Some(pm4::FORMAT)) => Pm4Buffer::parse(target, read_layout(dwords).0)
                .map_or(Self::Other(other), Self::Pm4Buffer),
            _ => Self::Other(other),
        })
    }

    fn describe_rest(&self, dwords: &[u32], fields: &mut Fields<'_>) {
        for (index, (given, kept)) in dwords.iter().zip(self.unchecked()).enumerate() {
            fields.reserved(index, given ^ kept);
        }
    }
}

/// A slot that no GPU runs: an empty one, an agent dispatch, or an unknown type or vendor format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Other<'a> {
    /// The whole slot.
    pub dwords: &'a [u32; PACKET_DWORDS],
}

impl Other<'_> {
    /// The header's `HSA_PACKET_TYPE_*`.
    pub const fn kind(&self) -> u32 {
        TYPE.get(self.dwords[0])
    }

    /// AMD's number for a vendor packet's format.
    pub fn vendor_format(&self) -> Option<u32> {
        let header: hsa_amd_packet_header_t = transmute!(self.dwords[0]);
        (self.kind() == HSA_PACKET_TYPE_VENDOR_SPECIFIC).then_some(header.AmdFormat.into())
    }
}

impl ToLayout for Other<'_> {
    type Layout = [u32; PACKET_DWORDS];

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        Ok(*self.dwords)
    }
}

impl Describe for Other<'_> {
    fn name(&self) -> &'static str {
        match self.kind() {
            HSA_PACKET_TYPE_INVALID => "INVALID",
            HSA_PACKET_TYPE_AGENT_DISPATCH => "AGENT_DISPATCH",
            HSA_PACKET_TYPE_VENDOR_SPECIFIC => "VENDOR_SPECIFIC",
            _ => "UNKNOWN",
        }
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.bits("header", self.dwords[0]);
        // The GPU leaves a finished packet's body in its slot.
        if self.dwords[1..].iter().any(|&dword| dword != 0) {
            fields.add("body", Value::Data(&self.dwords[1..]));
        }
    }
}
