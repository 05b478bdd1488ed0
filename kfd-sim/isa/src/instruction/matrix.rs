//! Decoded matrix multiplications, and where their elements lie in lanes and registers.

use super::Place;
use crate::semantics::minifloat::Minifloat;

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    Half,
    Brain,
    Single,
    /// XF32: a single, of whose fraction ten bits count.
    ShortSingle,
    Double,
    Small(Minifloat),
    Integer {
        bits: u8,
        signed: bool,
    },
}

impl Element {
    #[inline(always)]
    pub(crate) fn bits(self) -> usize {
        match self {
            Self::Half | Self::Brain => 16,
            Self::Single | Self::ShortSingle => 32,
            Self::Double => 64,
            Self::Small(format) => format.bits(),
            Self::Integer { bits, .. } => bits.into(),
        }
    }
}

/// How a generation spreads matrices over lanes and registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MatrixLayout {
    Mfma,
    /// With the half of each register that a 16-bit accumulator takes.
    WmmaGfx11 {
        high: bool,
    },
    WmmaGfx12,
}

/// A or B. A line is a row of A or a column of B, counted through all blocks.
///
/// Lanes form groups with one lane for each line. The groups take turns at holding `run` of a line's elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Factor {
    pub(crate) register: u16,
    pub(crate) element: Element,
    pub(crate) per_lane: u8,
    pub(crate) run: u8,
    pub(crate) groups: u8,
    /// For each quarter of a wave64, the quarter whose registers are read in its place.
    pub(crate) quarters: [u8; 4],
    /// Whether a lane's even and its odd elements are negated.
    pub(crate) negate: [bool; 2],
    /// Where each lane has the E8M0 scale for 32 elements of a line, and from which bit on.
    pub(crate) scale: Option<(Place, u8)>,
}

impl Factor {
    pub(crate) fn dwords(&self) -> u16 {
        (usize::from(self.per_lane) * self.element.bits()).div_ceil(32) as u16
    }

    /// The elements of a line.
    #[inline(always)]
    pub(crate) fn depth(&self) -> usize {
        usize::from(self.per_lane) * usize::from(self.groups)
    }

    /// Where in its line the `index`th element of a lane in `group` belongs.
    #[inline(always)]
    pub(crate) fn position(&self, group: usize, index: usize) -> usize {
        // Runs are powers of two.
        let within = index & (usize::from(self.run) - 1);
        (index - within) * usize::from(self.groups) + group * usize::from(self.run) + within
    }
}

/// `destination = a * b + c`, for `blocks` independent square matrices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub(crate) layout: MatrixLayout,
    pub(crate) size: u8,
    pub(crate) blocks: u8,
    pub(crate) factors: [Factor; 2],
    /// If A is sparse: the register, and its first bit, with two bits for each of a lane's elements.
    /// They say which of four elements of B it meets.
    pub(crate) sparsity: Option<(u16, u8)>,
    /// Block `n` takes its A from block `n & !mask | chosen`. This is the mask, then the chosen one.
    pub(crate) broadcast: (u8, u8),
    pub(crate) addend: Place,
    pub(crate) absolute_addend: bool,
    pub(crate) negate_addend: bool,
    pub(crate) destination: u16,
    pub(crate) accumulator: Element,
    /// Integer results saturate.
    pub(crate) clamp: bool,
    /// Float results saturate if MODE's FP16_OVFL is set.
    pub(crate) heeds_overflow_mode: bool,
}

impl Matrix {
    #[inline(always)]
    pub(crate) fn lines(&self) -> usize {
        usize::from(self.size) * usize::from(self.blocks)
    }

    /// The registers of the result, and of an addend that is in registers.
    pub(crate) fn result_dwords(&self, wave64: bool) -> u16 {
        let padded = matches!(self.layout, MatrixLayout::WmmaGfx11 { .. });
        let bits = if padded { 32 } else { self.accumulator.bits() };
        (self.lines() * usize::from(self.size) * bits / 32 / if wave64 { 64 } else { 32 }) as u16
    }

    /// The lane with the first column of the result's row `line`, and the bit in its run of registers.
    #[inline(always)]
    pub(crate) fn result_position(&self, wave64: bool, line: usize) -> (usize, usize) {
        let (size, bits) = (usize::from(self.size), self.accumulator.bits());
        match self.layout {
            MatrixLayout::Mfma if bits == 64 && size == 4 => (line % 4 * 16 + line / 4 * 4, 0),
            MatrixLayout::Mfma if bits == 64 => (line % 4 * 16, line / 4 * 64),
            // Rows go in fours to successive runs of lanes, and then on to further registers.
            MatrixLayout::Mfma => {
                let lane = line / 4 * size;
                (lane % 64, (lane / 64 * 4 + line % 4) * 32)
            }
            MatrixLayout::WmmaGfx11 { high } => {
                let (lane, register) =
                    if wave64 { (line % 4 * 16, line / 4) } else { (line % 2 * 16, line / 2) };
                (lane, register * 32 + if high && bits == 16 { 16 } else { 0 })
            }
            MatrixLayout::WmmaGfx12 if wave64 => {
                (line / 8 * 16 + line / 4 % 2 * 32, line % 4 * bits)
            }
            MatrixLayout::WmmaGfx12 => (line / 8 * 16, line % 8 * bits),
        }
    }
}
