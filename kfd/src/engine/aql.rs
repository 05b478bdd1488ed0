//! The packets of an AQL queue.
//!
//! Only kernels have AQL packets of their own. Everything else is PM4, which a vendor packet runs
//! from the *area* that each slot of the ring has. Every XCC runs that, so it is predicated on the
//! first. Cache work is left to the packets' fences, which reach all XCCs.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Release;

use kfd_abi::hsa::hsa_kernel_dispatch_packet_t;
use kfd_abi::packet::{Cursor, Encode};
use kfd_abi::{GpuAddr, Target};
pub(crate) use kfd_aql::PACKET_DWORDS;
use kfd_aql::queue::{self, QueueSetup};
use kfd_aql::{Barrier, Header, INVALID_HEADER, Pm4Buffer, Scope};
use kfd_pm4::PredExec;
use zerocopy::IntoBytes;

use super::command::{Command, MAX_FLUSH_DWORDS};
use super::launch::ScratchLayout;
use super::pm4::Pm4;
use crate::driver::event::Event;
use crate::driver::gpu::Gpu;
use crate::driver::mapped::{Mapped, device_write_barrier};
use crate::driver::queue::QueueMemory;
use crate::error::Result;

/// An area is so many times as large as a slot.
pub(crate) const AREA_SCALE: usize = 4;
const AREA_DWORDS: usize = AREA_SCALE * PACKET_DWORDS;
/// What an area holds besides a command: a predicate, a barrier and that barrier's word.
const WRAPPING_DWORDS: usize = PredExec::DWORDS + kfd_pm4::sequence::Barrier::DWORDS + 1;
/// A fence, a poll, a condition and a wake-up.
pub(super) const CLOSING_DWORDS: usize = 32;
pub(super) const CLOSING_HEADER: Header = Header::ordered(Scope::None, Scope::None);

pub(crate) type Packet = hsa_kernel_dispatch_packet_t;

/// A launch as an AQL packet has it.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch(kfd_aql::Dispatch);

impl Dispatch {
    /// `groups` and `block` have been checked.
    #[inline(always)]
    pub(crate) fn new(
        (descriptor, arguments): (GpuAddr, GpuAddr),
        (groups, block): ([u32; 3], [u32; 3]),
        (private_bytes, lds_bytes): (u32, u32),
    ) -> Self {
        let [x, y, z] = block;
        let threads = [groups[0] * x, groups[1] * y, groups[2] * z];
        let block = [x as u16, y as u16, z as u16];
        let mut packet =
            kfd_aql::Dispatch::new(Header::default(), descriptor, arguments, threads, block);
        packet.dimensions = if threads[2] > 1 { 3 } else { 1 + u8::from(threads[1] > 1) };
        (packet.private_bytes, packet.lds_bytes) = (private_bytes, lds_bytes);
        Self(packet)
    }

    /// What a kernel on a PM4 queue finds at its dispatch pointer: it has no barrier and no fence.
    /// The kernel's checks have covered the encoder's.
    #[inline(always)]
    pub(crate) fn packet(&self) -> Packet {
        self.0.unchecked()
    }
}

/// One command of a submission.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    Dispatch(&'a Dispatch),
    Pm4(&'a [u32]),
}

impl Work<'_> {
    /// The most of the ring that it takes.
    pub(crate) fn dwords(&self) -> usize {
        match self {
            Self::Dispatch(_) => PACKET_DWORDS,
            Self::Pm4(packets) => Aql::dwords_for(packets.len()),
        }
    }
}

/// What the packets so far leave behind for the next.
#[derive(Clone, Copy, Default)]
pub(crate) struct Caches {
    /// The next kernel must acquire everyone's writes.
    pub(crate) stale: bool,
    /// Kernels may have left results in L2 alone.
    pub(crate) dirty: bool,
    /// The last packet may be holding the first XCC back, and no other.
    after_pm4: bool,
}

impl Caches {
    /// After a kernel, whose results are `dirty` unless it released them to the system.
    #[inline]
    pub(crate) fn after_kernel(dirty: bool) -> Self {
        Self { dirty, ..Self::default() }
    }
}

#[derive(Clone)]
pub(crate) struct Aql {
    pub(super) pm4: Pm4,
    xccs: u32,
    pub(super) ring: Mapped,
    pub(super) areas: Mapped,
}

