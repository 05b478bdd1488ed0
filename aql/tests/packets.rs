//! Expected dwords are written out from the HSA specification's tables and from what ROCr sends.

use kfd_abi::{GpuAddr, Target};
use kfd_aql::queue::{self, QueueSetup};
use kfd_aql::*;
use kfd_pm4::scratch::{DeviceShape, ScratchNeed};
use zerocopy::IntoBytes;

const TARGET: Target = Target::GFX942;
const SIGNAL: GpuAddr = GpuAddr::new(0x7_0000_0040);
const SYSTEM: Header = Header::ordered(Scope::System, Scope::System);

fn encoded(packet: &impl Encode) -> Result<[u32; 16], EncodeError> {
    let mut slot = [0xdead; 16];
    let result = packet.encode(TARGET, &mut Cursor::new(&mut slot));
    assert!(result.is_ok() || slot == [0xdead; 16], "a refused packet was written");
    result.map(|()| slot)
}

fn dispatch() -> Dispatch {
    let (descriptor, kernarg) = (GpuAddr::new(0x1_0000_0c40), GpuAddr::new(0x2_0000_0010));
    let header = Header::ordered(Scope::Agent, Scope::System);
    let mut packet = Dispatch::new(header, descriptor, kernarg, [1000, 7, 9], [64, 2, 3]);
    (packet.private_bytes, packet.lds_bytes, packet.completion) = (144, 512, SIGNAL);
    packet
}

#[test]
fn each_packet_has_the_dwords_that_amds_clients_send() {
    let mut any = Barrier::any(Header::default(), [GpuAddr::NULL; 5]);
    any.signals[4] = SIGNAL;
    let mut value = BarrierValue::new(SYSTEM, SIGNAL, Condition::LESS, -2);
    value.mask = 0xff;
    let mut pm4 = Pm4Buffer::new(SYSTEM, GpuAddr::new(0x3_0000_1000), 9).unwrap();
    pm4.completion = SIGNAL;
    #[rustfmt::skip]
    let cases = [
        (Packet::Dispatch(dispatch()),
         [0x3_1302, 0x2_0040, 3, 1000, 7, 9, 144, 512, 0xc40, 1, 0x10, 2, 0, 0, 0x40, 7]),
        (Packet::Barrier(Barrier::all(SYSTEM)), [0x1503, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]),
        (Packet::Barrier(any), [5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x40, 7, 0, 0, 0, 0]),
        (Packet::BarrierValue(value), [0x2_1500, 0, 0x40, 7, !1, !0, 0xff, 0, 2, 0, 0, 0, 0, 0, 0, 0]),
        (Packet::Pm4Buffer(pm4),
         [0x1_1500, 0xc002_3f00, 0x1000, 3, 0x80_0009, 10, 0, 0, 0, 0, 0, 0, 0, 0, 0x40, 7]),
    ];
    for (packet, dwords) in cases {
        assert_eq!(encoded(&packet), Ok(dwords), "{packet:?}");
        assert_eq!(Packet::decode(TARGET, &dwords).unwrap().packet, packet);
    }
}

#[test]
fn a_dispatch_that_firmware_would_refuse_is_not_written() {
    type Change = fn(&mut Dispatch);
    let cases: [(Change, &str); 9] = [
        (|it| it.dimensions = 0, "dimensions is 0"),
        (|it| it.dimensions = 2, "unused axis is 9"),
        (|it| it.threads[1] = 0, "threads on an axis is 0"),
        (|it| it.block[0] = 0, "workgroup's threads is 0"),
        (|it| it.block = [1025, 1, 1], "workgroup's threads is 1025"),
        (|it| it.descriptor = GpuAddr::new(0x20), "multiple of 64"),
        (|it| it.kernarg = GpuAddr::new(8), "multiple of 16"),
        (|it| it.completion = GpuAddr::new(8), "signal's address"),
        (|it| it.header.release = Scope::Reserved, "scope is 3"),
    ];
    for (change, words) in cases {
        let mut packet = dispatch();
        change(&mut packet);
        let error = encoded(&packet).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert!(encoded(&Barrier::any(SYSTEM, [GpuAddr::NULL; 5])).is_err(), "it would never end");
}

#[test]
fn every_bit_of_a_slot_shows_in_its_listing() {
    let mut random = fastrand::Rng::with_seed(1);
    let pm4 = encoded(&Pm4Buffer::new(SYSTEM, SIGNAL, 9).unwrap()).unwrap();
    let starts = [1, 2, 3, 4, 5, 0x2_0000]
        .map(|first| core::array::from_fn(|index| if index == 0 { first } else { random.u32(..) }));
    for slot in starts.into_iter().chain([pm4]) {
        let listing = |slot: &[u32; 16]| Packet::decode(TARGET, slot).unwrap().to_string();
        for bit in 0..512 {
            let mut changed = slot;
            changed[bit / 32] ^= 1 << (bit % 32);
            assert_ne!(listing(&changed), listing(&slot), "bit {bit}");
        }
    }
}

#[test]
fn a_ring_that_ends_inside_a_packet_says_where() {
    let error = Decoder::new(TARGET, &[INVALID_HEADER; 20]).last().unwrap().unwrap_err();
    assert_eq!(
        (error.offset, error.cause),
        (16, DecodeError::Truncated { needed: 16, available: 4 })
    );
}

#[test]
fn a_queue_of_an_mi300x_holds_what_rocr_writes() {
    let setup = QueueSetup::new(GpuAddr::new(0x10_0000), 1024, 304, 32);
    let setup = setup.with_apertures(GpuAddr::new(1 << 48), GpuAddr::new(2 << 48));
    let mut state = setup.build().unwrap();
    let before = state;
    let need =
        ScratchNeed::new(TARGET, DeviceShape::new(304, 32).with_xccs(8), 144, 64, 1).unwrap();
    let share = need.layout(GpuAddr::new(0x12_3400_0000), need.full_bytes()).unwrap();
    queue::set_scratch(TARGET, &mut state, &share).unwrap();

    let dwords: [u32; 64] = zerocopy::transmute!(state);
    assert_eq!(dwords[16..20], [0x1_0000, 0x2_0000, 303, 31]);
    let scratch = [0x9500, 0x3400_0000, 0x8000_0012, 0xb4_0000, 0xea_4fac, 0x3400_0000, 0x12];
    assert_eq!((dwords[34], &dwords[35..42]), (128, &scratch[..]));
    assert_eq!(dwords[44..46], [144, 2]);
    let changed = |at: &usize| before.as_bytes()[*at] != state.as_bytes()[*at];
    assert!((0..256).filter(changed).all(|at| queue::SCRATCH_BYTES.contains(&at)));
    assert!(QueueSetup::new(GpuAddr::NULL, 96, 304, 32).build().is_err());
}

#[cfg(feature = "arbitrary")]
#[test]
fn arbitrary_streams_decode_and_encode_to_the_same_dwords() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut names = std::collections::BTreeSet::new();
    for &target in Target::SUPPORTED {
        let input: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(2000).collect();
        let stream = Stream::arbitrary_for(target, &mut arbitrary::Unstructured::new(&input));
        for decoded in Decoder::new(target, &stream.unwrap().dwords).map(Result::unwrap) {
            assert_eq!(encoded(&decoded.packet).unwrap(), decoded.dwords);
            names.insert(decoded.packet.name());
        }
    }
    assert_eq!(names.len(), 6, "{names:?}");
}
