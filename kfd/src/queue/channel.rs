//! A hardware queue with its timeline: where every submission goes through.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::time::Duration;

use kfd_abi::packet::Cursor;
use kfd_hal::QueueKind;

use super::encoder::{Command, Encoder, MAX_COMMAND_DWORDS};
use super::frame::Frame;
use super::hardware::{self, QueueMemory};
use super::options::QueueOptions;
use super::ring::Ring;
use crate::error::error;
use crate::memory::allocation::Allocation;
use crate::memory::region::Region;
use crate::process::Process;
use crate::process::faults::Awaited;
use crate::process::link::ForkWord;
use crate::sync::fence::Track;
use crate::sync::timeline::{Point, Stamp, Timeline};
use crate::sync::uses::Access;
use crate::{Condition, ErrorKind, Fence, Result};

/// A queue with no timeout that finishes nothing for this long while being dropped is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(10);

/// A submission is: [`ready`](Self::ready), any uses for the [`recorder`](Self::recorder), then one `submit`.
pub(crate) struct Channel {
    ring: Ring,
    frame: Frame,
    /// The value of the latest submission, or the zero of an epoch that has none yet.
    last: u64,
    /// The next submission does not wait for the earlier ones.
    pub(crate) overlap: bool,
    /// Work on other queues that the next submission must wait for.
    pub(crate) waits: Vec<Point>,
    /// The waits in the ring that may not be over.
    sent_waits: Vec<Point>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) encoder: Encoder,
    pub(crate) memory: QueueMemory,
    gpu: usize,
    // These three are also in `track`; copies spare each launch some loads.
    stamp: Stamp,
    fork_word: ForkWord,
    timeline: Arc<Timeline>,
    track: Arc<Track>,
}

impl Channel {
    pub(crate) fn new(
        process: &Arc<Process>,
        gpu: usize,
        kind: QueueKind,
        options: &QueueOptions,
    ) -> Result<Self> {
        let node = &process.gpu(gpu).node;
        options.check(kind == QueueKind::Compute, node.xccs())?;
        check_engine(node, kind, options)?;
        if let Some(fault) = process.gpu(gpu).fault(process.os()) {
            return Err(fault.into());
        }
        let timeline = process.take_timeline(gpu)?;
        let (memory, registration, doorbell) = hardware::create(process, gpu, kind, options)
            .inspect_err(|_| process.return_timeline(gpu, timeline.clone(), Vec::new()))?;
        process.enrol_queue(&timeline, registration);
        let encoder = Encoder::new(node, kind, memory.pattern_word());
        let mut channel = Self {
            // SAFETY: the channel keeps `memory`, doorbells are never unmapped, and `&mut self`
            // makes it the only writer.
            ring: unsafe { Ring::new(&memory, doorbell, !encoder.is_compute()) },
            frame: Frame::default(),
            last: timeline.submitted(),
            overlap: false,
            waits: Vec::new(),
            sent_waits: Vec::new(),
            stamp: timeline.stamp(),
            timeout: options.timeout,
            encoder,
            memory,
            gpu,
            fork_word: process.link.fork_word,
            track: Arc::new(Track { process: process.clone(), timeline: timeline.clone() }),
            timeline,
        };
        channel.frame = Frame::new(&encoder, &channel.timeline, channel.last)?;
        Ok(channel)
    }

