//! Memory that a batch fills from start to end, and that the GPU reads in place.

use alloc::vec::Vec;

use kfd_abi::packet::Cursor;

use super::retained::Retained;
use crate::driver::mapped::Mapped;
use crate::driver::memory_kind::Memory;
use crate::error::Result;
use crate::memory::region::Region;
use crate::sync::uses::Access;

const FIRST_CHUNK_BYTES: usize = 16 << 10;

/// Chunks that grow and never move. Adding to the last does not disturb a replay that is reading it.
pub(crate) struct Arena {
    next: Mapped,
    /// The address at which the present chunk ends.
    limit: u64,
    /// The start and the bytes used of each chunk but the last, and the start of the last.
    full: Vec<(Mapped, usize)>,
    start: Mapped,
    pub(super) regions: Vec<Region>,
    memory: Memory,
    max_chunk_bytes: usize,
}

impl Arena {
    pub(super) fn new(memory: Memory, max_chunk_bytes: usize) -> Self {
        let (start, full, regions) = (Mapped::DANGLING, Vec::new(), Vec::new());
        Self { next: start, limit: 0, full, start, regions, memory, max_chunk_bytes }
    }

    /// Where the next bytes go, if they fit in this chunk.
    #[inline(always)]
    pub(super) fn end(&self) -> Mapped {
        self.next
    }

    pub(super) fn max_chunk_bytes(&self) -> usize {
        self.max_chunk_bytes
    }

    /// The start and the bytes used of each chunk that has any.
    pub(super) fn chunks(&self) -> impl Iterator<Item = (Mapped, usize)> {
        let last = (self.start, (self.next.addr() - self.start.addr()) as usize);
        self.full.iter().copied().chain([last]).filter(|&(_, bytes)| bytes != 0)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.chunks().map(|(_, bytes)| bytes).sum()
    }

    #[inline(always)]
    pub(super) fn take(&mut self, bytes: usize, retained: &mut Retained) -> Result<Mapped> {
        if self.next.addr() + bytes as u64 > self.limit {
            self.grow(bytes, retained)?;
        }
        let taken = self.next;
        self.next = taken.add(bytes);
        Ok(taken)
    }

    /// Appends the packets that `write` writes, at most `most` dwords, within one chunk.
    #[inline(always)]
    pub(super) fn append(
        &mut self,
        most: usize,
        retained: &mut Retained,
        write: impl FnOnce(&mut Cursor<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.next.addr() + 4 * most as u64 > self.limit {
            self.grow(4 * most, retained)?;
        }
        // SAFETY: the dwords are in a chunk that `retained` keeps, beyond all that a replay reads.
        let mut out =
            Cursor::new(unsafe { core::slice::from_raw_parts_mut(self.next.as_ptr(), most) });
        write(&mut out)?;
        self.next = self.next.add(4 * out.position());
        Ok(())
    }

    #[cold]
    fn grow(&mut self, least: usize, retained: &mut Retained) -> Result<()> {
        let grown = FIRST_CHUNK_BYTES << (3 * self.regions.len()).min(15);
        let bytes = grown.min(self.max_chunk_bytes).max(least);
        let chunk = Region::allocate(&retained.gpu, bytes, 1, self.memory)?.without_contents();
        retained.hold(&chunk, Access::Read);
        if self.start != Mapped::DANGLING {
            self.full.push((self.start, (self.next.addr() - self.start.addr()) as usize));
        }
        let start = chunk.allocation.block().start();
        self.regions.push(chunk);
        (self.start, self.next, self.limit) = (start, start, start.addr() + bytes as u64);
        Ok(())
    }
}
