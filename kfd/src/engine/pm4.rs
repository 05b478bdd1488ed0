//! The packets of a compute queue.

use kfd_abi::packet::{AtomicOp, Compare, Cursor, EncodeError};
use kfd_abi::{GpuAddr, Target};
use kfd_pm4::layout::copy_data::{CountSel, SrcSel};
use kfd_pm4::sequence::{self, Acquire, Barrier, Fence, Stale, Timestamp, Transfer, WakeUp};
use kfd_pm4::{
    AtomicMem, Caches, CondExec, CopyData, IndirectBuffer, ReleaseEvent, WaitRegMem, WriteData,
};

use super::blit::{Blit, BlitArguments};
use super::command::{Atomic, Command, Condition, HAND_OVER_DWORDS, HandOver, SignalUpdate};
use super::{DwordFill, Scope, narrow_await};
use crate::driver::event::Event;
use crate::driver::queue::{QueueMemory, STREAM_DWORDS};
use crate::error::Result;

/// From this size a kernel is faster than the command processor's DMA (Mesa,
/// `RADV_BUFFER_OPS_CS_THRESHOLD`).
const BLIT_BYTES: u32 = 4096;

#[derive(Clone)]
pub(crate) struct Pm4 {
    pub(super) target: Target,
    properties: kfd_abi::properties::Pm4,
    pub(super) blit: Blit,
    pattern_word: GpuAddr,
    /// Packets that raise the timeline's event if a thread sleeps on it, and their length.
    wake_sleepers: (GpuAddr, usize),
}

impl Pm4 {
    pub(crate) fn new(target: Target, memory: &mut QueueMemory, event: &Event) -> Result<Self> {
        let properties = target.properties().map_err(EncodeError::from)?.pm4;
        let blit = Blit::install(target, memory)?;
        let (pattern_word, wake_sleepers) = (memory.pattern_word(), (GpuAddr::NULL, 0));
        let mut pm4 = Self { target, properties, blit, pattern_word, wake_sleepers };
        let mut packets = [0; STREAM_DWORDS];
        let mut out = Cursor::new(&mut packets);
        pm4.wake_if_sleeping(&mut out, event)?;
        pm4.wake_sleepers = (memory.install_stream(out.written()), out.position());
        Ok(pm4)
    }

    pub(super) fn compares_64_bits(&self) -> bool {
        self.properties.wait64
    }

    pub(super) fn blit_for(&self, command: Command<'_>) -> Option<BlitArguments> {
        BlitArguments::of(command)
            .filter(|it| it.bytes() >= BLIT_BYTES || !self.properties.dma_usable)
    }

    pub(super) fn command(&self, out: &mut Cursor<'_>, command: Command<'_>) -> Result<()> {
        let target = self.target;
        match command {
            Command::Copy { to, from, bytes } => {
                Ok(Transfer::copy(target, to, from, bytes)?.write(out)?)
            }
            Command::Fill { to, pattern, bytes } => self.fill(out, to, pattern, bytes),
            Command::Blit { arguments, groups } => self.blit.write(out, arguments, groups),
            Command::Write(to, dwords) => Ok(out.push(target, &WriteData::new(to, dwords))?),
            Command::Atomic(at, atomic) => self.atomic(out, at, atomic),
            Command::Timestamp(to) => Ok(Timestamp::new(target, to)?.write(out)?),
            Command::Poll(word, condition) => {
                let (compare, value) = condition.narrow_comparison()?;
                self.wait(out, &WaitRegMem::new(target, word, compare, value)?)
            }
            Command::Await(word, condition) if self.compares_64_bits() => {
                let (compare, value) = condition.comparison();
                self.wait(out, &WaitRegMem::new64(target, word, compare, value)?)
            }
            Command::Await(word, condition) => {
                narrow_await(word, condition).try_for_each(|poll| self.command(out, poll))
            }
            Command::Signal(word, update, event) => {
                match update {
                    SignalUpdate::Add(amount) => {
                        self.atomic(out, word, Atomic::Add(amount.cast_unsigned()))?
                    }
                    SignalUpdate::Set(value) => Fence::new(target, word)?.write(out, value)?,
                }
                self.wake(out, event)
            }
            Command::Flush(register) => self.fence(out, register, 1),
            Command::Wake(event) => self.wake(out, event),
            Command::ForgetCode => Ok(Acquire::new(target, Stale::Code)?.write(out)?),
        }
    }

    /// The host, a copy engine or a peer may have written anything meanwhile.
    fn wait(&self, out: &mut Cursor<'_>, packet: &WaitRegMem) -> Result<()> {
        out.push(self.target, packet)?;
        self.acquire(out, Scope::System)
    }

    fn fill(&self, out: &mut Cursor<'_>, to: GpuAddr, pattern: u32, bytes: u64) -> Result<()> {
        let fill = DwordFill::new(to, bytes, self.pattern_word);
        if fill.middle.1 != 0 {
            Transfer::fill(self.target, fill.middle.0, pattern, fill.middle.1)?.write(out)?;
        }
        if fill.has_ends() {
            self.command(out, Command::Write(self.pattern_word, &[pattern]))?;
        }
        let mut ends = fill.ends.into_iter().flatten();
        ends.try_for_each(|(to, from, bytes)| self.command(out, Command::Copy { to, from, bytes }))
    }

