//! Kernels of bitsandbytes, as AMD's compiler built them, against the same mathematics on the host.

use std::sync::LazyLock;

use fastrand::Rng;
use kfd::{GpuAddr, Grid};

use crate::library::{self, Loaded, Objects};

const NONE: GpuAddr = GpuAddr::NULL;
/// The levels of the 4-bit NormalFloat type, from the QLoRA paper.
#[rustfmt::skip]
const NF4: [f32; 16] = [
    -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
    0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
];

static OBJECTS: LazyLock<Objects> = LazyLock::new(|| {
    library::objects_in(&library::folder("KFD_BITSANDBYTES").join("libbitsandbytes_rocm715.so"))
});

fn on_each_target(test: impl Fn(&mut Loaded)) {
    library::on_each_target(&OBJECTS, 10, test);
}

fn samples(seed: u64, count: usize) -> Vec<f32> {
    let mut rng = Rng::with_seed(seed);
    (0..count).map(|_| rng.f32() * 6.0 - 3.0).collect()
}

/// A 16-bit float's value; it must be finite.
fn short_float(bits: u16, fraction_bits: i32) -> f64 {
    let (exponent, one) = (i32::from(bits & 0x7fff) >> fraction_bits, 1 << fraction_bits);
    let significand = (bits % one) + if exponent > 0 { one } else { 0 };
    let bias = (1 << (14 - fraction_bits)) - 1;
    let magnitude = f64::from(significand) * 2f64.powi(exponent.max(1) - bias - fraction_bits);
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}

#[test]
#[ignore = "needs bitsandbytes in KFD_BITSANDBYTES"]
fn quantising_to_nf4_and_back_gives_each_blocks_nearest_level() {
    const BLOCK: usize = 256;
    let weights = samples(1, 8 * BLOCK);
    let mut expected = Vec::new();
    for block in weights.chunks(BLOCK) {
        let scale = block.iter().fold(0f32, |most, weight| most.max(weight.abs()));
        expected.extend(block.iter().map(|weight| {
            let distance = |level: &f32| (level - weight).abs();
            let levels = NF4.map(|level| level * scale).into_iter();
            levels.min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap()
        }));
    }
    on_each_target(|on| {
        let quantise = on.kernel("_Z18kQuantizeBlockwiseIfLi256ELi2ELi0ELi2E");
        let restore = on.kernel("_Z20kDequantizeBlockwiseIfLi512ELi64ELi8ELi2E");
        let (device, count) = (on.gpu.device.clone(), weights.len() as u32);
        let mut values = device.upload(&weights).unwrap();
        let mut scales = device.zeroed::<f32>(8).unwrap();
        let mut nibbles = device.zeroed::<u8>(weights.len() / 2).unwrap();
        // SAFETY: the buffers have the sizes that `count` and the block size imply.
        unsafe {
            let arguments = (NONE, &values, &mut scales, &mut nibbles, NONE, 0u32, count);
            on.gpu.run(&quantise, Grid::new(8, 128), arguments).unwrap();
            let arguments = (NONE, &nibbles, &scales, &mut values, BLOCK as u32 / 2, count);
            on.gpu.run(&restore, Grid::new(2, 64), arguments).unwrap();
        }
        assert!(values.to_vec().unwrap() == expected, "{}", on.target);
    });
}

