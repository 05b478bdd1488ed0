//! One entry of a table (`amdgpu/gmc_v*.c`, `amdgpu/amdgpu_vm_pt.c`).

use kfd_abi::{Generation, Target, UnsupportedTarget};

use super::{Error, check_range};
use crate::PAGE_BYTES;
use crate::sys::vm::*;
use crate::unlisted::{ADDRESS_BITS, LEVEL_BITS, TABLE_ALIGNMENT_BITS, TRANSLATE_FURTHER};

/// A level of tables, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// Each entry covers 4 KiB.
    Ptb,
    /// 2 MiB.
    Pdb0,
    /// 1 GiB.
    Pdb1,
    /// 512 GiB. This is the root.
    Pdb2,
}

impl Level {
    /// How many bytes one entry covers.
    pub const fn entry_bytes(self) -> u64 {
        PAGE_BYTES << (LEVEL_BITS * self as u32)
    }

    /// The level that its entries point to.
    pub const fn below(self) -> Option<Self> {
        match self {
            Self::Pdb2 => Some(Self::Pdb1),
            Self::Pdb1 => Some(Self::Pdb0),
            Self::Pdb0 => Some(Self::Ptb),
            Self::Ptb => None,
        }
    }
}

/// How the GPU's caches treat a page (`MTYPE`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryType(u8);

impl MemoryType {
    /// Cached, and coherent only through releases and acquires.
    pub const NC: Self = Self(MTYPE_NC as u8);
    /// Cached for reads and writes, as CDNA's own VRAM is. On GFX10 and 11 this is write-combining.
    /// Not on GFX12.
    pub const RW: Self = Self(MTYPE_RW as u8);
    /// Cached and coherent. Not on GFX12.
    pub const CC: Self = Self(MTYPE_CC as u8);
    /// Uncached.
    pub const UC: Self = Self(MTYPE_UC as u8);

    /// The field's value.
    pub const fn get(self) -> u8 {
        self.0
    }
}

/// Where a page is, and what may be done with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Attributes {
    /// It is system memory, and not VRAM.
    pub system: bool,
    /// Accesses look in the CPU's caches.
    pub snooped: bool,
    /// It may be read.
    pub readable: bool,
    /// It may be written.
    pub writable: bool,
    /// It may hold code or packets.
    pub executable: bool,
    /// How it is cached.
    pub memory_type: MemoryType,
}

impl Attributes {
    /// Cached VRAM for data.
    pub const VRAM: Self = Self {
        system: false,
        snooped: false,
        readable: true,
        writable: true,
        executable: false,
        memory_type: MemoryType::NC,
    };

    /// System memory for data that the CPU and the GPU both use: snooped and uncached.
    pub const SYSTEM: Self =
        Self { system: true, snooped: true, memory_type: MemoryType::UC, ..Self::VRAM };

    /// Sets whether it may be written.
    #[must_use]
    pub const fn with_writable(self, writable: bool) -> Self {
        Self { writable, ..self }
    }

    /// Sets whether it may hold code or packets.
    #[must_use]
    pub const fn with_executable(self, executable: bool) -> Self {
        Self { executable, ..self }
    }

    /// Sets how it is cached.
    #[must_use]
    pub const fn with_memory_type(self, memory_type: MemoryType) -> Self {
        Self { memory_type, ..self }
    }
}

/// What an entry says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    /// Nothing is mapped.
    Invalid,
    /// A table of the level below.
    Table {
        /// Its physical address.
        address: u64,
        /// It lies in snooped system memory, and not in VRAM.
        system: bool,
    },
    /// All that the entry covers is one page.
    Page {
        /// Its physical address.
        address: u64,
        /// Where it is, and what may be done with it.
        attributes: Attributes,
        /// The aligned run of `4 KiB << fragment` around it is contiguous and mapped alike.
        fragment: u32,
    },
}

/// How one target spells entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    target: Target,
    is_gfx12: bool,
    translate_further: bool,
    memory_type_mask: u64,
}

impl Format {
    /// The format that Linux uses for `target`.
    ///
    /// # Errors
    ///
    /// If the target is not supported.
    pub fn new(target: Target) -> Result<Self, UnsupportedTarget> {
        let generation = target.properties()?.generation;
        Ok(Self {
            target,
            is_gfx12: generation == Generation::Gfx12,
            translate_further: TRANSLATE_FURTHER.contains(&crate::processor(target)),
            memory_type_mask: match generation {
                Generation::Gfx9 => AMDGPU_PTE_MTYPE_VG10_MASK,
                Generation::Gfx12 => AMDGPU_PTE_MTYPE_GFX12_MASK,
                _ => AMDGPU_PTE_MTYPE_NV10_MASK,
            },
        })
    }

    /// The `PAGE_TABLE_DEPTH` that a hub's `VM_CONTEXT*_CNTL` needs for these tables.
    pub fn page_table_depth(&self) -> u32 {
        Level::Pdb2 as u32 - u32::from(self.translate_further)
    }

    /// The `PAGE_TABLE_BLOCK_SIZE` that it needs.
    pub fn page_table_block_size(&self) -> u32 {
        if self.translate_further { LEVEL_BITS } else { 0 }
    }