impl Aql {
    /// Fills in what firmware reads as soon as the queue exists.
    pub(crate) fn prepare(gpu: &Gpu, memory: &mut QueueMemory) -> Result<()> {
        let (node, packets) = (&gpu.node, memory.ring.bytes() / kfd_aql::PACKET_BYTES);
        let waves = node.properties().max_waves_per_simd * node.properties().simd_per_cu;
        let state =
            QueueSetup::new(memory.ring.address(), packets as u32, node.compute_units(), waves)
                .with_apertures(gpu.apertures.lds, gpu.apertures.scratch)
                .build()?;
        memory.set_queue_struct(0, state.as_bytes());
        for slot in 0..packets {
            let header = memory.ring.start().add(slot * kfd_aql::PACKET_BYTES);
            // SAFETY: the slot is in the ring, which nothing reads yet.
            unsafe { header.write(INVALID_HEADER.as_bytes()) };
        }
        Ok(())
    }

    /// Gives the queue's kernels scratch. `share` is the first XCC's. The queue must be paused.
    pub(crate) fn set_scratch(
        target: Target,
        memory: &mut QueueMemory,
        share: &ScratchLayout,
    ) -> Result<()> {
        let mut state = Default::default();
        queue::set_scratch(target, &mut state, share)?;
        memory
            .set_queue_struct(queue::SCRATCH_BYTES.start, &state.as_bytes()[queue::SCRATCH_BYTES]);
        Ok(())
    }

    /// # Safety
    ///
    /// `areas` is [`AREA_SCALE`] times as large as `ring`, and mapped for as long as that is.
    pub(crate) unsafe fn new(pm4: Pm4, xccs: u32, ring: Mapped, areas: Mapped) -> Self {
        Self { pm4, xccs, ring, areas }
    }

    /// The most of the ring that so much PM4 takes, with the release before it.
    pub(crate) const fn dwords_for(pm4_dwords: usize) -> usize {
        (1 + (pm4_dwords + WRAPPING_DWORDS).div_ceil(AREA_DWORDS)) * PACKET_DWORDS
    }

    pub(crate) const fn closing_dwords(flushes: usize) -> usize {
        Self::dwords_for(CLOSING_DWORDS + flushes * MAX_FLUSH_DWORDS)
    }

    /// # Safety
    ///
    /// `space` is whole, free slots of this queue's ring.
    pub(crate) unsafe fn writer<'a>(
        &'a self,
        space: &'a mut [u32],
        caches: &'a mut Caches,
    ) -> Writer<'a> {
        Writer { aql: self, space, written: 0, caches, held: None }
    }

    pub(super) fn predicate_dwords(&self, once: bool) -> usize {
        if once && self.xccs > 1 { PredExec::DWORDS } else { 0 }
    }

    /// Has `write` write packets that run `once`, or on every XCC. Returns the length of it all.
    pub(super) fn fill_area(
        &self,
        area: &mut [u32],
        once: bool,
        write: &dyn Fn(&mut Cursor<'_>) -> Result<()>,
    ) -> Result<u32> {
        let (predicate, packets) = area.split_at_mut(self.predicate_dwords(once));
        let mut out = Cursor::new(packets);
        write(&mut out)?;
        if !predicate.is_empty() {
            let packet = PredExec::new(1, out.position() as u32)?;
            Cursor::new(predicate).push(self.pm4.target, &packet)?;
        }
        Ok((predicate.len() + out.position()) as u32)
    }

    /// Stores `value` in `word`, and then fires `event` if a thread sleeps on it.
    pub(super) fn write_fence(
        &self,
        out: &mut Cursor<'_>,
        (word, value): (GpuAddr, u32),
        event: &Event,
    ) -> Result<()> {
        self.pm4.land(out, word, value)?;
        self.pm4.wake_if_sleeping(out, event)
    }

    pub(super) fn pad(&self, space: &mut [u32]) {
        for slot in space.chunks_exact_mut(PACKET_DWORDS) {
            let padded = fill_slot(self.pm4.target, slot, &Barrier::all(Header::default()));
            debug_assert!(padded.is_ok());
        }
    }
}

/// Firmware may act on a packet as soon as it has a header, so that is stored last.
fn fill_slot(target: Target, slot: &mut [u32], packet: &impl Encode) -> Result<()> {
    let mut dwords = [0; PACKET_DWORDS];
    Cursor::new(&mut dwords).push(target, packet)?;
    slot[1..PACKET_DWORDS].copy_from_slice(&dwords[1..]);
    device_write_barrier();
    // SAFETY: the dword is aligned, and borrowed exclusively.
    unsafe { AtomicU32::from_ptr(&raw mut slot[0]) }.store(dwords[0], Release);
    Ok(())
}

/// Writes one submission. Its methods fail only if the space is less than [`Work::dwords`] says.
pub(crate) struct Writer<'a> {
    aql: &'a Aql,
    space: &'a mut [u32],
    written: usize,
    caches: &'a mut Caches,
    /// The last launch, whose release depends on what follows.
    held: Option<kfd_aql::Dispatch>,
}