    #[inline]
    pub(crate) fn process(&self) -> &Process {
        &self.track.process
    }

    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline
    }

    pub(crate) fn ring(&self) -> &Ring {
        &self.ring
    }

    #[inline]
    pub(crate) fn last(&self) -> u64 {
        self.last
    }

    /// The fence of the latest submission.
    pub(crate) fn fence(&self) -> Fence {
        Fence { track: self.track.clone(), value: self.timeline.submitted() }
    }

    /// The most dwords that one submission's body may have.
    pub(crate) fn max_body(&self) -> usize {
        self.ring.dwords() / 2 - Frame::MAX_DWORDS - self.encoder.padding(1)
    }

    /// Fails if this is a forked child, or the queue has been stopped.
    pub(crate) fn check(&self) -> Result<()> {
        self.process().link.check()?;
        match self.timeline.is_broken() {
            true => self.process().outcome(&self.timeline, u64::MAX),
            false => Ok(()),
        }
    }

    /// Begins a submission.
    #[inline(always)]
    pub(crate) fn ready(&mut self) -> Result<()> {
        let usual = self.fork_word.is_ours()
            && !self.timeline.attention.load(Acquire)
            && self.last as u32 != u32::MAX;
        if usual { Ok(()) } else { self.attend() }
    }

    #[cold]
    fn attend(&mut self) -> Result<()> {
        self.timeline.attention.swap(false, AcqRel);
        self.catch_up().inspect_err(|_| self.timeline.attention.store(true, Release))
    }

    fn catch_up(&mut self) -> Result<()> {
        self.check()?;
        if self.last as u32 == u32::MAX {
            // The new epoch's word says nothing of the old one's work.
            let (word, last) = (self.timeline.address(self.last), self.last as u32);
            self.send(Command::Poll(word, Condition::AtLeast(last.into())))?;
            let zero = self.timeline.begin_epoch(self.last);
            self.frame = Frame::new(&self.encoder, &self.timeline, zero)?;
            self.last = zero;
        }
        if self.encoder.is_compute() { self.send(Command::ForgetCode) } else { Ok(()) }
    }

    /// For noting what the coming submission uses.
    #[inline(always)]
    pub(crate) fn recorder(&mut self) -> Recorder<'_> {
        Recorder { stamp: self.stamp, value: self.last + 1, channel: self }
    }

    #[cold]
    fn record_slowly(
        &mut self,
        allocation: &Allocation,
        access: Access,
        ordered: bool,
    ) -> Result<()> {
        let process = &*self.track.process;
        allocation.admit(process, self.gpu, access)?;
        let waits = ordered.then_some(&mut self.waits);
        allocation.uses.record(process.os(), (&self.timeline, self.last + 1), access, waits);
        Ok(())
    }

    /// Notes that the coming submission stalls until `on`, so that it fails if that is lost.
    pub(crate) fn depend(&self, on: Awaited) -> Result<()> {
        self.process().depend(Point { timeline: self.timeline.clone(), value: self.last + 1 }, on)
    }

    #[cold]
    fn send_waits(&mut self) -> Result<()> {
        // A wait leaves the list only once it is in the ring, so a time-out loses none.
        while let Some(point) = self.waits.last().cloned() {
            let sent = self.send_wait(&point);
            if sent.is_ok() || point.is_settled() {
                self.waits.pop();
            }
            sent?;
        }
        Ok(())
    }

    fn send_wait(&mut self, point: &Point) -> Result<()> {
        if point.is_settled() || point.timeline.key() == self.timeline.key() {
            return self.process().outcome(&point.timeline, point.value);
        }
        point.timeline.memory().object.map_on(self.process().gpu(self.gpu))?;
        self.depend(Awaited::Point(point.clone()))?;
        let reached = Condition::AtLeast(u64::from(point.value as u32));
        self.send(Command::Poll(point.timeline.address(point.value), reached))?;
        self.sent_waits.retain(|sent| !(sent.is_settled() || point.covers(sent)));
        self.sent_waits.push(point.clone());
        Ok(())
    }

    /// Puts a command in the ring with no fence after it. It may name only memory that outlives
    /// the queue.
    fn send(&mut self, command: Command<'_>) -> Result<()> {
        self.make_room(MAX_COMMAND_DWORDS)?;
        let mut out = Cursor::new(self.ring.space(MAX_COMMAND_DWORDS));
        self.encoder.encode(&command, &mut out)?;
        out.reserve(self.encoder.padding(out.position()))?.fill(0);
        let written = out.position();
        self.ring.advance(written);
        self.ring.publish();
        Ok(())
    }

    /// Ends a submission with one command.
    pub(crate) fn submit_command(&mut self, command: &Command<'_>) -> Result<Fence> {
        let mut body = [0; MAX_COMMAND_DWORDS];
        let mut out = Cursor::new(&mut body);
        self.encoder.encode(command, &mut out)?;
        self.submit_packets(&[out.written()])
    }

    /// Ends a submission with packets of at most [`Self::max_body`] dwords in all.
    #[inline(never)]
    pub(crate) fn submit_packets(&mut self, parts: &[&[u32]]) -> Result<Fence> {
        let dwords: usize = parts.iter().map(|part| part.len()).sum();
        let padding = self.encoder.padding(dwords + self.frame.dwords());
        self.submit(dwords + padding, |out| {
            parts.iter().try_for_each(|part| out.extend(part))?;
            // Only SDMA pads, and a zero dword is its NOP.
            out.reserve(padding)?.fill(0);
            Ok(())
        })
    }

    /// Ends a submission with the `dwords` of packets that `body` writes.
    #[inline(always)]
    pub(crate) fn submit(
        &mut self,
        dwords: usize,
        body: impl FnOnce(&mut Cursor<'_>) -> Result<()>,
    ) -> Result<Fence> {
        if !self.waits.is_empty() {
            self.send_waits()?;
        }
        let most = dwords + Frame::MAX_DWORDS;
        if !self.ring.has_room(most) {
            self.make_room(most)?;
        }
        let value = self.last + 1;
        // Every value of an epoch is at least its zero.
        let after = if self.overlap { 0 } else { self.last as u32 };
        let written = self.frame.write(self.ring.space(most), after, dwords, value as u32, body)?;
        self.ring.advance(written);
        (self.last, self.overlap) = (value, false);
        self.timeline.set_submitted(value);
        self.ring.publish();
        Ok(Fence { track: self.track.clone(), value })
    }

    #[cold]
    fn make_room(&mut self, dwords: usize) -> Result<()> {
        let (Track { process, timeline }, pad) = (&*self.track, self.encoder.ring_padding());
        process.wait(&[&timeline.event], self.timeout, "room in a queue's ring", &mut || {
            if timeline.is_broken() {
                process.outcome(timeline, u64::MAX)?;
            }
            Ok(self.ring.try_make_room(dwords, pad))
        })
    }

    /// Blocks until this queue has finished submission `value`.
    pub(crate) fn wait_until(&self, value: u64, what: &'static str) -> Result<()> {
        let timeline = &*self.timeline;
        self.process()
            .wait(&[&timeline.event], self.timeout, what, &mut || Ok(timeline.is_settled(value)))?;
        self.check()
    }

    /// Stops the queue at once. Unfinished work is abandoned.
    pub(crate) fn abort(&mut self) {
        if self.fork_word.is_ours() && !self.process().retire_queue(&self.timeline) {
            self.memory.keep_for_good();
        }
    }

    fn drain(&mut self) {
        self.timeout = self.timeout.or(Some(STUCK_AFTER));
        // A failed sleep says nothing about the queue, but must not be repeated for ever.
        let mut failed_sleeps = 0..3;
        loop {
            let before = self.timeline.completed();
            let waited = self.wait_until(self.timeline.submitted(), "a queue to drain");
            match waited.map_err(|error| error.kind()) {
                Err(ErrorKind::Timeout) if self.timeline.completed() != before => {}
                Err(ErrorKind::Driver) if failed_sleeps.next().is_some() => {}
                _ => break,
            }
        }
    }

    #[cfg(test)]
    pub(crate) fn skip_to(&mut self, value: u64) {
        self.timeline.skip_to(value);
        self.last = value;
    }
}

