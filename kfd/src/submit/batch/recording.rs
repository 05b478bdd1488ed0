//! A batch's stream of packets, and the barriers between its commands.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;

use super::arena::Arena;
use super::edits::Edits;
use super::launches::Launches;
use super::replay::Calls;
use super::retained::Retained;
use super::stamps::BatchStamps;
use super::steps::Steps;
use crate::driver::connection::ForkWord;
use crate::driver::mapped::Mapped;
use crate::driver::memory_kind::Memory;
use crate::engine::aql::Work;
use crate::engine::command::{Command, MAX_COMMAND_DWORDS};
use crate::engine::launch::ScratchLayout;
use crate::engine::{Encoder, MAX_STREAM_DWORDS, Scope};
use crate::error::{Result, error};
use crate::memory::allocation::Allocation;
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::profile::log::Log;
use crate::submit::activities;
use crate::submit::commands::{SLOT_BYTES, Sink};
use crate::submit::queue::QueueShared;
use crate::sync::uses::Access;

/// With what precedes a command, it still fits under one `COND_EXEC`.
const MAX_RAW_DWORDS: usize = 16_000;
/// A condition, a barrier and an acquire.
const MAX_PREAMBLE_DWORDS: usize = 32;
/// The largest that comes from a pool.
const MAX_SLOT_CHUNK_BYTES: usize = 512 << 10;

/// What the commands so far leave behind for the next.
#[derive(Clone, Copy)]
pub(super) struct PipelineState {
    /// Something may still be running.
    pub(super) busy: bool,
    /// What a launch must first drop from the caches.
    pub(super) stale: Option<Scope>,
    /// Kernels may have left results in L2 alone.
    pub(super) dirty: bool,
    /// The scratch layout that running waves may have; `None` if it is not known.
    pub(super) scratch: Option<ScratchLayout>,
}

impl PipelineState {
    const UNKNOWN: Self =
        Self { busy: true, stale: Some(Scope::System), dirty: true, scratch: None };
}

/// How a command reaches memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Path {
    /// Through the caches.
    Kernel,
    /// Perhaps past L2; or it tells someone else that the results so far are there.
    Engine,
    /// Either way.
    Any,
    /// It reads nothing, and announces nothing.
    None,
}

pub(crate) struct Recording {
    pub(crate) stream: Arena,
    pub(crate) overlap: bool,
    pub(super) pipeline: PipelineState,
    /// The word that gates each command, inside `Batch::when`.
    condition: Option<GpuAddr>,
    /// The word of the barriers, made on first use, with the value that the last one writes.
    barrier: Option<(GpuAddr, u32)>,
    /// Arguments and the batch's own words, each in a multiple of 64 bytes.
    pub(super) slots: Arena,
    pub(super) launches: Launches,
    /// The same commands for the queue's AQL port, as long as AQL can express them.
    pub(super) steps: Option<Steps>,
    /// It has a cooperative grid that is too large for the stream's one XCC.
    pub(super) needs_all_xccs: bool,
    /// It has a grid that may meet in GWS, which an AQL queue's PM4 port lacks.
    pub(super) needs_gws: bool,
    pub(super) edits: Edits,
    pub(super) calls: Calls,
    pub(super) awaited: Vec<Arc<Allocation>>,
    pub(super) retained: Retained,
    /// Tells batches apart, for good.
    pub(super) serial: u64,
    /// The steps, or chunks of the stream, that a replay had put in the ring when it failed.
    pub(super) sent: usize,
    /// It has a signal, which stands for the writes before it.
    pub(super) has_signals: bool,
    /// There if it was made while a timeline was being recorded.
    pub(crate) stamps: Option<BatchStamps>,
    fork_word: ForkWord,
    pub(crate) queue: Arc<QueueShared>,
}

/// What [`Recording::leave_condition`] restores.
#[derive(Clone, Copy)]
pub(crate) struct Outer {
    condition: Option<GpuAddr>,
    serial: u64,
}

