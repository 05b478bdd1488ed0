//! The sequences. Bit positions are from Linux's `soc15d.h` and `nvd.h`.

use kfd_abi::{GpuAddr, Target};
use kfd_pm4::sequence::*;
use kfd_pm4::{EncodeError, Packet};

use crate::{A, B, assert_needs, packets, written};

fn bits(positions: &[u32]) -> u32 {
    positions.iter().map(|position| 1 << position).sum()
}

#[test]
fn each_strength_of_acquire_adds_its_caches() {
    for (stale, gfx9, later) in [
        (Stale::Arguments, &[27, 22][..], &[7, 8, 9][..]),
        (Stale::Memory, &[27, 22, 23, 18], &[7, 8, 9, 14, 15]),
        (Stale::Code, &[27, 22, 23, 18, 29], &[7, 8, 9, 14, 15, 0]),
    ] {
        let dwords = |target| written(|out| Acquire::new(target, stale).unwrap().write(out));
        assert_eq!(
            dwords(Target::GFX942),
            [0xc005_5802, bits(gfx9), u32::MAX, 0xff, 0, 0, 10, 0xffff_1002]
        );
        assert_eq!(
            dwords(Target::GFX1013),
            [0xc006_5802, 0, u32::MAX, 0xff, 0, 0, 10, bits(later)]
        );
    }
}

#[test]
fn a_fence_has_the_cache_actions_of_the_kernels_own() {
    for (target, actions) in [
        (Target::GFX906, &[15, 16, 17, 21][..]),
        (Target::GFX1030, &[12, 13, 21, 22, 25, 26]),
        (Target::GFX1200, &[21, 22, 25, 26]),
    ] {
        let event = 0x514 | bits(actions);
        let dwords = written(|out| Fence::new(target, B).unwrap().write(out, 0x5_0000_0006));
        assert_eq!(dwords, [0xc006_4902, event, 0x4300_0000, 0x2008, 1, 6, 5, 0]);
    }
}

#[test]
fn a_barrier_waits_for_the_value_that_it_writes() {
    let dwords =
        written(|out| Barrier::new(Target::GFX1100, B.wrapping_add(4)).unwrap().write(out, 77));
    assert_eq!(dwords[2..6], [0x2300_0000, 0x200c, 1, 77]);
    assert_eq!(dwords[8..], [0xc005_3c02, 0x13, 0x200c, 1, 77, u32::MAX, 0x8000_0004]);
}

#[test]
fn a_wake_up_carries_the_id_twice_and_refuses_ids_without_a_slot() {
    let wake_up = |id| WakeUp::new(Target::GFX900, B, id);
    assert_eq!(
        written(|out| wake_up(4095).unwrap().write(out))[2..],
        [0x4200_0000, 0x2008, 1, 4095, 0, 4095]
    );
    assert!(wake_up(0).is_err() && wake_up(4096).is_err());
}

#[test]
fn a_timestamp_follows_a_release_that_writes_nothing() {
    let dwords = written(|out| Timestamp::new(Target::GFX1100, B).unwrap().write(out));
    assert_eq!((dwords[2], dwords[10] >> 29, dwords[11]), (0, 3, 0x2008));
}

/// As tinygrad's `AMDComputeQueue.timestamp`.
#[test]
fn neither_release_of_a_timestamp_acts_on_a_cache() {
    // Bits 21:12 are the actions, on both generations.
    for target in [Target::GFX942, Target::GFX1100] {
        let dwords = written(|out| Timestamp::new(target, B).unwrap().write(out));
        assert_eq!([dwords[1], dwords[9]].map(|event| event & 0x3f_ffff), [0x514; 2], "{target}");
    }
}

