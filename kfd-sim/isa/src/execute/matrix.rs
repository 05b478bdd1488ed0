//! Dense matrix multiplication across a wave.
//!
//! AMD does not publish how the sums are rounded. Single and double precision factors go through a
//! chain of fused multiply-adds; narrower ones are summed in double precision and rounded once.

use super::Unit;
use crate::instruction::{Element, Matrix, MatrixLayout, Place};
use crate::semantics::dot::element;
use crate::semantics::float::{Float, Half, from_brain, to_brain};
use crate::wave::Wave;

/// A lane, and the bit at which an element starts in that lane's run of registers.
type Position = (usize, usize);

impl Element {
    fn bits(self) -> usize {
        match self {
            Self::Half | Self::Brain => 16,
            Self::Single => 32,
            Self::Double => 64,
            Self::Integer { bits, .. } => bits.into(),
        }
    }

    fn value(self, bits: u64) -> f64 {
        match self {
            Self::Half => Half(bits as u16).to_f64(),
            Self::Brain => from_brain(bits as u16).into(),
            Self::Single => f32::from_bits(bits as u32).into(),
            Self::Double => f64::from_bits(bits),
            Self::Integer { bits: width, signed } => {
                element(bits as u32, 0, width.into(), signed) as f64
            }
        }
    }

    fn encode(self, value: f64, saturate: bool) -> u64 {
        match self {
            Self::Half => Half::nearest(value).0.into(),
            Self::Brain => to_brain(value as f32).into(),
            Self::Single => (value as f32).to_bits().into(),
            Self::Double => value.to_bits(),
            Self::Integer { .. } => {
                if saturate { value as i32 as u32 } else { value as i64 as u32 }.into()
            }
        }
    }

    fn read(self, wave: &Wave, first: u16, (lane, bit): Position) -> f64 {
        self.value(
            wave.lane_value(first + (bit / 32) as u16, self == Self::Double, lane) >> (bit % 32),
        )
    }

    fn write(self, wave: &mut Wave, first: u16, (lane, bit): Position, bits: u64) {
        let register = first + (bit / 32) as u16;
        let others =
            if self.bits() == 16 { wave.lane(register, lane) & !(0xffff << (bit % 32)) } else { 0 };
        wave.set_lane_value(
            register,
            self == Self::Double,
            lane,
            bits << (bit % 32) | u64::from(others),
        );
    }
}

impl Matrix {
    fn dimensions(&self) -> (usize, usize, usize) {
        (self.size.into(), self.depth.into(), self.blocks.into())
    }

    /// How many elements of a factor each lane holds.
    fn factors_per_lane(&self) -> usize {
        let (size, depth, blocks) = self.dimensions();
        match self.layout {
            MatrixLayout::Mfma => size * depth * blocks / 64,
            MatrixLayout::WmmaGfx11 { .. } => depth,
            MatrixLayout::WmmaGfx12 => depth / 2,
        }
    }

    /// The registers of each factor, and of the result.
    pub(crate) fn dwords(&self, wave64: bool) -> (u16, u16) {
        let (size, _, blocks) = self.dimensions();
        let slot = if matches!(self.layout, MatrixLayout::WmmaGfx11 { .. }) {
            32
        } else {
            self.accumulator.bits()
        };
        let results = size * size * blocks / if wave64 { 64 } else { 32 };
        (
            (self.factors_per_lane() * self.factors[0].1.bits()).div_ceil(32) as u16,
            (results * slot / 32) as u16,
        )
    }

    /// Where element `k` of the first factor's row, or the second's column, `line` is.
    fn factor_position(&self, block: usize, line: usize, k: usize) -> Position {
        let ((size, _, blocks), per_lane) = (self.dimensions(), self.factors_per_lane());
        (line + size * (block + blocks * (k / per_lane)), k % per_lane * self.factors[0].1.bits())
    }

    fn result_position(&self, lanes: usize, block: usize, row: usize, column: usize) -> Position {
        let (size, bits) = (usize::from(self.size), self.accumulator.bits());
        match self.layout {
            MatrixLayout::Mfma => {
                // Rows go in groups to successive runs of lanes, and then on to further registers.
                let height = if self.accumulator == Element::Double { 1 } else { 4 };
                let (group, runs) = ((block * size + row) / height, 64 / size);
                (column + size * (group % runs), (row % height + height * (group / runs)) * bits)
            }
            MatrixLayout::WmmaGfx11 { high } => {
                let runs = lanes / 16;
                (
                    column + 16 * (row % runs),
                    row / runs * 32 + if high && bits == 16 { 16 } else { 0 },
                )
            }
            MatrixLayout::WmmaGfx12 => (column + 16 * (row / 8), row % 8 * bits),
        }
    }
}

impl Unit<'_> {
    /// Matrix instructions ignore EXEC.
    #[inline(never)]
    pub(super) fn matrix(&mut self, matrix: &Matrix) {
        let wave = &mut *self.wave;
        let ((size, depth, blocks), lanes) = (matrix.dimensions(), wave.lanes());
        let lines = || (0..blocks).flat_map(|block| (0..size).map(move |line| (block, line)));
        let [a, b] = matrix.factors.map(|(first, element)| {
            let positions = lines().flat_map(|(block, line)| {
                (0..depth).map(move |k| matrix.factor_position(block, line, k))
            });
            positions.map(|position| element.read(wave, first, position)).collect::<Vec<_>>()
        });
        let mut results = Vec::with_capacity(blocks * size * size);
        for ((block, row), left) in lines().zip(a.chunks_exact(depth)) {
            for (column, right) in
                b[block * size * depth..].chunks_exact(depth).take(size).enumerate()
            {
                let position = matrix.result_position(lanes, block, row, column);
                let addend = match matrix.addend {
                    Place::Vector(first) => matrix.accumulator.read(wave, first, position),
                    Place::Scalar(scalar) => matrix.accumulator.value(wave.scalar(scalar)),
                    Place::Gathered | Place::LanesBelow(_) => 0.0,
                };
                let terms = left.iter().zip(right);
                let sum = match matrix.factors[0].1 {
                    Element::Single => terms
                        .fold(addend as f32, |sum, (&x, &y)| (x as f32).mul_add(y as f32, sum))
                        .into(),
                    Element::Double => terms.fold(addend, |sum, (x, &y)| x.mul_add(y, sum)),
                    _ => terms.fold(addend, |sum, (x, y)| sum + x * y),
                };
                results.push((position, matrix.accumulator.encode(sum, matrix.clamp)));
            }
        }
        for (position, bits) in results {
            matrix.accumulator.write(wave, matrix.destination, position, bits);
        }
    }
}