impl Recording {
    pub(crate) fn new(queue: &Arc<QueueShared>) -> Self {
        static BATCHES: AtomicU64 = AtomicU64::new(1);
        let serial = BATCHES.fetch_add(1, Relaxed);
        // A chunk is one indirect buffer, or one submission.
        let max_chunk_dwords =
            if queue.encoder.is_compute() { MAX_STREAM_DWORDS } else { queue.max_body };
        let fork_word = queue.gpu.connection().fork_word;
        let is_recorded = fork_word.is_ours() && Log::current(&queue.gpu).is_some();
        Self {
            stream: Arena::new(Memory::COMMANDS, 4 * max_chunk_dwords),
            overlap: false,
            // A submission starts with a barrier and an acquire.
            pipeline: PipelineState {
                busy: false,
                stale: None,
                dirty: false,
                scratch: Some(ScratchLayout::NONE),
            },
            condition: None,
            barrier: None,
            slots: Arena::new(Memory::MAILBOX, MAX_SLOT_CHUNK_BYTES),
            launches: Launches::default(),
            steps: queue.has_aql().then(Steps::default),
            needs_all_xccs: false,
            needs_gws: false,
            edits: Edits::default(),
            calls: Calls::default(),
            awaited: Vec::new(),
            retained: Retained::new(queue.gpu.clone(), queue.timeline.clone(), serial),
            serial,
            sent: 0,
            has_signals: false,
            stamps: is_recorded.then(BatchStamps::default),
            fork_word,
            queue: queue.clone(),
        }
    }

    #[inline(always)]
    pub(super) fn check(&self) -> Result<()> {
        self.fork_word.check()
    }

    fn word(&mut self) -> Result<GpuAddr> {
        Ok(GpuAddr::new(self.slot()?.addr()))
    }

    /// Stores zero, whatever the present condition.
    fn reset(&mut self, word: GpuAddr) -> Result<()> {
        let encoder = &self.queue.encoder;
        self.stream.append(MAX_PREAMBLE_DWORDS, &mut self.retained, |out| {
            encoder.command(out, Command::Write(word, &[0]))
        })
    }

    /// The word of the barriers, with a value that it does not hold yet.
    fn next_barrier(&mut self) -> Result<(GpuAddr, u32)> {
        let (word, last) = match self.barrier {
            Some(barrier) => barrier,
            None if !self.queue.encoder.is_compute() => (GpuAddr::NULL, 0),
            None => {
                // The last replay left a value there.
                let word = self.word()?;
                self.reset(word)?;
                (word, 0)
            }
        };
        Ok(*self.barrier.insert((word, last + 1)))
    }

    pub(super) fn is_conditional(&self) -> bool {
        self.condition.is_some()
    }

    /// Records `body` as one command, after whatever must precede it.
    pub(super) fn command(&mut self, body: &[u32], path: Path) -> Result<()> {
        let waits = self.pipeline.busy && !self.overlap;
        let barrier = waits.then(|| self.next_barrier()).transpose()?;
        let stale = self.pipeline.stale.max(waits.then_some(Scope::Device));
        let acquire = match path {
            Path::Kernel => stale,
            Path::Engine => {
                (self.pipeline.dirty || stale == Some(Scope::System)).then_some(Scope::System)
            }
            Path::Any if self.pipeline.dirty => Some(Scope::System),
            Path::Any => stale,
            Path::None => None,
        };

        let (encoder, mut preamble) = (&self.queue.encoder, [0; MAX_PREAMBLE_DWORDS]);
        let mut out = Cursor::new(&mut preamble);
        if let Some((word, value)) = barrier {
            encoder.barrier(&mut out, word, value)?;
        }
        if let Some(scope) = acquire {
            encoder.acquire(&mut out, scope)?;
        }
        let (preamble, condition) = (out.written(), self.condition);
        self.stream.append(MAX_PREAMBLE_DWORDS + body.len(), &mut self.retained, |out| {
            if let Some(word) = condition {
                encoder.pm4()?.skip_unless(out, word, preamble.len() + body.len())?;
            }
            out.extend(preamble)?;
            Ok(out.extend(body)?)
        })?;
        self.overlap = false;
        self.launches.repeatable = 0;
        self.pipeline.stale = stale.filter(|_| acquire.is_none());
        // Without a barrier, running kernels go on writing.
        let is_written_back = acquire == Some(Scope::System) && (waits || !self.pipeline.busy);
        self.pipeline.dirty = path == Path::Kernel || self.pipeline.dirty && !is_written_back;
        if waits {
            self.pipeline =
                PipelineState { busy: false, scratch: Some(ScratchLayout::NONE), ..self.pipeline };
        }
        Ok(())
    }

    /// Counts memory as used by every replay, for raw packets and stored pointers.
    pub(crate) fn declare(&mut self, region: &Region, access: Access) -> Result<()> {
        self.check()?;
        self.retained.admit(region, access)?;
        self.retained.hold(region, access);
        Ok(())
    }

