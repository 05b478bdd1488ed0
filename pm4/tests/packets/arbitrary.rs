//! Arbitrary values for a chosen target, of both engines.

use std::collections::BTreeSet;
use std::fmt::Debug;

use ::arbitrary::{Arbitrary, Unstructured};
use kfd_abi::packet::{Decode, Decoder, Describe, Encode};
use kfd_abi::{ArbitraryFor, GpuAddr, KernelDescriptor, OnTarget, Target};
use kfd_pm4::dispatch::{LaunchShape, Limits, Program};

use crate::encoded;
use crate::random::{PM4, SDMA, assert_covers};

/// Seeded bytes of many lengths, with the runs of zeros and ones that fuzzers like.
fn inputs(count: usize) -> impl Iterator<Item = (Target, &'static [u8])> {
    let mut rng = fastrand::Rng::with_seed(3);
    Target::SUPPORTED.iter().cycle().take(count).map(move |&target| {
        let (filler, share) = ([0, 0xff][rng.usize(..2)], [0, 0, 128, 240][rng.usize(..4)]);
        let length = rng.usize(..160);
        let byte = |_| if rng.u8(..) < share { filler } else { rng.u8(..) };
        (target, &*(0..length).map(byte).collect::<Vec<_>>().leak())
    })
}

fn make<T: ArbitraryFor<'static>>(target: Target, input: &'static [u8]) -> T {
    T::arbitrary_for(target, &mut Unstructured::new(input)).unwrap()
}

fn kinds_that_always_encode<P>() -> BTreeSet<&'static str>
where
    P: ArbitraryFor<'static> + Decode<'static> + Encode + Describe + PartialEq + Debug,
{
    let round_trip = |(target, input)| {
        let packet: P = make(target, input);
        let dwords = encoded(target, &packet).unwrap_or_else(|it| panic!("{it}: {packet:?}"));
        assert_eq!(P::decode(target, dwords.leak()).unwrap().packet, packet, "on {target}");
        packet.name()
    };
    inputs(30_000).map(round_trip).collect()
}

#[test]
fn packets_of_every_kind_always_encode() {
    assert_covers(&kinds_that_always_encode::<kfd_pm4::Packet>(), PM4);
    assert_covers(&kinds_that_always_encode::<kfd_sdma::Packet>(), SDMA);
}

#[test]
fn a_kind_is_refused_only_where_the_gpu_lacks_it() {
    fn refusals<P: ArbitraryFor<'static>>() -> BTreeSet<&'static str> {
        let is_refused =
            |&(target, input): &_| P::arbitrary_for(target, &mut Unstructured::new(input)).is_err();
        inputs(2000).filter(is_refused).map(|(target, _)| &target.name()[..4]).collect()
    }
    use {kfd_pm4 as pm4, kfd_sdma as sdma};
    let everywhere = [
        refusals::<pm4::DispatchDirect>(),
        refusals::<pm4::AcquireMem>(),
        refusals::<pm4::ReleaseMem>(),
        refusals::<pm4::WaitRegMem>(),
        refusals::<sdma::CopyLinear>(),
        refusals::<sdma::ConstantFill>(),
        refusals::<sdma::Other>(),
    ];
    assert!(everywhere.iter().all(BTreeSet::is_empty), "{everywhere:?}");
    assert_eq!(refusals::<sdma::GcrRequest>(), ["gfx9"].into());
}

#[test]
fn streams_are_whole_valid_packets() {
    fn count<'a, P: Decode<'a> + Encode>(target: Target, stream: &'a [u32]) -> usize {
        let packets = Decoder::<P>::new(target, stream);
        packets.map(|decoded| decoded.unwrap().packet.check(target).unwrap()).count()
    }
    let (mut pm4, mut sdma) = (0, 0);
    for (target, input) in inputs(3000) {
        pm4 += count::<kfd_pm4::Packet>(target, &make::<kfd_pm4::Stream>(target, input).dwords);
        sdma += count::<kfd_sdma::Packet>(target, &make::<kfd_sdma::Stream>(target, input).dwords);
    }
    assert!(pm4 > 6000 && sdma > 6000, "{pm4} and {sdma} packets");
}

#[test]
fn every_descriptor_makes_a_program_that_takes_every_one_of_its_shapes() {
    for (target, input) in inputs(5000) {
        let u = &mut Unstructured::new(input);
        let descriptor = KernelDescriptor::arbitrary_for(target, u).unwrap();
        let program = Program::new(target, &descriptor, GpuAddr::new(0x1000), Limits::default());
        let program = program.unwrap_or_else(|error| panic!("{error}: {descriptor:?}"));
        program.geometry(&program.arbitrary_shape(u).unwrap()).unwrap();

        let small = KernelDescriptor::default();
        let small = Program::new(target, &small, GpuAddr::NULL, Limits::default()).unwrap();
        small.geometry(&LaunchShape::arbitrary(&mut Unstructured::new(input)).unwrap()).unwrap();
    }
}

/// gfx950 allocates LDS in units of 1,280 bytes, of which 64 KiB hold 51.
#[test]
fn a_descriptor_never_asks_for_the_lds_that_whole_units_cannot_give() {
    let lds = |at: usize| {
        let mut input = [0; 40];
        input[at..][..3].copy_from_slice(&[0, 0xff, 0xf0]);
        let descriptor =
            KernelDescriptor::arbitrary_for(Target::GFX950, &mut Unstructured::new(&input));
        descriptor.unwrap().group_segment_fixed_size
    };
    let largest = (0..37).map(lds).max().unwrap();
    assert!((1..=51 * 1280).contains(&largest), "{largest}");
}

#[test]
fn the_same_bytes_give_the_same_value_at_any_alignment() {
    fn assert_same<T: Arbitrary<'static> + PartialEq + Debug>() {
        for (_, input) in inputs(500) {
            let [first, others @ ..] = [0, 1, 2, 3].map(|shift| {
                let moved = [&[0; 3][..shift], input].concat().leak();
                T::arbitrary(&mut Unstructured::new(&moved[shift..])).unwrap()
            });
            others.iter().for_each(|other| assert_eq!(*other, first));
        }
    }
    assert_same::<kfd_pm4::Packet>();
    assert_same::<kfd_sdma::Packet>();
    assert_same::<OnTarget<kfd_pm4::Stream>>();
    assert_same::<OnTarget<kfd_sdma::Stream>>();
}
