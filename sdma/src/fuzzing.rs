//! Arbitrary packets and streams that are valid for a chosen GPU.

use std::vec::Vec;

use arbitrary::{Arbitrary, Result, Unstructured};
use kfd_abi::__private::fuzzing::{self, Fit, align, fit_atomic, not_empty};
use kfd_abi::properties::SdmaVersion;
use kfd_abi::{ArbitraryFor, GpuAddr, Properties, Target};

use crate::Packet;
use crate::layout::{atomic, constant_fill, gcr_req, trap, write_incr};
use crate::packets::*;
use crate::shape::{Extent, Shape};

/// Whole packets that are valid for one GPU. Their addresses and values are arbitrary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    /// The encoded packets, with no padding.
    pub dwords: Vec<u32>,
}

/// It takes all that is left of the input.
impl ArbitraryFor<'_> for Stream {
    fn arbitrary_for(target: Target, u: &mut Unstructured<'_>) -> Result<Self> {
        let free_dwords = |packet: &Packet<'_>| match packet {
            Packet::Nop(Nop { body }) => body.len(),
            Packet::WriteLinear(write) => write.data.len(),
            Packet::Other(other) => match Shape::of(target, other.header).map(|it| it.extent) {
                Some(Extent::Counted { dword, .. }) => other.body.len() - dword,
                _ => other.body.len(),
            },
            _ => 0,
        };
        Ok(Self { dwords: fuzzing::stream(target, u, free_dwords)? })
    }
}

/// One that some GPU has.
impl Arbitrary<'_> for Other<'_> {
    fn arbitrary(u: &mut Unstructured<'_>) -> Result<Self> {
        let (target, header) = u.arbitrary()?;
        Ok(other(target, header))
    }
}

/// The packet that the low bits of `bits` choose, with the rest as its flags and a body of zeros.
fn other(target: Target, bits: u32) -> Other<'static> {
    const ZEROS: [u32; 32] = [0; 32];
    let all = Shape::all(target);
    let chosen = Shape::of(target, bits).unwrap_or(&all[(bits & 0xffff) as usize % all.len()]);
    let header = with_opcode(bits | chosen.flag, chosen.opcode[0], chosen.opcode[1]);
    // A flag may have made it another packet with the same opcode.
    let shape = Shape::of(target, header).unwrap_or(chosen);
    let dwords = shape.length(target, header, &ZEROS).unwrap_or(shape.dwords);
    Other { name: shape.name, header, body: &ZEROS[..dwords - 1] }
}

kfd_abi::fit_packets! {
    |packet, gpu, target| Packet {
        Nop(Nop<'a>) => {}
        CopyLinear(CopyLinear) => {
            packet.flags.set_broadcast(false);
            packet.bytes = count_within(packet.bytes, (1 << gpu.sdma.copy_count_bits) - 1);
            let has_compression = CopyLinear::has_compression(target, packet.flags);
            packet.compression = has_compression.then(|| packet.compression.unwrap_or(0));
        }
        WriteLinear(WriteLinear<'a>) => {
            align(&mut packet.dst, 4);
            not_empty(&mut packet.data);
        }
        ConstantFill(ConstantFill) => { fit_fill(packet, gpu) }
        Fence(Fence) => { align(&mut packet.address, 4) }
        Trap(Trap) => { packet.context &= trap::INT_CONTEXT.max() }
        PollRegMem(PollRegMem) => { align(&mut packet.address, 4) }
        Atomic(Atomic) => {
            let operands = [&mut packet.src, &mut packet.compare];
            fit_atomic(packet.flags.atomic_op(), &mut packet.address, operands);
            packet.loop_interval &= atomic::LOOP_INTERVAL.max();
        }
        Timestamp(Timestamp) => { align(&mut packet.address, 8) }
        GcrRequest(GcrRequest) => { fit_cache_request(packet) }
        Indirect(Indirect) => { align(&mut packet.address, IB_ALIGNMENT) }
        CondExe(CondExe) => { align(&mut packet.address, 4) }
        SrbmWrite(SrbmWrite) => {}
        PtePde(PtePde) => {
            align(&mut packet.dst, 8);
            packet.entries = count_within(packet.entries, write_incr::COUNT.max());
        }
        VmInvalidation(VmInvalidation) => {}
        Other(Other<'a>) => { *packet = other(target, packet.header) }
    }
}

/// From 1 to `mask + 1`.
fn count_within(count: u32, mask: u32) -> u32 {
    (count.saturating_sub(1) & mask) + 1
}

fn fit_fill(fill: &mut ConstantFill, gpu: &Properties) {
    use constant_fill::{COUNT, COUNT_BEFORE_V6, Header};
    let size = Header::FILLSIZE;
    fill.flags =
        (fill.flags.into_bits() & (!size.mask() | FILL_SIZE_DWORD << size.low_bit())).into();
    let count = if gpu.sdma.version >= SdmaVersion::V6 { COUNT } else { COUNT_BEFORE_V6 };
    let unit = fill.pattern_bytes();
    fill.bytes = count_within(fill.bytes, count.max()).next_multiple_of(unit);
    align(&mut fill.dst, unit);
}

fn fit_cache_request(request: &mut GcrRequest) {
    let (lo, hi) = (gcr_req::Payload1::BASE_VA_31_7.mask(), gcr_req::Payload2::BASE_VA_47_32.max());
    for address in [&mut request.base, &mut request.limit] {
        *address = GpuAddr::from_lo_hi(address.lo() & lo, address.hi() & hi);
    }
    request.vmid &= gcr_req::Payload4::VMID.max();
}
