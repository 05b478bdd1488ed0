//! The packets of a copy engine.

use kfd_abi::packet::{AtomicOp, Cursor};
use kfd_abi::{GpuAddr, Target};
use kfd_sdma::sequence::{self, Fence, Transfer, WakeUp};
use kfd_sdma::{Timestamp, WriteLinear};

use super::command::{Atomic, Command, SignalUpdate};
use super::{DwordFill, narrow_await, not_compute};
use crate::driver::event::Event;
use crate::error::{Result, error};

#[derive(Clone)]
pub(crate) struct Sdma {
    target: Target,
    pattern_word: GpuAddr,
}

impl Sdma {
    pub(crate) fn new(target: Target, pattern_word: GpuAddr) -> Self {
        Self { target, pattern_word }
    }

    pub(super) fn padding(&self, dwords: usize) -> usize {
        sequence::padding_dwords(self.target, dwords)
    }

    pub(super) fn command(&self, out: &mut Cursor<'_>, command: Command<'_>) -> Result<()> {
        let target = self.target;
        match command {
            Command::Copy { to, from, bytes } => {
                Ok(Transfer::copy(target, to, from, bytes)?.write(out)?)
            }
            Command::Fill { to, pattern, bytes } => self.fill(out, to, pattern, bytes),
            Command::Blit { .. } => Err(not_compute()),
            Command::Write(to, dwords) => Ok(out.push(target, &WriteLinear::new(to, dwords))?),
            Command::Atomic(at, Atomic::Add(amount)) => {
                Ok(out.push(target, &kfd_sdma::Atomic::new(AtomicOp::ADD_RTN_64, at, amount))?)
            }
            Command::Atomic(..) => Err(error!(Unsupported, "a copy engine's only atomic is Add")),
            Command::Timestamp(to) => Ok(out.push(target, &Timestamp::new(to))?),
            Command::Poll(word, condition) => {
                let (compare, value) = condition.narrow_comparison()?;
                sequence::wait(target, out, word, compare, value)?;
                self.acquire(out)
            }
            Command::Await(word, condition) => {
                narrow_await(word, condition).try_for_each(|poll| self.command(out, poll))
            }
            Command::Signal(word, update, event) => {
                sequence::release(target, out)?;
                match update {
                    SignalUpdate::Add(amount) => self
                        .command(out, Command::Atomic(word, Atomic::Add(amount.cast_unsigned()))),
                    // One write, where two fences would show half of the value first.
                    SignalUpdate::Set(value) => self
                        .command(out, Command::Write(word, &[value as u32, (value >> 32) as u32])),
                }?;
                self.wake(out, event)
            }
            Command::Flush(register) => self.fence(out, register, 1),
            Command::Wake(event) => self.wake(out, event),
            Command::ForgetCode => Ok(()),
        }
    }

    fn fill(&self, out: &mut Cursor<'_>, to: GpuAddr, pattern: u32, bytes: u64) -> Result<()> {
        let fill = DwordFill::new(to, bytes, self.pattern_word);
        if fill.middle.1 != 0 {
            Transfer::fill(self.target, fill.middle.0, pattern, fill.middle.1)?.write(out)?;
        }
        if fill.has_ends() {
            self.command(out, Command::Write(self.pattern_word, &[pattern]))?;
            drain(out)?;
        }
        let mut ends = fill.ends.into_iter().flatten();
        ends.try_for_each(|(to, from, bytes)| self.command(out, Command::Copy { to, from, bytes }))
    }

    pub(crate) fn acquire(&self, out: &mut Cursor<'_>) -> Result<()> {
        Ok(sequence::acquire(self.target, out)?)
    }

    fn fence(&self, out: &mut Cursor<'_>, word: GpuAddr, value: u32) -> Result<()> {
        sequence::release(self.target, out)?;
        Ok(Fence::new32(self.target, word)?.write(out, value)?)
    }

    /// Ends a submission: its results go to memory, `value` to `word`, and then `event` fires. The
    /// engine finishes a fence before it goes on, so the next submission needs no wait.
    pub(crate) fn close(
        &self,
        out: &mut Cursor<'_>,
        word: GpuAddr,
        value: u32,
        event: &Event,
    ) -> Result<()> {
        self.fence(out, word, value).and_then(|()| self.wake(out, event))
    }

    fn wake(&self, out: &mut Cursor<'_>, event: &Event) -> Result<()> {
        Ok(WakeUp::new(self.target, event.slot, event.id.0)?.write(out)?)
    }
}

/// An engine may read ahead of its last packet's writes; a NOP makes it finish them (Mesa,
/// `ac_emit_sdma_nop`).
pub(super) fn drain(out: &mut Cursor<'_>) -> Result<()> {
    Ok(sequence::pad(out, 1)?)
}
