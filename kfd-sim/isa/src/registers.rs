//! How a wave's registers are numbered.

use std::ops::Range;

/// Places in a wave's scalar file. Up to 127 they are GFX10's operand numbers.
pub(crate) mod sgpr {
    /// GFX9 shows the scratch base as a register pair.
    pub(crate) const FLAT_SCRATCH: u8 = 102;
    pub(crate) const VCC: u8 = 106;
    pub(crate) const TTMP: u8 = 108;
    pub(crate) const M0: u8 = 124;
    pub(crate) const EXEC: u8 = 126;
    /// Never written. It lies beyond the reach of the widest load.
    pub(crate) const ZERO: u8 = 160;
    /// Takes results that go nowhere.
    pub(crate) const SINK: u8 = 192;
    /// A pair, with the lanes that the DPP instruction at hand writes.
    pub(crate) const DPP_LANES: u8 = 224;
    /// A pair, with what EXEC was before the instruction at hand.
    pub(crate) const SAVED_EXEC: u8 = 226;
    pub(crate) const SCC: u8 = 253;
}

/// AGPRs are numbered from here, after the VGPRs.
pub(crate) const FIRST_AGPR: u16 = 256;

/// Where the scalar file follows the VGPRs and AGPRs, in the checks' numbering of registers.
pub(crate) const FIRST_SGPR: u16 = 512;

/// Consecutive registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) first: u16,
    pub(crate) count: u16,
}

impl Span {
    pub(crate) fn vector(first: u16, count: u16) -> Self {
        Self { first, count }
    }

    pub(crate) fn scalar(first: u8, count: u16) -> Self {
        Self { first: FIRST_SGPR + u16::from(first), count }
    }

    pub(crate) fn registers(self) -> Range<u16> {
        self.first..self.first + self.count
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.first < other.first + other.count && other.first < self.first + self.count
    }
}
