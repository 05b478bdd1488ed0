//! Seeded operands that favour the values at which arithmetic goes wrong.

use std::array::from_fn;

use fastrand::Rng;

use crate::layout::{Input, THREADS};

/// The inputs of one launch.
pub fn inputs(seed: u64) -> Vec<Input> {
    let rng = &mut Rng::with_seed(seed);
    let input = |_| Input {
        abc: related(rng, |rng| integer(rng, 64)),
        pqr: related(rng, |rng| DOUBLE.sample(rng)),
        ijk: related(rng, |rng| integer(rng, 32)).map(|bits| bits as u32),
        xyz: related(rng, |rng| SINGLE.sample(rng)).map(|bits| bits as u32),
        h: related(rng, |rng| HALF.sample(rng)).map(|bits| bits as u16),
    };
    (0..THREADS).map(input).collect()
}

/// Samples, some of which repeat the first or differ from it in the last bit.
fn related<const N: usize>(rng: &mut Rng, sample: impl Fn(&mut Rng) -> u64) -> [u64; N] {
    let first = sample(rng);
    from_fn(|index| match rng.u8(..16) {
        _ if index == 0 => first,
        0 => first,
        // Setting the bit could turn an infinity into a signalling NaN.
        1 => first & !1,
        _ => sample(rng),
    })
}

/// An integer whose low `bits` bits are of interest.
pub(crate) fn integer(rng: &mut Rng, bits: u32) -> u64 {
    let magnitude = match rng.u8(..8) {
        0 => rng.u64(..3),
        1 => (1 << (bits / 4 * rng.u32(1..=4) - 1)) - rng.u64(..2),
        2 => (1 << rng.u32(..bits)) - rng.u64(..2),
        3 | 4 => rng.u64(..) >> (64 - rng.u32(1..=bits)),
        _ => rng.u64(..),
    };
    if rng.u8(..4) == 0 { magnitude.wrapping_neg() } else { magnitude }
}

/// The widths of a float's fields.
struct Format {
    exponent: u32,
    fraction: u32,
}

const HALF: Format = Format { exponent: 5, fraction: 10 };
const SINGLE: Format = Format { exponent: 8, fraction: 23 };
const DOUBLE: Format = Format { exponent: 11, fraction: 52 };

impl Format {
    fn sample(&self, rng: &mut Rng) -> u64 {
        let (top, ones) = ((1 << self.exponent) - 1, (1 << self.fraction) - 1);
        let bias = top / 2;
        let fraction = match rng.u8(..8) {
            0 => 0,
            1 => ones,
            // Few bits make ties.
            2 | 3 => rng.u64(..) << rng.u32(..self.fraction) & ones,
            _ => rng.u64(..=ones),
        };
        let (exponent, fraction) = match rng.u8(..32) {
            0 => (0, 0),
            1 => (top, 0),
            2 => (top, fraction | 1 << (self.fraction - 1)),
            3..6 => (0, fraction >> rng.u32(..self.fraction)),
            6..8 => (rng.u64(1..=self.fraction.into()), fraction),
            8..10 => (top - rng.u64(1..=3), fraction),
            10..14 => (rng.u64(1..top), fraction),
            14..19 => ((bias + rng.u64(..90)).saturating_sub(25).min(top - 1), fraction),
            _ => (bias - 3 + rng.u64(..8), fraction),
        };
        (u64::from(rng.bool()) << self.exponent | exponent) << self.fraction | fraction
    }
}