    /// The bits of an entry in a table of `level`. Those of an invalid one are not all zero.
    ///
    /// # Errors
    ///
    /// If an address is misaligned or too high, or the level or target has no such entry.
    pub fn encode(&self, level: Level, entry: Entry) -> Result<u64, Error> {
        match entry {
            Entry::Invalid => Ok(self.invalid(level)),
            Entry::Table { address, system } => {
                let mode = match (level, self.translate_further) {
                    (Level::Ptb, _) => {
                        return Err(Error::BadEntry("the lowest level has only pages"));
                    }
                    (Level::Pdb0, true) => AMDGPU_PTE_TF,
                    (Level::Pdb1, true) => put(AMDGPU_PDE_BFS_MASK, LEVEL_BITS.into()),
                    _ => 0,
                };
                Ok(table(address, system)? | mode)
            }
            Entry::Page { address, attributes, fragment } => {
                check_range(
                    "the physical address",
                    address,
                    level.entry_bytes(),
                    level.entry_bytes(),
                )?;
                if fragment > MAX_FRAGMENT {
                    return Err(Error::BadEntry("a fragment has at most 2^31 pages"));
                }
                let fragment = put(AMDGPU_PTE_FRAG_MASK, fragment.into());
                Ok(address
                    | self.flags(attributes)?
                    | fragment
                    | self.page_mark(level)
                    | AMDGPU_PTE_VALID)
            }
        }
    }

    /// What the bits of an entry in a table of `level` say. Bits that [`Entry`] has no place for,
    /// such as TMZ, are ignored.
    pub fn decode(&self, level: Level, bits: u64) -> Entry {
        let has = |flag| bits & flag != 0;
        let address = |low_bits: u32| bits & ((1 << ADDRESS_BITS) - (1 << low_bits));
        let is_page = match (level, self.translate_further) {
            (Level::Ptb, _) => true,
            (Level::Pdb0, true) => !has(AMDGPU_PTE_TF),
            _ => has(self.page_mark(level)),
        };
        match (has(AMDGPU_PTE_VALID), is_page) {
            (false, _) => Entry::Invalid,
            (_, false) => Entry::Table {
                address: address(TABLE_ALIGNMENT_BITS),
                system: has(AMDGPU_PTE_SYSTEM),
            },
            (_, true) => Entry::Page {
                address: address(PAGE_BYTES.ilog2()),
                attributes: Attributes {
                    system: has(AMDGPU_PTE_SYSTEM),
                    snooped: has(AMDGPU_PTE_SNOOPED),
                    readable: has(AMDGPU_PTE_READABLE),
                    writable: has(AMDGPU_PTE_WRITEABLE),
                    executable: has(AMDGPU_PTE_EXECUTABLE),
                    memory_type: MemoryType(get(self.memory_type_mask, bits) as u8),
                },
                fragment: get(AMDGPU_PTE_FRAG_MASK, bits) as u32,
            },
        }
    }

    /// As `amdgpu_vm_pt_clear` writes it, so that a fault is reported as one of a missing page.
    pub(super) fn invalid(&self, level: Level) -> u64 {
        match (level, self.translate_further) {
            (Level::Ptb, _) => AMDGPU_PTE_EXECUTABLE,
            (Level::Pdb0, true) => PAGE_BYTES,
            _ => self.page_mark(level),
        }
    }

    pub(super) fn flags(&self, attributes: Attributes) -> Result<u64, Error> {
        let Attributes { system, snooped, readable, writable, executable, memory_type } =
            attributes;
        match memory_type {
            MemoryType::NC | MemoryType::UC => {}
            MemoryType::RW | MemoryType::CC if !self.is_gfx12 => {}
            _ => return Err(Error::MemoryType { target: self.target, memory_type }),
        }
        Ok(flag(system, AMDGPU_PTE_SYSTEM)
            | flag(snooped, AMDGPU_PTE_SNOOPED)
            | flag(readable, AMDGPU_PTE_READABLE)
            | flag(writable, AMDGPU_PTE_WRITEABLE)
            | flag(executable, AMDGPU_PTE_EXECUTABLE)
            | put(self.memory_type_mask, memory_type.0.into()))
    }

    /// What tells a page from a table.
    fn page_mark(&self, level: Level) -> u64 {
        match (level, self.translate_further) {
            (Level::Ptb, _) => flag(self.is_gfx12, AMDGPU_PTE_IS_PTE),
            (Level::Pdb0, true) => 0,
            _ if self.is_gfx12 => AMDGPU_PDE_PTE_GFX12,
            _ => AMDGPU_PDE_PTE,
        }
    }
}

pub(super) const MAX_FRAGMENT: u32 = get(AMDGPU_PTE_FRAG_MASK, u64::MAX) as u32;

/// A pointer to a table, as a directory and a hub's base register both hold it.
pub(super) fn table(address: u64, system: bool) -> Result<u64, Error> {
    check_range("the table's address", address, PAGE_BYTES, 1 << TABLE_ALIGNMENT_BITS)?;
    Ok(address | flag(system, AMDGPU_PTE_SYSTEM | AMDGPU_PTE_SNOOPED) | AMDGPU_PTE_VALID)
}

fn flag(is_set: bool, bits: u64) -> u64 {
    if is_set { bits } else { 0 }
}

const fn get(mask: u64, bits: u64) -> u64 {
    (bits & mask) >> mask.trailing_zeros()
}

fn put(mask: u64, value: u64) -> u64 {
    value << mask.trailing_zeros()
}
