//! The first 16 bits of every packet: its type, its order and its cache work.

use kfd_abi::packet::{EncodeError, Field, Fields, Value};

use crate::layout::*;

const fn field(name: &'static str, shift: u32, width: u32) -> Field {
    Field::new(name, shift as u8, width as u8, &[])
}

pub(crate) const TYPE: Field = field("type", HSA_PACKET_HEADER_TYPE, HSA_PACKET_HEADER_WIDTH_TYPE);
const BARRIER: Field = field("barrier", HSA_PACKET_HEADER_BARRIER, HSA_PACKET_HEADER_WIDTH_BARRIER);
const ACQUIRE: Field = field(
    "acquire",
    HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE,
    HSA_PACKET_HEADER_WIDTH_SCACQUIRE_FENCE_SCOPE,
);
const RELEASE: Field = field(
    "release",
    HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
    HSA_PACKET_HEADER_WIDTH_SCRELEASE_FENCE_SCOPE,
);

/// Whose writes a packet sees (acquire), or who sees the packet's writes (release).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[repr(u32)]
pub enum Scope {
    /// No cache is touched.
    #[default]
    None = HSA_FENCE_SCOPE_NONE,
    /// Kernels on the same GPU, on any of its XCCs.
    Agent = HSA_FENCE_SCOPE_AGENT,
    /// Also the host, copy engines and other GPUs.
    System = HSA_FENCE_SCOPE_SYSTEM,
    /// The fourth encoding, which decodes but does not encode.
    Reserved,
}

impl Scope {
    const fn from_bits(bits: u32) -> Self {
        match bits {
            HSA_FENCE_SCOPE_NONE => Self::None,
            HSA_FENCE_SCOPE_AGENT => Self::Agent,
            HSA_FENCE_SCOPE_SYSTEM => Self::System,
            _ => Self::Reserved,
        }
    }

    const fn value(self) -> Value<'static> {
        let name = match self {
            Self::None => "NONE",
            Self::Agent => "AGENT",
            Self::System => "SYSTEM",
            Self::Reserved => "RESERVED",
        };
        Value::Named(name, self as u32)
    }
}

/// What every packet says about its place among the others. The default orders nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Header {
    /// The packet starts only when all earlier ones of its queue have completed.
    pub barrier: bool,
    /// The fence before its work.
    pub acquire: Scope,
    /// The fence after its work, and before its signal.
    pub release: Scope,
}

impl Header {
    /// With the barrier bit.
    #[inline]
    pub const fn ordered(acquire: Scope, release: Scope) -> Self {
        Self { barrier: true, acquire, release }
    }

    /// Without the barrier bit: the packet may overlap earlier ones.
    #[inline]
    pub const fn unordered(acquire: Scope, release: Scope) -> Self {
        Self { barrier: false, acquire, release }
    }

    /// Whether `dword` has a known type, and no reserved bit in its header.
    pub const fn may_start_packet(dword: u32) -> bool {
        let (bits, kind) = (dword as u16, TYPE.get(dword));
        kind <= HSA_PACKET_TYPE_BARRIER_OR && Self::from_bits(bits).bits(kind) == bits
    }

    pub(crate) const fn from_bits(bits: u16) -> Self {
        let bits = bits as u32;
        Self {
            barrier: BARRIER.get(bits) != 0,
            acquire: Scope::from_bits(ACQUIRE.get(bits)),
            release: Scope::from_bits(RELEASE.get(bits)),
        }
    }

    /// The header of a packet of type `kind`.
    #[inline]
    pub(crate) const fn bits(self, kind: u32) -> u16 {
        (kind << TYPE.low_bit()
            | (self.barrier as u32) << BARRIER.low_bit()
            | (self.acquire as u32) << ACQUIRE.low_bit()
            | (self.release as u32) << RELEASE.low_bit()) as u16
    }

    #[inline]
    pub(crate) fn check(self) -> Result<(), EncodeError> {
        let widest = self.acquire.max(self.release);
        EncodeError::within("a fence's scope", widest as u64, 0, HSA_FENCE_SCOPE_SYSTEM).map(drop)
    }

    pub(crate) fn describe(self, fields: &mut Fields<'_>) {
        if self.barrier {
            fields.bits(BARRIER.name(), true);
        }
        fields.add(ACQUIRE.name(), self.acquire.value()).add(RELEASE.name(), self.release.value());
    }
}

#[inline]
pub(crate) const fn vendor_header(header: Header, format: u32) -> hsa_amd_packet_header_t {
    let header = header.bits(HSA_PACKET_TYPE_VENDOR_SPECIFIC);
    hsa_amd_packet_header_t { header, AmdFormat: format as u8, reserved: 0 }
}
