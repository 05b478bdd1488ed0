//! Why a workgroup stopped, what may go wrong on hardware, and where.

use std::fmt;

use crate::instruction::Instruction;

/// An instruction as one wave met it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// The instruction's address.
    pub pc: u64,
    /// Its mnemonic and raw words.
    pub instruction: String,
    /// The workgroup's id.
    pub group: [u32; 3],
    /// The wave's number within the workgroup.
    pub wave: u32,
    /// The lane, where one is to blame.
    pub lane: Option<u32>,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pc, instruction, group: [x, y, z], wave, lane } = self;
        write!(f, "{instruction} at {pc:#x}, workgroup ({x}, {y}, {z}), wave {wave}")?;
        lane.map_or(Ok(()), |lane| write!(f, ", lane {lane}"))
    }
}

/// A [`Site`] that has not been formatted yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin<'a> {
    pub(crate) instruction: &'a Instruction,
    pub(crate) group: [u32; 3],
    pub(crate) wave: u32,
}

impl Origin<'_> {
    pub(crate) fn pc(&self) -> u64 {
        self.instruction.pc
    }

    pub(crate) fn site(&self, lane: Option<u32>) -> Site {
        let Self { instruction, group, wave } = *self;
        Site { pc: instruction.pc, instruction: instruction.to_string(), group, wave, lane }
    }
}

/// What a memory fault was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Fetching an instruction.
    Fetch,
    /// Loading.
    Read,
    /// Storing, or an atomic.
    Write,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fetch => "instruction fetch",
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

/// Why a workgroup cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The bus returned [`BusError::Fault`](crate::BusError::Fault).
    #[error("memory fault: {operation} at {address:#x}")]
    MemoryFault {
        /// The first byte that could not be accessed.
        address: u64,
        /// What was tried.
        operation: Operation,
    },
    /// Hardware can do this, but the interpreter cannot.
    #[error("the software GPU does not model {0}")]
    NotModelled(String),
    /// The bus returned [`BusError::Refused`](crate::BusError::Refused), and knows why.
    #[error("stopped by the machine")]
    Refused,
    /// Every live wave waits at a barrier that can never open.
    #[error("the workgroup's waves wait at a barrier that no wave is left to signal")]
    Deadlock,
    /// The trap handler itself went wrong, which on hardware hangs the wave.
    #[error("{0} inside the trap handler")]
    ExceptionInHandler(Exception),
}

/// A workgroup's end, short of finishing or halting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} ({site})")]
pub struct Stop {
    /// Why.
    pub cause: Cause,
    /// Where.
    pub site: Site,
}

/// Why a wave entered the trap handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Exception {
    /// `s_trap`, with its id.
    #[error("s_trap {0}")]
    Trap(u8),
    /// A word that is no instruction on this chip.
    #[error("illegal instruction")]
    IllegalInstruction,
    /// An address in no aperture, or a misaligned atomic.
    #[error("memory violation at {0:#x}")]
    MemoryViolation(u64),
    /// Enabled floating-point exceptions, as the bits of `TRAPSTS.EXCP`.
    #[error("arithmetic exception {0:#x}")]
    Arithmetic(u8),
}

/// A wave that halted. Its workgroup never finishes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Halt {
    /// The exception that led to it, or `None` for the kernel's own `s_sethalt`.
    pub exception: Option<Exception>,
    /// The kernel's instruction that raised it.
    pub site: Site,
}

/// Something that hardware lets pass, but that may give wrong results there.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it and its fields")]
pub enum Hazard {
    #[error("v{register} is beyond the {allocated} VGPRs that RSRC1 allocates")]
    VgprBeyondAllocation { register: u32, allocated: u32 },
    #[error("s{register} is beyond the {allocated} SGPRs that RSRC1 allocates")]
    SgprBeyondAllocation { register: u32, allocated: u32 },
    #[error(
        "a{register} is beyond the {allocated} AGPRs that RSRC1 and RSRC3's ACCUM_OFFSET leave"
    )]
    AgprBeyondAllocation { register: u32, allocated: u32 },
    #[error("v{register} is at or beyond RSRC3's ACCUM_OFFSET of {offset}, where the AGPRs start")]
    VgprBeyondAccumOffset { register: u32, offset: u32 },
    #[error("s{register} is used, but neither the dispatch nor the kernel set it; check RSRC2")]
    SgprNeverSet { register: u32 },
    #[error("v{register} is used, but neither the dispatch nor the kernel set it; check RSRC2")]
    VgprNeverSet { register: u32 },
    #[error("s{register} is used, but COMPUTE_USER_DATA_{register} was never written")]
    UserDataNeverWritten { register: u32 },
    #[error("LDS address {address:#x} is beyond the {size} bytes that RSRC2 allocates")]
    LdsBeyondSize { address: u32, size: u32 },
    #[error("scratch is used, but {missing}")]
    ScratchNotSetUp { missing: &'static str },
    #[error(
        "scratch offset {offset:#x} is beyond the {size} bytes per lane that TMPRING_SIZE gives"
    )]
    ScratchBeyondSize { offset: u32, size: u32 },
    #[error("the scratch descriptor is wrong: {problem}")]
    ScratchDescriptor { problem: &'static str },
    #[error("the code at {address:#x} changed, and the instruction cache was not invalidated")]
    StaleInstructions { address: u64 },
    #[error("COMPUTE_PGM_RSRC3 was never written")]
    Rsrc3NeverWritten,
    #[error("RSRC3 {value:#x} is wrong for this chip: {problem}")]
    WrongRsrc3 { value: u32, problem: &'static str },
    #[error("RSRC1's PRIV bit must be {} on this chip", if *.wanted { "set" } else { "clear" })]
    WrongPriv { wanted: bool },
    #[error("RSRC2's TRAP_PRESENT bit is clear, so on GFX9 a trap does not reach the handler")]
    TrapNotPresent,
    #[error("RSRC2's bit 6 is set, which on GFX12 asks for dynamic VGPRs, not for a trap handler")]
    TrapPresentOnGfx12,
    #[error("ttmp{register} is used, but RSRC2 does not ask for the workgroup ids that go there")]
    TtmpNeverSet { register: u32 },
}
