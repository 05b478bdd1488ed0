//! A hardware queue with its timeline: where every submission goes through.

mod aql;
mod arguments;
mod port;
mod ring;
mod stamps;
mod stopped;
mod submission;
mod waits;

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::time::Duration;

use kfd_hal::QueueKind;

use self::arguments::ArgumentRing;
use self::port::{Port, Settings};
use self::stamps::Stamps;
pub(crate) use self::stopped::write_back_stopped;
pub(crate) use self::submission::End;
use super::options::QueueOptions;
use super::scratch::AqlScratch;
use super::uses::{Flushes, User};
use crate::driver::connection::ForkWord;
use crate::driver::memory_kind::Memory;
use crate::engine::aql::Caches;
use crate::engine::command::Command;
use crate::engine::{Encoder, Scope};
use crate::error::{ErrorKind, Result, error};
use crate::memory::allocator::GpuAllocator;
use crate::sync::counter::Counter;
use crate::sync::timeline::{Point, Timeline};
use crate::sync::waiter::Waiter;
use crate::sync::waits::Waits;

bitflags::bitflags! {
    /// Why the next submission needs more than the PM4 frame. One test rules them all out.
    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Unusual: u8 {
        /// It does not wait for the earlier ones.
        const OVERLAP = 1;
        const FENCES = 1 << 1;
        const FLUSHES = 1 << 2;
        const ENGINE = 1 << 3;
        /// Enqueued launches are in the ring, with no barrier and no fence after them.
        const RUN = 1 << 4;
        /// A timeline is being recorded.
        const STAMPS = 1 << 5;
    }
}

pub(crate) struct Channel {
    port: Port,
    arguments: ArgumentRing,
    /// The value of the latest fence in the ring, or the zero of an epoch that has none yet.
    last: u64,
    unusual: Unusual,
    /// What the next submission must acquire, and the least that any must.
    scope: Scope,
    least_scope: Scope,
    /// What the caller has asked the next submission to wait for.
    fences: Vec<Point>,
    /// The barriers between enqueued launches so far.
    barriers: u32,
    /// An AQL queue gets a PM4 port when it first needs one. This is the port that is not in use.
    spare: Option<Box<Port>>,
    settings: Settings,
    aql_caches: Caches,
    aql_scratch: AqlScratch,
    /// There once it has been recorded. The port must go first, as it may yet write them.
    stamps: Option<Box<Stamps>>,
    pub(crate) timeout: Option<Duration>,
    /// A copy, which spares each launch some loads.
    fork_word: ForkWord,
    pub(crate) user: User,
}

