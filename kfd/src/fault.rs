//! What went wrong on a GPU.

use alloc::string::String;
use core::fmt;

use kfd_abi::{GpuAddr, ioctl};

/// A failure on a GPU.
///
/// After a [`Memory`](FaultKind::Memory) fault or a [`Reset`](FaultKind::Reset), the driver runs
/// nothing more on that GPU for this process; host-visible buffers and other GPUs stay usable.
/// Every other kind stops one queue, and the queues that were waiting for it: drop them and make
/// new ones. Buffers, executables and all other queues stay usable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The index of the device in its [`Context`](crate::Context).
    pub device: usize,
    /// Where the wave was, if our trap handler saw it.
    pub location: Option<CodeLocation>,
    /// The text of a failed `assert`, or why a service was refused. Control characters are escaped.
    pub message: Option<String>,
    /// What a memory tool, such as the software GPU, says of a GPU that is lost.
    pub diagnosis: Option<String>,
}

/// Where a kernel finds a service that its GPU cannot use. The driver maps nothing so low.
pub(crate) const UNSERVED: GpuAddr = GpuAddr::new(0x3000);

/// The cause of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// The GPU touched a page that is not mapped for it, or wrote a read-only one.
    #[non_exhaustive]
    Memory {
        /// The start of the page.
        address: GpuAddr,
        /// The driver's hint that the page was read-only.
        read_only: bool,
    },
    /// The driver reset the GPU, perhaps because of another process.
    #[non_exhaustive]
    Reset {
        /// The cause was an uncorrectable memory error, not a hang.
        ecc: bool,
    },
    /// A wave called `abort` or `__builtin_trap`.
    Abort,
    /// A wave ran `s_trap` with another number.
    #[non_exhaustive]
    Trap {
        /// The number, if our trap handler saw it.
        id: Option<u32>,
    },
    /// A wave met an illegal instruction.
    IllegalInstruction,
    /// A wave raised a floating-point or division exception that it had enabled.
    Arithmetic,
    /// A wave used an address that the hardware refuses outright, such as one outside every
    /// aperture.
    BadAddress,
    /// The command processor refused a packet.
    BadPacket,
    /// A wave made a host call that cannot be served, such as a second `free` of a large block.
    HostCall,
}

impl FaultKind {
    /// The gravest cause in a queue's error word.
    pub(crate) fn from_exception_bits(bits: u64, id: Option<u32>) -> Self {
        let causes = [
            (ioctl::EC_QUEUE_WAVE_MEMORY_VIOLATION, FaultKind::BadAddress),
            (ioctl::EC_QUEUE_WAVE_APERTURE_VIOLATION, FaultKind::BadAddress),
            (ioctl::EC_QUEUE_WAVE_ILLEGAL_INSTRUCTION, FaultKind::IllegalInstruction),
            (ioctl::EC_QUEUE_WAVE_MATH_ERROR, FaultKind::Arithmetic),
            (ioctl::EC_QUEUE_WAVE_ABORT, FaultKind::Abort),
            (ioctl::EC_QUEUE_WAVE_TRAP, FaultKind::Trap { id }),
        ];
        // Codes count from 1 (`KFD_EC_MASK`).
        let cause = causes.iter().find(|(code, _)| bits >> (code - 1) & 1 != 0);
        cause.map_or(Self::BadPacket, |&(_, kind)| kind)
    }

    /// Whether the whole GPU is lost to this process, and not just a queue.
    pub const fn loses_device(self) -> bool {
        matches!(self, Self::Memory { .. } | Self::Reset { .. })
    }
}

/// A place in GPU code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeLocation {
    /// The instruction's address.
    pub pc: GpuAddr,
    /// The kernel or function there, with control characters escaped, if its executable is still
    /// loaded.
    pub function: Option<String>,
    /// Bytes from the start of `function`.
    pub offset: u64,
}

impl fmt::Display for CodeLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => write!(f, "{function}+{:#x}", self.offset),
            None => write!(f, "{}", self.pc),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} ", self.device)?;
        match self.kind {
            FaultKind::Memory { address, read_only: true } => {
                write!(f, "wrote to the read-only page at {address}")
            }
            FaultKind::Memory { address, .. } => {
                write!(f, "had a memory fault in the page at {address}")
            }
            FaultKind::Reset { ecc: true } => f.write_str("was reset after a memory (ECC) error"),
            FaultKind::Reset { .. } if self.diagnosis.is_some() => f.write_str("was stopped"),
            FaultKind::Reset { .. } => f.write_str("was reset after a hang"),
            FaultKind::Abort => f.write_str("aborted"),
            FaultKind::Trap { id: Some(id) } => write!(f, "ran s_trap {id}"),
            FaultKind::Trap { .. } => f.write_str("trapped"),
            FaultKind::IllegalInstruction => f.write_str("met an illegal instruction"),
            FaultKind::Arithmetic => f.write_str("raised an arithmetic exception"),
            FaultKind::BadAddress => f.write_str("used an impossible address"),
            FaultKind::BadPacket => f.write_str("refused a packet"),
            FaultKind::HostCall => f.write_str("made a bad host call"),
        }?;
        if let Some(location) = &self.location {
            write!(f, " at {location}")?;
        }
        if let Some(message) = &self.message {
            write!(f, " ({message})")?;
        }
        f.write_str(match self.kind.loses_device() {
            true => "; this process cannot use that GPU again",
            false => "; the queue has stopped, so make a new one",
        })?;
        self.diagnosis.as_ref().map_or(Ok(()), |diagnosis| write!(f, "\n{diagnosis}"))
    }
}

impl core::error::Error for Fault {}
