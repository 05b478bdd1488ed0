//! One submission of PM4 or SDMA packets, from its room in the ring to the doorbell.

use alloc::sync::Arc;

use kfd_abi::packet::Cursor;

use super::stamps::write_stamp;
use super::{Channel, Unusual};
use crate::engine::aql::{Aql, Work};
use crate::engine::command::{Command, MAX_COMMAND_DWORDS, MAX_FLUSH_DWORDS};
use crate::engine::frame::Frame;
use crate::engine::{Encoder, Scope};
use crate::error::Result;
use crate::memory::allocation::Allocation;
use crate::memory::region::Region;
use crate::submit::uses::Uses;
use crate::sync::fault_log::Awaited;
use crate::sync::uses::Access;

/// How a submission ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Fence,
    /// With nothing: it joins the next one that has a fence.
    Open,
}

impl End {
    #[inline]
    pub(crate) const fn with_fence(fence: bool) -> Self {
        if fence { Self::Fence } else { Self::Open }
    }

    /// The state in which a submission that ends so follows another like it.
    #[inline(always)]
    pub(super) fn usual(self) -> Unusual {
        if self == Self::Open { Unusual::RUN } else { Unusual::empty() }
    }
}

impl Channel {
    /// The most that a submission adds to its body, if it writes so many peers.
    fn overhead_with(&self, flushes: usize) -> usize {
        match self.encoder() {
            Encoder::Aql(_) => Aql::closing_dwords(flushes),
            // A copy engine's frame is shorter than this.
            encoder => Frame::DWORDS + flushes * MAX_FLUSH_DWORDS + encoder.padding(1),
        }
    }

    pub(super) fn overhead(&self) -> usize {
        let stamps = if self.is_recorded() { self.stamp_dwords() } else { 0 };
        self.overhead_with(self.user.flushes.registers().len()) + stamps
    }

    /// The most dwords that one submission's body may have, whichever peers it writes.
    pub(crate) fn max_body(&self) -> usize {
        let overhead =
            self.overhead_with(self.user.gpu.node().indirect_links().len()) + self.stamp_dwords();
        (self.port.ring.dwords() / 2).saturating_sub(overhead).max(MAX_COMMAND_DWORDS)
    }

    /// Whether a submission with a body of `dwords` needs nothing but the PM4 frame: it has a fence
    /// and follows one, or it goes on with a run.
    #[inline(always)]
    pub(crate) fn is_usual_pm4(&self, dwords: usize, end: End) -> bool {
        self.unusual == end.usual() && self.port.ring.has_room(dwords + Frame::DWORDS)
    }

