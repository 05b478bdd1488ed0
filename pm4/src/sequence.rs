//! The runs of packets that order work on a compute queue.
//!
//! Dispatches overlap, and later packets do not wait for them. The types here are checked and
//! encoded once, so that writing one is a copy with a value patched in.

use kfd_abi::__private::{Source, Span, ToLayout};
use kfd_abi::packet::{Compare, Cursor, Encode, EncodeError, Full};
use kfd_abi::{GpuAddr, Target};
use zerocopy::transmute;

use crate::header::{MAX_DWORDS, header};
use crate::layout::release_mem::{self, DataSel, IntSel};
use crate::layout::{acquire_mem, dma_data, nop, wait_reg_mem};
use crate::packets::{
    AcquireMem, Caches, DmaData, ReleaseEvent, ReleaseMem, WaitRegMem, WriteData, split,
};

const ACQUIRE_DWORDS: usize = size_of::<acquire_mem::Layout>() / 4;
const RELEASE_DWORDS: usize = size_of::<release_mem::Layout>() / 4;
const WAIT_DWORDS: usize = size_of::<wait_reg_mem::Layout>() / 4;
const DMA_DWORDS: usize = size_of::<dma_data::Layout>() / 4;

/// What may have changed behind the GPU's caches. Each includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stale {
    /// Arguments in uncached memory, and the results of this GPU's earlier kernels.
    Arguments,
    /// Cached memory, written by the host, a copy engine or another GPU.
    Memory,
    /// Code.
    Code,
}

/// Drops stale data from the caches. Every dispatch needs one since the last barrier, within its
/// own submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Acquire([u32; ACQUIRE_DWORDS]);

impl Acquire {
    /// The length. GFX9's shorter packet is padded to it, so that writing takes no branch.
    pub const DWORDS: usize = ACQUIRE_DWORDS;

    /// Covers all that is `stale`.
    pub fn new(target: Target, stale: Stale) -> Result<Self, EncodeError> {
        let mut caches = Caches::SCALAR | Caches::VECTOR;
        caches.set(Caches::L2_INVALIDATE | Caches::L2_WRITE_BACK, stale >= Stale::Memory);
        caches.set(Caches::INSTRUCTION, stale >= Stale::Code);
        let mut dwords = [0; ACQUIRE_DWORDS];
        let mut out = Cursor::new(&mut dwords);
        out.push(target, &AcquireMem::new(target, caches)?)?;
        let rest = out.remaining();
        pad(&mut out, rest)?;
        Ok(Self(dwords))
    }

    /// The length.
    #[inline]
    pub const fn dwords(&self) -> usize {
        ACQUIRE_DWORDS
    }

    /// Appends it.
    #[inline]
    pub fn write(&self, out: &mut Cursor<'_>) -> Result<(), Full> {
        *out.reserve_array()? = self.0;
        Ok(())
    }
}

/// Writes a value once earlier kernels have ended and their results are in memory. Later packets
/// do not wait for it. `T` is `u64` or `u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence<T = u64> {
    layout: release_mem::Layout,
    value: core::marker::PhantomData<T>,
}

impl Fence {
    /// The length, for either size of value.
    pub const DWORDS: usize = RELEASE_DWORDS;

    /// A fence that writes 64 bits at `address`, which should be uncached.
    pub fn new(target: Target, address: GpuAddr) -> Result<Self, EncodeError> {
        Self::with_size(
            target,
            ReleaseEvent::write_back(target)?,
            DataSel::SEND_64_BIT_DATA,
            address,
        )
    }
}

impl Fence<u32> {
    /// A fence that writes 32 bits at `address`, which should be uncached.
    pub fn new32(target: Target, address: GpuAddr) -> Result<Self, EncodeError> {
        Self::after(target, ReleaseEvent::write_back(target)?, address)
    }

    /// The same, with the cache actions of `event` in place of the usual ones.
    pub fn after(
        target: Target,
        event: ReleaseEvent,
        address: GpuAddr,
    ) -> Result<Self, EncodeError> {
        Self::with_size(target, event, DataSel::SEND_32_BIT_LOW, address)
    }
}

impl<T: Into<u64>> Fence<T> {
    fn with_size(
        target: Target,
        event: ReleaseEvent,
        size: DataSel,
        address: GpuAddr,
    ) -> Result<Self, EncodeError> {
        let layout = ReleaseMem::new(event, size, address, 0).layout(target)?;
        Ok(Self { layout, value: core::marker::PhantomData })
    }

