//! Decoded instructions, in a form that no longer depends on encoding or generation.

mod conversion;
mod matrix;
mod memory;
mod vector;

use std::any::Any;
use std::cell::OnceCell;
use std::fmt;

pub(crate) use conversion::*;
pub(crate) use matrix::*;
pub(crate) use memory::*;
pub(crate) use vector::*;

use crate::memory::CacheControl;
use crate::registers::{FIRST_AGPR, sgpr};
use crate::semantics::scalar::ScalarFn;

/// The most dwords in an instruction.
pub(crate) const MAX_DWORDS: usize = 4;

pub(crate) struct Instruction {
    pub(crate) op: Op,
    pub(crate) pc: u64,
    pub(crate) name: &'static str,
    pub(crate) words: [u32; MAX_DWORDS],
    pub(crate) dwords: u8,
    pub(crate) wave64: bool,
    pub(crate) footprint: Footprint,
    /// What the interpreter has made of it, to run it alone.
    pub(crate) lowered: OnceCell<Box<dyn Any + Send>>,
}

impl Instruction {
    /// Stands for the instruction at `pc`, where there is none to show.
    pub(crate) fn placeholder(pc: u64, name: &'static str) -> Self {
        Self {
            op: Op::Nothing,
            pc,
            name,
            words: [0; MAX_DWORDS],
            dwords: 0,
            wave64: false,
            footprint: Footprint::default(),
            lowered: OnceCell::new(),
        }
    }
}

impl fmt::Debug for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} at {:#x}", self.pc)
    }
}

/// One more than the highest register of each file that some code names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub(crate) sgprs: u16,
    pub(crate) vgprs: u16,
    pub(crate) agprs: u16,
}

impl Footprint {
    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            sgprs: self.sgprs.max(other.sgprs),
            vgprs: self.vgprs.max(other.vgprs),
            agprs: self.agprs.max(other.agprs),
        }
    }

    #[inline(always)]
    pub(crate) fn fits(self, room: Self) -> bool {
        (self.sgprs <= room.sgprs) & (self.vgprs <= room.vgprs) & (self.agprs <= room.agprs)
    }

    /// Adds `count` vector registers from `first` on.
    pub(crate) fn cover(&mut self, first: u16, count: u16) {
        match first.checked_sub(FIRST_AGPR) {
            Some(first) => self.agprs = self.agprs.max(first + count),
            None => self.vgprs = self.vgprs.max(first + count),
        }
    }
}

/// A scalar register or pair, or a constant. The one that is not meant is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scalar {
    pub(crate) constant: u64,
    pub(crate) register: u8,
    pub(crate) wide: bool,
}

impl Scalar {
    pub(crate) const fn constant(constant: u64) -> Self {
        Self { constant, register: sgpr::ZERO, wide: false }
    }

    pub(crate) const fn register(register: u8, wide: bool) -> Self {
        Self { constant: 0, register, wide }
    }
}

pub(crate) enum Op {
    /// Waits and hints, which mean nothing when every instruction completes at once.
    Nothing,
    Scalar(ScalarOp),
    /// `exec = apply(source, exec)`. The destination gets the old mask if `save`, else the new.
    ScalarExec {
        op: ScalarOp,
        save: bool,
    },
    /// A lane operation done once. Its destination is an SGPR, and its flag goes to SCC.
    Uniform(Box<VectorOp>),
    /// One operation, or two that read all their sources before either writes.
    Vector(Box<[VectorOp]>),
    /// Like `Vector`, with source 0 taken from other lanes.
    Permuted(Box<[VectorOp]>, Dpp),
    CrossLane(CrossLane),
    Conversion(Box<Conversion>),
    Matrix(Box<Matrix>),
    Memory(Box<Memory>),
    ScalarMemory(Box<ScalarMemory>),
    Cache(&'static [CacheControl]),
    Branch {
        condition: Condition,
        target: u64,
    },
    /// Also stores the next instruction's address in `link`.
    Jump {
        target: Scalar,
        link: u8,
    },
    Control(Control),
    Illegal,
    NotModelled(&'static str),
}

impl Op {
    /// Whether the next instruction may be another than the one that follows, or may not run yet.
    pub(crate) fn ends_block(&self) -> bool {
        matches!(
            self,
            Self::Branch { .. }
                | Self::Jump { .. }
                | Self::Control(_)
                | Self::Illegal
                | Self::NotModelled(_)
        )
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ScalarOp {
    pub(crate) apply: ScalarFn,
    pub(crate) sources: [Scalar; 2],
    pub(crate) destination: u8,
    pub(crate) wide: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Always,
    Scc(bool),
    VccZero(bool),
    ExecZero(bool),
}

/// A bit field of a hardware register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HardwareField {
    pub(crate) id: u8,
    pub(crate) shift: u8,
    pub(crate) bits: u8,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    End,
    Sleep,
    Halt(u8),
    Trap(u8),
    ReturnFromTrap(Scalar),
    Barrier {
        signal: bool,
        wait: bool,
        report_first: bool,
    },
    /// `s_sendmsg`, and `s_sendmsg_rtn` with its destination.
    Message {
        id: u8,
        destination: u8,
        wide: bool,
    },
    GetRegister(HardwareField, u8),
    SetRegister(HardwareField, Scalar),
    ReadClock(u8),
    WaveInGroup(u8),
    InvalidateInstructions,
    ClearExceptions,
    /// GFX9's VGPR indexing: which of it to change.
    Indexing {
        enable: Option<bool>,
        index: Option<Scalar>,
        operands: Option<u8>,
    },
    /// A scalar move whose registers are offset by M0.
    MoveRelative {
        source: Scalar,
        destination: u8,
        offsets: Relative,
    },
    WaveSync {
        operation: SyncOperation,
        value: Option<u16>,
        resource: u8,
    },
    /// `s_get_barrier_state` for the workgroup's barrier.
    BarrierState(u8),
}

/// What a `ds_gws` instruction does to its barrier or semaphore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyncOperation {
    Init,
    Barrier,
    Post,
    Take,
    ReleaseAll,
}

/// Which registers of a move are offset by M0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relative {
    Source,
    Destination,
    Both,
    /// The source by M0's low half, the destination by its high half.
    Split,
}
