//! The runs of packets that make up a submission to a copy engine.
//!
//! An engine runs its packets in order. A submission is: any [`wait`]s, [`acquire`], transfers,
//! [`release`], a [`Fence`] or an atomic, a [`WakeUp`], and [`padding_dwords`] of padding. No packet
//! may lie across the end of the ring.

use kfd_abi::__private::{Source, Span, ToLayout, check_event_id};
use kfd_abi::packet::{Compare, Cursor, Encode, EncodeError, Full, GcrControl};
use kfd_abi::properties::SdmaVersion;
use kfd_abi::{GpuAddr, Target};
use zerocopy::transmute;

use crate::layout::{constant_fill, copy_linear, fence, gcr_req, trap};
use crate::packets::{self, ConstantFill, CopyLinear, GcrRequest, PollRegMem, Trap, dwords_of};

const FENCE_DWORDS: usize = dwords_of::<fence::Layout>();

/// The longest copy or fill that every engine takes, as a multiple of 32 bytes.
const CHUNK_BYTES: u32 = copy_linear::COUNT_BEFORE_V6.max() & !31;

/// The length of an [`acquire`] or a [`release`]. It is 0 before SDMA 5, whose engines do not go
/// through the L2.
pub fn cache_dwords(target: Target) -> usize {
    let cached = target.properties().is_ok_and(|gpu| gpu.sdma.version >= SdmaVersion::V5);
    if cached { dwords_of::<gcr_req::Layout>() } else { 0 }
}

// The actions are those of ROCr's `BlitSdma::BuildGCRCommand`.
const WRITE_BACK: GcrControl = GcrControl::new().with_gl2_wb(true).with_glk_wb(true);
const INVALIDATE: GcrControl =
    WRITE_BACK.with_gl2_inv(true).with_gl1_inv(true).with_glv_inv(true).with_glk_inv(true);

/// Holds later packets back until the dword at `address` compares with `reference`. Where a poll
/// can end too soon, it is made twice, which makes that rarer still.
pub fn wait(
    target: Target,
    out: &mut Cursor<'_>,
    address: GpuAddr,
    compare: Compare,
    reference: u32,
) -> Result<(), EncodeError> {
    let poll = PollRegMem::new(address, compare, reference);
    let polls = 1 + usize::from(target.properties()?.sdma.poll_may_end_early);
    out.ensure(polls * poll.dwords())?;
    (0..polls).try_for_each(|_| out.push(target, &poll))
}

/// Drops stale data from the caches: after any polls, and before transfers.
pub fn acquire(target: Target, out: &mut Cursor<'_>) -> Result<(), EncodeError> {
    request(target, out, INVALIDATE)
}

/// Writes what transfers left in the caches to memory: before the fence that announces them.
pub fn release(target: Target, out: &mut Cursor<'_>) -> Result<(), EncodeError> {
    request(target, out, WRITE_BACK)
}

fn request(target: Target, out: &mut Cursor<'_>, actions: GcrControl) -> Result<(), EncodeError> {
    target.properties()?;
    if cache_dwords(target) == 0 { Ok(()) } else { GcrRequest::new(actions).encode(target, out) }
}

/// A copy or a fill of any length, between an [`acquire`] and a [`release`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    target: Target,
    span: Span,
}

impl Transfer {
    /// The room in which [`take_front`](Self::take_front) always makes progress.
    pub const MIN_DWORDS: usize = dwords_of::<copy_linear::Layout>();

    /// Copies between ranges that do not overlap, at any alignment.
    pub fn copy(
        target: Target,
        dst: GpuAddr,
        src: GpuAddr,
        bytes: u64,
    ) -> Result<Self, EncodeError> {
        target.properties()?;
        Ok(Self { target, span: Span::copy(dst, src, bytes)? })
    }

    /// Fills whole, aligned dwords.
    pub fn fill(
        target: Target,
        dst: GpuAddr,
        pattern: u32,
        bytes: u64,
    ) -> Result<Self, EncodeError> {
        target.properties()?;
        Ok(Self { target, span: Span::fill(dst, pattern, bytes)? })
    }

    /// Whether there is nothing left to do.
    pub const fn is_empty(&self) -> bool {
        self.span.bytes() == 0
    }

    const fn chunk_dwords(&self) -> usize {
        match self.span.src() {
            Source::Memory(_) => dwords_of::<copy_linear::Layout>(),
            Source::Pattern(_) => dwords_of::<constant_fill::Layout>(),
        }
    }

    /// The length of its packets.
    pub fn dwords(&self) -> usize {
        self.span.chunks(CHUNK_BYTES).saturating_mul(self.chunk_dwords())
    }

