//! A batch's stream of packets, and the barriers between its commands.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use kfd_pm4::layout::copy_data::{CountSel, SrcSel};
use kfd_pm4::scratch::ScratchLayout;
use kfd_pm4::sequence::{Acquire, Barrier, Stale};
use kfd_pm4::{CondExec, CopyData, IndirectBuffer};

use super::edits::Edits;
use super::launches::Launches;
use super::replay::Upload;
use super::retained::Retained;
use super::stream::Stream;
use crate::error::error;
use crate::memory::allocation::Allocation;
use crate::memory::mapped::Mapped;
use crate::memory::region::Region;
use crate::process::link::ForkWord;
use crate::queue::Profile;
use crate::queue::commands::Sink;
use crate::queue::encoder::{Command, Encoder, MAX_COMMAND_DWORDS};
use crate::sync::replays::Replays;
use crate::sync::timeline::Timeline;
use crate::sync::uses::Access;
use crate::{Error, Memory, Result};

/// With what precedes a command, it still fits under one `COND_EXEC`.
const MAX_RAW_DWORDS: usize = 16_000;
/// A condition, a barrier and an acquire.
const MAX_PREAMBLE_DWORDS: usize = 32;
const FIRST_CHUNK_BYTES: usize = 4 << 10;
const LARGEST_CHUNK_BYTES: usize = 256 << 10;

/// What the commands so far leave behind for the next.
#[derive(Clone, Copy)]
pub(super) struct Wake {
    /// Something may still be running.
    pub(super) busy: bool,
    /// What a launch must first drop from the caches.
    pub(super) stale: Option<Stale>,
    /// The scratch layout that running waves may have; `None` if it is not known.
    pub(super) scratch: Option<ScratchLayout>,
}

impl Wake {
    const UNKNOWN: Self = Self { busy: true, stale: Some(Stale::Memory), scratch: None };
}

pub(crate) struct Recording {
    pub(crate) stream: Stream,
    pub(crate) overlap: bool,
    pub(super) wake: Wake,
    /// The word that gates each command, inside [`Batch::when`](super::Batch::when).
    condition: Option<GpuAddr>,
    /// Made on first use, with the value that it last wrote.
    barrier: Option<(Barrier, u32)>,
    /// Coherent memory for arguments and the batch's own words.
    next_slot: Option<Mapped>,
    slot_room: usize,
    /// All that has been allocated of it.
    pub(super) slot_bytes: usize,
    pub(super) launches: Launches,
    pub(super) edits: Edits,
    pub(super) upload: Option<Upload>,
    pub(super) awaited: Vec<Arc<Allocation>>,
    pub(super) retained: Retained,
    pub(super) serial: u32,
    pub(super) max_body: usize,
    fork_word: ForkWord,
    pub(crate) profile: Arc<Profile>,
}

/// What [`Recording::leave_condition`] restores.
pub(super) struct Outer {
    condition: Option<GpuAddr>,
    serial: u32,
}

impl Recording {
    pub(super) fn new(profile: &Arc<Profile>, timeline: &Arc<Timeline>, max_body: usize) -> Self {
        static SERIALS: AtomicU32 = AtomicU32::new(0);
        let max_piece = if profile.encoder.is_compute() {
            IndirectBuffer::MAX_BUFFER_DWORDS as usize
        } else {
            max_body
        };
        Self {
            stream: Stream::new(max_piece),
            overlap: false,
            // A submission starts with a barrier and an acquire.
            wake: Wake { busy: false, stale: None, scratch: Some(ScratchLayout::NONE) },
            condition: None,
            barrier: None,
            next_slot: None,
            slot_room: 0,
            slot_bytes: 0,
            launches: Launches::default(),
            edits: Edits::default(),
            upload: None,
            awaited: Vec::new(),
            retained: Retained::new(profile.device.clone(), Replays::new(timeline.clone())),
            serial: SERIALS.fetch_add(1, Relaxed),
            max_body,
            fork_word: profile.device.0.process.link.fork_word,
            profile: profile.clone(),
        }
    }

    pub(super) fn emptied(&self) -> Self {
        Self::new(&self.profile, self.retained.replays.latest().0, self.max_body)
    }

    #[inline(always)]
    pub(super) fn check(&self) -> Result<()> {
        if self.fork_word.is_ours() { Ok(()) } else { Err(Error::Forked) }
    }

    /// `bytes`, a multiple of 64, that last as long as the batch.
    #[inline(always)]
    pub(super) fn slot(&mut self, bytes: usize) -> Result<Mapped> {
        let slot = match self.next_slot {
            Some(slot) if bytes <= self.slot_room => slot,
            _ => self.new_chunk(bytes)?,
        };
        (self.next_slot, self.slot_room) = (Some(slot.add(bytes)), self.slot_room - bytes);
        Ok(slot)
    }

    #[cold]
    fn new_chunk(&mut self, least: usize) -> Result<Mapped> {
        let bytes = (3 * self.slot_bytes).clamp(FIRST_CHUNK_BYTES, LARGEST_CHUNK_BYTES).max(least);
        let chunk = Allocation::new(&self.profile.device, bytes, Memory::MAILBOX)?;
        self.retained.keep(&chunk)?;
        self.slot_room = chunk.block().bytes();
        self.slot_bytes += self.slot_room;
        Ok(chunk.block().start())
    }

    fn word(&mut self) -> Result<GpuAddr> {
        Ok(GpuAddr::new(self.slot(64)?.addr()))
    }