#[test]
fn every_sequence_has_its_stated_length_or_writes_nothing() -> Result<(), EncodeError> {
    for &target in Target::SUPPORTED {
        let (acquire, fence) = (Acquire::new(target, Stale::Code)?, Fence::new(target, A)?);
        let (barrier, wake_up) = (Barrier::new(target, A)?, WakeUp::new(target, A, 1)?);
        let (timestamp, copy) =
            (Timestamp::new(target, A)?, Transfer::copy(target, A, B, 100_000)?);
        assert_needs(acquire.dwords(), |out| acquire.write(out));
        assert_needs(Fence::DWORDS, |out| fence.write(out, 1));
        assert_needs(Barrier::DWORDS, |out| barrier.write(out, 1));
        assert_needs(WakeUp::DWORDS, |out| wake_up.write(out));
        assert_needs(Timestamp::DWORDS, |out| timestamp.write(out));
        assert_needs(copy.dwords(), |out| copy.write(out));
    }
    Ok(())
}

#[test]
fn a_transfer_cut_for_a_small_ring_covers_each_byte_once() {
    // The limits of `soc15d.h`, `nvd.h` and Mesa's `cp_dma_max_byte_count`.
    for (target, max) in [
        (Target::GFX900, 0x1f_ffff),
        (Target::GFX1030, 0x3ff_ffff),
        (Target::GFX1100, 32767),
        (Target::GFX1201, 32767),
    ] {
        let (src, bytes) = (GpuAddr::new(0xffff_fffd), 5 * u64::from(max) + 3);
        let (mut rest, mut done) = (Transfer::copy(target, A, src, bytes).unwrap(), 0);
        while let Some(piece) = rest.take_front(Transfer::MIN_DWORDS) {
            let stream = written(|out| piece.write(out));
            assert!(stream.len() <= Transfer::MIN_DWORDS);
            let mut packets = packets(target, &stream);
            if target == Target::GFX1201 {
                let closing = packets.pop();
                assert!(matches!(closing, Some(Packet::AcquireMem(p)) if p.gcr.unwrap().gl2_inv()));
            }
            for packet in packets {
                let Packet::DmaData(dma) = packet else { panic!("{packet:?}") };
                assert_eq!((dma.dst, dma.src), (A.wrapping_add(done), src.get() + done));
                assert!(!dma.control.cp_sync() && (1..=max).contains(&dma.command.byte_count()));
                done += u64::from(dma.command.byte_count());
            }
        }
        assert!(done == bytes && rest.is_empty() && rest.dwords() == 0);
    }
}

#[test]
fn a_transfer_that_overlaps_wraps_or_splits_a_dword_is_refused() {
    let t = Target::GFX1100;
    assert!(Transfer::copy(t, A.wrapping_add(8), A, 8).is_ok());
    assert!(matches!(Transfer::copy(t, A.wrapping_add(8), A, 9), Err(EncodeError::Overlap { .. })));
    assert!(matches!(Transfer::fill(t, A, 0, u64::MAX - 3), Err(EncodeError::Wraps { .. })));
    assert!(matches!(Transfer::fill(t, A, 0, 6), Err(EncodeError::Misaligned { .. })));
}

#[test]
fn padding_of_any_length_is_only_nops() {
    assert_eq!(written(|out| pad(out, 1)), [0xffff_1002]);
    for dwords in [0, 2, 3, 16383, 16384, 16385, 16386, 32769] {
        let stream = written(|out| pad(out, dwords));
        assert_eq!(stream.len(), dwords);
        assert!(
            packets(Target::GFX900, &stream).iter().all(|packet| matches!(packet, Packet::Nop(_)))
        );
    }
}

/// The last dword is that of kfdtest's `PM4WaitRegMemPacket`, in `Dispatch::BuildIb`.
#[test]
fn a_barrier_lets_other_queues_run_on_every_generation() {
    for &target in Target::PROCESSORS {
        let dwords = written(|out| Barrier::new(target, A).unwrap().write(out, 1));
        assert_eq!(dwords.last(), Some(&(1 << 31 | 4)), "{target}");
    }
}