    /// Cuts off as much of the start as fits in `dwords`, for a transfer too long for its ring.
    /// `None` if nothing is left, or nothing fits.
    pub fn take_front(&mut self, dwords: usize) -> Option<Self> {
        let span = self.span.take_chunks(dwords / self.chunk_dwords(), CHUNK_BYTES)?;
        Some(Self { span, ..*self })
    }

    /// Appends it.
    pub fn write(&self, out: &mut Cursor<'_>) -> Result<(), EncodeError> {
        out.ensure(self.dwords())?;
        let mut rest = self.span;
        while let Some(chunk) = rest.take_chunks(1, CHUNK_BYTES) {
            let (dst, bytes) = (chunk.dst(), chunk.bytes() as u32);
            match chunk.src() {
                Source::Memory(src) => out.push(self.target, &CopyLinear::new(dst, src, bytes)),
                Source::Pattern(data) => {
                    out.push(self.target, &ConstantFill::of_dwords(dst, data, bytes))
                }
            }?;
        }
        Ok(())
    }
}

/// Writes a value once earlier packets are done. `T` is `u64` or `u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence<T = u64> {
    low: fence::Layout,
    value: core::marker::PhantomData<T>,
}

impl<T> Fence<T> {
    /// The length: one packet for each dword of the value.
    pub const DWORDS: usize = FENCE_DWORDS * dwords_of::<T>();

    fn at(target: Target, address: GpuAddr) -> Result<Self, EncodeError> {
        EncodeError::aligned("a fence's address", address.get(), size_of::<T>() as u32)?;
        let low = packets::Fence::new(target, address, 0)?.layout(target)?;
        Ok(Self { low, value: core::marker::PhantomData })
    }
}

impl Fence<u32> {
    /// A fence that writes 32 bits at `address`, which should be uncached.
    pub fn new32(target: Target, address: GpuAddr) -> Result<Self, EncodeError> {
        Self::at(target, address)
    }

    /// Appends it, to write `value`.
    #[inline]
    pub fn write(&self, out: &mut Cursor<'_>, value: u32) -> Result<(), Full> {
        *out.reserve_array::<FENCE_DWORDS>()? =
            transmute!(fence::Layout { data: value, ..self.low });
        Ok(())
    }
}

impl Fence<u64> {
    /// A fence that writes 64 bits at `address`, which should be uncached.
    ///
    /// The engine writes the low dword first. So when a growing count passes a multiple of 2^32, a
    /// reader may briefly see too small a value, but never too large a one.
    pub fn new(target: Target, address: GpuAddr) -> Result<Self, EncodeError> {
        Self::at(target, address)
    }

    /// Appends it, to write `value`.
    #[inline]
    pub fn write(&self, out: &mut Cursor<'_>, value: u64) -> Result<(), Full> {
        let low = fence::Layout { data: value as u32, ..self.low };
        let high =
            fence::Layout { address_lo: low.address_lo + 4, data: (value >> 32) as u32, ..low };
        *out.reserve_array::<{ 2 * FENCE_DWORDS }>()? = transmute!([low, high]);
        Ok(())
    }
}

/// Wakes the host's waiters on a KFD signal event, once earlier packets are done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WakeUp([u32; Self::DWORDS]);

impl WakeUp {
    /// The length.
    pub const DWORDS: usize = FENCE_DWORDS + dwords_of::<trap::Layout>();

    /// Writes `slot`, the event's place in the event page, and then interrupts: the driver ignores
    /// an interrupt whose slot is untouched.
    pub fn new(target: Target, slot: GpuAddr, event_id: u32) -> Result<Self, EncodeError> {
        let mut dwords = [0; Self::DWORDS];
        let mut out = Cursor::new(&mut dwords);
        out.push(target, &packets::Fence::new(target, slot, check_event_id(event_id)?)?)?;
        out.push(target, &Trap { context: event_id })?;
        Ok(Self(dwords))
    }

    /// Appends it.
    #[inline]
    pub fn write(&self, out: &mut Cursor<'_>) -> Result<(), Full> {
        out.extend(&self.0)
    }
}

/// The padding that must follow a submission of `dwords`. Early GFX9 engines take only multiples
/// of 256 bytes; the others need none.
pub fn padding_dwords(target: Target, dwords: usize) -> usize {
    let unit =
        target.properties().map_or(0, |gpu| gpu.sdma.min_submission_bytes as usize / 4).max(1);
    (unit - dwords % unit) % unit
}

/// Appends exactly `dwords` that do nothing: each is a NOP of its own.
pub fn pad(out: &mut Cursor<'_>, dwords: usize) -> Result<(), Full> {
    const NOP: u32 = crate::layout::nop::OP;
    out.reserve(dwords)?.fill(NOP);
    Ok(())
}
