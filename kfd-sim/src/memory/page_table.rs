//! A GPU's address space.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, RwLock};

use kfd_hal::Errno;

use super::{Domain, Pages, user};
use crate::sync::{read, write};

/// How many unmapped ranges are remembered, to tell a use after free from a wild pointer.
const REMEMBERED_UNMAPPINGS: usize = 256;

/// What a buffer or a mapping shows.
#[derive(Clone, Debug)]
pub(crate) enum Memory {
    Pages(Arc<Pages>),
    /// The client's memory from `address` on. `physical` stands in for an offset in the store.
    User {
        address: u64,
        physical: u64,
    },
}

impl Memory {
    pub(crate) fn pages(&self) -> Option<&Arc<Pages>> {
        match self {
            Self::Pages(pages) => Some(pages),
            Self::User { .. } => None,
        }
    }

    pub(crate) fn domain(&self) -> Domain {
        self.pages().map_or(Domain::System, |pages| pages.domain)
    }
}

/// A range of GPU addresses. Its methods take addresses within it.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) memory: Memory,
    /// The buffer object's handle, or `None` for shared virtual memory.
    pub(crate) handle: Option<u64>,
    pub(crate) writable: bool,
    pub(crate) executable: bool,
    /// Whether L2 keeps it without hearing of others' writes.
    pub(crate) cached: bool,
    /// Whether accesses to it have to cross PCIe.
    pub(crate) across_pcie: bool,
}

impl Mapping {
    #[inline]
    pub(crate) fn contains(&self, address: u64) -> bool {
        self.start <= address && address < self.end
    }

    /// A number that is the same for every mapping of the byte, and differs for any other byte.
    #[inline]
    pub(crate) fn physical(&self, address: u64) -> u64 {
        let base = match &self.memory {
            Memory::Pages(pages) => pages.offset,
            Memory::User { physical, .. } => *physical,
        };
        base + (address - self.start)
    }

    /// The GPU whose VRAM this is, if that is across PCIe.
    #[inline]
    pub(crate) fn pcie_peer(&self) -> Option<usize> {
        match self.across_pcie.then(|| self.memory.domain()) {
            Some(Domain::Vram(owner)) => Some(owner),
            _ => None,
        }
    }

    pub(crate) fn is_host_visible(&self) -> bool {
        self.memory.pages().is_none_or(|pages| pages.flushes_when_cpu_mapped.get().is_some())
    }

    #[inline(always)]
    pub(crate) fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Errno> {
        match &self.memory {
            Memory::Pages(pages) => pages.read(address - self.start, bytes),
            Memory::User { address: base, .. } => user::read(base + (address - self.start), bytes)?,
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        match &self.memory {
            Memory::Pages(pages) => {
                pages.note_gpu_write();
                pages.write(address - self.start, bytes);
                Ok(())
            }
            Memory::User { address: base, .. } => user::write(base + (address - self.start), bytes),
        }
    }

    /// Atomically replaces an aligned word, and returns the old value.
    pub(crate) fn update(
        &self,
        address: u64,
        size: usize,
        new: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Errno> {
        match &self.memory {
            Memory::Pages(pages) => {
                pages.note_gpu_write();
                Ok(pages.update(address - self.start, size, new))
            }
            Memory::User { address: base, .. } => {
                user::update(base + (address - self.start), size, new)
            }
        }
    }
}

#[derive(Debug, Default)]
struct Entries {
    by_start: BTreeMap<u64, Arc<Mapping>>,
    unmapped: VecDeque<Range<u64>>,
}

#[derive(Debug, Default)]
pub(crate) struct PageTable(RwLock<Entries>);

impl PageTable {
    pub(crate) fn len(&self) -> usize {
        read(&self.0).by_start.len()
    }

    /// The last mapping that overlaps `range`.
    pub(crate) fn overlap(&self, range: Range<u64>) -> Option<Arc<Mapping>> {
        let entries = read(&self.0);
        let (_, mapping) = entries.by_start.range(..range.end).next_back()?;
        (mapping.end > range.start).then(|| mapping.clone())
    }

    pub(crate) fn find(&self, address: u64) -> Option<Arc<Mapping>> {
        self.overlap(address..address.checked_add(1)?)
    }

    pub(crate) fn insert(&self, mapping: Mapping) {
        write(&self.0).by_start.insert(mapping.start, Arc::new(mapping));
    }

    pub(crate) fn remove(&self, start: u64) {
        let mut entries = write(&self.0);
        if let Some(mapping) = entries.by_start.remove(&start) {
            entries.unmapped.truncate(REMEMBERED_UNMAPPINGS - 1);
            entries.unmapped.push_front(mapping.start..mapping.end);
        }
    }

    /// The range that `address` was in, if it was unmapped lately.
    pub(crate) fn former_range(&self, address: u64) -> Option<Range<u64>> {
        read(&self.0).unmapped.iter().find(|range| range.contains(&address)).cloned()
    }
}
