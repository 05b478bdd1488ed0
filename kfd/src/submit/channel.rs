//! A hardware queue with its timeline: where every submission goes through.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::time::Duration;

use kfd_abi::packet::Cursor;
use kfd_hal::QueueKind;

use super::options::QueueOptions;
use super::ring::Ring;
use super::uses::{Flushes, User, Uses};
use crate::driver::connection::ForkWord;
use crate::driver::memory_kind::Memory;
use crate::driver::queue::{NewQueue, QueueMemory, QueueRequest};
use crate::engine::command::{Command, Condition, MAX_COMMAND_DWORDS, MAX_FLUSH_DWORDS};
use crate::engine::frame::{Frame, Gates};
use crate::engine::{Encoder, Scope};
use crate::error::{ErrorKind, Result, error};
use crate::memory::allocation::Allocation;
use crate::memory::allocator::GpuAllocator;
use crate::sync::counter::Counter;
use crate::sync::fault_log::Awaited;
use crate::sync::timeline::{Point, Timeline};
use crate::sync::waiter::Waiter;
use crate::sync::waits::Waits;

/// A poll and the acquire after it, on any engine.
const MAX_WAIT_DWORDS: usize = 24;

/// The most that the packets round a body take, on any engine, apart from flushes and padding.
const MAX_FRAME_DWORDS: usize = Frame::DWORDS;

bitflags::bitflags! {
    /// Why the next submission needs more than the PM4 frame. One test rules them all out.
    #[derive(Clone, Copy)]
    struct Unusual: u8 {
        /// It does not wait for the earlier ones.
        const OVERLAP = 1;
        const FENCES = 1 << 1;
        const FLUSHES = 1 << 2;
        const ENGINE = 1 << 3;
    }
}

pub(crate) struct Channel {
    ring: Ring,
    frame: Frame,
    /// The value of the latest submission, or the zero of an epoch that has none yet.
    last: u64,
    unusual: Unusual,
    /// What the next submission must acquire, and the least that any must.
    scope: Scope,
    least_scope: Scope,
    /// What the caller has asked the next submission to wait for.
    fences: Vec<Point>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) encoder: Encoder,
    pub(crate) memory: QueueMemory,
    /// A copy, which spares each launch some loads.
    fork_word: ForkWord,
    pub(crate) user: User,
}

impl Channel {
    pub(crate) fn new(gpu: &GpuAllocator, kind: QueueKind, options: &QueueOptions) -> Result<Self> {
        let (waiter, timelines) = (gpu.waiter(), &gpu.all.timelines);
        options.check(kind == QueueKind::Compute, gpu.node().xccs())?;
        if let Some(fault) = gpu.gpu().fault(gpu.os()) {
            return Err(fault.into());
        }
        let timeline = timelines.open(gpu.os(), gpu.index, &|| {
            let event =
                waiter.new_event()?.shared_in(gpu.block(size_of::<u32>(), Memory::MAILBOX)?);
            Ok(Counter::new(gpu.block(Counter::BYTES, Memory::MAILBOX)?, event))
        })?;
        let QueueOptions { ring_bytes, priority, xcc, cooperative, .. } = *options;
        let request = QueueRequest {
            gpu: gpu.index,
            kind,
            ring_bytes,
            priority,
            xcc: xcc as u8,
            cooperative,
        };
        let NewQueue { mut memory, registration, doorbell } = request
            .create(&waiter.connection, &waiter.driver, &|bytes, memory| gpu.object(bytes, memory))
            .inspect_err(|_| timelines.retire(gpu.os(), gpu.index, &timeline))?;
        waiter.faults.add_queue(&timeline, registration);
        let (last, waits, flushes) = (timeline.submitted(), Waits::default(), Flushes::default());
        let user = User { timeline, gpu: gpu.clone(), waits, flushes };
        let (frame, encoder) =
            encode(&user, kind, &mut memory).inspect_err(|_| close(&user, &mut memory))?;
        Ok(Self {
            // SAFETY: the channel keeps `memory`, doorbells are never unmapped, and `&mut self`
            // makes it the only writer.
            ring: unsafe { Ring::new(&memory, doorbell, encoder.pointer_shift()) },
            frame,
            last,
            unusual: if encoder.is_compute() { Unusual::empty() } else { Unusual::ENGINE },
            scope: Scope::System,
            least_scope: Scope::Device,
            fences: Vec::new(),
            timeout: options.timeout,
            encoder,
            memory,
            fork_word: waiter.connection.fork_word,
            user,
        })
    }