pub(crate) struct Recorder<'a> {
    channel: &'a mut Channel,
    stamp: Stamp,
    value: u64,
}

impl Recorder<'_> {
    /// Notes a use of a buffer, and orders the submission after other queues' uses.
    #[inline(always)]
    pub(crate) fn record(&mut self, region: &Region, access: Access) -> Result<()> {
        match region.allocation.uses.try_record(self.stamp, self.value, access) {
            true => Ok(()),
            false => self.channel.record_slowly(&region.allocation, access, region.ordered),
        }
    }

    /// Notes that the submission needs memory to stay, and no more. `check` runs at least the first
    /// time.
    #[inline(always)]
    pub(crate) fn keep(
        &mut self,
        allocation: &Allocation,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match allocation.uses.try_record(self.stamp, self.value, Access::Read) {
            true => Ok(()),
            false => {
                check().and_then(|()| self.channel.record_slowly(allocation, Access::Read, false))
            }
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if self.fork_word.is_ours() {
            self.drain();
            self.abort();
            // Destroying the queue may have discarded its last interrupt.
            let _ = self.timeline.event.wake_sleepers();
            let unmet = self.waits.drain(..).chain(self.sent_waits.drain(..)).collect();
            self.process().return_timeline(self.gpu, self.timeline.clone(), unmet);
        }
    }
}

fn check_engine(node: &kfd_hal::Gpu, kind: QueueKind, options: &QueueOptions) -> Result<()> {
    let (properties, architecture) = (node.properties(), node.target_properties());
    let lacks = match kind {
        QueueKind::Compute => {
            let can_cooperate = properties.num_gws != 0 || architecture.pm4.group_launch_guarantee;
            (options.cooperative && !can_cooperate).then_some("cooperative queues")
        }
        QueueKind::SdmaXgmi => {
            (properties.num_sdma_xgmi_engines == 0).then_some("XGMI copy engines")
        }
        _ => (!architecture.sdma.usable || properties.num_sdma_engines == 0)
            .then_some("usable SDMA engine; a compute queue can copy too"),
    };
    lacks.map_or(Ok(()), |what| Err(error!(Unsupported, "this {} has no {what}", node.target())))
}
