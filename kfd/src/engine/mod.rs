//! Addresses in, dwords out: the only layer that knows a packet crate.
//!
//! Invariants:
//! - Nothing here keeps state between calls, moves a ring's pointers, waits, or knows who uses some memory.
//! - Operands have been checked by the layers above, so encoding fails only if the output is too
//!   short or the engine lacks the operation.
//! - Only a fence, a signal and a [`Scope::System`] acquire write L2 back. A barrier does not.
//!
//! Locks: none.

pub(crate) mod aql;
pub(crate) mod aql_frame;
pub(crate) mod blit;
pub(crate) mod command;
pub(crate) mod frame;
pub(crate) mod launch;
pub(crate) mod pm4;
pub(crate) mod sdma;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;

use self::aql::{Aql, Dispatch};
use self::blit::BlitArguments;
use self::command::{Command, Condition};
use self::pm4::Pm4;
use self::sdma::Sdma;
use crate::error::{Error, Result, error};

/// Whose writes an acquire makes visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// Those of this queue's earlier kernels, and anyone's to uncached memory.
    Device,
    /// Anyone's. It also writes L2 back, for the packets that go past that.
    System,
}

/// The packets of one hardware queue.
#[derive(Clone)]
pub(crate) enum Encoder {
    Pm4(Pm4),
    /// Its commands are PM4 too, for an [`aql::Writer`] to wrap.
    Aql(Aql),
    Sdma(Sdma),
}

impl Encoder {
    /// What only a compute queue can do.
    #[inline(always)]
    pub(crate) fn pm4(&self) -> Result<&Pm4> {
        match self {
            Self::Pm4(pm4) | Self::Aql(Aql { pm4, .. }) => Ok(pm4),
            Self::Sdma(_) => Err(not_compute()),
        }
    }

    #[inline]
    pub(crate) fn is_compute(&self) -> bool {
        !matches!(self, Self::Sdma(_))
    }

    /// The ring's pointers count units of so many bytes.
    pub(crate) fn pointer_bytes(&self) -> u64 {
        match self {
            Self::Pm4(_) => 4,
            Self::Aql(_) => kfd_aql::PACKET_BYTES as u64,
            Self::Sdma(_) => 1,
        }
    }

    /// The dwords of [padding](Self::pad) that must follow a submission of `dwords`.
    pub(crate) fn padding(&self, dwords: usize) -> usize {
        match self {
            Self::Sdma(sdma) => sdma.padding(dwords),
            _ => 0,
        }
    }

    /// Fills `space` with packets that do nothing.
    pub(crate) fn pad(&self, space: &mut [u32]) {
        match self {
            Self::Pm4(_) => pm4::pad(space),
            Self::Aql(aql) => aql.pad(space),
            Self::Sdma(_) => space.fill(0),
        }
    }

    pub(crate) fn command(&self, out: &mut Cursor<'_>, command: Command<'_>) -> Result<()> {
        match self {
            Self::Sdma(sdma) => sdma.command(out, command),
            _ => self.pm4()?.command(out, command),
        }
    }

    /// The arguments of a kernel that must do this copy or fill, if the engine cannot do it well.
    pub(crate) fn blit_for(&self, command: Command<'_>) -> Option<BlitArguments> {
        if self.is_compute() { self.pm4().ok()?.blit_for(command) } else { None }
    }

    /// The command as an AQL packet, if it has one.
    pub(crate) fn dispatch_for(&self, command: Command<'_>) -> Option<Dispatch> {
        match (self, command) {
            (Self::Aql(aql), Command::Blit { arguments, groups }) => {
                Some(aql.pm4.blit.dispatch(arguments, groups))
            }
            _ => None,
        }
    }

    /// Whether [`Command::Await`] compares all of a signal. If not, it is right only while the
    /// signal is below 2^32; above, it may stall but does not pass wrongly.
    pub(crate) fn compares_64_bits(&self) -> bool {
        self.is_compute() && self.pm4().is_ok_and(Pm4::compares_64_bits)
    }

    /// Holds later packets back until the earlier ones have finished. A compute queue needs `word`:
    /// a dword that does not hold `value` yet.
    pub(crate) fn barrier(&self, out: &mut Cursor<'_>, word: GpuAddr, value: u32) -> Result<()> {
        match self {
            Self::Sdma(_) => sdma::drain(out),
            _ => self.pm4()?.barrier(out, word, value),
        }
    }

    /// Drops what is stale from the caches that a kernel reads through.
    pub(crate) fn acquire(&self, out: &mut Cursor<'_>, scope: Scope) -> Result<()> {
        if self.is_compute() { self.pm4()?.acquire(out, scope) } else { Ok(()) }
    }
}

/// The longest stream that one call can run, and the length of that call.
pub(crate) const MAX_STREAM_DWORDS: usize = kfd_pm4::IndirectBuffer::MAX_BUFFER_DWORDS as usize;
pub(crate) const CALL_DWORDS: usize = kfd_pm4::IndirectBuffer::DWORDS;
/// What a patch adds to its data.
pub(crate) const PATCH_DWORDS: usize = kfd_pm4::WriteData::FIXED_DWORDS;

#[cold]
fn not_compute() -> Error {
    error!(Unsupported, "a copy engine runs no kernels and no indirect buffers")
}

/// A fill as a DMA engine does it: it fills whole dwords, but copies single bytes. So the odd bytes
/// at either end are copied from `word`, a dword of the queue's own.
struct DwordFill {
    middle: (GpuAddr, u64),
    /// The destination, source and length of each end that there is.
    ends: [Option<(GpuAddr, GpuAddr, u64)>; 2],
}

impl DwordFill {
    fn new(to: GpuAddr, bytes: u64, word: GpuAddr) -> Self {
        let head = (to.get().wrapping_neg() % 4).min(bytes);
        let (middle, tail) = ((bytes - head) / 4 * 4, (bytes - head) % 4);
        let ends = [
            (to, word.wrapping_add(to.get() % 4), head),
            (to.wrapping_add(head + middle), word, tail),
        ];
        Self {
            middle: (to.wrapping_add(head), middle),
            ends: ends.map(|end| (end.2 != 0).then_some(end)),
        }
    }

    fn has_ends(&self) -> bool {
        self.ends.iter().any(Option::is_some)
    }
}

/// The polls with which 32-bit comparisons wait for a signal. The second keeps a value that is too
/// large from passing for its low half.
fn narrow_await(word: GpuAddr, condition: Condition) -> impl Iterator<Item = Command<'static>> {
    let has_ceiling = !condition.holds(u64::MAX);
    let high_half = has_ceiling.then_some(Command::Poll(word.wrapping_add(4), Condition::Equal(0)));
    core::iter::once(Command::Poll(word, condition)).chain(high_half)
}
