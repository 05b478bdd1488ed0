//! rocRAND 5.7's kernels, as Debian built them, against their generators' published values.

use std::f64::consts::PI;
use std::sync::LazyLock;

use kfd::{Element, Grid};

use crate::library::{self, Loaded, Objects};

const GENERATE: &str = "_ZN12rocrand_host6detailL15generate_kernelI";
const PHILOX: &str = "EEEvNS0_27philox4x32_10_device_engine";
/// Stands for a distribution with no parameters, which is an empty struct.
const PLAIN: u8 = 0;

static OBJECTS: LazyLock<Objects> = LazyLock::new(|| {
    library::objects_in(&library::folder("KFD_ROCRAND_5_7").join("librocrand.so.1"))
});

fn on_each_target(test: impl Fn(&mut Loaded)) {
    library::on_each_target(&OBJECTS, 7, test);
}

/// `count` values of a `distribution` (its mangled name, and its parameters) from Philox4x32-10.
fn philox<T: Element>(
    on: &mut Loaded,
    (counter, key): ([u32; 4], [u32; 2]),
    distribution: (&str, impl kfd::Argument),
    count: usize,
) -> Vec<T> {
    let kernel = on.kernel(&format!("{GENERATE}{}{PHILOX}", distribution.0));
    let mut engine = [0u32; 12];
    engine[..4].copy_from_slice(&counter);
    engine[8..10].copy_from_slice(&key);
    let mut values = on.gpu.device.zeroed(count).unwrap();
    let arguments = (engine, &mut values, count, distribution.1);
    // SAFETY: the kernel writes `count` values.
    unsafe { on.gpu.run(&kernel, Grid::new(3, 256), arguments) }.unwrap();
    values.to_vec().unwrap()
}

fn philox_words(on: &mut Loaded, start: ([u32; 4], [u32; 2]), count: usize) -> Vec<u32> {
    philox(on, start, ("j20uniform_distributionIjj", PLAIN), count)
}

#[test]
#[ignore = "needs librocrand1 5.7 in KFD_ROCRAND_5_7"]
fn philox_gives_the_known_answers_of_random123_and_of_the_cpp_standard() {
    let pi = ([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]);
    on_each_target(|on| {
        for (start, answer) in [
            (([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
            (([!0; 4], [!0; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
            (pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]),
        ] {
            assert_eq!(philox_words(on, start, 4), answer, "{}", on.target);
        }
        // C++26 requires this 10,000th value of a `std::philox4x32` with the default seed.
        let words = philox_words(on, ([0; 4], [20_111_115, 0]), 10_000);
        assert_eq!(words[9_999], 1_955_073_260, "{}", on.target);
    });
}

#[test]
#[ignore = "needs librocrand1 5.7 in KFD_ROCRAND_5_7"]
fn normal_doubles_are_the_hosts_box_muller_transform_of_philox() {
    let start = ([0; 4], [1, 2]);
    let fraction =
        |low: u32, high: u32| ((u64::from(low) ^ u64::from(high) << 21) + 1) as f64 / 2f64.powi(53);
    on_each_target(|on| {
        let words = philox_words(on, start, 2048);
        let normals: Vec<f64> =
            philox(on, start, ("d19normal_distributionIdjLj4E", [0.0f64, 1.0]), 1024);
        for (words, pair) in words.chunks(4).zip(normals.chunks(2)) {
            let radius = (-2.0 * fraction(words[0], words[1]).ln()).sqrt();
            let (sine, cosine) = (2.0 * PI * fraction(words[2], words[3])).sin_cos();
            let error = (pair[0] - radius * sine).hypot(pair[1] - radius * cosine);
            assert!(error < 1e-14, "{}: {pair:?} is off by {error}", on.target);
        }
    });
}

#[test]
#[ignore = "needs librocrand1 5.7 in KFD_ROCRAND_5_7"]
fn mrg32k3a_gives_lecuyers_sequence() {
    const MODULUS: f64 = 4_294_967_087.0;
    on_each_target(|on| {
        let kernel = on.kernel(&format!(
            "{GENERATE}d31mrg_engine_uniform_distributionIdN14rocrand_device15mrg32k3a"
        ));
        let mut engine = on.gpu.device.upload(&[12_345u32; 6]).unwrap();
        let mut values = on.gpu.device.zeroed::<f64>(5).unwrap();
        let arguments = (&mut engine, 0u32, &mut values, 5u64, PLAIN);
        // SAFETY: one thread uses one engine, and writes five values.
        unsafe { on.gpu.run(&kernel, Grid::new(1, 1), arguments) }.unwrap();
        let whole =
            values.to_vec().unwrap().into_iter().map(|value| (value * MODULUS).round() as u32);
        let published = [545_508_589, 1_368_065_410, 1_327_943_761, 3_546_985_096, 951_893_194];
        assert_eq!(whole.collect::<Vec<_>>(), published, "{}", on.target);
    });
}

/// The generator of Marsaglia's "Xorshift RNGs", from the paper's initial state.
fn xorwow() -> impl Iterator<Item = u32> {
    let mut state = [123_456_789u32, 362_436_069, 521_288_629, 88_675_123, 5_783_321];
    let mut weyl = 6_615_241u32;
    std::iter::repeat_with(move || {
        let (oldest, newest) = (state[0] ^ state[0] >> 2, state[4]);
        state.rotate_left(1);
        state[4] = newest ^ newest << 4 ^ oldest ^ oldest << 1;
        weyl = weyl.wrapping_add(362_437);
        state[4].wrapping_add(weyl)
    })
}

#[test]
#[ignore = "needs librocrand1 5.7 in KFD_ROCRAND_5_7"]
fn xorwow_skips_ahead_in_marsaglias_sequence() {
    // rocRAND's scrambling of this seed leaves the paper's state as it is.
    const SEED: u64 = 0xa036_97cb_2c7f_967f;
    const SKIPPED: usize = 100_003;
    let expected: Vec<_> = xorwow().skip(SKIPPED).take(100).collect();
    on_each_target(|on| {
        let set_up =
            on.kernel("_ZN12rocrand_host6detailL19init_engines_kernelEPN14rocrand_device13xorwow");
        let generate = on
            .kernel(&format!("{GENERATE}j20uniform_distributionIjjEEEvPN14rocrand_device13xorwow"));
        let mut engine = on.gpu.device.zeroed::<u32>(6).unwrap();
        let mut values = on.gpu.device.zeroed::<u32>(expected.len()).unwrap();
        // SAFETY: one thread uses one engine, and writes as many values as it is told.
        unsafe {
            on.gpu.run(&set_up, Grid::new(1, 1), (&mut engine, 0u32, SEED, SKIPPED)).unwrap();
            let arguments = (&mut engine, 0u32, &mut values, expected.len(), PLAIN);
            on.gpu.run(&generate, Grid::new(1, 1), arguments).unwrap();
        }
        assert_eq!(values.to_vec().unwrap(), expected, "{}", on.target);
    });
}

#[test]
#[ignore = "needs librocrand1 5.7 in KFD_ROCRAND_5_7"]
fn every_instruction_executes() {
    library::assert_every_instruction_executes("rocRAND", &OBJECTS);
}
