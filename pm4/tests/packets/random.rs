//! Properties of both engines' decoders and encoders, over seeded random input.

use std::collections::BTreeSet;
use std::fmt::Debug;

use fastrand::Rng;
use kfd_abi::Target;
use kfd_abi::packet::{Decode, Decoder, Describe, Encode};

use crate::encoded;

/// Whatever encodes, decodes to the same packet. Notes the names of those that do.
fn round_trip<P>(target: Target, packet: &P, names: &mut BTreeSet<&'static str>)
where
    P: Decode<'static> + Encode + Describe + PartialEq + Debug,
{
    let dwords = encoded(target, packet);
    assert_eq!(dwords.as_ref().err(), packet.check(target).as_ref().err());
    if let Ok(dwords) = dwords {
        let again = P::decode(target, dwords.leak()).unwrap();
        assert_eq!((&again.packet, again.dwords.len()), (packet, packet.dwords()), "on {target}");
        names.insert(packet.name());
    }
}

/// Packets that differ in one bit never display alike, unless it is in a NOP's body.
fn assert_every_bit_shows<P: Decode<'static> + Describe>(target: Target, dwords: &[u32]) {
    let shown = |dwords: Vec<u32>| P::decode(target, dwords.leak()).map(|it| it.to_string());
    let original = shown(dwords.to_vec()).unwrap();
    let bits = if original.starts_with("NOP") { 32 } else { 32 * dwords.len() };
    for bit in 0..bits {
        let mut changed = dwords.to_vec();
        changed[bit / 32] ^= 1 << (bit % 32);
        assert_ne!(shown(changed).as_ref(), Ok(&original), "bit {bit} of {dwords:x?} on {target}");
    }
}

/// Decodes streams that start with `header`, and returns the packets that made a round trip.
fn decode_random<P>(header: impl Fn(&mut Rng) -> u32) -> BTreeSet<&'static str>
where
    P: Decode<'static> + Encode + Describe + PartialEq + Debug,
{
    let (mut rng, mut names) = (Rng::with_seed(1), BTreeSet::new());
    for _ in 0..20_000 {
        let target = *rng.choice(Target::SUPPORTED).unwrap();
        let mut stream = vec![header(&mut rng)];
        stream.extend((0..rng.usize(..12)).map(|_| rng.u32(..) >> rng.u32(..32) << rng.u32(..9)));
        let (stream, mut end) = (&*stream.leak(), 0);
        for decoded in Decoder::<P>::new(target, stream) {
            let decoded = match decoded {
                Ok(decoded) => decoded,
                Err(error) => {
                    assert_eq!(error.offset, end);
                    end = stream.len();
                    continue;
                }
            };
            assert_eq!(decoded.offset, end);
            end += decoded.dwords.len();
            assert_eq!(decoded.packet.dwords(), decoded.dwords.len());
            assert!(decoded.to_string().starts_with(decoded.packet.name()));
            round_trip(target, &decoded.packet, &mut names);
            if decoded.offset == 0 && rng.u8(..8) == 0 {
                assert_every_bit_shows::<P>(target, decoded.dwords);
            }
        }
        assert_eq!(end, stream.len());
    }
    names
}

#[track_caller]
pub(crate) fn assert_covers(names: &BTreeSet<&str>, expected: &str) {
    let missing: Vec<_> = expected.split(' ').filter(|name| !names.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?} never made a round trip");
}

pub(crate) const PM4: &str = "NOP SET_SH_REG SET_UCONFIG_REG DISPATCH_DIRECT ACQUIRE_MEM RELEASE_MEM \
    EVENT_WRITE WRITE_DATA COPY_DATA DMA_DATA WAIT_REG_MEM WAIT_REG_MEM64 ATOMIC_MEM COND_EXEC \
    COND_WRITE INDIRECT_BUFFER SET_RESOURCES MAP_QUEUES UNMAP_QUEUES QUERY_STATUS RUN_LIST \
    INVALIDATE_TLBS UNKNOWN";
pub(crate) const SDMA: &str = "NOP COPY_LINEAR WRITE_LINEAR CONSTANT_FILL FENCE TRAP POLL_REGMEM \
    ATOMIC TIMESTAMP_GET_GLOBAL GCR_REQ INDIRECT COND_EXE SRBM_WRITE PTEPDE VM_INVALIDATION \
    SEMAPHORE PTEPDE_COPY";

#[test]
fn random_pm4_is_decoded_without_gaps_and_survives_a_round_trip() {
    let known = kfd_pm4::layout::OPCODES.iter().filter(|(_, name)| PM4.contains(name));
    let opcodes: Vec<u32> = known.map(|(opcode, _)| *opcode).chain([0xff]).collect();
    let header = |rng: &mut Rng| 3 << 30 | rng.u32(..8) << 16 | rng.choice(&opcodes).unwrap() << 8;
    assert_covers(&decode_random::<kfd_pm4::Packet>(header), PM4);
}

#[test]
fn random_sdma_is_decoded_without_gaps_and_survives_a_round_trip() {
    let header =
        |rng: &mut Rng| (rng.u32(..) & rng.u32(..)) << 16 | rng.u32(..5) << 8 | rng.u32(..18);
    assert_covers(&decode_random::<kfd_sdma::Packet>(header), SDMA);
}

#[test]
#[cfg(feature = "arbitrary")]
fn arbitrary_packets_of_every_kind_survive_a_round_trip() {
    let (mut rng, mut names) = (Rng::with_seed(2), BTreeSet::new());
    for _ in 0..20_000 {
        let input = (0..128).map(|_| rng.u8(..)).collect::<Vec<_>>().leak();
        let (target, packet) = arbitrary::Unstructured::new(input).arbitrary().unwrap();
        round_trip::<kfd_pm4::Packet>(target, &packet, &mut names);
    }
    assert_covers(&names, PM4);
}