    pub(crate) fn waiter(&self) -> &Waiter {
        self.user.gpu.waiter()
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.user.timeline
    }

    pub(crate) fn ring(&self) -> &Ring {
        &self.ring
    }

    #[inline]
    pub(crate) fn last(&self) -> u64 {
        self.last
    }

    /// The most dwords that one submission's body may have, whichever peers it writes.
    pub(crate) fn max_body(&self) -> usize {
        let peers = self.user.gpu.node().indirect_links().len();
        let tail = self.encoder.padding(1) + peers * MAX_FLUSH_DWORDS;
        (self.ring.dwords() / 2 - MAX_FRAME_DWORDS).saturating_sub(tail).max(MAX_COMMAND_DWORDS)
    }

    /// Sets whether the next submission may start before the earlier ones have finished.
    #[inline(always)]
    pub(crate) fn set_overlap(&mut self, overlap: bool) {
        self.unusual.set(Unusual::OVERLAP, overlap);
    }

    pub(crate) fn wait_for(&mut self, fence: Point) {
        self.fences.push(fence);
        self.unusual |= Unusual::FENCES;
    }

    /// Fails if this is a forked child, or the queue has been stopped.
    pub(crate) fn check(&self) -> Result<()> {
        self.fork_word.check()?;
        self.timeline().check(self.waiter().os())
    }

    /// Comes first in every submission, before even its arguments are written.
    #[inline(always)]
    pub(crate) fn ready(&mut self) -> Result<()> {
        let usual = self.fork_word.is_ours()
            && !self.timeline().needs_refresh.load(Acquire)
            && self.last as u32 != u32::MAX;
        if usual { Ok(()) } else { self.refresh() }
    }

    #[cold]
    fn refresh(&mut self) -> Result<()> {
        self.timeline().needs_refresh.swap(false, AcqRel);
        self.catch_up().inspect_err(|_| self.timeline().needs_refresh.store(true, Release))
    }

    fn catch_up(&mut self) -> Result<()> {
        self.check()?;
        if self.waiter().driver.has_untracked.load(Acquire) {
            (self.scope, self.least_scope) = (Scope::System, Scope::System);
        }
        if self.last as u32 == u32::MAX {
            // The new epoch's word says nothing of the old one's work.
            let counter = self.timeline().counter.clone();
            self.send(reached(&counter, self.last))?;
            let zero = counter.begin_epoch(self.last);
            if let Encoder::Pm4(pm4) = &self.encoder {
                self.frame = Frame::new(pm4, counter.address(zero), self.frame.gates())?;
            }
            self.last = zero;
        }
        if self.encoder.is_compute() { self.send(Command::ForgetCode) } else { Ok(()) }
    }

