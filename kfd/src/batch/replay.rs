//! Submitting a batch.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::convert::Infallible;

use kfd_abi::GpuAddr;
use kfd_abi::packet::{Cursor, Encode};
use kfd_pm4::{IndirectBuffer, WriteData};
use zerocopy::IntoBytes;

use super::recording::Recording;
use crate::memory::allocation::Allocation;
use crate::memory::mapped::Mapped;
use crate::process::faults::Awaited;
use crate::queue::channel::Channel;
use crate::queue::encoder::{MAX_COMMAND_DWORDS, MAX_WRITE_DWORDS};
use crate::sync::replays::Replays;
use crate::{Fence, Memory, Result};

/// The packets that carry edits are gathered in so many dwords. The smallest ring takes them.
const EDIT_DWORDS: usize = MAX_COMMAND_DWORDS;

/// A compute batch's stream, where the command processor can read it.
pub(crate) struct Upload {
    start: Mapped,
    dwords: usize,
    /// What it holds in the batch's retained memory.
    held: usize,
    /// The packets that run it.
    calls: Vec<u32>,
}

fn send(channel: &mut Channel, replays: &Replays, parts: &[&[u32]]) -> Result<Fence> {
    channel.ready()?;
    // An edit must not reach an earlier replay, and the stream counts on a barrier before it.
    channel.overlap = false;
    replays.set_latest(channel.last() + 1);
    channel.submit_packets(parts)
}

impl Recording {
    pub(crate) fn replay(&mut self, channel: &mut Channel) -> Result<Fence> {
        channel.ready()?;
        if self.retained.replays.has_rivals() {
            let process = &self.profile.device.0.process;
            self.retained.replays.rivals(process.os(), &mut channel.waits);
        }
        if self.stream.len() == 0 {
            return channel.submit_packets(&[]);
        }
        if !self.profile.encoder.is_compute() {
            return self.replay_in_ring(channel);
        }
        if self.upload.as_ref().is_none_or(|upload| upload.dwords != self.stream.len()) {
            self.upload()?;
        }
        let Some(upload) = &self.upload else { unreachable!("the stream has just been uploaded") };
        let (replays, stream) = (&*self.retained.replays, self.stream.written());
        if self.edits.is_empty() {
            Self::announce(&self.awaited, channel)?;
            return send(channel, replays, &[&upload.calls]);
        }

        let mut packets = [0; EDIT_DWORDS];
        let mut gathered = 0;
        if replays.is_idle() {
            let Ok(()) = self.edits.try_for_each(stream, upload.start, |to, dwords| {
                // SAFETY: the dwords are the batch's own, and no replay is reading them.
                unsafe { to.write(dwords.as_bytes()) };
                Ok::<(), Infallible>(())
            });
        } else {
            let target = self.profile.encoder.target;
            self.edits.try_for_each(stream, upload.start, |to, dwords| -> Result<()> {
                for (piece, dwords) in dwords.chunks(MAX_WRITE_DWORDS).enumerate() {
                    let packet = WriteData::new(
                        GpuAddr::new(to.add(piece * MAX_WRITE_DWORDS * 4).addr()),
                        dwords,
                    );
                    if gathered + packet.dwords() > EDIT_DWORDS {
                        send(channel, replays, &[&packets[..gathered]])?;
                        gathered = 0;
                    }
                    Cursor::new(&mut packets[gathered..]).push(target, &packet)?;
                    gathered += packet.dwords();
                }
                Ok(())
            })?;
        }
        Self::announce(&self.awaited, channel)?;
        let fence = send(channel, replays, &[&packets[..gathered], &upload.calls])?;
        self.edits.commit();
        Ok(fence)
    }

    /// Says which signals the coming submission waits for.
    #[inline(always)]
    fn announce(awaited: &[Arc<Allocation>], channel: &Channel) -> Result<()> {
        awaited.iter().try_for_each(|signal| channel.depend(Awaited::Signal(signal.clone())))
    }

    /// A user's SDMA queue runs no indirect buffers, so the stream itself goes in the ring.
    #[cold]
    fn replay_in_ring(&mut self, channel: &mut Channel) -> Result<Fence> {
        for piece in self.stream.pieces() {
            channel.ready()?;
            Self::announce(&self.awaited, channel)?;
            send(channel, &self.retained.replays, &[&self.stream.written()[piece]])?;
        }
        Ok(channel.fence())
    }

    #[cold]
    fn upload(&mut self) -> Result<()> {
        let stream = self.stream.written();
        let memory = Allocation::new(&self.profile.device, size_of_val(stream), Memory::COMMANDS)?;
        let (start, address) = (memory.block().start(), memory.block().address());
        // SAFETY: the memory is new, and that large.
        unsafe { start.write(stream.as_bytes()) };
        let mut calls = alloc::vec![0; self.stream.pieces().count() * IndirectBuffer::DWORDS];
        let mut out = Cursor::new(&mut calls);
        for piece in self.stream.pieces() {
            let call = IndirectBuffer::new(
                address.wrapping_add(4 * piece.start as u64),
                piece.len() as u32,
            )?;
            out.push(self.profile.encoder.target, &call)?;
        }
        let upload =
            Upload { start, dwords: stream.len(), held: self.retained.keep(&memory)?, calls };
        if let Some(old) = self.upload.replace(upload) {
            self.retained.release(old.held);
        }
        self.edits.reserve(self.launches.count(), self.slot_bytes);
        Ok(())
    }
}
