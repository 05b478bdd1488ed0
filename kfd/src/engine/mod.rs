//! Addresses in, dwords out: the only layer that knows a packet crate.
//!
//! Invariants:
//! - Nothing here keeps state between calls, touches a ring, waits, or knows who uses some memory.
//! - Operands have been checked by the layers above, so encoding fails only if the output is too
//!   short or the engine lacks the operation.
//! - Only a fence, a signal and a [`Scope::System`] acquire write L2 back. A barrier does not.
//!
//! Locks: none.

mod blit;
pub(crate) mod command;
pub(crate) mod frame;
pub(crate) mod launch;
mod pm4;
mod sdma;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use kfd_hal::QueueKind;

use self::command::{Command, Condition};
use self::launch::Launch;
use self::pm4::Pm4;
use self::sdma::Sdma;
use crate::driver::event::Event;
use crate::driver::queue::QueueMemory;
use crate::error::{Error, Result, error};

/// Whose writes an acquire makes visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// Those of this queue's earlier kernels, and anyone's to uncached memory.
    Device,
    /// Anyone's. It also writes L2 back, for the packets that go past that.
    System,
}

/// The packets of one queue.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a queue has two, and a launch reads it in place")]
pub(crate) enum Encoder {
    Pm4(Pm4),
    Sdma(Sdma),
}

impl Encoder {
    pub(crate) fn new(
        node: &kfd_hal::Gpu,
        kind: QueueKind,
        memory: &mut QueueMemory,
        event: &Event,
    ) -> Result<Self> {
        Ok(match kind {
            QueueKind::Compute => Self::Pm4(Pm4::new(node.target(), memory, event)?),
            _ => Self::Sdma(Sdma::new(node.target(), memory.pattern_word())),
        })
    }

    /// The ring's pointers count dwords shifted left by this.
    pub(crate) fn pointer_shift(&self) -> u32 {
        match self {
            Self::Pm4(_) => 0,
            Self::Sdma(_) => 2,
        }
    }

    /// The dwords of [padding](Self::pad) that must follow a submission of `dwords`.
    pub(crate) fn padding(&self, dwords: usize) -> usize {
        match self {
            Self::Pm4(_) => 0,
            Self::Sdma(sdma) => sdma.padding(dwords),
        }
    }

    /// Fills `space` with packets that do nothing.
    pub(crate) fn pad(&self, space: &mut [u32]) {
        match self {
            Self::Pm4(_) => pm4::pad(space),
            Self::Sdma(_) => space.fill(0),
        }
    }

    pub(crate) fn command(&self, out: &mut Cursor<'_>, command: Command<'_>) -> Result<()> {
        match self {
            Self::Pm4(pm4) => pm4.command(out, command),
            Self::Sdma(sdma) => sdma.command(out, command),
        }
    }

    /// Whether the command is a dispatch, and so changes the registers and reads through the caches.
    pub(crate) fn dispatches(&self, command: Command<'_>) -> bool {
        matches!(self, Self::Pm4(pm4) if pm4.dispatches(command))
    }

    /// Whether [`Command::Await`] compares all of a signal. If not, it is right only while the
    /// signal is below 2^32; above, it may stall but does not pass wrongly.
    pub(crate) fn compares_64_bits(&self) -> bool {
        matches!(self, Self::Pm4(pm4) if pm4.compares_64_bits())
    }

    /// Whether it can run a launch, and a stream of packets where that lies.
    #[inline]
    pub(crate) fn is_compute(&self) -> bool {
        matches!(self, Self::Pm4(_))
    }

    /// Appends a launch. Without `setup`, it relies on the registers of the launch before it.
    #[inline(always)]
    pub(crate) fn launch(
        &self,
        out: &mut Cursor<'_>,
        launch: &Launch<'_>,
        setup: bool,
    ) -> Result<()> {
        match self {
            Self::Pm4(_) => launch.write_pm4(out, setup),
            Self::Sdma(_) => Err(not_compute()),
        }
    }

    /// Holds later packets back until the earlier ones have finished. A compute queue needs `word`:
    /// a dword that does not hold `value` yet.
    pub(crate) fn barrier(&self, out: &mut Cursor<'_>, word: GpuAddr, value: u32) -> Result<()> {
        match self {
            Self::Pm4(pm4) => pm4.barrier(out, word, value),
            Self::Sdma(_) => sdma::drain(out),
        }
    }

    /// Drops what is stale from the caches that a kernel reads through.
    pub(crate) fn acquire(&self, out: &mut Cursor<'_>, scope: Scope) -> Result<()> {
        match self {
            Self::Pm4(pm4) => pm4.acquire(out, scope),
            Self::Sdma(_) => Ok(()),
        }
    }

    /// What only the streams of a compute queue's batches can do.
    #[inline(always)]
    pub(crate) fn streams(&self) -> Result<&Pm4> {
        match self {
            Self::Pm4(pm4) => Ok(pm4),
            Self::Sdma(_) => Err(not_compute()),
        }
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
