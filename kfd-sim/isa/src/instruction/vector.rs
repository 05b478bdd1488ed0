//! Decoded vector ALU and cross-lane instructions.

use super::{Relative, Scalar};
use crate::semantics::kernel::{Kernel, Kind};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Scalar(Scalar),
    Vector(u16),
    /// The lanes that [`Op::Permuted`](super::Op::Permuted) gathered.
    Gathered,
    LanesBelow(u8),
}

/// Part of a dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slice {
    pub(crate) shift: u8,
    pub(crate) bits: u8,
}

impl Slice {
    pub(crate) const WHOLE: Self = Self { shift: 0, bits: 32 };

    pub(crate) const fn half(high: bool) -> Self {
        Self { shift: 16 * high as u8, bits: 16 }
    }

    #[inline(always)]
    pub(crate) const fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Select {
    Whole,
    Slice {
        slice: Slice,
        signed: bool,
    },
    /// A half, converted to single precision.
    Widened {
        high: bool,
    },
    /// Both halves: whether each comes from the high one.
    Halves([bool; 2]),
}

/// What happens to a source on its way in, in this order. The masks act on its top dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Modifiers {
    pub(crate) select: Select,
    pub(crate) clear: u32,
    pub(crate) flip: u32,
}

impl Modifiers {
    pub(crate) const NONE: Self = Self { select: Select::Whole, clear: 0, flip: 0 };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub(crate) place: Place,
    pub(crate) modifiers: Option<Modifiers>,
}

/// What becomes of the rest of a dword when part of it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rest {
    Zero,
    SignExtend,
    Keep,
}

#[derive(Clone, Copy)]
pub(crate) struct VectorOp {
    pub(crate) kernel: Kernel,
    pub(crate) sources: [Source; 4],
    pub(crate) destination: u16,
    pub(crate) part: Option<(Slice, Rest)>,
    /// Where the lanes' flags go.
    pub(crate) flags_to: u8,
    pub(crate) flags_to_exec: bool,
    /// The output modifier: times 1, 2, 4 or a half.
    pub(crate) scale: u8,
    pub(crate) clamp: bool,
    /// MODE matters to it.
    pub(crate) has_floats: bool,
}

impl VectorOp {
    pub(crate) fn reads(&self, register: u16) -> bool {
        self.operands().any(|(source, kind)| matches!(source.place, Place::Vector(first) if register.wrapping_sub(first) < kind.dwords()))
    }

    /// The sources that exist, with their types.
    pub(crate) fn operands(&self) -> impl Iterator<Item = (&Source, Kind)> {
        self.sources.iter().zip(self.kernel.sources).take_while(|(_, kind)| *kind != Kind::Absent)
    }
}

/// A data-parallel permutation of source 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dpp {
    pub(crate) register: u16,
    pub(crate) pattern: Pattern,
    /// The lanes that the row and bank masks let write.
    pub(crate) writable: u64,
    pub(crate) zero_if_missing: bool,
    pub(crate) fetch_inactive: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pattern {
    /// DPP16's control field.
    Rows(u16),
    /// DPP8's eight selectors.
    Eights(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum CrossLane {
    /// From the given lane, or the first active one.
    Read {
        destination: u8,
        source: u16,
        lane: Option<Scalar>,
    },
    Write {
        destination: u16,
        value: Scalar,
        lane: Scalar,
    },
    /// Each active lane takes `source` from the lane that `from` names.
    Gather {
        destination: u16,
        source: u16,
        from: LaneChoice,
        fetch_inactive: bool,
        zero_if_missing: bool,
    },
    /// `ds_permute`: each active lane sends `source` to a lane.
    Scatter {
        destination: u16,
        source: u16,
        address: u16,
        offset: u16,
    },
    /// gfx950: swaps the odd groups of `lanes` in the first register with the even ones in the second.
    SwapGroups {
        registers: [u16; 2],
        lanes: u8,
    },
    MoveRelative {
        destination: u16,
        source: Place,
        offsets: Relative,
        swap: bool,
    },
    /// `ds_append` and `ds_consume`: moves an LDS counter by the number of active lanes.
    Count {
        destination: u16,
        offset: u16,
        up: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum LaneChoice {
    /// `ds_bpermute`: a byte address in a register.
    Addressed {
        address: u16,
        offset: u16,
    },
    Swizzle(u16),
    /// `v_permlane16`: sixteen nibbles, within the own or the `opposite` row.
    Nibbles {
        selectors: [Scalar; 2],
        opposite: bool,
    },
    PerLane {
        selector: u16,
        opposite: bool,
    },
    OtherHalf,
}