    /// [`Self::prepare`], for a submission that [is usual](Self::is_usual_pm4), and whose uses
    /// are checked.
    #[inline(always)]
    pub(crate) fn prepare_usual<'a, U: Uses>(
        &'a mut self,
        uses: &'a U,
        dwords: usize,
        end: End,
    ) -> Submission<'a, U> {
        let port = &mut self.port;
        let mut out = port.ring.space(dwords + Frame::DWORDS).as_mut_ptr();
        // SAFETY: the space has room for the frame, of which these are parts.
        let body = unsafe {
            if end == End::Open {
                self.barriers = self.barriers.wrapping_add(1);
                out = port.frame.barrier(out, self.barriers);
            }
            port.frame.open(out, self.scope)
        };
        Submission { channel: self, uses, body, dwords, end, were_checked: true, is_usual: true }
    }

    /// Does all that can block or fail before a submission with a body of `dwords`, at most
    /// [`Self::max_body`]. The port is not AQL.
    #[inline(always)]
    pub(crate) fn prepare<'a, U: Uses>(
        &'a mut self,
        uses: &'a mut U,
        dwords: usize,
        end: End,
    ) -> Result<Submission<'a, U>> {
        let were_checked = uses.are_checked(&self.user);
        if were_checked && self.is_usual_pm4(dwords, end) {
            return Ok(self.prepare_usual(uses, dwords, end));
        }
        let body = self.prepare_any((!were_checked).then_some(uses), dwords)?;
        Ok(Submission { channel: self, uses, body, dwords, end, were_checked, is_usual: false })
    }

    /// Returns where the body goes.
    #[cold]
    fn prepare_any(&mut self, unchecked: Option<&mut dyn Uses>, dwords: usize) -> Result<*mut u32> {
        match (self.unusual.contains(Unusual::RUN), self.unusual.contains(Unusual::OVERLAP)) {
            (true, false) => self.send_barrier()?,
            (false, true) => {
                let event = self.timeline().counter.event.clone();
                self.send(Command::Wake(&event))?;
            }
            _ => {}
        }
        self.send_waits(unchecked, dwords)?;
        let stamp = self.open_span(dwords == 0)?;
        let (most, port) = (dwords + self.overhead(), &mut self.port);
        let space = port.ring.space(most);
        let opening = if let Encoder::Sdma(sdma) = &port.encoder {
            let mut out = Cursor::new(space);
            sdma.acquire(&mut out)?;
            out.position()
        } else {
            // SAFETY: the space has room for the frame.
            let body = unsafe { port.frame.open(space.as_mut_ptr(), self.scope) };
            (body.addr() - space.as_ptr().addr()) / size_of::<u32>()
        };
        let mut out = Cursor::new(&mut space[opening..]);
        stamp.map_or(Ok(()), |word| write_stamp(&port.encoder, &mut out, word))?;
        let before = opening + out.position();
        Ok(space[before..].as_mut_ptr())
    }

    /// Submits packets that may stall on `signals`, and returns the submission's value.
    #[inline(always)]
    pub(crate) fn submit_packets(
        &mut self,
        uses: &mut impl Uses,
        parts: &[&[u32]],
        signals: &[Arc<Allocation>],
    ) -> Result<u64> {
        if let Encoder::Aql(_) = self.encoder() {
            let work = &|index: usize| (Work::Pm4(parts[index]), true);
            return self.submit_aql(uses, (parts.len(), work), signals, End::Fence);
        }
        self.ready()?;
        // The engine's own reads and writes may go past L2.
        self.scope = Scope::System;
        let mut submission =
            self.prepare(uses, parts.iter().map(|part| part.len()).sum(), End::Fence)?;
        let mut body = submission.body();
        parts.iter().try_for_each(|part| body.extend(part))?;
        submission.channel.depend_on_signals(signals)?;
        let value = submission.commit();
        self.scope = Scope::System;
        Ok(value)
    }

    #[inline(always)]
    pub(super) fn depend_on_signals(&self, signals: &[Arc<Allocation>]) -> Result<()> {
        if signals.is_empty() {
            return Ok(());
        }
        self.depend(signals.iter().map(|signal| Awaited::Signal(signal.clone())))
    }

    /// Submits nothing but a fence.
    #[inline(never)]
    pub(super) fn submit_fence(&mut self) -> Result<()> {
        let mut uses: &[(&Region, Access)] = &[];
        if let Encoder::Aql(_) = self.encoder() {
            return self.submit_packets(&mut uses, &[], &[]).map(drop);
        }
        self.ready()?;
        // The fence waits for earlier launches by itself.
        self.set_overlap(self.unusual.contains(Unusual::RUN));
        let submitted = self.prepare(&mut uses, 0, End::Fence).map(Submission::commit);
        self.set_overlap(false);
        submitted.map(drop)
    }

    /// Ends a run of enqueued launches, and sends the waits that no submission has yet.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.unusual.intersects(Unusual::RUN | Unusual::FENCES) {
            self.submit_fence()
        } else {
            Ok(())
        }
    }

    /// Writes what follows a body of `dwords` that stops at `body_end`, and keeps all of it.
    #[cold]
    fn close_any(&mut self, body_end: *mut u32, dwords: usize, end: End) {
        let stamp = self.close_span();
        let (most, value, port) = (dwords + self.overhead(), self.last + 1, &mut self.port);
        let space = port.ring.space(most);
        let mut written = (body_end.addr() - space.as_ptr().addr()) / size_of::<u32>();
        if let Some(word) = stamp {
            let mut out = Cursor::new(&mut space[written..]);
            let encoded = write_stamp(&port.encoder, &mut out, word);
            debug_assert!(encoded.is_ok(), "the overhead has room for it");
            written += out.position();
        }
        if end == End::Fence {
            let mut out = Cursor::new(&mut space[written..]);
            let (counter, mut flushes) =
                (&self.user.timeline.counter, self.user.flushes.registers().iter());
            let mut encoded =
                flushes.try_for_each(|&it| port.encoder.command(&mut out, Command::Flush(it)));
            if let Encoder::Sdma(sdma) = &port.encoder {
                let word = counter.address(value);
                encoded = encoded.and(sdma.close(&mut out, word, value as u32, &counter.event));
                written += out.position();
                let padding = port.encoder.padding(written);
                port.encoder.pad(&mut space[written..][..padding]);
                written += padding;
            } else {
                written += out.position();
                // SAFETY: the overhead has room for the closing after the flushes.
                unsafe { port.frame.close(space[written..].as_mut_ptr(), value as u32) };
                written += Frame::DWORDS - Frame::OPENING_DWORDS;
            }
            debug_assert!(encoded.is_ok(), "the overhead has room for all of it");
        }
        port.ring.advance(written);
        // In a run, the last gate is behind launches that must not start early.
        if self.unusual.contains(Unusual::OVERLAP) && !self.unusual.contains(Unusual::RUN) {
            port.frame.open_gate(self.last as u32);
        }
        self.note_end(end);
    }

    pub(super) fn note_end(&mut self, end: End) {
        self.timeline().set_unflushed((end == End::Open).then_some(self.last + 1));
        self.unusual.set(Unusual::RUN, end == End::Open);
        self.unusual -= Unusual::OVERLAP;
    }

    /// Makes a submission that is in the ring count, and returns its value.
    #[inline(always)]
    pub(super) fn count(
        &mut self,
        uses: &(impl Uses + ?Sized),
        were_checked: bool,
        end: End,
    ) -> u64 {
        let value = self.last + 1;
        (self.last, self.scope) = (value - u64::from(end == End::Open), self.least_scope);
        uses.mark(&self.user, value, were_checked);
        self.timeline().set_submitted(value);
        if end == End::Fence && value as u32 == u32::MAX {
            self.end_epoch();
        }
        value
    }

    /// The same for a usual one. In a run, the first launch has done all but the marks.
    #[inline(always)]
    pub(super) fn count_usual(&mut self, uses: &impl Uses, end: End) -> u64 {
        if end == End::Fence {
            return self.count(uses, true, end);
        }
        let value = self.last + 1;
        if !uses.are_marked(value) {
            uses.mark(&self.user, value, true);
        }
        value
    }
}

