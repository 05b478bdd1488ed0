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
use crate::engine::Encoder;
use crate::engine::command::{Command, Condition, MAX_COMMAND_DWORDS, MAX_FLUSH_DWORDS};
use crate::engine::frame::Frame;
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

pub(crate) struct Channel {
    ring: Ring,
    frame: Frame,
    /// The value of the latest submission, or the zero of an epoch that has none yet.
    last: u64,
    /// The next submission does not wait for the earlier ones.
    pub(crate) overlap: bool,
    /// What the caller has asked the next submission to wait for.
    pub(crate) fences: Vec<Point>,
    /// The most that flushes and padding add to a submission.
    tail_dwords: usize,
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
            let event = waiter.new_event()?;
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
        let encoded = Encoder::new(gpu.node(), kind, &mut memory)
            .and_then(|encoder| Ok((Frame::new(&encoder, &user.timeline.counter, last)?, encoder)));
        let (frame, encoder) = encoded.inspect_err(|_| close(&user, &mut memory))?;
        Ok(Self {
            // SAFETY: the channel keeps `memory`, doorbells are never unmapped, and `&mut self`
            // makes it the only writer.
            ring: unsafe { Ring::new(&memory, doorbell, encoder.pointer_shift()) },
            frame,
            last,
            overlap: false,
            fences: Vec::new(),
            tail_dwords: encoder.padding(1),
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
        (self.ring.dwords() / 2 - Frame::MAX_DWORDS).saturating_sub(tail).max(MAX_COMMAND_DWORDS)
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
        if self.last as u32 == u32::MAX {
            // The new epoch's word says nothing of the old one's work.
            let counter = self.timeline().counter.clone();
            self.send(reached(&counter, self.last))?;
            let zero = counter.begin_epoch(self.last);
            self.frame = Frame::new(&self.encoder, &counter, zero)?;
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
        if !(uses.are_checked(&self.user) && self.fences.is_empty()) {
            self.order(uses, dwords)?;
        }
        let most = dwords + Frame::MAX_DWORDS + self.tail_dwords;
        if !self.ring.has_room(most) {
            self.make_room(most)?;
        }
        // Every value of an epoch is at least its zero.
        let after = if self.overlap { 0 } else { self.last as u32 };
        // SAFETY: the space has room for the frame.
        let body = unsafe { self.frame.open(self.ring.space(most).as_mut_ptr(), after) };
        Ok(Submission { channel: self, uses, body, dwords })
    }

    /// Checks the uses, and puts in the ring the waits that they and the caller's fences need.
    #[cold]
    fn order(&mut self, uses: &mut dyn Uses, dwords: usize) -> Result<()> {
        loop {
            self.user.waits.wanted.clear();
            uses.check(&mut self.user)?;
            let padding = self.encoder.padding(1);
            self.tail_dwords = padding + self.user.flushes.registers().len() * MAX_FLUSH_DWORDS;
            let waits = self.user.waits.wanted.len() + self.fences.len();
            if waits == 0 {
                return Ok(());
            }
            // Room for everything first, so that a time-out sends no wait.
            let all =
                waits * (MAX_WAIT_DWORDS + padding) + dwords + Frame::MAX_DWORDS + self.tail_dwords;
            self.make_room(all.min(self.ring.dwords() / 2))?;
            self.send_fences()?;
            if self.send_wanted()? {
                return Ok(());
            }
        }
    }

    /// A fence that has failed fails this submission, and no later one.
    fn send_fences(&mut self) -> Result<()> {
        while let Some(fence) = self.fences.last().cloned() {
            let is_alive = self.send_wait(&fence)?;
            self.fences.pop();
            if !is_alive {
                return fence.timeline.check(self.waiter().os());
            }
        }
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
        let mut submission = self.prepare(uses, parts.iter().map(|part| part.len()).sum())?;
        let mut body = submission.body();
        parts.iter().try_for_each(|part| body.extend(part))?;
        if !signals.is_empty() {
            submission
                .channel
                .depend(signals.iter().map(|signal| Awaited::Signal(signal.clone())))?;
        }
        Ok(submission.commit())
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
                Ok(self.ring.try_make_room(dwords, &self.encoder))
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
        let Self { channel, uses, body, mut dwords } = self;
        if channel.tail_dwords != 0 {
            // SAFETY: `prepare` made room for the tail after the body.
            let tail =
                unsafe { core::slice::from_raw_parts_mut(body.add(dwords), channel.tail_dwords) };
            dwords += channel.write_tail(tail, dwords);
        }
        let value = channel.last + 1;
        // SAFETY: and for the rest of the frame after that.
        unsafe { channel.frame.close(body.add(dwords), value as u32) };
        channel.ring.advance(channel.frame.dwords() + dwords);
        (channel.last, channel.overlap) = (value, false);
        uses.mark(&channel.user, value);
        channel.timeline().set_submitted(value);
        channel.ring.publish();
        value
    }
}

impl Channel {
    /// Writes the flushes and the padding that follow a body, and returns their length.
    #[cold]
    fn write_tail(&self, tail: &mut [u32], body_dwords: usize) -> usize {
        let mut out = Cursor::new(tail);
        for &register in self.user.flushes.registers() {
            let written = self.encoder.command(&mut out, Command::Flush(register));
            debug_assert!(written.is_ok(), "the tail has room for each flush");
        }
        let flushes = out.position();
        let padding = self.encoder.padding(self.frame.dwords() + body_dwords + flushes);
        self.encoder.pad(&mut tail[flushes..][..padding]);
        flushes + padding
    }
}
