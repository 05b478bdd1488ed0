//! The packets that open and close every PM4 submission, encoded once for each queue.
//!
//! A submission opens with an acquire. It closes with:
//!
//! 1. a release that writes L2 back and advances the timeline;
//! 2. a release that opens the submission's *gate*, a word of its own, and a wait for that. This
//!    is the barrier before the next submission. The host opens the gate itself if that one may
//!    overlap;
//! 3. a call of packets that interrupt only if a thread sleeps. They read the count of sleepers after
//!    the fence has landed, so a thread that counts itself too late sees the fence.

use core::mem::offset_of;
use core::sync::atomic::Ordering::Release;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use kfd_pm4::IndirectBuffer;
use kfd_pm4::layout::{release_mem, wait_reg_mem};
use kfd_pm4::sequence::{Acquire, Barrier, Fence};

use super::Scope;
use super::pm4::Pm4;
use crate::driver::mapped::Mapped;
use crate::error::Result;

const OPENING_DWORDS: usize = Acquire::DWORDS;
const CLOSING_DWORDS: usize = Fence::DWORDS + Barrier::DWORDS + IndirectBuffer::DWORDS;

// Byte offsets in the closing.
const GATE_RELEASE: usize = 4 * Fence::DWORDS;
const GATE_WAIT: usize = 2 * GATE_RELEASE;
const VALUES: [usize; 3] = [
    offset_of!(release_mem::Layout, data_lo),
    GATE_RELEASE + offset_of!(release_mem::Layout, data_lo),
    GATE_WAIT + offset_of!(wait_reg_mem::Layout, reference),
];
const GATES: [usize; 2] = [
    GATE_RELEASE + offset_of!(release_mem::Layout, address_lo),
    GATE_WAIT + offset_of!(wait_reg_mem::Layout, address_lo),
];

/// More words than a timeline can have submissions in flight, so none is used twice at once.
#[derive(Clone, Copy)]
pub(crate) struct Gates {
    start: Mapped,
    mask: u32,
}

impl Gates {
    pub(crate) const fn bytes_for(ring_bytes: usize) -> usize {
        // An AQL ring beside this one holds the most: one in each slot.
        2 * ring_bytes / kfd_aql::PACKET_BYTES * size_of::<u32>()
    }

    /// # Safety
    ///
    /// `bytes`, a power of two, are zeroed, coherent, and mapped for as long as the gates are used.
    pub(crate) unsafe fn new(start: Mapped, bytes: usize) -> Self {
        Self { start, mask: (bytes / size_of::<u32>()) as u32 - 1 }
    }

    #[inline(always)]
    fn of(self, value: u32) -> Mapped {
        self.start.add((value & self.mask) as usize * size_of::<u32>())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// For each [`Scope`].
    openings: [[u32; OPENING_DWORDS]; 2],
    closing: [u32; CLOSING_DWORDS],
    /// What stands between enqueued launches, in place of the closing. The spare dword makes it
    /// whole vectors.
    barrier: [u32; Barrier::DWORDS + 1],
    gates: Gates,
}

impl Frame {
    pub(crate) const OPENING_DWORDS: usize = OPENING_DWORDS;
    pub(crate) const BARRIER_DWORDS: usize = Barrier::DWORDS;
    pub(crate) const DWORDS: usize = OPENING_DWORDS + CLOSING_DWORDS;

    /// For a ring of another kind, which never writes it.
    pub(crate) const NONE: Self = Self {
        openings: [[0; OPENING_DWORDS]; 2],
        closing: [0; CLOSING_DWORDS],
        barrier: [0; Barrier::DWORDS + 1],
        gates: Gates { start: Mapped::DANGLING, mask: 0 },
    };

    /// One that must still be made [anew](Self::new).
    pub(crate) const fn with_gates(gates: Gates) -> Self {
        Self { gates, ..Self::NONE }
    }

    /// For the submissions whose values go to `word`, and whose barriers use `barrier`.
    pub(crate) fn new(pm4: &Pm4, word: GpuAddr, barrier: GpuAddr, gates: Gates) -> Result<Self> {
        let mut frame = Self::with_gates(gates);
        pm4.barrier(&mut Cursor::new(&mut frame.barrier), barrier, 0)?;
        for scope in [Scope::Device, Scope::System] {
            pm4.acquire(&mut Cursor::new(&mut frame.openings[scope as usize]), scope)?;
        }
        let mut out = Cursor::new(&mut frame.closing);
        pm4.fence(&mut out, word, 0)?;
        pm4.barrier(&mut out, GpuAddr::new(gates.start.addr()), 0)?;
        pm4.wake_sleepers(&mut out)?;
        Ok(frame)
    }

    pub(crate) fn gates(&self) -> Gates {
        self.gates
    }

    /// Returns where the body goes.
    ///
    /// # Safety
    ///
    /// The opening can be written at `out`.
    #[inline(always)]
    pub(crate) unsafe fn open(&self, out: *mut u32, scope: Scope) -> *mut u32 {
        // SAFETY: the caller's promise.
        unsafe {
            out.cast::<[u32; OPENING_DWORDS]>().write(self.openings[scope as usize]);
            out.add(OPENING_DWORDS)
        }
    }

    /// Writes a barrier alone, whose word does not hold `value` yet. Returns where it ends.
    ///
    /// # Safety
    ///
    /// It can be written at `out`, and a dword more.
    #[inline(always)]
    pub(crate) unsafe fn barrier(&self, out: *mut u32, value: u32) -> *mut u32 {
        // SAFETY: the caller's promise, and the offsets are those of fields of a barrier.
        unsafe {
            out.cast::<[u32; Barrier::DWORDS + 1]>().write(self.barrier);
            VALUES[1..].iter().for_each(|&at| out.byte_add(at - GATE_RELEASE).write(value));
            out.add(Barrier::DWORDS)
        }
    }

    /// Ends a submission that takes the timeline to `value`.
    ///
    /// # Safety
    ///
    /// The closing can be written at `out`.
    #[inline(always)]
    pub(crate) unsafe fn close(&self, out: *mut u32, value: u32) {
        let gate = self.gates.of(value).addr();
        // SAFETY: the caller's promise, and the offsets are those of fields of the closing.
        unsafe {
            out.cast::<[u32; CLOSING_DWORDS]>().write(self.closing);
            VALUES.iter().for_each(|&at| out.byte_add(at).write(value));
            GATES.iter().for_each(|&at| out.byte_add(at).cast::<u64>().write_unaligned(gate));
        }
    }

    /// Lets the engine go on before submission `value` has finished. It then reads the count of
    /// sleepers too early, so an unconditional wake-up must follow.
    pub(crate) fn open_gate(&self, value: u32) {
        // SAFETY: the contract of `Gates::new`.
        unsafe { self.gates.of(value).atomic_u32() }.store(value, Release);
    }
}
