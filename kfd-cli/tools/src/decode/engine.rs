//! The kinds of queue, and what tells their packets and their rings apart.

use kfd_abi::Target;
use kfd_abi::packet::{Decode, DecodeError, Describe, Encode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Pm4,
    Sdma,
    Aql,
}

impl Engine {
    /// Whether it runs the ring that amdgpu gives this name.
    pub(crate) fn runs(self, ring: &str) -> bool {
        let stems: &[_] = match self {
            Self::Pm4 => &["gfx", "comp", "kiq"],
            Self::Sdma => &["sdma", "page"],
            // AQL rings belong to processes, and amdgpu names none.
            Self::Aql => &[],
        };
        stems.iter().any(|stem| ring.starts_with(stem))
    }

    pub(crate) fn starts_packet(self, target: Target, dword: u32) -> bool {
        let length = match self {
            Self::Pm4 => kfd_pm4::Packet::length(target, &[dword]),
            Self::Sdma => kfd_sdma::Packet::length(target, &[dword]),
            Self::Aql => return kfd_aql::Header::may_start_packet(dword),
        };
        matches!(length, Ok(_) | Err(DecodeError::Truncated { .. }))
    }

    /// As [`align_ring`](super::walk::align_ring) needs it.
    pub(crate) fn length(self, target: Target, stream: &[u32], be_sure: bool) -> Option<usize> {
        match self {
            Self::Pm4 => length::<kfd_pm4::Packet>(target, stream, be_sure),
            Self::Sdma => length::<kfd_sdma::Packet>(target, stream, be_sure),
            Self::Aql => length::<kfd_aql::Packet>(target, stream, be_sure),
        }
    }
}

fn length<'a, P: Decode<'a> + Describe + Encode>(
    target: Target,
    stream: &'a [u32],
    be_sure: bool,
) -> Option<usize> {
    if !be_sure {
        return P::length(target, stream).ok();
    }
    let decoded = P::decode(target, stream).ok()?;
    // An aligned address reads as an SDMA NOP. Real padding is all one value.
    let is_padding = || decoded.dwords[1..].windows(2).all(|pair| pair[0] == pair[1]);
    let is_likely = decoded.packet.name() != "NOP" || is_padding();
    (is_likely && decoded.packet.check(target).is_ok()).then_some(decoded.dwords.len())
}
