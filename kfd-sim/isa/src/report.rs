//! Why a workgroup stopped, what may go wrong on hardware, and where.

use std::fmt;

use crate::instruction::Instruction;
use crate::memory::Provenance;

/// An instruction as one wave met it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// The instruction's address.
    pub pc: u64,
    /// Its assembly.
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

/// What a kernel does with a value that makes it matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Use {
    /// It goes to global memory.
    #[error("is stored as a result")]
    Stored,
    /// It chooses the next instruction, or the lanes that run it.
    #[error("decides a branch")]
    Branch,
    /// It is part of an address or an index.
    #[error("becomes an address")]
    Address,
    /// An atomic computes with it.
    #[error("goes into an atomic")]
    Atomic,
}

/// Something that hardware lets pass, but that may give wrong results there.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Hazard {
    /// A register is used while a load may still be on its way to it.
    #[error("{register} is used before its load has returned; wait with {wait} first")]
    MissingWait {
        /// Its name.
        register: String,
        /// The instruction that is missing.
        wait: &'static str,
        /// The load's address.
        load: u64,
    },
    /// A value that stems from blank bytes is used.
    #[error("a value that is not defined {usage}")]
    BlankUsed {
        /// How.
        usage: Use,
        /// Where it came from.
        from: Provenance,
    },
    /// The code names a VGPR that its wave was not given.
    #[error("v{register} is beyond the {allocated} VGPRs that RSRC1 allocates")]
    VgprBeyondAllocation {
        /// The register's number.
        register: u32,
        /// How many the wave has.
        allocated: u32,
    },
    /// The code names an SGPR that its wave was not given.
    #[error("s{register} is beyond the {allocated} SGPRs that RSRC1 allocates")]
    SgprBeyondAllocation {
        /// The register's number.
        register: u32,
        /// How many the wave has.
        allocated: u32,
    },
    /// The code names an AGPR that its wave was not given.
    #[error(
        "a{register} is beyond the {allocated} AGPRs that RSRC1 and RSRC3's ACCUM_OFFSET leave"
    )]
    AgprBeyondAllocation {
        /// The register's number.
        register: u32,
        /// How many the wave has.
        allocated: u32,
    },
    /// The code names a VGPR that is one of the AGPRs.
    #[error("v{register} is at or beyond RSRC3's ACCUM_OFFSET of {offset}, where the AGPRs start")]
    VgprBeyondAccumOffset {
        /// The register's number.
        register: u32,
        /// The first VGPR that is an AGPR.
        offset: u32,
    },
    /// An SGPR is read before anything sets it.
    #[error("s{register} is used, but neither the dispatch nor the kernel set it; check RSRC2")]
    SgprNeverSet {
        /// The register's number.
        register: u32,
    },
    /// A VGPR is read before anything sets it.
    #[error("v{register} is used, but neither the dispatch nor the kernel set it; check RSRC2")]
    VgprNeverSet {
        /// The register's number.
        register: u32,
    },
    /// A user SGPR comes from a register that no packet wrote.
    #[error("s{register} is used, but COMPUTE_USER_DATA_{register} was never written")]
    UserDataNeverWritten {
        /// The register's number.
        register: u32,
    },
    /// An access lies outside the workgroup's LDS.
    #[error("LDS address {address:#x} is beyond the {size} bytes that the launch has")]
    LdsBeyondSize {
        /// The byte accessed.
        address: u32,
        /// Bytes of LDS allocated.
        size: u32,
    },
    /// The code uses scratch, and the dispatch gave it none.
    #[error("scratch is used, but {missing}")]
    ScratchNotSetUp {
        /// What the dispatch lacks.
        missing: &'static str,
    },
    /// An access lies outside the lane's scratch.
    #[error("scratch offset {offset:#x} is beyond the {size} bytes per lane that the launch has")]
    ScratchBeyondSize {
        /// The byte accessed.
        offset: u32,
        /// Bytes that each lane has.
        size: u32,
    },
    /// The buffer descriptor for scratch does not match the ring.
    #[error("the scratch descriptor is wrong: {problem}")]
    ScratchDescriptor {
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The instruction cache may hold older code.
    #[error("the code at {address:#x} changed, and the instruction cache was not invalidated")]
    StaleInstructions {
        /// Where the code changed.
        address: u64,
    },
    /// The chip reads `COMPUTE_PGM_RSRC3`, which no packet wrote.
    #[error("COMPUTE_PGM_RSRC3 was never written")]
    Rsrc3NeverWritten,
    /// `COMPUTE_PGM_RSRC3` does not suit the chip.
    #[error("RSRC3 {value:#x} is wrong for this chip: {problem}")]
    WrongRsrc3 {
        /// The register's value.
        value: u32,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The `PRIV` bit does not suit the chip.
    #[error("RSRC1's PRIV bit must be {} on this chip", if *.wanted { "set" } else { "clear" })]
    WrongPriv {
        /// Whether it must be set.
        wanted: bool,
    },
    /// A trap would miss its handler.
    #[error("RSRC2's TRAP_PRESENT bit is clear, so on GFX9 a trap does not reach the handler")]
    TrapNotPresent,
    /// A bit is set whose meaning changed in GFX12.
    #[error("RSRC2's bit 6 is set, which on GFX12 asks for dynamic VGPRs, not for a trap handler")]
    TrapPresentOnGfx12,
    /// A trap temporary is read, but holds no workgroup id.
    #[error("ttmp{register} is used, but RSRC2 does not ask for the workgroup ids that go there")]
    TtmpNeverSet {
        /// The register's number.
        register: u32,
    },
}