    /// Does all that can block or fail before a submission with a body of `dwords`, at most
    /// [`Self::max_body`].
    #[inline(always)]
    pub(crate) fn prepare<'a, U: Uses>(
        &'a mut self,
        uses: &'a mut U,
        dwords: usize,
    ) -> Result<Submission<'a, U>> {
        let were_checked = uses.are_checked(&self.user);
        let is_usual =
            were_checked && self.unusual.is_empty() && self.ring.has_room(dwords + Frame::DWORDS);
        let body = if is_usual {
            // SAFETY: the space has room for the frame.
            unsafe {
                self.frame.open(self.ring.space(dwords + Frame::DWORDS).as_mut_ptr(), self.scope)
            }
        } else {
            self.prepare_any((!were_checked).then_some(uses), dwords)?
        };
        Ok(Submission { channel: self, uses, body, dwords, were_checked })
    }

    /// Returns where the body goes.
    #[cold]
    fn prepare_any(
        &mut self,
        mut unchecked: Option<&mut dyn Uses>,
        dwords: usize,
    ) -> Result<*mut u32> {
        if self.unusual.contains(Unusual::OVERLAP) {
            let event = self.timeline().counter.event.clone();
            self.send(Command::Wake(&event))?;
        }
        loop {
            self.user.waits.wanted.clear();
            if let Some(uses) = &mut unchecked {
                // Whoever made this queue give the memory up may have written it.
                self.scope = Scope::System;
                uses.check(&mut self.user)?;
                self.unusual.set(Unusual::FLUSHES, !self.user.flushes.registers().is_empty());
            }
            // Room for everything first, so that a time-out sends no wait.
            let (waits, own) =
                (self.user.waits.wanted.len() + self.fences.len(), dwords + self.overhead());
            let all = waits * (MAX_WAIT_DWORDS + self.encoder.padding(1)) + own;
            self.make_room(all.min(self.ring.dwords() / 2).max(own))?;
            self.send_fences()?;
            if self.send_wanted()? {
                break;
            }
        }
        let most = dwords + self.overhead();
        self.make_room(most)?;
        let space = self.ring.space(most);
        match &self.encoder {
            // SAFETY: the space has room for the frame.
            Encoder::Pm4(_) => Ok(unsafe { self.frame.open(space.as_mut_ptr(), self.scope) }),
            Encoder::Sdma(sdma) => {
                let mut out = Cursor::new(space);
                sdma.acquire(&mut out)?;
                let opening = out.position();
                Ok(space[opening..].as_mut_ptr())
            }
        }
    }

    /// The most that a submission adds to its body.
    fn overhead(&self) -> usize {
        MAX_FRAME_DWORDS
            + self.user.flushes.registers().len() * MAX_FLUSH_DWORDS
            + self.encoder.padding(1)
    }

    /// A fence that has failed fails this submission, and no later one.
    fn send_fences(&mut self) -> Result<()> {
        while let Some(fence) = self.fences.last().cloned() {
            let is_alive = self.send_wait(&fence)?;
            self.fences.pop();
            self.scope = Scope::System;
            if !is_alive {
                return fence.timeline.check(self.waiter().os());
            }
        }
        self.unusual -= Unusual::FENCES;
        Ok(())
    }

    /// Returns `false` if one has just been lost, so that the uses must be checked again.
    fn send_wanted(&mut self) -> Result<bool> {
        while let Some(point) = self.user.waits.wanted.pop() {
            if !self.send_wait(&point)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns `false`, and sends nothing, if the point is lost.
    fn send_wait(&mut self, point: &Point) -> Result<bool> {
        if point.is_on(self.timeline()) || self.user.waits.covers(&point.timeline, point.value) {
            return Ok(point.timeline.outcome(self.waiter().os(), point.value).is_ok());
        }
        point.timeline.counter.words.object.map_on(self.user.gpu.gpu())?;
        self.make_room(MAX_WAIT_DWORDS + self.encoder.padding(1))?;
        if self.depend([point].into_iter().cloned().map(Awaited::Point)).is_err() {
            return Ok(false);
        }
        self.send(reached(&point.timeline.counter, point.value))?;
        self.user.waits.note_sent(point.clone());
        Ok(true)
    }

    /// Notes that the coming submission stalls until these, so that it fails if one is lost.
    fn depend(&self, awaited: impl Iterator<Item = Awaited> + Clone) -> Result<()> {
        let waiter = Point { timeline: self.timeline().clone(), value: self.last + 1 };
        self.waiter().faults.depend(&waiter, awaited)
    }

    /// Puts a wait or an acquire in the ring, with no fence after it. It may name only memory that
    /// outlives the queue.
    fn send(&mut self, command: Command<'_>) -> Result<()> {
        let most = MAX_WAIT_DWORDS + self.encoder.padding(1);
        self.make_room(most)?;
        let mut out = Cursor::new(self.ring.space(most));
        self.encoder.command(&mut out, command)?;
        self.encoder.pad(out.reserve(self.encoder.padding(out.position()))?);
        let written = out.position();
        self.ring.advance(written);
        self.ring.publish();
        Ok(())
    }

    /// Submits packets that may stall on `signals`, and returns the submission's value.
    #[inline(always)]
    pub(crate) fn submit_packets(
        &mut self,
        uses: &mut impl Uses,
        parts: &[&[u32]],
        signals: &[Arc<Allocation>],
    ) -> Result<u64> {
        self.ready()?;
        // The engine's own reads and writes may go past L2.
        self.scope = Scope::System;
        let mut submission = self.prepare(uses, parts.iter().map(|part| part.len()).sum())?;
        let mut body = submission.body();
        parts.iter().try_for_each(|part| body.extend(part))?;
        if !signals.is_empty() {
            submission
                .channel
                .depend(signals.iter().map(|signal| Awaited::Signal(signal.clone())))?;
        }
        let value = submission.commit();
        self.scope = Scope::System;
        Ok(value)
    }

    #[cold]
    fn make_room(&mut self, dwords: usize) -> Result<()> {
        if self.ring.has_room(dwords) {
            return Ok(());
        }
        if dwords > self.ring.dwords() / 2 {
            return Err(error!(
                Invalid,
                "a submission of {dwords} dwords exceeds half the ring; raise QueueOptions::ring_bytes"
            ));
        }
        let User { timeline, gpu, .. } = &self.user;
        gpu.waiter().wait(
            &[&timeline.counter.event],
            self.timeout,
            "room in a queue's ring",
            &mut || {
                timeline.check(gpu.os())?;
                Ok(self.ring.try_make_room(dwords, &|rest| self.encoder.pad(rest)))
            },
        )
    }

    /// Blocks until this queue has finished submission `value`.
    pub(crate) fn wait_until(&self, value: u64, what: &'static str) -> Result<()> {
        let timeline = self.timeline();
        let is_settled = &mut || Ok(timeline.is_settled(value));
        self.waiter().wait(&[&timeline.counter.event], self.timeout, what, is_settled)?;
        self.check()
    }

    /// Stops the queue at once. Unfinished work is abandoned.
    pub(crate) fn abort(&mut self) {
        if self.fork_word.is_ours() {
            destroy(&self.user, &mut self.memory);
        }
    }

    /// Waits for all work, unless the queue has a time-out and finishes nothing for that long.
    fn drain(&self) {
        // A failed sleep says nothing about the queue, but must not be repeated for ever.
        let mut failed_sleeps = 0..3;
        loop {
            let before = self.timeline().completed();
            let waited = self.wait_until(self.timeline().submitted(), "a queue to drain");
            match waited.map_err(|error| error.kind()) {
                Err(ErrorKind::Timeout) if self.timeline().completed() != before => {}
                Err(ErrorKind::Driver) if failed_sleeps.next().is_some() => {}
                _ => break,
            }
        }
    }

    #[cfg(test)]
    pub(crate) fn skip_to(&mut self, value: u64) {
        self.timeline().set_submitted(value);
        self.timeline().counter.advance_to(value);
        self.last = value;
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if self.fork_word.is_ours() {
            self.drain();
            close(&self.user, &mut self.memory);
        }
    }
}

fn encode(user: &User, kind: QueueKind, memory: &mut QueueMemory) -> Result<(Frame, Encoder)> {
    let counter = &user.timeline.counter;
    let encoder = Encoder::new(user.gpu.node(), kind, memory, &counter.event)?;
    let Encoder::Pm4(pm4) = &encoder else { return Ok((Frame::NONE, encoder)) };
    let bytes = Gates::bytes_for(memory.ring.bytes());
    // SAFETY: the driver zeroes new memory, and `memory` keeps it until the queue is gone.
    let gates = unsafe { Gates::new(memory.keep(user.gpu.object(bytes, Memory::MAILBOX)?), bytes) };
    Ok((Frame::new(pm4, counter.address(user.timeline.submitted()), gates)?, encoder))
}

fn reached(counter: &Counter, value: u64) -> Command<'static> {
    Command::Poll(counter.address(value), Condition::AtLeast(u64::from(value as u32)))
}

