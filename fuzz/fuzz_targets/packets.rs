//! PM4, SDMA and AQL packets: decoding any dwords, and encoding any packet.
//!
//! The first byte picks the target. The rest goes to each engine, first as a stream of dwords and
//! then as the makings of an `Arbitrary` packet.

#![no_main]

use std::fmt::Debug;

use arbitrary::{Arbitrary, Unstructured};
use kfd_abi::Target;
use kfd_abi::packet::{Cursor, Decode, Decoder, Describe, Encode};
use zerocopy::IntoBytes;

use kfd_fuzz::limits::without_allocating;
use kfd_fuzz::streams::{self, TARGETS, dwords};
use kfd_fuzz::text::{accepted, assert_clear, assert_printable};

const UNWRITTEN: u32 = 0xaaaa_aaaa;

/// An engine's packets, whatever they borrow from.
trait Engine {
    type Packet<'a>: Decode<'a> + Arbitrary<'a> + Encode + Describe + PartialEq + Debug;

    fn assert_same(decoded: &Self::Packet<'_>, original: &Self::Packet<'_>);
}

macro_rules! engine {
    ($name:ident, $packets:ident) => {
        struct $name;

        impl Engine for $name {
            type Packet<'a> = $packets::Packet<'a>;

            fn assert_same(decoded: &Self::Packet<'_>, original: &Self::Packet<'_>) {
                assert_eq!(decoded, original);
            }
        }
    };
}

engine!(Pm4, kfd_pm4);
engine!(Sdma, kfd_sdma);
engine!(Aql, kfd_aql);

kfd_fuzz::target!(run, seeds);

fn seeds() -> Vec<Vec<u8>> {
    let seed = |(index, target): (u8, &Target)| {
        let streams = streams::all(*target).into_iter();
        streams.map(move |(_, stream)| [&[index], stream.as_bytes()].concat())
    };
    (0..)
        .zip(Target::SUPPORTED)
        .filter(|(_, target)| TARGETS.contains(target))
        .flat_map(seed)
        .collect()
}

fn run(input: &[u8]) {
    let Some((&choice, rest)) = input.split_first() else { return };
    let target = Target::SUPPORTED[usize::from(choice) % Target::SUPPORTED.len()];
    let stream = dwords(rest);
    check_stream::<Pm4>(target, &stream);
    check_stream::<Sdma>(target, &stream);
    check_stream::<Aql>(target, &stream);
    check_arbitrary::<Aql>(target, rest);
    check_arbitrary::<Pm4>(target, rest);
    check_arbitrary::<Sdma>(target, rest);
}

/// Packets follow each other without gaps, up to the stream's end or an error at the next one.
fn check_stream<E: Engine>(target: Target, stream: &[u32]) {
    let (mut decoder, mut end) = (Decoder::<E::Packet<'_>>::new(target, stream), 0);
    while let Some(decoded) = without_allocating(|| decoder.next()) {
        let decoded = match decoded {
            Ok(decoded) => decoded,
            Err(error) => {
                assert_clear(&error);
                assert!(error.offset == end && decoder.next().is_none());
                return;
            }
        };
        let length = decoded.dwords.len();
        assert_eq!((decoded.offset, decoded.dwords), (end, &stream[end..][..length]));
        assert_eq!(decoded.packet.dwords(), length);
        assert!(E::Packet::decode(target, &decoded.dwords[..length - 1]).is_err());
        assert!(assert_printable(&decoded).starts_with(decoded.packet.name()));
        round_trip::<E>(target, &decoded.packet);
        end += length;
    }
    assert_eq!(end, stream.len());
}

fn check_arbitrary<E: Engine>(target: Target, bytes: &[u8]) {
    if let Ok(packet) = Unstructured::new(bytes).arbitrary() {
        round_trip::<E>(target, &packet);
    }
}

/// What encodes, decodes to the same packet. What does not, or does not fit, writes nothing.
fn round_trip<E: Engine>(target: Target, packet: &E::Packet<'_>) {
    let length = packet.dwords();
    let mut buffer = vec![UNWRITTEN; length + 1];
    assert!(Cursor::new(&mut buffer[..length - 1]).push(target, packet).is_err());

    let mut out = Cursor::new(&mut buffer);
    let encoded = without_allocating(|| out.push(target, packet));
    assert_eq!(encoded, packet.check(target));
    let written = out.position();
    assert_eq!(written, accepted(encoded).map_or(0, |()| length));
    assert!(buffer[written..].iter().all(|&dword| dword == UNWRITTEN));
    if written > 0 {
        let again = E::Packet::decode(target, &buffer).unwrap();
        E::assert_same(&again.packet, packet);
        assert_eq!(again.dwords.len(), length);
    }
}
