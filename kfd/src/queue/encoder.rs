//! Turns commands into one engine's packets.

use kfd_abi::packet::{AtomicOp, Compare, Cursor};
use kfd_abi::{GpuAddr, Target};
use kfd_hal::QueueKind;
use kfd_pm4::sequence::{self as pm4, Stale};
use kfd_sdma::sequence as sdma;

use crate::error::error;
use crate::sync::event::Event;
use crate::{Condition, Result, SignalUpdate};

/// The longest that a command's packets can be.
pub(crate) const MAX_COMMAND_DWORDS: usize = 320;
/// The most dwords that one [`Command::Write`] may carry.
pub(crate) const MAX_WRITE_DWORDS: usize = 256;

/// Anything but a launch, with its operands checked.
pub(crate) enum Command<'a> {
    /// At most [`Encoder::max_transfer_bytes`].
    Copy {
        to: GpuAddr,
        from: GpuAddr,
        bytes: u64,
    },
    /// Likewise. Each byte gets the byte of `pattern` that its address has in a dword.
    Fill {
        to: GpuAddr,
        pattern: u32,
        bytes: u64,
    },
    Write(GpuAddr, &'a [u32]),
    Atomic {
        op: AtomicOp,
        at: GpuAddr,
        operand: u64,
        expected: u64,
    },
    Timestamp(GpuAddr),
    /// Stalls until a dword meets the condition.
    Poll(GpuAddr, Condition),
    /// The same, on a signal.
    Await(GpuAddr, Condition),
    Signal(GpuAddr, SignalUpdate, &'a Event),
    /// Invalidates the instruction caches.
    ForgetCode,
}

impl Command<'_> {
    /// A signal or a timestamp stands for all work before it.
    pub(crate) fn may_overlap(&self) -> bool {
        !matches!(self, Self::Signal(..) | Self::Timestamp(_))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Encoder {
    pub(crate) target: Target,
    is_compute: bool,
    pub(crate) has_host_atomics: bool,
    pub(crate) max_transfer_bytes: usize,
    /// A dword of the queue's own, from which the odd bytes of a fill are copied.
    pattern_word: GpuAddr,
}

impl Encoder {
    pub(crate) fn new(node: &kfd_hal::Gpu, kind: QueueKind, pattern_word: GpuAddr) -> Self {
        let is_compute = kind == QueueKind::Compute;
        // Either way, at most 32 packets of 7 dwords.
        let max_transfer_bytes = match is_compute {
            true => 32 * node.target_properties().pm4.dma_chunk_bytes as usize,
            false => 64 << 20,
        };
        let (target, has_host_atomics) = (node.target(), node.has_host_atomics());
        Self { target, is_compute, has_host_atomics, max_transfer_bytes, pattern_word }
    }

    #[inline]
    pub(crate) fn is_compute(&self) -> bool {
        self.is_compute
    }

    /// The zero dwords that must follow a submission of `dwords`.
    pub(crate) fn padding(&self, dwords: usize) -> usize {
        if self.is_compute { 0 } else { sdma::padding_dwords(self.target, dwords) }
    }

    /// Fills the end of a ring with packets that do nothing.
    pub(crate) fn ring_padding(&self) -> fn(&mut [u32]) {
        fn pad_pm4(space: &mut [u32]) {
            let dwords = space.len();
            let padded = pm4::pad(&mut Cursor::new(space), dwords);
            debug_assert!(padded.is_ok());
        }
        if self.is_compute { pad_pm4 } else { |space| space.fill(0) }
    }

    /// Opens a submission that starts once the timeline's `word` is at least `after`. SDMA needs
    /// no wait, as it finishes a fence before it goes on.
    pub(crate) fn open(&self, out: &mut Cursor<'_>, word: GpuAddr, after: u32) -> Result<()> {
        match self.is_compute {
            true => self.poll(out, word, Condition::AtLeast(after.into())),
            false => self.acquire(out),
        }
    }

    /// Closes a submission: its results go to memory, `value` to `word`, and then `event` fires.
    pub(crate) fn close(
        &self,
        out: &mut Cursor<'_>,
        word: GpuAddr,
        value: u32,
        event: &Event,
    ) -> Result<()> {
        if self.is_compute {
            pm4::Fence::new32(self.target, word)?.write(out, value)?;
        } else {
            sdma::release(self.target, out)?;
            sdma::Fence::new32(self.target, word)?.write(out, value)?;
        }
        self.wake(out, event)
    }

    pub(crate) fn encode(&self, command: &Command<'_>, out: &mut Cursor<'_>) -> Result<()> {
        let target = self.target;
        match *command {
            Command::Copy { to, from, bytes } => self.copy(out, to, from, bytes),
            Command::Fill { to, pattern, bytes } => self.fill(out, to, pattern, bytes),
            Command::Write(to, dwords) => self.write(out, to, dwords),
            Command::Atomic { op, at, operand, expected } => {
                self.atomic(out, op, at, operand, expected)
            }
            Command::Timestamp(to) if self.is_compute => {
                Ok(pm4::Timestamp::new(target, to)?.write(out)?)
            }
            Command::Timestamp(to) => Ok(out.push(target, &kfd_sdma::Timestamp::new(to))?),
            Command::Poll(word, condition) | Command::Await(word, condition) => {
                self.poll(out, word, condition)
            }
            Command::Signal(word, update, event) => self.signal(out, word, update, event),
            Command::ForgetCode => Ok(pm4::Acquire::new(target, Stale::Code)?.write(out)?),
        }
    }

    /// The host, a copy engine or a peer may have written anything.
    fn acquire(&self, out: &mut Cursor<'_>) -> Result<()> {
        match self.is_compute {
            true => Ok(pm4::Acquire::new(self.target, Stale::Memory)?.write(out)?),
            false => Ok(sdma::acquire(self.target, out)?),
        }
    }

    fn wake(&self, out: &mut Cursor<'_>, event: &Event) -> Result<()> {
        Ok(match self.is_compute {
            true => pm4::WakeUp::new(self.target, event.slot, event.id.0)?.write(out),
            false => sdma::WakeUp::new(self.target, event.slot, event.id.0)?.write(out),
        }?)
    }

    fn copy(&self, out: &mut Cursor<'_>, to: GpuAddr, from: GpuAddr, bytes: u64) -> Result<()> {
        Ok(match self.is_compute {
            true => pm4::Transfer::copy(self.target, to, from, bytes)?.write(out),
            false => sdma::Transfer::copy(self.target, to, from, bytes)?.write(out),
        }?)
    }

    fn fill(&self, out: &mut Cursor<'_>, to: GpuAddr, pattern: u32, bytes: u64) -> Result<()> {
        let head = (to.get().wrapping_neg() % 4).min(bytes);
        let (middle, tail) = ((bytes - head) / 4 * 4, (bytes - head) % 4);
        if middle != 0 {
            let to = to.wrapping_add(head);
            match self.is_compute {
                true => pm4::Transfer::fill(self.target, to, pattern, middle)?.write(out),
                false => sdma::Transfer::fill(self.target, to, pattern, middle)?.write(out),
            }?;
        }
        if head + tail != 0 {
            // Engines fill whole dwords, but copy single bytes.
            self.write(out, self.pattern_word, &[pattern])?;
            self.drain_sdma(out)?;
            self.copy(out, to, self.pattern_word.wrapping_add(to.get() % 4), head)?;
            self.copy(out, to.wrapping_add(head + middle), self.pattern_word, tail)?;
        }
        Ok(())
    }

    /// An SDMA engine may read ahead of its last packet's writes; a NOP makes it finish them
    /// (Mesa, `ac_emit_sdma_nop`).
    pub(crate) fn drain_sdma(&self, out: &mut Cursor<'_>) -> Result<()> {
        Ok(sdma::pad(out, usize::from(!self.is_compute))?)
    }

    fn write(&self, out: &mut Cursor<'_>, to: GpuAddr, dwords: &[u32]) -> Result<()> {
        Ok(match self.is_compute {
            true => out.push(self.target, &kfd_pm4::WriteData::new(to, dwords)),
            false => out.push(self.target, &kfd_sdma::WriteLinear::new(to, dwords)),
        }?)
    }

    fn atomic(
        &self,
        out: &mut Cursor<'_>,
        op: AtomicOp,
        at: GpuAddr,
        operand: u64,
        expected: u64,
    ) -> Result<()> {
        if self.is_compute {
            let mut packet = kfd_pm4::AtomicMem::new(op, at, operand);
            packet.compare = expected;
            return Ok(out.push(self.target, &packet)?);
        }
        let mut packet = kfd_sdma::Atomic::new(op, at, operand);
        packet.compare = expected;
        Ok(out.push(self.target, &packet)?)
    }

    fn poll(&self, out: &mut Cursor<'_>, word: GpuAddr, condition: Condition) -> Result<()> {
        let (compare, value) = match condition {
            Condition::Less(value) => (Compare::LESS, value),
            Condition::AtMost(value) => (Compare::LESS_OR_EQUAL, value),
            Condition::Equal(value) => (Compare::EQUAL, value),
            Condition::NotEqual(value) => (Compare::NOT_EQUAL, value),
            Condition::AtLeast(value) => (Compare::GREATER_OR_EQUAL, value),
            Condition::Greater(value) => (Compare::GREATER, value),
        };
        let Ok(value) = u32::try_from(value) else {
            return Err(error!(
                Invalid,
                "a queue compares only 32 bits, so it cannot wait for {value:#x}"
            ));
        };
        match self.is_compute {
            true => {
                out.push(self.target, &kfd_pm4::WaitRegMem::new(self.target, word, compare, value)?)
            }
            false => sdma::wait(self.target, out, word, compare, value),
        }?;
        self.acquire(out)
    }

    fn signal(
        &self,
        out: &mut Cursor<'_>,
        word: GpuAddr,
        update: SignalUpdate,
        event: &Event,
    ) -> Result<()> {
        if !self.is_compute {
            sdma::release(self.target, out)?;
        }
        match update {
            SignalUpdate::Add(amount) => {
                self.atomic(out, AtomicOp::ADD_RTN_64, word, amount.cast_unsigned(), 0)?
            }
            SignalUpdate::Set(value) if self.is_compute => {
                pm4::Fence::new(self.target, word)?.write(out, value)?
            }
            // One write, where two fences would show half of the value first.
            SignalUpdate::Set(value) => {
                self.write(out, word, &[value as u32, (value >> 32) as u32])?
            }
        }
        self.wake(out, event)
    }
}