    fn atomic(&self, out: &mut Cursor<'_>, at: GpuAddr, atomic: Atomic) -> Result<()> {
        // The forms that return nothing are lost on GFX9.
        let (op, operand, expected) = match atomic {
            Atomic::Add(value) => (AtomicOp::ADD_RTN_64, value, 0),
            Atomic::Swap(value) => (AtomicOp::SWAP_RTN_64, value, 0),
            Atomic::CompareSwap { expected, new } => (AtomicOp::CMPSWAP_RTN_64, new, expected),
            Atomic::Min(value) => (AtomicOp::UMIN_RTN_64, value, 0),
            Atomic::Max(value) => (AtomicOp::UMAX_RTN_64, value, 0),
            Atomic::And(value) => (AtomicOp::AND_RTN_64, value, 0),
            Atomic::Or(value) => (AtomicOp::OR_RTN_64, value, 0),
            Atomic::Xor(value) => (AtomicOp::XOR_RTN_64, value, 0),
        };
        let mut packet = AtomicMem::new(op, at, operand);
        packet.compare = expected;
        Ok(out.push(self.target, &packet)?)
    }

    pub(super) fn fence(&self, out: &mut Cursor<'_>, word: GpuAddr, value: u32) -> Result<()> {
        let event = ReleaseEvent::write_back_only(self.target)?;
        Ok(Fence::after(self.target, event, word)?.write(out, value)?)
    }

    /// It waits for earlier kernels, and leaves the caches alone.
    fn plain_release(&self) -> Result<ReleaseEvent> {
        Ok(ReleaseEvent::new(self.target, Caches::empty())?)
    }

    pub(super) fn wake_sleepers(&self, out: &mut Cursor<'_>) -> Result<()> {
        self.call(out, self.wake_sleepers.0, self.wake_sleepers.1)
    }

    /// Stores `value`, which only grows, once earlier work has finished; and waits until it is there.
    pub(super) fn land(&self, out: &mut Cursor<'_>, word: GpuAddr, value: u32) -> Result<()> {
        Fence::after(self.target, self.plain_release()?, word)?.write(out, value)?;
        let landed = WaitRegMem::new(self.target, word, Compare::GREATER_OR_EQUAL, value)?;
        Ok(out.push(self.target, &landed)?)
    }

    /// For an indirect buffer: a condition is not known to work in a ring.
    pub(super) fn wake_if_sleeping(&self, out: &mut Cursor<'_>, event: &Event) -> Result<()> {
        if let Some(sleepers) = event.sleepers_address() {
            self.skip_unless(out, sleepers, WakeUp::DWORDS)?;
        }
        self.wake(out, event)
    }

    fn wake(&self, out: &mut Cursor<'_>, event: &Event) -> Result<()> {
        Ok(WakeUp::after(self.target, self.plain_release()?, event.slot, event.id.0)?.write(out)?)
    }

    /// For an indirect buffer, as [`Self::wake_if_sleeping`] is.
    pub(crate) fn hand_over(&self, words: &HandOver) -> Result<[u32; HAND_OVER_DWORDS]> {
        let (mut all, mut request) = ([0; HAND_OVER_DWORDS], [0; HAND_OVER_DWORDS]);
        let (mut out, mut request) = (Cursor::new(&mut all), Cursor::new(&mut request));
        let (slot, id) = words.event;
        self.command(&mut request, Command::Write(words.request, &[1]))?;
        // No fence has come yet, and the interrupt tells the host that the kernel has ended.
        WakeUp::new(self.target, slot, id.0)?.write(&mut request)?;
        self.command(&mut request, Command::Poll(words.request, Condition::Equal(0)))?;

        self.command(&mut out, Command::Write(words.barrier, &[0]))?;
        self.barrier(&mut out, words.barrier, 1)?;
        self.skip_unless(&mut out, words.flag, request.position())?;
        out.extend(request.written())?;
        let rest = out.remaining();
        sequence::pad(&mut out, rest)?;
        Ok(all)
    }

    pub(super) fn barrier(&self, out: &mut Cursor<'_>, word: GpuAddr, value: u32) -> Result<()> {
        Ok(Barrier::after(self.target, self.plain_release()?, word)?.write(out, value)?)
    }

    pub(super) fn acquire(&self, out: &mut Cursor<'_>, scope: Scope) -> Result<()> {
        let stale = if scope == Scope::System { Stale::Memory } else { Stale::Arguments };
        Ok(Acquire::new(self.target, stale)?.write(out)?)
    }

    /// Runs the packets at `start`.
    pub(crate) fn call(&self, out: &mut Cursor<'_>, start: GpuAddr, dwords: usize) -> Result<()> {
        Ok(out.push(self.target, &IndirectBuffer::new(start, dwords as u32)?)?)
    }

    /// Changes dwords of a stream or of its arguments, ahead of a later [call](Self::call).
    #[inline(always)]
    pub(crate) fn patch(
        &self,
        out: &mut Cursor<'_>,
        at: GpuAddr,
        dwords: &[u32],
    ) -> Result<(), EncodeError> {
        sequence::write(out, at, dwords)
    }

    /// Copies a dword, for a later [`skip_unless`](Self::skip_unless).
    pub(crate) fn copy_flag(&self, out: &mut Cursor<'_>, to: GpuAddr, from: GpuAddr) -> Result<()> {
        // Despite its name, this is the selector with which Mesa reads memory on every generation.
        let copy = CopyData::new(to, SrcSel::TC_L2_OBSOLETE, from.get(), CountSel::BITS_32_OF_DATA);
        Ok(out.push(self.target, &copy)?)
    }

    /// Skips the next `dwords` if the dword at `flag` is zero.
    pub(crate) fn skip_unless(
        &self,
        out: &mut Cursor<'_>,
        flag: GpuAddr,
        dwords: usize,
    ) -> Result<()> {
        Ok(out.push(self.target, &CondExec::new(flag, dwords as u32)?)?)
    }
}

pub(super) fn pad(space: &mut [u32]) {
    let dwords = space.len();
    let padded = sequence::pad(&mut Cursor::new(space), dwords);
    debug_assert!(padded.is_ok());
}