    /// Appends it, to write `value`.
    #[inline]
    pub fn write(&self, out: &mut Cursor<'_>, value: T) -> Result<(), Full> {
        let (data_lo, data_hi) = split(value.into());
        let layout = release_mem::Layout { data_lo, data_hi, ..self.layout };
        *out.reserve_array::<RELEASE_DWORDS>()? = transmute!(layout);
        Ok(())
    }
}

/// Wakes the host's waiters on a KFD signal event, once earlier kernels and fences are done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WakeUp([u32; RELEASE_DWORDS]);

impl WakeUp {
    /// The length.
    pub const DWORDS: usize = RELEASE_DWORDS;

    /// Writes `slot`, the event's 8 bytes in the event page, and then interrupts: the driver
    /// ignores an interrupt whose slot is untouched.
    pub fn new(target: Target, slot: GpuAddr, event_id: u32) -> Result<Self, EncodeError> {
        Self::after(target, ReleaseEvent::write_back(target)?, slot, event_id)
    }

    /// The same, with the cache actions of `event`. Behind a fence it needs none.
    pub fn after(
        target: Target,
        event: ReleaseEvent,
        slot: GpuAddr,
        event_id: u32,
    ) -> Result<Self, EncodeError> {
        let mut packet = ReleaseMem::new(event, DataSel::SEND_64_BIT_DATA, slot, 0);
        packet.control.set_int_sel(IntSel::SEND_INTERRUPT_AFTER_WRITE_CONFIRM);
        packet.context = kfd_abi::__private::check_event_id(event_id)?;
        packet.data = event_id.into();
        Ok(Self(transmute!(packet.layout(target)?)))
    }

    /// Appends it.
    #[inline]
    pub fn write(&self, out: &mut Cursor<'_>) -> Result<(), Full> {
        *out.reserve_array()? = self.0;
        Ok(())
    }
}

/// Holds later packets back until earlier kernels have ended and their results are in memory. The
/// next dispatch needs an [`Acquire`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    fence: Fence<u32>,
    wait: wait_reg_mem::Layout,
}

impl Barrier {
    /// The length.
    pub const DWORDS: usize = RELEASE_DWORDS + WAIT_DWORDS;

    /// A barrier that works through `word`: an uncached dword that nothing else writes meanwhile.
    pub fn new(target: Target, word: GpuAddr) -> Result<Self, EncodeError> {
        Self::after(target, ReleaseEvent::write_back(target)?, word)
    }

    /// The same, with the cache actions of `event`. Kernels that share an L2 need none.
    pub fn after(target: Target, event: ReleaseEvent, word: GpuAddr) -> Result<Self, EncodeError> {
        let wait = WaitRegMem::new(target, word, Compare::EQUAL, 0)?.narrow_layout()?;
        Ok(Self { fence: Fence::after(target, event, word)?, wait })
    }

    /// Appends it. It writes `value` and waits to read that back, so the word must hold something
    /// else until then. A count that wraps will do.
    #[inline]
    pub fn write(&self, out: &mut Cursor<'_>, value: u32) -> Result<(), Full> {
        out.ensure(Self::DWORDS)?;
        self.fence.write(out, value)?;
        *out.reserve_array::<WAIT_DWORDS>()? =
            transmute!(wait_reg_mem::Layout { reference: value, ..self.wait });
        Ok(())
    }
}

/// Writes the GPU's 64-bit clock once earlier kernels have ended. Later packets do not wait for it.
/// It leaves the caches alone, so that a measured time includes no flush.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp([u32; Self::DWORDS]);

impl Timestamp {
    /// The length.
    pub const DWORDS: usize = 2 * RELEASE_DWORDS;

    /// A timestamp at `address`, a multiple of 8.
    pub fn new(target: Target, address: GpuAddr) -> Result<Self, EncodeError> {
        // Without a release of its own before it, the clock is read while writes are still pending.
        let event = ReleaseEvent::new(target, Caches::empty())?;
        let plain = |data_sel, address| ReleaseMem::new(event, data_sel, address, 0).layout(target);
        let drain = plain(DataSel::NONE, GpuAddr::NULL)?;
        let clock = plain(DataSel::SEND_GPU_CLOCK_COUNTER, address)?;
        Ok(Self(transmute!([drain, clock])))
    }

    /// Appends it.
    pub fn write(&self, out: &mut Cursor<'_>) -> Result<(), Full> {
        out.extend(&self.0)
    }
}

