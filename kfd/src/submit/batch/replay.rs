//! Submitting a batch.

use alloc::vec::Vec;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use zerocopy::IntoBytes;

use super::recording::Recording;
use super::retained::Replay;
use crate::driver::mapped::Mapped;
use crate::engine::aql::Work;
use crate::engine::command::{MAX_COMMAND_DWORDS, MAX_WRITE_DWORDS};
use crate::engine::{CALL_DWORDS, Encoder, PATCH_DWORDS};
use crate::error::{Result, error};
use crate::submit::channel::{Channel, End, write_back_stopped};
use crate::submit::launch::no_gws;
use crate::submit::uses::AnyRegions;
use crate::sync::uses::Access;

/// The packets that carry edits are gathered in so many dwords. The smallest ring takes them.
const EDIT_DWORDS: usize = MAX_COMMAND_DWORDS;

/// The packets that run a compute batch's stream.
pub(crate) struct Calls {
    /// Where the stream ended when they were made.
    end: Mapped,
    packets: Vec<u32>,
    /// Room to gather the packets of edits in.
    edits: Vec<u32>,
    /// The latest submission that carried edits and no replay.
    last_edit: u64,
}

impl Default for Calls {
    fn default() -> Self {
        Self { end: Mapped::DANGLING, packets: Vec::new(), edits: Vec::new(), last_edit: 0 }
    }
}

impl Recording {
    /// Returns the submission's value.
    pub(crate) fn replay(&mut self, channel: &mut Channel) -> Result<u64> {
        self.check()?;
        if self.is_conditional() {
            return Err(error!(Invalid, "the batch cannot be submitted from inside its `when`"));
        }
        // An edit must not reach an earlier replay, and the stream counts on a barrier before it.
        channel.set_overlap(false);
        if !matches!(self.queue.encoder, Encoder::Pm4(_))
            && let Some(value) = self.replay_in_ring(channel)?
        {
            return Ok(value);
        }
        let gathered = self.apply_changes(channel)?;
        let mut uses = Replay { retained: &mut self.retained, completes: true };
        let parts = [&self.calls.edits[..gathered], &self.calls.packets];
        let value = channel.submit_packets(
            &mut uses,
            &parts[usize::from(gathered == 0)..],
            &self.awaited,
        )?;
        // After a failure the edits stay pending; making one twice is harmless.
        self.edits.commit();
        Ok(value)
    }

    /// Takes in what has been recorded or edited since the last replay. Returns as
    /// [`Self::gather_edits`] does.
    #[inline(always)]
    fn apply_changes(&mut self, channel: &mut Channel) -> Result<usize> {
        if self.calls.end != self.stream.end() {
            self.renew_calls()?;
        }
        if self.edits.is_empty() { Ok(0) } else { self.gather_edits(channel) }
    }

    /// Makes the edits, sends them, or leaves their packets in [`Calls::edits`]. Returns the length
    /// of those.
    fn gather_edits(&mut self, channel: &mut Channel) -> Result<usize> {
        if channel.timeline().is_settled(self.retained.uses.latest().max(self.calls.last_edit)) {
            // SAFETY: the dwords are the batch's own, and the GPU is not reading or patching them.
            self.edits.changes().for_each(|(to, dwords)| unsafe { to.write(dwords.as_bytes()) });
            return Ok(0);
        }
        let (streams, mut out) = (channel.encoder().pm4()?, Cursor::new(&mut self.calls.edits));
        let mut changes = self.edits.changes();
        if changes
            .all(|(to, dwords)| streams.patch(&mut out, GpuAddr::new(to.addr()), dwords).is_ok())
        {
            return Ok(out.position());
        }
        drop(changes);
        self.send_edits_in_parts(channel)
    }

    #[cold]
    fn send_edits_in_parts(&mut self, channel: &mut Channel) -> Result<usize> {
        // These submissions use the batch's own memory, and none of its buffers.
        let chunks = self.stream.regions.iter().chain(&self.slots.regions);
        let mut uses: AnyRegions<'_> =
            &|visit| chunks.clone().for_each(|it| visit(it, Access::Read));
        let (Calls { edits: packets, last_edit, .. }, mut gathered) = (&mut self.calls, 0);
        for (mut to, dwords) in self.edits.changes() {
            for dwords in dwords.chunks(MAX_WRITE_DWORDS) {
                if gathered + PATCH_DWORDS + dwords.len() > packets.len() {
                    *last_edit = channel.submit_packets(&mut uses, &[&packets[..gathered]], &[])?;
                    gathered = 0;
                }
                let mut out = Cursor::new(&mut packets[gathered..]);
                channel.encoder().pm4()?.patch(&mut out, GpuAddr::new(to.addr()), dwords)?;
                gathered += out.position();
                to = to.add(size_of_val(dwords));
            }
        }
        Ok(gathered)
    }

