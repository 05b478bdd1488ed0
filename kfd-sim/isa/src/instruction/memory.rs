//! Decoded memory instructions.

use super::{Scalar, Slice};
use crate::bus::Scope;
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