impl Writer<'_> {
    fn push(&mut self, packet: &impl Encode) -> Result<()> {
        fill_slot(self.aql.pm4.target, &mut self.space[self.written..], packet)?;
        self.written += PACKET_DWORDS;
        Ok(())
    }

    fn push_held(&mut self) -> Result<()> {
        match self.held.take() {
            Some(empty) if empty.threads.contains(&0) => self.push(&Barrier::all(empty.header)),
            Some(dispatch) => self.push(&dispatch),
            None => Ok(()),
        }
    }

    /// Has the results of all earlier kernels written back before the next ordered packet.
    fn release(&mut self) -> Result<()> {
        if let Some(last) = self.held.as_mut().filter(|last| last.header.barrier) {
            (last.header.release, self.caches.dirty) = (Scope::System, false);
        }
        self.push_held()?;
        match core::mem::take(&mut self.caches.dirty) {
            true => self.push(&Barrier::all(Header::ordered(Scope::None, Scope::System))),
            false => Ok(()),
        }
    }

    /// Unless it is `ordered`, it may start before earlier work has finished.
    pub(crate) fn work(&mut self, work: Work<'_>, ordered: bool) -> Result<()> {
        match work {
            Work::Dispatch(&Dispatch(mut dispatch)) => {
                self.push_held()?;
                let acquire = if self.caches.stale { Scope::System } else { Scope::Agent };
                let barrier = ordered || self.caches.after_pm4;
                dispatch.header = Header { barrier, acquire, release: Scope::Agent };
                (self.held, *self.caches) = (Some(dispatch), Caches::after_kernel(true));
                Ok(())
            }
            Work::Pm4(packets) => {
                if ordered { self.release() } else { self.push_held() }?;
                (self.caches.stale, self.caches.after_pm4) = (true, true);
                let header =
                    Header { barrier: ordered, acquire: Scope::System, release: Scope::System };
                self.call(header, packets.len(), true, &|pm4, out, word| {
                    out.extend(packets)?;
                    // A release or a DMA may go on after the buffer has ended.
                    pm4.barrier(out, word, 1)
                })
            }
        }
    }

    /// For packets that act on an XCC's own caches. It comes first.
    pub(crate) fn on_every_xcc(&mut self, packets: &[u32]) -> Result<()> {
        let header = Header::ordered(Scope::None, Scope::None);
        self.call(header, packets.len(), false, &|_, out, _| Ok(out.extend(packets)?))
    }

    /// Ends a submission: its results go to memory, `value` to `word`, and then `event` fires if a
    /// thread sleeps on it.
    pub(crate) fn close(
        &mut self,
        flushes: &[GpuAddr],
        (word, value): (GpuAddr, u32),
        event: &Event,
    ) -> Result<()> {
        self.release()?;
        let most = CLOSING_DWORDS + flushes.len() * MAX_FLUSH_DWORDS;
        let aql = self.aql;
        self.call(CLOSING_HEADER, most, true, &|pm4, out, _| {
            flushes.iter().try_for_each(|&register| pm4.command(out, Command::Flush(register)))?;
            aql.write_fence(out, (word, value), event)
        })
    }

    /// Runs the PM4 that `write` writes. It is given a dword that holds zero.
    fn call(
        &mut self,
        header: Header,
        dwords: usize,
        once: bool,
        write: &dyn Fn(&Pm4, &mut Cursor<'_>, GpuAddr) -> Result<()>,
    ) -> Result<()> {
        let Aql { pm4, ring, areas, .. } = self.aql;
        let slots = (dwords + WRAPPING_DWORDS).div_ceil(AREA_DWORDS);
        let own = &self.space[self.written..][..slots * PACKET_DWORDS];
        let start = areas.add((own.as_ptr().addr() - ring.addr() as usize) * AREA_SCALE);
        // SAFETY: these are the areas of free slots. The ring keeps one more slot free, so the
        // engine has gone on from the packets that last used them.
        let area = unsafe { core::slice::from_raw_parts_mut(start.as_ptr(), slots * AREA_DWORDS) };
        let last = area.len() - 1;
        area[last] = 0;
        let zero = GpuAddr::new(start.add(4 * last).addr());
        let length = self.aql.fill_area(&mut area[..last], once, &|out| write(pm4, out, zero))?;
        self.push(&Pm4Buffer::new(header, GpuAddr::new(start.addr()), length)?)?;
        (1..slots).try_for_each(|_| self.push(&Barrier::all(Header::default())))
    }

    /// Returns the dwords written.
    pub(crate) fn finish(mut self) -> Result<usize> {
        self.push_held().map(|()| self.written)
    }
}
