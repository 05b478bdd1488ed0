//! Submitting a batch.

use alloc::vec::Vec;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use kfd_pm4::{IndirectBuffer, WriteData, sequence};
use zerocopy::IntoBytes;

use super::recording::Recording;
use crate::error::error;
use crate::memory::mapped::Mapped;
use crate::process::faults::Awaited;
use crate::queue::channel::Channel;
use crate::queue::encoder::{MAX_COMMAND_DWORDS, MAX_WRITE_DWORDS};
use crate::{Fence, Result};

/// The packets that carry edits are gathered in so many dwords. The smallest ring takes them.
const EDIT_DWORDS: usize = MAX_COMMAND_DWORDS;

/// The packets that run a compute batch's stream.
pub(crate) struct Calls {
    /// Where the stream ended when they were made.
    end: Mapped,
    packets: Vec<u32>,
    /// Room to gather the packets of edits in.
    edits: Vec<u32>,
}

impl Default for Calls {
    fn default() -> Self {
        Self { end: Mapped::DANGLING, packets: Vec::new(), edits: Vec::new() }
    }
}

impl Recording {
    pub(crate) fn replay(&mut self, channel: &mut Channel) -> Result<Fence> {
        self.check()?;
        if self.is_conditional() {
            return Err(error!(Invalid, "the batch cannot be submitted from inside its `when`"));
        }
        if self.retained.replays.has_rivals() {
            let process = &self.profile.device.0.process;
            self.retained.replays.rivals(process.os(), &mut channel.waits);
        }
        if !self.profile.encoder.is_compute() {
            return self.replay_in_ring(channel);
        }
        if self.calls.end != self.stream.end() {
            self.renew_calls()?;
        }
        if self.edits.is_empty() {
            return self.send(channel, &[&self.calls.packets]);
        }
        let mut packets = core::mem::take(&mut self.calls.edits);
        let fence = self
            .gather_edits(channel, &mut packets)
            .and_then(|gathered| self.send(channel, &[&packets[..gathered], &self.calls.packets]));
        self.calls.edits = packets;
        // After a failure the edits stay pending; making one twice is harmless.
        fence.inspect(|_| self.edits.commit())
    }

    #[inline(always)]
    fn send(&self, channel: &mut Channel, parts: &[&[u32]]) -> Result<Fence> {
        channel.ready()?;
        self.awaited
            .iter()
            .try_for_each(|signal| channel.depend(Awaited::Signal(signal.clone())))?;
        // An edit must not reach an earlier replay, and the stream counts on a barrier before it.
        channel.overlap = false;
        self.retained.replays.set_latest(channel.last() + 1);
        channel.submit_packets(parts)
    }

    /// Makes the edits, sends them, or leaves their packets at the start of `packets`. Returns the
    /// length of those.
    fn gather_edits(&self, channel: &mut Channel, packets: &mut [u32]) -> Result<usize> {
        if self.retained.replays.is_idle() {
            // SAFETY: the dwords are the batch's own, and no replay is reading them.
            self.edits.changes().for_each(|(to, dwords)| unsafe { to.write(dwords.as_bytes()) });
            return Ok(0);
        }
        let mut out = Cursor::new(packets);
        for (to, dwords) in self.edits.changes() {
            if sequence::write(&mut out, GpuAddr::new(to.addr()), dwords).is_err() {
                return self.send_edits_in_parts(channel, packets);
            }
        }
        Ok(out.position())
    }

    #[cold]
    fn send_edits_in_parts(&self, channel: &mut Channel, packets: &mut [u32]) -> Result<usize> {
        let mut gathered = 0;
        for (mut to, dwords) in self.edits.changes() {
            for dwords in dwords.chunks(MAX_WRITE_DWORDS) {
                if gathered + WriteData::FIXED_DWORDS + dwords.len() > packets.len() {
                    self.send(channel, &[&packets[..gathered]])?;
                    gathered = 0;
                }
                let mut out = Cursor::new(&mut packets[gathered..]);
                sequence::write(&mut out, GpuAddr::new(to.addr()), dwords)?;
                gathered += out.position();
                to = to.add(size_of_val(dwords));
            }
        }
        Ok(gathered)
    }

    /// A user's SDMA queue runs no indirect buffers, so the stream itself goes in the ring.
    #[cold]
    fn replay_in_ring(&self, channel: &mut Channel) -> Result<Fence> {
        channel.check()?;
        for (start, bytes) in self.stream.chunks() {
            // SAFETY: the batch keeps the chunk, and only the host ever writes an SDMA batch's.
            let packets = unsafe { core::slice::from_raw_parts(start.as_ptr(), bytes / 4) };
            self.send(channel, &[packets])?;
        }
        Ok(channel.fence())
    }

    #[cold]
    fn renew_calls(&mut self) -> Result<()> {
        let mut packets = alloc::vec![0; self.stream.chunks().count() * IndirectBuffer::DWORDS];
        let (mut out, most) = (Cursor::new(&mut packets), self.max_body - EDIT_DWORDS);
        if out.remaining() > most {
            let chunks = most / IndirectBuffer::DWORDS;
            return Err(error!(
                Invalid,
                "the batch has over {chunks} chunks of packets, too many for this queue's ring; raise QueueOptions::ring_bytes"
            ));
        }
        for (start, bytes) in self.stream.chunks() {
            out.push(
                self.profile.encoder.target,
                &IndirectBuffer::new(GpuAddr::new(start.addr()), bytes as u32 / 4)?,
            )?;
        }
        self.calls = Calls { end: self.stream.end(), packets, edits: alloc::vec![0; EDIT_DWORDS] };
        self.edits.reserve(2 * self.launches.count(), self.slots.bytes() + self.stream.bytes());
        Ok(())
    }
}
