//! A firmware file, taken for each kind in turn.

#![no_main]

use kfd_kmd::firmware::{Firmware, Kind, MAX_PARTS};
use zerocopy::IntoBytes;

use kfd_fuzz::limits::without_allocating;
use kfd_fuzz::text::accepted;

const NAMES: &str = "sos toc ta asd smc sdma sdma1 pfp me ce mec mec2 rlc mes mes1 imu gpu_info";

kfd_fuzz::target!(run, seeds);

/// A header of each version, whose other members are all small.
fn seeds() -> Vec<Vec<u8>> {
    let versions = (1..=3).flat_map(|major| (0..=5).map(move |minor| minor << 16 | major));
    let seed = |version| {
        let mut dwords = [1_u32; 128];
        dwords[..8].copy_from_slice(&[512, 36, version, 0, 1, 128, 256, 0]);
        dwords.as_bytes().to_vec()
    };
    versions.map(seed).collect()
}

fn run(input: &[u8]) {
    let _ = Kind::of_file(&String::from_utf8_lossy(input));
    accepted(Firmware::parse(input));

    // Without this, nearly every change of length would end at the first check.
    let mut bytes = input.to_vec();
    let Some(size) = bytes.first_chunk_mut() else { return };
    *size = (input.len() as u32).to_le_bytes();
    let Some(file) = accepted(without_allocating(|| Firmware::parse(&bytes))) else { return };

    let [size, offset] =
        [20, 24].map(|at| u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize);
    assert_eq!(file.payload().as_ptr_range(), bytes[offset..offset + size].as_ptr_range());
    for kind in NAMES.split(' ').map(|name| Kind::of_file(name).unwrap()) {
        let Some(parts) = accepted(without_allocating(|| file.parts(kind))) else { continue };
        assert!(parts.len() <= MAX_PARTS && parts.iter().all(|part| !part.bytes.is_empty()));
    }
    if let Some(shape) = accepted(file.shape()) {
        assert!(
            shape.compute_units >= shape.engines && shape.engines > 0 && shape.slots_per_cu > 0
        );
    }
}
