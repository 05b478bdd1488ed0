//! The kernels that are timed against native code, with their inputs.

use fastrand::Rng;
use kfd::{Grid, Target};

// As in kernels/speed/suite.h.
const ELEMENTS: usize = 1 << 22;
const N: usize = 512;
const ROWS: usize = 2048;
const BLOCKS: usize = 128;
const NUMBERS: usize = 1 << 17;
pub(super) const KEYS: usize = 1024;
const HEAD: usize = 64;

/// SAXPY's, which its kernel takes by value.
pub(super) const FACTOR: f32 = 0.5;

pub(super) const NAMES: [&str; 7] =
    ["saxpy", "tiled", "wmma", "mfma", "attention", "quantised", "divergent"];

/// A kernel of one output and two inputs. Sums are exact, so their order does not matter.
pub(super) struct Problem {
    pub(super) name: &'static str,
    pub(super) target: Target,
    pub(super) grid: Grid,
    pub(super) output_dwords: usize,
    pub(super) inputs: [Vec<u8>; 2],
    /// The host's function and its second input, where they differ from the kernel's.
    pub(super) native: Option<(&'static str, Vec<u8>)>,
}

fn singles(random: &mut Rng, count: usize) -> Vec<u8> {
    (0..count).flat_map(|_| f32::from(random.i8(-8..8)).to_le_bytes()).collect()
}

/// A half of either sign, from 0.25 to 1.75, with two bits of fraction.
fn half(random: &mut Rng) -> [u8; 2] {
    [0, random.u8(0x34..0x40) | random.u8(..2) << 7]
}

fn halves(random: &mut Rng, count: usize) -> Vec<u8> {
    (0..count).flat_map(|_| half(random)).collect()
}

/// `count` blocks, each a scale and `bytes` random bytes.
fn blocks(random: &mut Rng, count: usize, scale: &[u8], bytes: usize) -> Vec<u8> {
    let mut all = vec![0; count * (scale.len() + bytes)];
    random.fill(&mut all);
    for block in all.chunks_mut(scale.len() + bytes) {
        block[..scale.len()].copy_from_slice(scale);
    }
    all
}

impl Problem {
    pub(super) fn new(name: &'static str) -> Self {
        let random = &mut Rng::with_seed(1);
        let (tiles, mut native) = ((N as u32 / 16, N as u32 / 16), None);
        let (grid, output_dwords, inputs) = match name {
            "saxpy" => {
                let inputs = [singles(random, ELEMENTS), FACTOR.to_le_bytes().into()];
                (Grid::covering(ELEMENTS as u32, 256), ELEMENTS, inputs)
            }
            "tiled" => {
                (Grid::new(tiles, (16, 16)), N * N, [(); 2].map(|()| singles(random, N * N)))
            }
            "wmma" | "mfma" => {
                let inputs = [(); 2].map(|()| halves(random, N * N));
                let element = |at: usize| inputs[1].as_chunks::<2>().0[at % N * N + at / N];
                native = Some(("half_product", (0..N * N).flat_map(element).collect()));
                (Grid::new(tiles, if name == "wmma" { 32 } else { 64 }), N * N, inputs)
            }
            "attention" => {
                let inputs = [(); 2].map(|()| halves(random, KEYS * HEAD));
                (Grid::new(KEYS as u32 / 64, 128), KEYS * HEAD, inputs)
            }
            "quantised" => {
                let weights = blocks(random, ROWS * BLOCKS, &[0, 0x38], 16);
                let activations = blocks(random, BLOCKS, &0.25f32.to_le_bytes(), 32);
                (Grid::new(ROWS as u32 / 4, (32, 4)), ROWS, [weights, activations])
            }
            _ => {
                let numbers = (0..NUMBERS).flat_map(|_| random.u32(..1 << 24).to_le_bytes());
                let inputs = [numbers.collect(), 1u32.to_le_bytes().into()];
                (Grid::covering(NUMBERS as u32, 256), NUMBERS, inputs)
            }
        };
        let target = if name == "mfma" { Target::GFX942 } else { Target::GFX1100 };
        Self { name, target, grid, output_dwords, inputs, native }
    }
}
