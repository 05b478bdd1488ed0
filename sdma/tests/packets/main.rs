//! Tests of `kfd-sdma`. Expected dwords follow ROCr's `amd_blit_sdma.cpp` and Linux's `sdma_v*.c`.
//! The random streams and the comparison with libkfd are among `kfd-pm4`'s tests.

mod driver;

use kfd_abi::{GpuAddr, Target};
use kfd_sdma::sequence::{self, Transfer, WakeUp};
use kfd_sdma::*;

const T: Target = Target::GFX1100;
const DST: GpuAddr = GpuAddr::new(0x7f12_3456_7000);
const SRC: GpuAddr = GpuAddr::new(0x1_0000_2008);

fn stream<E: ToString>(
    write: impl FnOnce(&mut Cursor<'_>) -> Result<(), E>,
) -> Result<Vec<u32>, String> {
    let mut buffer = [!0; 256];
    let mut out = Cursor::new(&mut buffer);
    write(&mut out).map_err(|error| error.to_string())?;
    Ok(out.finish().to_vec())
}

fn encode(target: Target, packet: impl Encode) -> Result<Vec<u32>, String> {
    stream(|out| out.push(target, &packet))
}

#[test]
fn a_copy_one_byte_over_the_count_field_is_refused_not_truncated() {
    for (target, max) in [
        (Target::GFX900, 1 << 22),
        (Target::GFX942, 1 << 22),
        (Target::GFX90A, 1 << 30),
        (T, 1 << 30),
    ] {
        let copy = |bytes| encode(target, CopyLinear::new(DST, SRC, bytes));
        assert_eq!(copy(max).unwrap(), [1, max - 1, 0, 0x2008, 1, 0x3456_7000, 0x7f12]);
        assert!(copy(max + 1).unwrap_err().ends_with(&format!("must be from 1 to {max}")));
        assert!(copy(0).is_err());
    }
}

#[test]
fn fills_and_writes_store_one_unit_less_than_their_length() {
    let (lo, hi) = (0x3456_7000, 0x7f12);
    assert_eq!(
        encode(T, ConstantFill::of_dwords(DST, 9, 64)).unwrap(),
        [0x8000_000b, lo, hi, 9, 60]
    );
    assert_eq!(
        encode(T, ConstantFill::of_bytes(DST, 9, 3)).unwrap(),
        [0xb, lo, hi, 0x0909_0909, 2]
    );
    assert_eq!(encode(T, WriteLinear::new(DST, &[8, 9])).unwrap(), [2, lo, hi, 1, 8, 9]);
}

#[test]
fn wide_misaligned_and_missing_things_are_refused() {
    let odd = DST.wrapping_add(2);
    let gcr = GcrRequest::new(GcrControl::new());
    let (mut odd_base, mut far_limit) = (gcr, gcr);
    (odd_base.base, far_limit.limit) = (SRC, GpuAddr::new(1 << 48));
    for (result, cause) in [
        (encode(T, Trap { context: 1 << 28 }), "28 bits"),
        (encode(T, Nop { body: &[0; 1 << 14] }), "14 bits"),
        (encode(T, WriteLinear::new(DST, &[])), "from 1 to 1048576"),
        (encode(T, WriteLinear::new(odd, &[1])), "multiple of 4"),
        (encode(T, ConstantFill::of_dwords(DST, 0, 6)), "multiple of 4"),
        (encode(Target::GFX1030, ConstantFill::of_dwords(DST, 0, (1 << 22) + 4)), "to 4194304"),
        (encode(T, Fence::new(T, odd, 0).unwrap()), "multiple of 4"),
        (encode(T, PollRegMem::new(odd, Compare::EQUAL, 0)), "multiple of 4"),
        (encode(T, Atomic::add(DST.wrapping_add(4), 1)), "multiple of 8"),
        (encode(T, Timestamp::new(DST.wrapping_add(4))), "multiple of 8"),
        (encode(T, odd_base), "multiple of 128"),
        (encode(T, far_limit), "16 bits"),
        (encode(Target::GFX942, gcr), "gfx942 has no GCR_REQ"),
        (
            stream(|out| Transfer::copy(T, DST, SRC, 1 << 30)?.write(out)),
            "1799 dwords do not fit in the 256",
        ),
    ] {
        let message = result.unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn brackets_polls_and_atomics_are_those_of_amds_runtime() {
    assert_eq!(stream(|out| sequence::acquire(T, out)).unwrap(), [0x111, 0, 0xc3c0_0000, 0, 0]);
    assert_eq!(stream(|out| sequence::release(T, out)).unwrap(), [0x111, 0, 0x8040_0000, 0, 0]);
    assert_eq!(stream(|out| sequence::acquire(Target::GFX950, out)).unwrap(), []);
    let poll = encode(T, PollRegMem::new(SRC, Compare::EQUAL, 5)).unwrap();
    assert_eq!(poll, [0xb000_0008, 0x2008, 1, 5, !0, 0x0fff_0004]);
    assert_eq!(encode(T, Atomic::add(SRC, !0)).unwrap(), [0x5e00_000a, 0x2008, 1, !0, !0, 0, 0, 0]);
}

#[test]
fn a_wide_fence_writes_its_low_dword_first_and_a_wake_up_its_slot() {
    let fence = stream(|out| sequence::Fence::new(T, SRC).unwrap().write(out, 0x5_0000_0006));
    assert_eq!(fence.unwrap(), [0x3_0005, 0x2008, 1, 6, 0x3_0005, 0x200c, 1, 5]);
    assert!(sequence::Fence::new(T, SRC.wrapping_add(4)).is_err());
    let wake_up = stream(|out| WakeUp::new(Target::GFX90A, SRC, 36).unwrap().write(out));
    assert_eq!(wake_up.unwrap(), [5, 0x2008, 1, 36, 6, 36]);
}

#[test]
fn a_long_fill_is_cut_into_chunks_that_every_engine_takes() {
    let mut rest = Transfer::fill(T, GpuAddr::new(0xffff_fffc), 7, 2 * 0x3f_ffe0 + 4).unwrap();
    assert_eq!((rest.dwords(), rest.take_front(4)), (15, None));
    let front = stream(|out| rest.take_front(14).unwrap().write(out)).unwrap();
    assert_eq!(
        front,
        [0x8000_000b, 0xffff_fffc, 0, 7, 0x3f_ffdc, 0x8000_000b, 0x3f_ffdc, 1, 7, 0x3f_ffdc]
    );
    assert_eq!(stream(|out| rest.write(out)).unwrap(), [0x8000_000b, 0x7f_ffbc, 1, 7, 0]);
}

#[test]
fn only_early_gfx9_pads_a_submission() {
    let padding = |target| [0, 1, 64, 65].map(|dwords| sequence::padding_dwords(target, dwords));
    assert_eq!(padding(Target::GFX90C), [0, 63, 0, 63]);
    assert_eq!(padding(Target::GFX906), [0; 4]);
    assert_eq!(stream(|out| sequence::pad(out, 3)).unwrap(), [0; 3]);
}

#[test]
fn a_length_is_known_from_the_first_dwords() {
    let truncated = Err(DecodeError::Truncated { needed: 4, available: 1 });
    assert_eq!(Packet::length(T, &[2]), truncated);
    assert_eq!(Packet::length(T, &[2, 0, 0, 99]), Ok(104));
    // The kernel's copies on SDMA 7 set `cpv`, and have an eighth dword.
    assert_eq!(
        [T, Target::GFX1200].map(|target| Packet::length(target, &[0x8_0001])),
        [Ok(7), Ok(8)]
    );
    assert!(Packet::length(T, &[0x904]).unwrap_err().to_string().contains("op 4 (INDIRECT)"));
}

#[test]
#[cfg(feature = "arbitrary")]
fn arbitrary_packets_of_every_kind_survive_a_round_trip() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut names = std::collections::BTreeSet::new();
    for _ in 0..20_000 {
        let mut input = [0; 128];
        rng.fill(&mut input);
        let (target, packet): (Target, Packet) =
            arbitrary::Unstructured::new(&input).arbitrary().unwrap();
        if let Ok(dwords) = encode(target, packet) {
            assert_eq!(Packet::decode(target, &dwords).unwrap().packet, packet, "on {target}");
            names.insert(packet.name());
        }
    }
    assert!(names.len() > 40, "{names:?}");
}