fn destroy(user: &User, memory: &mut QueueMemory) {
    if !user.gpu.waiter().faults.destroy_queue(&user.timeline) {
        memory.keep_for_good();
    }
}

fn close(user: &User, memory: &mut QueueMemory) {
    destroy(user, memory);
    // Destroying the queue may have discarded its last interrupt.
    let _ = user.timeline.counter.event.wake_sleepers();
    user.gpu.all.timelines.retire(user.gpu.os(), user.gpu.index, &user.timeline);
}

/// A submission that has its room in the ring and its waits before it. Dropping it submits nothing.
pub(crate) struct Submission<'a, U> {
    channel: &'a mut Channel,
    uses: &'a U,
    body: *mut u32,
    dwords: usize,
    were_checked: bool,
}

impl<U: Uses> Submission<'_, U> {
    /// The space for its packets, all of which must be written.
    #[inline(always)]
    pub(crate) fn body(&mut self) -> Cursor<'_> {
        self.encoder_and_body().1
    }

    #[inline(always)]
    pub(crate) fn encoder_and_body(&mut self) -> (&Encoder, Cursor<'_>) {
        // SAFETY: `prepare` made room for them, beyond all that the engine reads.
        let body = unsafe { core::slice::from_raw_parts_mut(self.body, self.dwords) };
        (&self.channel.encoder, Cursor::new(body))
    }

    /// Hands it to the engine, and returns its value.
    #[inline(always)]
    pub(crate) fn commit(self) -> u64 {
        let Self { channel, uses, body, dwords, were_checked } = self;
        let value = channel.last + 1;
        // SAFETY: `prepare` made room for the closing after the body.
        let end = unsafe { body.add(dwords) };
        if channel.unusual.is_empty() {
            // SAFETY: as above.
            unsafe { channel.frame.close(end, value as u32) };
            channel.ring.advance(Frame::DWORDS + dwords);
        } else {
            channel.close_any(end, dwords, value);
        }
        (channel.last, channel.scope) = (value, channel.least_scope);
        uses.mark(&channel.user, value, were_checked);
        channel.timeline().set_submitted(value);
        channel.ring.publish();
        value
    }
}

