//! Arbitrary packets and streams that are valid for a chosen GPU.

use std::vec::Vec;

use arbitrary::{Arbitrary, Result, Unstructured};
use kfd_abi::__private::fuzzing::{self, Fit, align};
use kfd_abi::{ArbitraryFor, GpuAddr, Target};

use crate::layout::HSA_SIGNAL_CONDITION_GTE;
use crate::signal::SIGNAL_ALIGNMENT;
use crate::{
    Barrier, BarrierValue, Dispatch, Header, INVALID_HEADER, Other, PACKET_DWORDS, Packet,
    Pm4Buffer, Scope,
};

/// Whole packets that are valid for one GPU. Their addresses and values are arbitrary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    /// The encoded packets.
    pub dwords: Vec<u32>,
}

/// It takes all that is left of the input.
impl ArbitraryFor<'_> for Stream {
    fn arbitrary_for(target: Target, u: &mut Unstructured<'_>) -> Result<Self> {
        Ok(Self { dwords: fuzzing::stream::<Packet<'_>>(target, u, |_| 0)? })
    }
}

/// An empty slot.
impl Arbitrary<'_> for Other<'_> {
    fn arbitrary(_: &mut Unstructured<'_>) -> Result<Self> {
        const EMPTY: [u32; PACKET_DWORDS] = {
            let mut slot = [0; PACKET_DWORDS];
            slot[0] = INVALID_HEADER;
            slot
        };
        Ok(Self { dwords: &EMPTY })
    }
}

kfd_abi::fit_packets! {
    |packet, gpu, target| Packet {
        Dispatch(Dispatch) => {
            fit_common(&mut packet.header, [&mut packet.completion]);
            fit_dispatch(packet);
        }
        Barrier(Barrier) => {
            let signals = packet.signals.iter_mut().chain([&mut packet.completion]);
            fit_common(&mut packet.header, signals);
            packet.any &= packet.signals.iter().any(|signal| !signal.is_null());
        }
        BarrierValue(BarrierValue) => {
            fit_common(&mut packet.header, [&mut packet.signal, &mut packet.completion]);
            packet.condition.0 %= HSA_SIGNAL_CONDITION_GTE + 1;
        }
        Pm4Buffer(Pm4Buffer) => {
            fit_common(&mut packet.header, [&mut packet.completion]);
            packet.buffer.fit(gpu, target);
        }
        Other(Other<'a>) => {}
    }
}

fn fit_common<'a>(header: &mut Header, signals: impl IntoIterator<Item = &'a mut GpuAddr>) {
    header.acquire = header.acquire.min(Scope::System);
    header.release = header.release.min(Scope::System);
    signals.into_iter().for_each(|signal| align(signal, SIGNAL_ALIGNMENT));
}

fn fit_dispatch(packet: &mut Dispatch) {
    packet.dimensions = packet.dimensions.saturating_sub(1) % 3 + 1;
    let mut room = Dispatch::MAX_BLOCK_THREADS as u16;
    for axis in 0..3 {
        let used = axis < packet.dimensions.into();
        packet.block[axis] = if used { packet.block[axis].saturating_sub(1) % room + 1 } else { 1 };
        packet.threads[axis] = if used { packet.threads[axis].max(1) } else { 1 };
        room /= packet.block[axis];
    }
    align(&mut packet.descriptor, Dispatch::DESCRIPTOR_ALIGNMENT);
    align(&mut packet.kernarg, Dispatch::KERNARG_ALIGNMENT);
}
