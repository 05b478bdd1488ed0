//! Decoded instructions, in a form that no longer depends on encoding or generation.

use std::fmt;

use crate::bus::{CacheControl, Scope};
use crate::semantics::atomic::Update;
use crate::semantics::kernel::{Kernel, Kind};
use crate::semantics::scalar::ScalarFn;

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
    pub(crate) const SCC: u8 = 253;
}

/// AGPRs are numbered from here, after the VGPRs.
pub(crate) const FIRST_AGPR: u16 = 256;

/// The most dwords in an instruction.
pub(crate) const MAX_DWORDS: usize = 3;

pub(crate) struct Instruction {
    pub(crate) op: Op,
    pub(crate) pc: u64,
    pub(crate) name: &'static str,
    pub(crate) words: [u32; MAX_DWORDS],
    pub(crate) dwords: u8,
    pub(crate) footprint: Footprint,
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
            footprint: Footprint::default(),
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        let words: Vec<_> =
            self.words.iter().take(self.dwords.into()).map(|word| format!("{word:08x}")).collect();
        if words.is_empty() { Ok(()) } else { write!(f, " [{}]", words.join(" ")) }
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
#[derive(Clone, Copy, Debug)]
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
    /// The same, with source 0 taken from other lanes.
    Permuted(Box<[VectorOp]>, Dpp),
    CrossLane(CrossLane),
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
        barrier: bool,
        value: u16,
        resource: u8,
    },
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

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Scalar(Scalar),
    Vector(u16),
    /// The lanes that [`Op::Permuted`] gathered.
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

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    Half,
    Brain,
    Single,
    Double,
    Integer { bits: u8, signed: bool },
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

/// `destination = a * b + c`, for `blocks` independent square matrices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub(crate) layout: MatrixLayout,
    pub(crate) size: u8,
    pub(crate) depth: u8,
    pub(crate) blocks: u8,
    pub(crate) factors: [(u16, Element); 2],
    pub(crate) addend: Place,
    pub(crate) destination: u16,
    pub(crate) accumulator: Element,
    pub(crate) clamp: bool,
}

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

impl VectorOp {
    /// The sources that exist, with their types.
    pub(crate) fn operands(&self) -> impl Iterator<Item = (&Source, Kind)> {
        self.sources.iter().zip(self.kernel.sources).take_while(|(_, kind)| *kind != Kind::Absent)
    }
}
