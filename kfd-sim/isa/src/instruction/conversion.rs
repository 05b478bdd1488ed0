//! Decoded scaled and stochastic conversions, whose operands may fill many registers.

use super::Place;
use crate::semantics::minifloat::Minifloat;

/// Floats that lie one after another in a lane's registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packed {
    pub(crate) format: Minifloat,
    pub(crate) count: u8,
    /// The first one's bit. The rest of a register that they do not fill is left alone.
    pub(crate) shift: u8,
}

impl Packed {
    pub(crate) fn bits(self) -> usize {
        self.format.bits() * usize::from(self.count)
    }

    pub(crate) fn dwords(self) -> u16 {
        self.bits().div_ceil(32) as u16
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PackedSource {
    pub(crate) place: Place,
    pub(crate) absolute: bool,
    pub(crate) negate: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Conversion {
    /// What each source holds.
    pub(crate) from: Packed,
    /// The elements of two sources alternate in the result.
    pub(crate) first: PackedSource,
    pub(crate) second: Option<PackedSource>,
    /// Random bits, if the rounding is stochastic.
    pub(crate) seed: Option<Place>,
    /// A single, whose power of two multiplies what is widened and divides what is narrowed.
    pub(crate) scale: Option<Place>,
    pub(crate) to: Packed,
    pub(crate) destination: u16,
}