#[test]
#[ignore = "needs bitsandbytes in KFD_BITSANDBYTES"]
fn products_with_4_bit_weights_are_right_in_half_and_bfloat16() {
    const ROWS: usize = 2;
    const COLUMNS: usize = 8;
    const DEPTH: usize = 256;
    const BLOCK: usize = 64;
    const NF4_TYPE: u32 = 2;
    let mut rng = Rng::with_seed(2);
    let nibbles: Vec<_> = (0..COLUMNS * DEPTH / 2).map(|_| rng.u8(..)).collect();
    let scales = samples(3, COLUMNS * DEPTH / BLOCK);
    let weight = |at: usize| {
        let level = nibbles[at / 2] >> (4 - at % 2 * 4) & 15;
        f64::from(NF4[usize::from(level)] * scales[at / BLOCK])
    };
    for (element, fraction_bits, range) in
        [("6__half", 10, 0x3000..0x4000), ("14__hip_bfloat16", 7, 0x3e00..0x4000)]
    {
        let left: Vec<_> =
            (0..ROWS * DEPTH).map(|_| rng.u16(range.clone()) | rng.u16(..2) << 15).collect();
        on_each_target(|on| {
            let kernel = on.kernel(&format!("_Z14gemm_4bit_simtI{element}Li{ROWS}E"));
            let device = &on.gpu.device;
            let (a, b) = (device.upload(&left).unwrap(), device.upload(&nibbles).unwrap());
            let (scales, mut c) =
                (device.upload(&scales).unwrap(), device.zeroed(ROWS * COLUMNS).unwrap());
            let [m, n, k, block] = [ROWS, COLUMNS, DEPTH, BLOCK].map(|size| size as u32);
            let arguments =
                (&a, &b, &scales, NONE, NONE, NONE, &mut c, NONE, m, n, k, block, NF4_TYPE);
            // SAFETY: the matrices have the stated sizes.
            unsafe { on.gpu.run(&kernel, Grid::new(n / 4, 128), arguments) }.unwrap();
            for (at, bits) in c.to_vec().unwrap().into_iter().enumerate() {
                let (row, column) = (at / COLUMNS * DEPTH, at % COLUMNS * DEPTH);
                let terms = (0..DEPTH)
                    .map(|k| short_float(left[row + k], fraction_bits) * weight(column + k));
                let (sum, squares) = terms
                    .fold((0.0, 0.0), |(sum, squares), term| (sum + term, squares + term * term));
                // Each term and the sum are rounded to the element's type.
                let bound = 3.0 * f64::sqrt(squares) / f64::from(1 << fraction_bits);
                let value = short_float(bits, fraction_bits);
                assert!((value - sum).abs() < bound, "{} {element}: {value} for {sum}", on.target);
            }
        });
    }
}

#[test]
#[ignore = "needs bitsandbytes in KFD_BITSANDBYTES"]
fn an_adam_step_is_kingma_and_bas() {
    const COUNT: usize = 1500;
    let (beta1, beta2, epsilon, rate, step) = (0.9f32, 0.99f32, 1e-8f32, 0.01f32, 7i32);
    let [gradients, weights, means] = [4, 5, 6].map(|seed| samples(seed, COUNT));
    let variances: Vec<_> = samples(7, COUNT).iter().map(|root| root * root).collect();
    on_each_target(|on| {
        let kernel = on.kernel("_Z21kOptimizer32bit2StateIfLi0E");
        let [mut g, mut w, mut m, mut v] = [&gradients, &weights, &means, &variances]
            .map(|data| on.gpu.device.upload(data).unwrap());
        let (off, unscaled) = (0f32, 1f32);
        #[rustfmt::skip]
        let arguments = (
            &mut g, &mut w, &mut m, &mut v, NONE, off, off, beta1, beta2, off, off, epsilon, off,
            step, rate, unscaled, false, COUNT as u32,
        );
        // SAFETY: each buffer has `COUNT` elements.
        unsafe { on.gpu.run(&kernel, Grid::new(1, 1024), arguments) }.unwrap();
        for (at, updated) in w.to_vec().unwrap().into_iter().enumerate() {
            let mean = beta1 * means[at] + (1.0 - beta1) * gradients[at];
            let variance = beta2 * variances[at] + (1.0 - beta2) * gradients[at].powi(2);
            let deviation = (variance / (1.0 - beta2.powi(step))).sqrt();
            let expected =
                weights[at] - rate * mean / (1.0 - beta1.powi(step)) / (deviation + epsilon);
            assert!((updated - expected).abs() < 2e-6, "{}: {updated} for {expected}", on.target);
        }
    });
}

#[test]
#[ignore = "needs bitsandbytes in KFD_BITSANDBYTES"]
fn every_instruction_executes() {
    library::assert_every_instruction_executes("bitsandbytes", &OBJECTS);
}