impl Channel {
    /// Writes what follows a body of `dwords` that stops at `end`, and keeps the whole submission.
    #[cold]
    fn close_any(&mut self, end: *mut u32, dwords: usize, value: u64) {
        let space = self.ring.space(dwords + self.overhead());
        let mut written = (end.addr() - space.as_ptr().addr()) / size_of::<u32>();
        let mut out = Cursor::new(&mut space[written..]);
        let (counter, mut flushes) =
            (&self.user.timeline.counter, self.user.flushes.registers().iter());
        let mut encoded =
            flushes.try_for_each(|&it| self.encoder.command(&mut out, Command::Flush(it)));
        match &self.encoder {
            Encoder::Pm4(_) => {
                let flushes = out.position();
                // SAFETY: the overhead has room for the closing after the flushes.
                unsafe { self.frame.close(space[written + flushes..].as_mut_ptr(), value as u32) };
                written = Frame::DWORDS + dwords + flushes;
                if self.unusual.contains(Unusual::OVERLAP) {
                    self.frame.open_gate(self.last as u32);
                }
            }
            Encoder::Sdma(sdma) => {
                encoded = encoded.and(sdma.close(
                    &mut out,
                    counter.address(value),
                    value as u32,
                    &counter.event,
                ));
                written += out.position();
                let padding = self.encoder.padding(written);
                self.encoder.pad(&mut space[written..][..padding]);
                written += padding;
            }
        }
        debug_assert!(encoded.is_ok(), "the overhead has room for all of it");
        self.ring.advance(written);
        self.unusual -= Unusual::OVERLAP;
    }
}
