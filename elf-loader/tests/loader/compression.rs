//! Compressed bundles. Clang's own are tested in `llvm`; it no longer writes zlib or version 1.

use kfd_abi::Target;
use kfd_elf_loader::{Container, DeviceIsa};

use crate::allocation::peak_bytes;
use crate::compressor::compressed;
use crate::containers::assert_holds;
use crate::files::*;

const METHODS: [u16; 2] = [0, 1];

#[test]
fn every_version_and_method_unpacks_even_back_to_back() {
    let plain = bundle(&[("gfx90a", GFX90A), ("gfx1030", GFX1030)]);
    for version in 1..=3 {
        for method in METHODS {
            let file = compressed(version, method, &plain, plain.len()).repeat(2);
            assert_holds(
                &file,
                &[GFX90A, GFX1030, GFX90A, GFX1030].map(|it| (Container::CompressedBundle, it)),
            );
            assert!(selected(&file, DeviceIsa::new(Target::GFX1030)).unwrap() == [GFX1030; 2]);
        }
    }
}

#[test]
fn a_stream_longer_than_one_step_unpacks() {
    let large = [GFX1030, &vec![1; 1_200_000]].concat();
    let plain = bundle(&[("gfx1030", &large)]);
    assert_holds(&compressed(3, 0, &plain, plain.len()), &[(Container::CompressedBundle, &large)]);
}

#[test]
fn a_wrong_size_or_a_damaged_stream_is_refused() {
    let plain = bundle(&[("gfx1030", GFX1030)]);
    for method in METHODS {
        for stated in [0, plain.len() - 1, plain.len() + 1] {
            let file = compressed(3, method, &plain, stated);
            assert_mentions(&refusal(&file, Target::GFX1030), &["not the size that it states"]);
        }
        let file = compressed(1, method, &plain, plain.len());
        let last = file.len() - 1;
        for damaged in [&file[..last - 9], &patched(&file, last, &[!file[last]])] {
            assert_mentions(&refusal(damaged, Target::GFX1030), &["does not decompress"]);
        }
    }
}

#[test]
fn a_claimed_size_costs_no_memory() {
    for method in METHODS {
        for (stated, part) in [
            (30 << 20, "not the size"),
            (1 << 30, "out of proportion"),
            (1 << 40, "limit is 4294967296"),
        ] {
            let file = compressed(3, method, GFX1030, stated);
            let (message, peak) = peak_bytes(|| refusal(&file, Target::GFX1030));
            assert_mentions(&message, &[part]);
            assert!(peak < 2 << 20, "{peak} bytes");
        }
    }
}

#[test]
fn a_bomb_that_understates_its_size_is_stopped_at_the_window() {
    // A zstd frame with an 8 MiB window, then run-length blocks of 128 KiB: 12 GB in all.
    let frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 13 << 3][..], &[0x02, 0x00, 0x10, 7].repeat(100_000)]
        .concat();
    let file = [&b"CCOB\x03\0\x01\0"[..], &words(&[32 + frame.len(), 1000, 0]), &frame].concat();
    let (message, peak) = peak_bytes(|| refusal(&file, Target::GFX1030));
    assert_mentions(&message, &["not the size"]);
    assert!(peak < 32 << 20, "{peak} bytes");
}

#[test]
fn skippable_frames_before_the_data_are_passed_over() {
    let plain = bundle(&[("gfx1030", GFX1030)]);
    let file = compressed(1, 1, &plain, plain.len());
    // RFC 8878, section 3.1.2: any of sixteen magic numbers, a length, and that many bytes.
    let frames = b"\x50\x2a\x4d\x18\x03\0\0\0abc\x5f\x2a\x4d\x18\0\0\0\0";
    let file = [&file[..20], frames, &file[20..]].concat();
    assert_holds(&file.repeat(2), &[(Container::CompressedBundle, GFX1030); 2]);
    assert_mentions(&refusal(&patched(&file, 26, &[1]), Target::GFX1030), &["does not decompress"]);
}