    pub(crate) fn push_raw(&mut self, packets: &[u32]) -> Result<()> {
        self.check()?;
        let most = MAX_RAW_DWORDS.min(self.stream.max_chunk_bytes() / 4 - MAX_PREAMBLE_DWORDS);
        if packets.len() > most {
            return Err(error!(
                Invalid,
                "{} dwords of raw packets exceed the {most} of one command; record them in parts",
                packets.len()
            ));
        }
        self.command(packets, Path::Any)?;
        self.steps = None;
        self.forget_state();
        Ok(())
    }

    fn forget_state(&mut self) {
        self.pipeline = PipelineState::UNKNOWN;
        self.launches.forget_registers();
    }

    /// Copies the flag to a word of the batch's own, which then gates each command. So commands
    /// may change the flag, and there may be more of them than one `COND_EXEC` can skip.
    pub(crate) fn enter_condition(&mut self, flag: &Region, index: usize) -> Result<Outer> {
        self.check()?;
        let (flag, word) = (flag.element(index, size_of::<u32>())?, self.word()?);
        self.retained.admit(&flag, Access::Read)?;
        // If an outer condition skips the copy, the word must be false.
        self.reset(word)?;
        let mut body = [0; MAX_PREAMBLE_DWORDS];
        let mut out = Cursor::new(&mut body);
        self.queue.encoder.pm4()?.copy_flag(&mut out, word, flag.address)?;
        self.overlap = false;
        self.command(out.written(), Path::Engine)?;
        self.retained.hold(&flag, Access::Read);
        self.steps = None;
        Ok(Outer { condition: self.condition.replace(word), serial: self.serial })
    }

    /// Whether this is still the recording that entered the condition.
    pub(crate) fn is_inside(&self, outer: Outer) -> bool {
        outer.serial == self.serial
    }

    pub(crate) fn leave_condition(&mut self, outer: Outer) {
        if self.is_inside(outer) {
            self.condition = outer.condition;
            self.forget_state();
        }
    }
}

impl Sink for Recording {
    fn gpu(&self) -> &GpuAllocator {
        &self.queue.gpu
    }

    fn encoder(&self) -> &Encoder {
        &self.queue.encoder
    }

    fn slot(&mut self) -> Result<Mapped> {
        self.check()?;
        self.slots.take(SLOT_BYTES, &mut self.retained)
    }

    fn push(&mut self, command: Command<'_>, uses: &[(&Region, Access)]) -> Result<()> {
        self.check()?;
        let mut body = [0; MAX_COMMAND_DWORDS];
        let mut out = Cursor::new(&mut body);
        self.queue.encoder.command(&mut out, command)?;
        uses.iter().try_for_each(|&(region, access)| self.retained.admit(region, access))?;
        let activity = self.stamps.as_ref().and_then(|_| activities::command(command, uses));
        activity.as_ref().map_or(Ok(()), |_| self.stamp())?;
        if let Command::Signal(..) = command {
            for register in self.retained.flushes.registers().to_vec() {
                self.push(Command::Flush(register), &[])?;
            }
            self.has_signals = true;
        }
        self.overlap &= command.may_overlap();
        // An add follows no release of its own, so one must announce what the engine wrote.
        self.pipeline.busy |= !command.may_overlap();
        let (dispatches, ordered) = (matches!(command, Command::Blit { .. }), !self.overlap);
        let path = match command {
            _ if dispatches => Path::Kernel,
            Command::Timestamp(_) => Path::None,
            _ => Path::Engine,
        };
        self.command(out.written(), path)?;
        activity.into_iter().for_each(|activity| self.note(|| activity));
        if let Some(steps) = &mut self.steps {
            let dispatch = self.queue.encoder.dispatch_for(command);
            steps.push(dispatch.as_ref().map_or(Work::Pm4(out.written()), Work::Dispatch), ordered);
        }
        for &(region, access) in uses {
            match access {
                // It may not run, so it repairs nothing.
                Access::Overwrite if self.is_conditional() => {
                    self.retained.hold(&region.without_contents(), access)
                }
                _ => self.retained.hold(region, access),
            }
        }
        if dispatches {
            self.launches.forget_registers();
        }
        match (command, uses) {
            (Command::Await(..), [(signal, _)]) => self.awaited.push(signal.allocation.clone()),
            (Command::Poll(..), _) => {}
            _ if dispatches => self.pipeline.busy = true,
            // These may write past the caches, and finish after later packets have begun.
            _ => (self.pipeline.busy, self.pipeline.stale) = (true, Some(Scope::System)),
        }
        Ok(())
    }
}
