//! A batch's stream of packets, and the barriers between its commands.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use kfd_pm4::layout::copy_data::{CountSel, SrcSel};
use kfd_pm4::scratch::ScratchLayout;
use kfd_pm4::sequence::{Acquire, Barrier, Stale};
use kfd_pm4::{CondExec, CopyData, IndirectBuffer};

use super::arena::Arena;
use super::edits::Edits;
use super::launches::Launches;
use super::replay::Calls;
use super::retained::Retained;
use crate::error::error;
use crate::memory::allocation::Allocation;
use crate::memory::region::Region;
use crate::process::link::ForkWord;
use crate::queue::Profile;
use crate::queue::commands::Sink;
use crate::queue::encoder::{Command, Encoder, MAX_COMMAND_DWORDS};
use crate::sync::replays::Replays;
use crate::sync::timeline::Timeline;
use crate::sync::uses::Access;
use crate::{Memory, Result};

/// With what precedes a command, it still fits under one `COND_EXEC`.
const MAX_RAW_DWORDS: usize = 16_000;
/// A condition, a barrier and an acquire.
const MAX_PREAMBLE_DWORDS: usize = 32;
/// The largest that comes from a pool.
const MAX_SLOT_CHUNK_BYTES: usize = 512 << 10;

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
    pub(crate) stream: Arena,
    pub(crate) overlap: bool,
    pub(super) wake: Wake,
    /// The word that gates each command, inside [`Batch::when`](super::Batch::when).
    condition: Option<GpuAddr>,
    /// Made on first use, with the value that it last wrote.
    barrier: Option<(Barrier, u32)>,
    /// Arguments and the batch's own words, each in a multiple of 64 bytes.
    pub(super) slots: Arena,
    pub(super) launches: Launches,
    pub(super) edits: Edits,
    pub(super) calls: Calls,
    pub(super) awaited: Vec<Arc<Allocation>>,
    pub(super) retained: Retained,
    /// Tells batches apart, for good.
    pub(super) serial: u64,
    pub(super) max_body: usize,
    fork_word: ForkWord,
    pub(crate) profile: Arc<Profile>,
}

/// What [`Recording::leave_condition`] restores.
#[derive(Clone, Copy)]
pub(super) struct Outer {
    condition: Option<GpuAddr>,
    serial: u64,
}

impl Recording {
    pub(super) fn new(profile: &Arc<Profile>, timeline: &Arc<Timeline>, max_body: usize) -> Self {
        static BATCHES: AtomicU64 = AtomicU64::new(0);
        // A chunk is one indirect buffer, or one submission.
        let max_chunk_dwords = match profile.encoder.is_compute() {
            true => IndirectBuffer::MAX_BUFFER_DWORDS as usize,
            false => max_body,
        };
        Self {
            stream: Arena::new(Memory::COMMANDS, 4 * max_chunk_dwords),
            overlap: false,
            // A submission starts with a barrier and an acquire.
            wake: Wake { busy: false, stale: None, scratch: Some(ScratchLayout::NONE) },
            condition: None,
            barrier: None,
            slots: Arena::new(Memory::MAILBOX, MAX_SLOT_CHUNK_BYTES),
            launches: Launches::default(),
            edits: Edits::default(),
            calls: Calls::default(),
            awaited: Vec::new(),
            retained: Retained::new(profile.device.clone(), Replays::new(timeline.clone())),
            serial: BATCHES.fetch_add(1, Relaxed),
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
        self.fork_word.check()
    }

    fn word(&mut self) -> Result<GpuAddr> {
        Ok(GpuAddr::new(self.slots.take(64, &mut self.retained)?.addr()))
    }

    /// Stores zero, whatever the present condition.
    fn reset(&mut self, word: GpuAddr) -> Result<()> {
        let encoder = self.profile.encoder;
        self.stream.append(MAX_PREAMBLE_DWORDS, &mut self.retained, |out| {
            encoder.encode(&Command::Write(word, &[0]), out)
        })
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

    pub(super) fn is_conditional(&self) -> bool {
        self.condition.is_some()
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
        self.stream.append(MAX_PREAMBLE_DWORDS + body.len(), &mut self.retained, |out| {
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
        self.launches.repeatable = 0;
        self.wake.stale = stale.filter(|_| !acquires);
        if waits {
            self.wake = Wake { busy: false, scratch: Some(ScratchLayout::NONE), ..self.wake };
        }
        Ok(())
    }

    pub(super) fn push_raw(&mut self, packets: &[u32]) -> Result<()> {
        self.check()?;
        let most = MAX_RAW_DWORDS.min(self.stream.max_chunk_bytes() / 4 - MAX_PREAMBLE_DWORDS);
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
        // Despite its name, this is the selector with which Mesa reads memory on every generation.
        let copy =
            CopyData::new(word, SrcSel::TC_L2_OBSOLETE, from.get(), CountSel::BITS_32_OF_DATA);
        out.push(self.profile.encoder.target, &copy)?;
        self.overlap = false;
        self.command(out.written(), true)?;
        Ok(Outer { condition: self.condition.replace(word), serial: self.serial })
    }

    /// Whether this is still the recording that entered the condition.
    pub(super) fn is_inside(&self, outer: Outer) -> bool {
        outer.serial == self.serial
    }

    pub(super) fn leave_condition(&mut self, outer: Outer) {
        if self.is_inside(outer) {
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
        uses.iter().try_for_each(|&(region, access)| self.retained.hold(region, access))?;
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
