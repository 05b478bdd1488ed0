//! The tables of one address space.

use core::iter;

use kfd_abi::{GpuAddr, Target};

use super::entry::{self, MAX_FRAGMENT};
use super::{Attributes, ENTRIES, Entry, Error, Format, Level, TableMemory, check_range};
use crate::PAGE_BYTES;

/// The tables of one address space. After a change, the driver flushes the hubs' TLBs.
#[derive(Debug)]
pub struct PageTables<M> {
    format: Format,
    memory: M,
    root: u64,
    base_register: u64,
}

/// The place of one entry.
#[derive(Clone, Copy)]
struct Slot {
    table: u64,
    level: Level,
    address: u64,
}

impl Slot {
    fn index(self) -> usize {
        (self.address / self.level.entry_bytes()) as usize % ENTRIES
    }

    /// The first address after those that it covers.
    fn end(self) -> u64 {
        (self.address | (self.level.entry_bytes() - 1)) + 1
    }
}

impl<M: TableMemory> PageTables<M> {
    /// An empty address space, whose root is taken from `memory`.
    ///
    /// # Errors
    ///
    /// If the target is not supported, or `memory` has no page.
    pub fn new(target: Target, memory: M) -> Result<Self, Error> {
        let mut this = Self { format: Format::new(target)?, memory, root: 0, base_register: 0 };
        this.root = this.empty_table(Level::Pdb2)?;
        this.base_register = entry::table(this.root, this.memory.is_system())?;
        Ok(this)
    }

    /// How the entries are spelt, and what a hub must be told of that.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The value for a hub's `VM_CONTEXT*_PAGE_TABLE_BASE_ADDR`, whose `START_ADDR` is 0.
    pub fn base_register(&self) -> u64 {
        self.base_register
    }

    /// The memory that holds the tables.
    pub fn memory(&self) -> &M {
        &self.memory
    }

    /// Ends the address space, so that its tables can be freed.
    pub fn into_memory(self) -> M {
        self.memory
    }

    /// Maps `bytes` of contiguous memory at `physical`, with the largest pages and fragments that
    /// the alignment of both addresses allows.
    ///
    /// # Errors
    ///
    /// If the range is not whole pages, is too high or is in use, or if tables run out. Every
    /// address then translates as before.
    pub fn map(
        &mut self,
        address: GpuAddr,
        physical: u64,
        bytes: u64,
        attributes: Attributes,
    ) -> Result<(), Error> {
        check_range("the address", address.get(), bytes, PAGE_BYTES)?;
        check_range("the physical address", physical, bytes, PAGE_BYTES)?;
        self.format.flags(attributes)?;
        let (start, end) = (address.get(), address.get() + bytes);
        if let Some((slot, _)) = self.pages(start, end).next() {
            return Err(Error::Mapped(GpuAddr::new(slot.address)));
        }

        // The first pass makes the tables, so that the second cannot fail half way.
        for writes in [false, true] {
            let mut next = start;
            while next < end {
                let alignment = (next | (physical + (next - start))).trailing_zeros();
                let run_bits = alignment.min((end - next).ilog2());
                let fragment = (run_bits - PAGE_BYTES.ilog2()).min(MAX_FRAGMENT);
                let (run_bytes, run_end) =
                    (PAGE_BYTES << fragment, next + (PAGE_BYTES << fragment));
                while next < run_end {
                    let slot = self.make_slot(next, run_bytes.min(Level::Pdb1.entry_bytes()))?;
                    if writes {
                        let address = physical + (next - start);
                        self.set(slot, Entry::Page { address, attributes, fragment })?;
                    }
                    next = slot.end();
                }
            }
        }
        Ok(())
    }

    /// Unmaps all that lies in a range. Tables that become empty stay, for later mappings.
    ///
    /// # Errors
    ///
    /// If the range is not whole pages, is too high, or cuts through a large page or a fragment,
    /// which the GPU would go on translating whole. A range that was given to [`map`](Self::map)
    /// never does. Nothing is unmapped then.
    pub fn unmap(&mut self, address: GpuAddr, bytes: u64) -> Result<(), Error> {
        check_range("the address", address.get(), bytes, PAGE_BYTES)?;
        let (mut next, end) = (address.get(), address.get() + bytes);
        for (slot, fragment) in self.pages(next, end) {
            let bytes = slot.level.entry_bytes().max(PAGE_BYTES << fragment);
            let start = slot.address - slot.address % bytes;
            if start < address.get() || start + bytes > end {
                return Err(Error::Cuts { start: GpuAddr::new(start), bytes });
            }
        }
        while let Some((slot, _)) = { self.pages(next, end).next() } {
            self.set(slot, Entry::Invalid)?;
            next = slot.end();
        }
        Ok(())
    }

    /// The physical address that `address` is mapped to, and how.
    pub fn translate(&self, address: GpuAddr) -> Option<(u64, Attributes)> {
        check_range("the address", address.get(), 1, 1).ok()?;
        match self.find(address.get()) {
            (slot, Entry::Page { address: page, attributes, .. }) => {
                Some((page + address.get() % slot.level.entry_bytes(), attributes))
            }
            _ => None,
        }
    }

    /// Where the walk for an address ends: at a page, or at an invalid entry.
    fn find(&self, address: u64) -> (Slot, Entry) {
        let mut slot = Slot { table: self.root, level: Level::Pdb2, address };
        loop {
            let entry = self.format.decode(slot.level, self.memory.read(slot.table, slot.index()));
            match (entry, slot.level.below()) {
                (Entry::Table { address: table, .. }, Some(level)) => {
                    slot = Slot { table, level, address }
                }
                _ => return (slot, entry),
            }
        }
    }

    /// Each page that overlaps a range, with its fragment.
    fn pages(&self, mut next: u64, end: u64) -> impl Iterator<Item = (Slot, u32)> {
        iter::from_fn(move || {
            while next < end {
                let (slot, entry) = self.find(next);
                next = slot.end();
                if let Entry::Page { fragment, .. } = entry {
                    return Some((slot, fragment));
                }
            }
            None
        })
    }

    /// The entry for an unmapped address that covers at most `bytes`.
    fn make_slot(&mut self, address: u64, bytes: u64) -> Result<Slot, Error> {
        let mut slot = self.find(address).0;
        while let Some(level) = slot.level.below().filter(|_| slot.level.entry_bytes() > bytes) {
            let table = self.empty_table(level)?;
            self.set(slot, Entry::Table { address: table, system: self.memory.is_system() })?;
            slot = Slot { table, level, address };
        }
        Ok(slot)
    }

    fn empty_table(&mut self, level: Level) -> Result<u64, Error> {
        let table = self.memory.allocate().ok_or(Error::OutOfTables)?;
        check_range("the table's address", table, PAGE_BYTES, PAGE_BYTES)?;
        (0..ENTRIES).for_each(|index| self.memory.write(table, index, self.format.invalid(level)));
        Ok(table)
    }

    fn set(&mut self, slot: Slot, entry: Entry) -> Result<(), Error> {
        self.memory.write(slot.table, slot.index(), self.format.encode(slot.level, entry)?);
        Ok(())
    }
}