/// A copy or a fill of any length, done by the command processor. Later packets see its result,
/// and later kernels do after an [`Acquire`]. It needs a [`Barrier`] after kernels that use the
/// same memory, and an [`Acquire`] of [`Stale::Memory`] after writes by others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    target: Target,
    span: Span,
    chunk_bytes: u32,
    /// Where the transfer goes past the L2, this drops what the L2 still holds of the old data.
    invalidate: Option<Acquire>,
}

impl Transfer {
    /// The room in which [`take_front`](Self::take_front) always makes progress.
    pub const MIN_DWORDS: usize = DMA_DWORDS + ACQUIRE_DWORDS;

    /// Copies between ranges that do not overlap, at any alignment.
    pub fn copy(
        target: Target,
        dst: GpuAddr,
        src: GpuAddr,
        bytes: u64,
    ) -> Result<Self, EncodeError> {
        Self::new(target, Span::copy(dst, src, bytes)?)
    }

    /// Fills whole, aligned dwords.
    pub fn fill(
        target: Target,
        dst: GpuAddr,
        pattern: u32,
        bytes: u64,
    ) -> Result<Self, EncodeError> {
        Self::new(target, Span::fill(dst, pattern, bytes)?)
    }

    fn new(target: Target, span: Span) -> Result<Self, EncodeError> {
        let pm4 = target.properties()?.pm4;
        let invalidate =
            (!pm4.dma_through_l2).then(|| Acquire::new(target, Stale::Memory)).transpose()?;
        Ok(Self { target, span, chunk_bytes: pm4.dma_chunk_bytes, invalidate })
    }

    /// Whether there is nothing left to do.
    pub const fn is_empty(&self) -> bool {
        self.span.bytes() == 0
    }

    fn closing_dwords(&self) -> usize {
        self.invalidate.as_ref().map_or(0, Acquire::dwords)
    }

    /// The length of its packets.
    pub fn dwords(&self) -> usize {
        match self.span.chunks(self.chunk_bytes) {
            0 => 0,
            chunks => chunks.saturating_mul(DMA_DWORDS).saturating_add(self.closing_dwords()),
        }
    }

    /// Cuts off as much of the start as fits in `dwords`, for a transfer too long for its ring.
    /// `None` if nothing is left, or nothing fits.
    pub fn take_front(&mut self, dwords: usize) -> Option<Self> {
        let chunks = dwords.checked_sub(self.closing_dwords())? / DMA_DWORDS;
        let span = self.span.take_chunks(chunks, self.chunk_bytes)?;
        Some(Self { span, ..*self })
    }

    /// Appends it.
    pub fn write(&self, out: &mut Cursor<'_>) -> Result<(), EncodeError> {
        out.ensure(self.dwords())?;
        let mut rest = self.span;
        while let Some(chunk) = rest.take_chunks(1, self.chunk_bytes) {
            let bytes = chunk.bytes() as u32;
            match chunk.src() {
                Source::Memory(src) => DmaData::copy(chunk.dst(), src, bytes)?,
                Source::Pattern(pattern) => DmaData::fill(chunk.dst(), pattern, bytes)?,
            }
            .encode(self.target, out)?;
        }
        match self.invalidate {
            Some(invalidate) if !self.is_empty() => Ok(invalidate.write(out)?),
            _ => Ok(()),
        }
    }
}

/// Appends a [`WriteData::new`] packet, which is the same on every GPU, at less cost than
/// [`Cursor::push`] when there is little `data`.
#[inline(always)]
pub fn write(out: &mut Cursor<'_>, address: GpuAddr, data: &[u32]) -> Result<(), EncodeError> {
    let layout = WriteData::new(address, data).layout(Target::GFX900)?;
    let (fixed, payload) =
        out.reserve(WriteData::FIXED_DWORDS + data.len())?.split_at_mut(WriteData::FIXED_DWORDS);
    let dwords: [u32; WriteData::FIXED_DWORDS] = transmute!(layout);
    fixed.copy_from_slice(&dwords);
    match (payload, data) {
        ([to], [from]) => *to = *from,
        (payload, _) => payload.copy_from_slice(data),
    }
    Ok(())
}

/// Appends exactly `dwords` that do nothing, such as the rest of a ring before it wraps.
pub fn pad(out: &mut Cursor<'_>, dwords: usize) -> Result<(), EncodeError> {
    for packet in out.reserve(dwords)?.chunks_mut(MAX_DWORDS) {
        packet.fill(0);
        packet[0] = header(nop::OPCODE, packet.len())?.into();
    }
    Ok(())
}
