//! One submission to an AQL port.

use alloc::sync::Arc;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;

use super::stamps::write_stamp;
use super::{Channel, End, Unusual};
use crate::engine::aql::{Aql, Caches, Packet, Work, Writer};
use crate::engine::aql_frame::AqlFrame;
use crate::engine::command::MAX_STAMP_DWORDS;
use crate::engine::launch::ScratchNeed;
use crate::engine::{Encoder, Scope};
use crate::error::Result;
use crate::memory::allocation::Allocation;
use crate::submit::uses::Uses;

/// A number of commands, and for each its work and whether it waits for those before it.
pub(crate) type Commands<'a, 'w> = (usize, &'a dyn Fn(usize) -> (Work<'w>, bool));

impl Channel {
    /// Whether the port is AQL, and a launch needs nothing but its frame.
    #[inline(always)]
    pub(crate) fn is_usual_aql(&self, end: End) -> bool {
        self.unusual == end.usual() | Unusual::ENGINE && self.port.ring.has_room(AqlFrame::DWORDS)
    }

    /// Submits a launch that [is usual](Self::is_usual_aql), has workgroups, and whose uses are
    /// checked.
    #[inline(always)]
    pub(crate) fn dispatch(&mut self, uses: &impl Uses, launch: (&Packet, GpuAddr), end: End) {
        let is_stale = self.aql_caches.stale | (self.scope == Scope::System);
        let fence = (end == End::Fence).then_some(self.last as u32 + 1);
        let port = &mut self.port;
        // SAFETY: the space is two free slots, as an AQL ring only ever advances by whole ones.
        let written = unsafe {
            let slots = &mut *port.ring.space(AqlFrame::DWORDS).as_mut_ptr().cast();
            port.aql_frame.write(slots, launch, is_stale, fence)
        };
        port.ring.advance(written);
        self.aql_caches = Caches::after_kernel(end == End::Open);
        self.count_usual(uses, end);
        self.port.ring.publish_aql();
    }

    /// Submits commands that may stall on `signals`, and returns the submission's value. The port
    /// is AQL.
    #[inline(never)]
    pub(crate) fn submit_aql(
        &mut self,
        uses: &mut dyn Uses,
        (count, command): Commands<'_, '_>,
        signals: &[Arc<Allocation>],
        end: End,
    ) -> Result<u64> {
        self.ready()?;
        let dwords = (0..count).map(|index| command(index).0.dwords()).sum();
        let were_checked = uses.are_checked(&self.user);
        self.send_waits((!were_checked).then_some(&mut *uses), dwords)?;
        let start = self.open_span(count == 0)?;
        self.depend_on_signals(signals)?;
        let stop = start.and_then(|_| self.close_span());

        // A fence's packet holds all later ones back, so only a run can overlap.
        let overlaps = self.unusual.contains(Unusual::OVERLAP | Unusual::RUN);
        let (most, value, port) = (dwords + self.overhead(), self.last + 1, &mut self.port);
        let Encoder::Aql(aql) = &port.encoder else { unreachable!("the port is AQL") };
        self.aql_caches.stale |= self.scope == Scope::System;
        // SAFETY: the space is free, and an AQL ring only ever advances by whole slots.
        let mut writer = unsafe { aql.writer(port.ring.space(most), &mut self.aql_caches) };
        let stamp = |writer: &mut Writer<'_>, word| {
            let mut packets = [0; MAX_STAMP_DWORDS];
            let mut out = Cursor::new(&mut packets);
            write_stamp(&port.encoder, &mut out, word)?;
            writer.work(Work::Pm4(out.written()), true)
        };
        start.map_or(Ok(()), |word| stamp(&mut writer, word))?;
        for index in 0..count {
            let (work, ordered) = command(index);
            writer.work(work, if index == 0 { !overlaps } else { ordered })?;
        }
        stop.map_or(Ok(()), |word| stamp(&mut writer, word))?;
        if end == End::Fence {
            let counter = &self.user.timeline.counter;
            let fence = (counter.address(value), value as u32);
            writer.close(self.user.flushes.registers(), fence, &counter.event)?;
        }
        let written = writer.finish()?;
        port.ring.advance(written);
        self.note_end(end);
        self.count(uses, were_checked, end);
        self.port.ring.publish();
        Ok(value)
    }

    /// Makes the scratch of the port, which is AQL, serve `need`.
    pub(crate) fn provide_scratch(&mut self, need: ScratchNeed) -> Result<()> {
        let (user, memory) = (&self.user, &mut self.port.memory);
        let (gpu, cooperative) = (&user.gpu, self.settings.request.cooperative);
        self.aql_scratch.provide(user, need, cooperative, &mut |share| {
            gpu.waiter().faults.with_queue(&user.timeline, &mut |connection, queues| {
                let change = &mut || Aql::set_scratch(gpu.node().target(), memory, share);
                queues[0].while_paused(connection, change)
            })
        })
    }
}