    /// Replays on a queue that cannot call the stream: as one submission if it fits, and otherwise
    /// in parts, of which a failed call's are not sent again. `None` leaves it to the PM4 port.
    #[cold]
    fn replay_in_ring(&mut self, channel: &mut Channel) -> Result<Option<u64>> {
        channel.check()?;
        let on_aql = self.steps.is_some() && (self.queue.prefers_aql() || self.sent != 0);
        if !self.queue.has_aql() {
            self.copy_stream(channel)?;
        } else if on_aql {
            self.copy_steps(channel)?;
        } else if self.needs_gws {
            return Err(no_gws());
        } else if self.needs_all_xccs {
            return Err(error!(
                Geometry,
                "the batch has a cooperative grid that needs every XCC, but can run only on one: it \
                 has a condition, raw packets or a part of a grid, or the CU mask leaves an XCC out"
            ));
        } else if self.sent != 0 {
            return Err(error!(
                Invalid,
                "a time-out left the batch half submitted, and it has changed since"
            ));
        } else {
            return channel.use_aql(false).map(|()| None);
        }
        self.sent = 0;
        Ok(Some(channel.timeline().submitted()))
    }

    fn copy_steps(&mut self, channel: &mut Channel) -> Result<()> {
        channel.use_aql(true)?;
        let mut gathered = self.apply_changes(channel)?;
        let Some(steps) = &self.steps else { return Ok(()) };
        steps.scratch.map_or(Ok(()), |need| channel.provide_scratch(need))?;
        loop {
            let (edits, first) = (Work::Pm4(&self.calls.edits[..gathered]), self.sent);
            let (before, mut dwords) = if gathered == 0 { (0, 0) } else { (1, edits.dwords()) };
            let fits = |index: &usize| {
                dwords += steps.get(*index).0.dwords();
                dwords <= self.queue.max_body
            };
            let count = (first..steps.len()).take_while(fits).count();
            let completes = first + count == steps.len();
            let command = &|index: usize| match index.checked_sub(before) {
                // The first step must wait for the edits.
                Some(0) => (steps.get(first).0, true),
                Some(index) => steps.get(first + index),
                None => (edits, true),
            };
            let mut uses = Replay { retained: &mut self.retained, completes };
            // A batch is not told when the host writes its buffers.
            channel.acquire_all();
            channel.submit_aql(&mut uses, (before + count, command), &self.awaited, End::Fence)?;
            self.edits.commit();
            (self.sent, gathered) = (first + count, 0);
            if completes {
                return Ok(());
            }
        }
    }

    /// A user's SDMA queue runs no indirect buffers.
    fn copy_stream(&mut self, channel: &mut Channel) -> Result<()> {
        // The batch's memory may have been a stopped queue's, and have no use to check.
        write_back_stopped(&self.queue.gpu, channel.timeout)?;
        let chunks = self.stream.chunks().map(|(start, bytes)| {
            // SAFETY: the batch keeps the chunk, and only the host ever writes an SDMA batch's.
            unsafe { core::slice::from_raw_parts(start.as_ptr::<u32>().cast_const(), bytes / 4) }
        });
        let chunks: Vec<&[u32]> = chunks.collect();
        while let rest @ [_, ..] = &chunks[self.sent..] {
            let mut dwords = 0;
            let fits = |chunk: &&&[u32]| {
                dwords += chunk.len();
                dwords <= self.queue.max_body
            };
            let count = rest.iter().take_while(fits).count().max(1);
            let mut uses = Replay { retained: &mut self.retained, completes: count == rest.len() };
            channel.submit_packets(&mut uses, &rest[..count], &self.awaited)?;
            self.sent += count;
        }
        Ok(())
    }

    #[cold]
    fn renew_calls(&mut self) -> Result<()> {
        let mut packets = alloc::vec![0; self.stream.chunks().count() * CALL_DWORDS];
        let (mut out, most) = (Cursor::new(&mut packets), self.queue.max_body - EDIT_DWORDS);
        if out.remaining() > most {
            let chunks = most / CALL_DWORDS;
            return Err(error!(
                Invalid,
                "the batch has over {chunks} chunks of packets, too many for this queue's ring; raise QueueOptions::ring_bytes"
            ));
        }
        for (start, bytes) in self.stream.chunks() {
            self.queue.encoder.pm4()?.call(&mut out, GpuAddr::new(start.addr()), bytes / 4)?;
        }
        (self.calls.end, self.calls.packets) = (self.stream.end(), packets);
        self.calls.edits.resize(EDIT_DWORDS, 0);
        self.edits.reserve(2 * self.launches.count(), self.slots.bytes() + self.stream.bytes());
        Ok(())
    }
}