    /// Stores zero, whatever the present condition.
    fn reset(&mut self, word: GpuAddr) -> Result<()> {
        let encoder = self.profile.encoder;
        self.stream
            .append(MAX_COMMAND_DWORDS, |out| encoder.encode(&Command::Write(word, &[0]), out))
    }

    /// The barrier, with a value that its word does not hold yet.
    fn next_barrier(&mut self) -> Result<(Barrier, u32)> {
        let (barrier, last) = match self.barrier {
            Some(barrier) => barrier,
            None => {
                // The last replay left a value there.
                let word = self.word()?;
                self.reset(word)?;
                (Barrier::new(self.profile.encoder.target, word)?, 0)
            }
        };
        Ok(*self.barrier.insert((barrier, last + 1)))
    }

    /// Whether the next launch can go straight into the stream.
    #[inline(always)]
    pub(super) fn needs_no_preamble(&self) -> bool {
        self.overlap && self.wake.stale.is_none() && self.condition.is_none()
    }

    /// Records `body` as one command, after whatever must precede it. `acquires` says that it
    /// reads through the caches.
    pub(super) fn command(&mut self, body: &[u32], acquires: bool) -> Result<()> {
        let encoder = self.profile.encoder;
        let waits = self.wake.busy && !self.overlap;
        let barrier = (waits && encoder.is_compute()).then(|| self.next_barrier()).transpose()?;
        let stale = self.wake.stale.max(barrier.map(|_| Stale::Arguments));

        let mut preamble = [0; MAX_PREAMBLE_DWORDS];
        let mut out = Cursor::new(&mut preamble);
        match barrier {
            Some((barrier, value)) => barrier.write(&mut out, value)?,
            None if waits => encoder.drain_sdma(&mut out)?,
            None => {}
        }
        if let Some(stale) = stale.filter(|_| acquires && encoder.is_compute()) {
            Acquire::new(encoder.target, stale)?.write(&mut out)?;
        }
        let (preamble, condition) = (out.written(), self.condition);
        self.stream.append(MAX_PREAMBLE_DWORDS + body.len(), |out| {
            if let Some(word) = condition {
                out.push(
                    encoder.target,
                    &CondExec::new(word, (preamble.len() + body.len()) as u32)?,
                )?;
            }
            out.extend(preamble)?;
            Ok(out.extend(body)?)
        })?;
        self.overlap = false;
        self.wake.stale = stale.filter(|_| !acquires);
        if waits {
            self.wake = Wake { busy: false, scratch: Some(ScratchLayout::NONE), ..self.wake };
        }
        Ok(())
    }

    pub(super) fn push_raw(&mut self, packets: &[u32]) -> Result<()> {
        self.check()?;
        let most = MAX_RAW_DWORDS.min(self.stream.max_piece - MAX_PREAMBLE_DWORDS);
        if packets.len() > most {
            return Err(error!(
                Invalid,
                "{} dwords of raw packets exceed the {most} of one command; record them in parts",
                packets.len()
            ));
        }
        self.command(packets, true)?;
        self.forget_state();
        Ok(())
    }

    fn forget_state(&mut self) {
        self.wake = Wake::UNKNOWN;
        self.launches.forget_registers();
    }

    /// Copies the flag to a word of the batch's own, which then gates each command. So commands
    /// may change the flag, and there may be more of them than one `COND_EXEC` can skip.
    pub(super) fn enter_condition(&mut self, flag: &Region, index: usize) -> Result<Outer> {
        self.check()?;
        let (from, word) = (flag.element(index, size_of::<u32>())?, self.word()?);
        self.retained.hold(flag, Access::Read)?;
        // If an outer condition skips the copy, the word must be false.
        self.reset(word)?;
        let mut body = [0; MAX_PREAMBLE_DWORDS];
        let mut out = Cursor::new(&mut body);
        let copy = CopyData::new(word, SrcSel::TC_L2, from.get(), CountSel::BITS_32_OF_DATA);
        out.push(self.profile.encoder.target, &copy)?;
        self.overlap = false;
        self.command(out.written(), true)?;
        Ok(Outer { condition: self.condition.replace(word), serial: self.serial })
    }

    pub(super) fn leave_condition(&mut self, outer: Outer) {
        // The caller's closure may have cleared or swapped the batch.
        if outer.serial == self.serial {
            self.condition = outer.condition;
            self.forget_state();
        }
    }
}

impl Sink for Recording {
    fn encoder(&self) -> &Encoder {
        &self.profile.encoder
    }

    fn push(&mut self, command: &Command<'_>, uses: &[(&Region, Access)]) -> Result<()> {
        self.check()?;
        let mut body = [0; MAX_COMMAND_DWORDS];
        let mut out = Cursor::new(&mut body);
        self.profile.encoder.encode(command, &mut out)?;
        uses.iter()
            .try_for_each(|&(region, access)| self.retained.hold(region, access).map(drop))?;
        self.overlap &= command.may_overlap();
        // An add follows no release of its own, so one must announce what the engine wrote.
        self.wake.busy |= !command.may_overlap();
        self.command(out.written(), self.wake.stale == Some(Stale::Memory))?;
        match (command, uses) {
            (Command::Await(..), [(signal, _)]) => self.awaited.push(signal.allocation.clone()),
            (Command::Poll(..), _) => {}
            // These may write past the caches, and finish after later packets have begun.
            _ => (self.wake.busy, self.wake.stale) = (true, Some(Stale::Memory)),
        }
        Ok(())
    }
}