/// A submission that has its room in the ring and its waits before it. Dropping it submits nothing.
pub(crate) struct Submission<'a, U> {
    channel: &'a mut Channel,
    uses: &'a U,
    body: *mut u32,
    dwords: usize,
    end: End,
    were_checked: bool,
    is_usual: bool,
}

impl<U: Uses> Submission<'_, U> {
    /// The space for its packets, all of which must be written.
    #[inline(always)]
    pub(crate) fn body(&mut self) -> Cursor<'_> {
        // SAFETY: `prepare` made room for them, beyond all that the engine reads.
        Cursor::new(unsafe { core::slice::from_raw_parts_mut(self.body, self.dwords) })
    }

    /// The same, if it was prepared for `N` dwords.
    #[inline(always)]
    pub(crate) fn body_array<const N: usize>(&mut self) -> &mut [u32; N] {
        // SAFETY: all `N` are kept.
        unsafe { self.shorten(N) }
    }

    /// The `N` dwords that it was prepared for. Only the first `dwords` are kept, and must be written.
    ///
    /// # Safety
    ///
    /// `dwords` is at most `N`.
    #[inline(always)]
    pub(crate) unsafe fn shorten<const N: usize>(&mut self, dwords: usize) -> &mut [u32; N] {
        assert!(self.dwords == N);
        self.dwords = dwords;
        // SAFETY: as in `body`.
        unsafe { &mut *self.body.cast() }
    }

    /// Hands it to the engine, and returns its value.
    #[inline(always)]
    pub(crate) fn commit(self) -> u64 {
        // SAFETY: `prepare` made room for the closing after the body.
        let body_end = unsafe { self.body.add(self.dwords) };
        let Self { channel, uses, dwords, end, were_checked, is_usual, .. } = self;
        if !is_usual {
            channel.close_any(body_end, dwords, end);
            let value = channel.count(uses, were_checked, end);
            channel.port.ring.publish();
            return value;
        }
        if end == End::Open {
            channel.port.ring.advance(Frame::BARRIER_DWORDS + Frame::OPENING_DWORDS + dwords);
        } else {
            // SAFETY: as above.
            unsafe { channel.port.frame.close(body_end, channel.last as u32 + 1) };
            channel.port.ring.advance(Frame::DWORDS + dwords);
        }
        let value = channel.count_usual(uses, end);
        channel.port.ring.publish_pm4();
        value
    }
}
