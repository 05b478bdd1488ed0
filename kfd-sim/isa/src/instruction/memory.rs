//! Decoded memory instructions.

use super::{Scalar, Slice};
use crate::memory::Scope;
use crate::semantics::atomic::Update;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Flat,
    Global,
    Scratch,
    Lds,
    Buffer { descriptor: u8, index: Option<u16> },
}

/// The part of an address that differs between lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LanePart {
    None,
    Offset(u16),
    Pointer(u16),
    /// Four times the lane's number.
    Consecutive,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// `half` is the half of the register to fill, leaving the other.
    Load {
        to: u16,
        signed: bool,
        half: Option<Slice>,
    },
    LoadToLds,
    Store {
        from: u16,
        shift: u8,
    },
    Atomic {
        update: Update,
        data: u16,
        second: u16,
        to: Option<u16>,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub(crate) space: Space,
    pub(crate) base: Scalar,
    pub(crate) lanes: LanePart,
    pub(crate) offset: i32,
    /// Per lane.
    pub(crate) bytes: u8,
    pub(crate) scope: Scope,
    pub(crate) action: Action,
    /// The second offset and access of LDS's two-address forms.
    pub(crate) second: Option<(i32, Action)>,
    pub(crate) reshape: Option<Reshape>,
}

impl Memory {
    /// The registers that an action loads or stores.
    pub(crate) fn data_dwords(&self) -> u16 {
        self.reshape.map_or(self.bytes.div_ceil(4).into(), |reshape| reshape.dwords(self.bytes))
    }
}

/// How data change between memory and their destination, where that is not an image of it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reshape {
    /// Each `columns` lanes load a matrix of that width, row after row, and each gets one column.
    /// If `halved`, only the first 32 lanes load, and the second halves of their columns go to the others.
    Transposed { bits: u8, columns: u8, halved: bool },
    /// Those of 32 dwords and registers that have a bit in M0.
    Block,
    /// The format, and so the number of bytes, may not be known until the instruction runs.
    Formatted(Formatted),
    /// To a dword of LDS.
    SignExtended,
}

impl Reshape {
    pub(crate) fn dwords(self, bytes: u8) -> u16 {
        u16::from(match self {
            Self::Transposed { halved, .. } => (bytes / 4) >> u8::from(halved),
            Self::Block => 32,
            Self::Formatted(Formatted { components, d16, .. }) => {
                components.div_ceil(1 + u8::from(d16))
            }
            Self::SignExtended => 1,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Formatted {
    pub(crate) components: u8,
    /// A component takes half a register.
    pub(crate) d16: bool,
    /// A typed access has a format of its own. Others take the descriptor's.
    pub(crate) format: Option<u8>,
}

impl Formatted {
    /// The register, counted from the first, and the part of it that holds a component.
    pub(crate) fn place(self, component: usize, first_bit: u8) -> (u16, Slice) {
        match self.d16 {
            true => (component as u16 / 2, Slice::half(component % 2 == 1 || first_bit != 0)),
            false => (component as u16, Slice::WHOLE),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum ScalarAction {
    Load { signed: bool },
    Store,
    Atomic { update: Update, returns: bool },
}

#[derive(Clone, Copy)]
pub(crate) struct ScalarMemory {
    /// A pointer, or a descriptor if `buffer`.
    pub(crate) base: u8,
    pub(crate) buffer: bool,
    pub(crate) register_offset: Scalar,
    pub(crate) offset: i32,
    pub(crate) data: u8,
    pub(crate) bytes: u8,
    pub(crate) scope: Scope,
    pub(crate) action: ScalarAction,
}
