//! The ring of packets, its pointers and its doorbell.

use core::sync::atomic::Ordering::{Acquire, Release};

use crate::driver::mapped::{Mapped, device_write_barrier};
use crate::driver::queue::QueueMemory;
use crate::engine::aql::PACKET_DWORDS;

/// The writing end of a ring. Everything here counts dwords, and never wraps.
pub(crate) struct Ring {
    /// Where the next packet goes.
    cursor: Mapped,
    /// Dwords from the cursor that are known to be free.
    room: usize,
    written: u64,
    /// What the pointers count: bytes for SDMA, dwords for PM4, and packets for AQL.
    unit_bytes: u64,
    start: Mapped,
    dwords: usize,
    read_pointer: Mapped,
    write_pointer: Mapped,
    doorbell: Mapped,
}

impl Ring {
    /// # Safety
    ///
    /// `memory` belongs to a new queue whose doorbell is `doorbell`. Both stay mapped while the
    /// ring is used, and nobody else writes to them.
    pub(crate) unsafe fn new(memory: &QueueMemory, doorbell: Mapped, unit_bytes: u64) -> Self {
        // SAFETY: the caller's promise.
        let written = unsafe { memory.write_pointer().atomic_u64() }.load(Acquire) * unit_bytes / 4;
        let (start, dwords) = (memory.ring.start(), memory.ring.bytes() / size_of::<u32>());
        let (read_pointer, write_pointer) = (memory.read_pointer(), memory.write_pointer());
        let cursor = start.add(written as usize % dwords * size_of::<u32>());
        Self {
            cursor,
            room: 0,
            written,
            unit_bytes,
            start,
            dwords,
            read_pointer,
            write_pointer,
            doorbell,
        }
    }

    pub(crate) fn dwords(&self) -> usize {
        self.dwords
    }

    /// Dwords that the engine has yet to read.
    pub(crate) fn unread(&self) -> usize {
        // SAFETY: `new`'s contract. PM4 writes 32 bits that wrap at the ring's size and the others
        // 64 that do not, so the low 32 modulo the size serve for all.
        let read = unsafe { self.read_pointer.atomic_u32() }.load(Acquire);
        let read = u64::from(read) * self.unit_bytes / 4;
        (self.written as usize).wrapping_sub(read as usize) & (self.dwords - 1)
    }

    fn until_end(&self) -> usize {
        self.dwords - (self.written as usize & (self.dwords - 1))
    }

    #[inline]
    pub(crate) fn has_room(&self, dwords: usize) -> bool {
        dwords <= self.room
    }

    /// Reads the engine's progress, and tries to make room for `dwords`, at most half the ring, in
    /// one piece. SDMA cannot read a packet across the end, so `pad` may fill the rest first.
    pub(crate) fn try_make_room(&mut self, dwords: usize, pad: &dyn Fn(&mut [u32])) -> bool {
        debug_assert!(dwords <= self.dwords / 2);
        // One dword stays free, or a full ring would look empty.
        let free = self.dwords - 1 - self.unread();
        let until_end = self.until_end();
        if dwords > until_end && until_end + dwords <= free {
            self.room = until_end;
            pad(self.space(until_end));
            self.advance(until_end);
            (self.cursor, self.room) = (self.start, free - until_end);
        } else {
            self.cursor = self.start.add((self.dwords - until_end) * size_of::<u32>());
            self.room = free.min(until_end);
        }
        self.has_room(dwords)
    }

    /// The next `dwords`, which [`Self::has_room`] has vouched for.
    #[inline]
    pub(crate) fn space(&mut self, dwords: usize) -> &mut [u32] {
        assert!(self.has_room(dwords));
        // SAFETY: the range is inside the ring and beyond the write pointer, so the engine does
        // not act on it, and never writes it.
        unsafe { core::slice::from_raw_parts_mut(self.cursor.as_ptr(), dwords) }
    }

    /// Keeps `dwords` of the space.
    #[inline]
    pub(crate) fn advance(&mut self, dwords: usize) {
        self.room -= dwords;
        self.cursor = self.cursor.add(dwords * size_of::<u32>());
        self.written += dwords as u64;
    }

    /// Hands everything written to the engine.
    pub(crate) fn publish(&mut self) {
        let pointer = self.written * 4 / self.unit_bytes;
        // An AQL doorbell takes the index of the last packet.
        self.announce(pointer, pointer - u64::from(self.unit_bytes > 4));
    }

    /// The same, for a ring that is known to be PM4.
    #[inline(always)]
    pub(crate) fn publish_pm4(&mut self) {
        self.announce(self.written, self.written);
    }

    /// The same, for one that is known to be AQL.
    #[inline(always)]
    pub(crate) fn publish_aql(&mut self) {
        let packets = self.written / PACKET_DWORDS as u64;
        self.announce(packets, packets - 1);
    }

    #[inline(always)]
    fn announce(&mut self, pointer: u64, doorbell: u64) {
        // The scheduler may read the write pointer at any time, and the engine does on the doorbell.
        device_write_barrier();
        // SAFETY: `new`'s contract.
        unsafe { self.write_pointer.atomic_u64() }.store(pointer, Release);
        device_write_barrier();
        // SAFETY: `new`'s contract. All 64 bits go in one store, or the count sticks at 2^32.
        unsafe { self.doorbell.atomic_u64() }.store(doorbell, Release);
    }
}

#[cfg(test)]
mod tests {
    use core::ptr::NonNull;

    use super::*;

    /// A PM4 engine compares pointers that wrap at the ring's size, so a full ring looks empty.
    #[test]
    fn the_write_pointer_never_catches_up_with_the_read_pointer() {
        let (mut space, mut read) = ([0u32; 16], 0u32);
        let start = Mapped::new(NonNull::from(&mut space).cast());
        let read_pointer = Mapped::new(NonNull::from(&mut read).cast());
        let (write_pointer, doorbell) = (Mapped::DANGLING, Mapped::DANGLING);
        let (room, written, unit_bytes, dwords) = (0, 0, 4, 16);
        let mut ring = Ring {
            cursor: start,
            room,
            written,
            unit_bytes,
            start,
            dwords,
            read_pointer,
            write_pointer,
            doorbell,
        };
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            let consumed = ring.written;
            // SAFETY: `read` outlives the ring, and is reached only through this pointer.
            unsafe { read_pointer.atomic_u32() }.store(consumed as u32 % 16, Release);
            for size in [random.usize(1..=8), 1] {
                while ring.try_make_room(size, &|_| ()) {
                    ring.advance(size);
                    assert!(ring.written - consumed < 16);
                }
            }
            assert_eq!((ring.written - consumed, ring.unread()), (15, 15));
        }
    }
}