impl Channel {
    pub(crate) fn new(gpu: &GpuAllocator, kind: QueueKind, options: &QueueOptions) -> Result<Self> {
        let (waiter, settings) = (gpu.waiter(), Settings::new(gpu.index, kind, options));
        options.check(kind.is_compute(), gpu.node().xccs())?;
        if let Some(fault) = gpu.gpu().fault(gpu.os()) {
            return Err(fault.into());
        }
        let arguments = match kind.is_compute() {
            true => ArgumentRing::new(gpu.object(options.argument_bytes, Memory::MAILBOX)?),
            false => ArgumentRing::none(),
        };
        let timeline = gpu.all.timelines.open(gpu.os(), gpu.index, &|| {
            let event =
                waiter.new_event()?.shared_in(gpu.block(size_of::<u32>(), Memory::MAILBOX)?);
            Ok(Counter::new(gpu.block(Counter::BYTES, Memory::MAILBOX)?, event))
        })?;
        let (last, waits, flushes) = (timeline.submitted(), Waits::default(), Flushes::default());
        let user = User { timeline, gpu: gpu.clone(), waits, flushes };
        let port = Port::new(&user, settings.request, None).inspect_err(|_| retire(&user))?;
        Ok(Self {
            unusual: if kind == QueueKind::Compute { Unusual::empty() } else { Unusual::ENGINE },
            port,
            arguments,
            last,
            scope: Scope::System,
            least_scope: Scope::Device,
            fences: Vec::new(),
            barriers: 0,
            spare: None,
            settings,
            aql_caches: Caches::default(),
            aql_scratch: AqlScratch::default(),
            stamps: None,
            timeout: options.timeout,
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

    #[inline]
    pub(crate) fn encoder(&self) -> &Encoder {
        &self.port.encoder
    }

    pub(crate) fn queue_struct(&self) -> kfd_abi::GpuAddr {
        self.port.memory.queue_struct()
    }

    pub(crate) fn ring_bytes(&self) -> usize {
        self.port.ring.dwords() * size_of::<u32>()
    }

    pub(crate) fn unread_bytes(&self) -> usize {
        let spare = self.spare.as_ref().map_or(0, |spare| spare.ring.unread());
        (self.port.ring.unread() + spare) * size_of::<u32>()
    }

    #[inline]
    pub(crate) fn last(&self) -> u64 {
        self.last
    }

    /// Sets whether the next submission may start before the earlier ones have finished.
    #[inline(always)]
    pub(crate) fn set_overlap(&mut self, overlap: bool) {
        self.unusual.set(Unusual::OVERLAP, overlap);
    }

    /// Makes the next submission see everyone's writes.
    pub(crate) fn acquire_all(&mut self) {
        self.scope = Scope::System;
    }

    /// Fails if this is a forked child, or the queue has been stopped.
    pub(crate) fn check(&self) -> Result<()> {
        self.fork_word.check()?;
        self.timeline().check(self.waiter().os())
    }

    /// Comes first in every submission, before even its arguments are written.
    #[inline(always)]
    pub(crate) fn ready(&mut self) -> Result<()> {
        let usual = self.fork_word.is_ours() && !self.timeline().needs_refresh.load(Acquire);
        if usual { Ok(()) } else { self.refresh() }
    }

    #[cold]
    fn end_epoch(&self) {
        self.timeline().needs_refresh.store(true, Release);
    }

    #[cold]
    fn refresh(&mut self) -> Result<()> {
        self.timeline().needs_refresh.swap(false, AcqRel);
        self.catch_up().inspect_err(|_| self.timeline().needs_refresh.store(true, Release))
    }

    fn catch_up(&mut self) -> Result<()> {
        self.check()?;
        self.look_for_recorder()?;
        if self.waiter().driver.has_untracked.load(Acquire) {
            (self.scope, self.least_scope) = (Scope::System, Scope::System);
        }
        let (counter, ends_epoch) = (self.timeline().counter.clone(), self.last as u32 == u32::MAX);
        // Neither a new epoch's word nor this port's ring says anything of the earlier work.
        if ends_epoch || self.spare.is_some() {
            self.send(waits::reached(&counter, self.last))?;
        }
        if ends_epoch {
            self.last = counter.begin_epoch(self.last);
        }
        self.port.aim_frame(counter.address(self.last), &counter.event)?;
        if self.encoder().is_compute() { self.send(Command::ForgetCode) } else { Ok(()) }
    }

    #[cold]
    fn make_room(&mut self, dwords: usize) -> Result<()> {
        if self.port.ring.has_room(dwords) {
            return Ok(());
        }
        if dwords > self.port.ring.dwords() / 2 {
            return Err(error!(
                Invalid,
                "a submission of {dwords} dwords exceeds half the ring; raise QueueOptions::ring_bytes"
            ));
        }
        let User { timeline, gpu, .. } = &self.user;
        // A run of enqueued launches raises no event.
        let events = [&*timeline.counter.event];
        let events = if self.unusual.contains(Unusual::RUN) { &[] } else { &events[..] };
        let Port { ring, encoder, .. } = &mut self.port;
        gpu.waiter().wait(events, self.timeout, "room in a queue's ring", &mut || {
            timeline.check(gpu.os())?;
            Ok(ring.try_make_room(dwords, &|rest| encoder.pad(rest)))
        })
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
        if self.fork_word.is_ours() && !self.waiter().faults.destroy_queue(self.timeline()) {
            self.port.memory.keep_for_good();
            self.spare.iter_mut().for_each(|spare| spare.memory.keep_for_good());
        }
    }

    /// Waits for all work, unless the queue has a time-out and finishes nothing for that long.
    fn drain(&mut self) {
        self.fences.clear();
        // A failed sleep says nothing about the queue, but must not be repeated for ever.
        let mut failed_sleeps = 0..3;
        loop {
            let before = self.timeline().completed();
            let waited = self.flush().and_then(|()| self.wait_until(self.last, "a queue to drain"));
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
            self.abort();
            retire(&self.user);
        }
    }
}

/// The hardware queues are gone.
fn retire(user: &User) {
    // Destroying a queue may have discarded its last interrupt.
    let _ = user.timeline.counter.event.wake_sleepers();
    user.gpu.all.timelines.retire(user.gpu.os(), user.gpu.index, &user.timeline);
}
