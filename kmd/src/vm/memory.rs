//! Where tables are kept.

use core::fmt;

use crate::{PAGE_BYTES, unlisted};

/// Entries in a table.
pub const ENTRIES: usize = 1 << unlisted::LEVEL_BITS;

/// The memory that holds tables. It owns them: none is given back while the tables are in use.
pub trait TableMemory {
    /// The physical address of an unused page of 4 KiB; `None` if there is none. It need not be
    /// cleared.
    fn allocate(&mut self) -> Option<u64>;

    /// An entry of a table that [`allocate`](Self::allocate) gave.
    fn read(&self, table: u64, index: usize) -> u64;

    /// Replaces one. If the GPU is using the tables, this must be one 64-bit store, and must reach
    /// the GPU after earlier ones.
    fn write(&mut self, table: u64, index: usize, entry: u64);

    /// Whether the pages are snooped system memory, and not VRAM.
    fn is_system(&self) -> bool {
        false
    }
}

/// Tables in a slice, to be copied into VRAM before the GPU uses them.
pub struct TablePool<'a> {
    pages: &'a mut [[u64; ENTRIES]],
    address: u64,
    used: usize,
}

impl<'a> TablePool<'a> {
    /// `address` is the physical address that the first of `pages` will have.
    pub fn new(pages: &'a mut [[u64; ENTRIES]], address: u64) -> Self {
        Self { pages, address, used: 0 }
    }

    /// The pages that hold tables.
    pub fn used(&self) -> &[[u64; ENTRIES]] {
        &self.pages[..self.used]
    }

    fn page(&self, table: u64) -> usize {
        ((table - self.address) / PAGE_BYTES) as usize
    }
}

impl TableMemory for TablePool<'_> {
    fn allocate(&mut self) -> Option<u64> {
        self.pages.get(self.used)?;
        let address = self.address.checked_add(self.used as u64 * PAGE_BYTES)?;
        self.used += 1;
        Some(address)
    }

    fn read(&self, table: u64, index: usize) -> u64 {
        u64::from_le(self.pages[self.page(table)][index])
    }

    fn write(&mut self, table: u64, index: usize, entry: u64) {
        self.pages[self.page(table)][index] = entry.to_le();
    }
}

impl fmt::Debug for TablePool<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TablePool({} of {} pages at {:#x})", self.used, self.pages.len(), self.address)
    }
}
