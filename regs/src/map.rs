//! The registers of one target.

pub(crate) mod name;
#[path = "generated/tables.rs"]
mod tables;

use core::fmt;

use kfd_abi::{Target, UnsupportedTarget};

use self::name::{on_gfx9, without_prefix};
use self::tables::{MAPS, SEGMENTS};
use crate::packed::{Index, Part, RegisterEntry, Set};
use crate::{Block, Register};

/// The registers of one target. Making one costs nothing, and each lookup is a binary search.
///
/// [`new`](Self::new) links the tables of every chip. A constant such as
/// [`GFX1013`](Self::GFX1013) links only those of its own family.
#[derive(Clone, Copy)]
pub struct RegisterMap {
    target: Target,
    /// In the order of `Block`, so GC's is the first.
    parts: &'static [Part],
    own_bases: [Option<Bases>; Block::ALL.len()],
}

#[derive(Clone, Copy)]
struct Bases {
    values: [u32; SEGMENTS],
    len: u8,
}

/// The nearest registers on either side of an address. Where several share the nearest address,
/// [`RegisterMap::at`] lists them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Neighbours {
    /// The highest one below the address.
    pub below: Option<Register>,
    /// The lowest one above it.
    pub above: Option<Register>,
}

/// A list of segment bases was too short for the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{target} has registers in {needed} segments, so it needs {needed} bases, not {given}")]
pub struct TooFewBases {
    target: Target,
    needed: usize,
    given: usize,
}

impl RegisterMap {
    pub(crate) const fn of(target: Target, parts: &'static [Part]) -> Self {
        Self { target, parts, own_bases: [None; Block::ALL.len()] }
    }

    /// The registers of `target`; for a generic target, those of its first member.
    ///
    /// # Errors
    ///
    /// If the target is not supported.
    pub fn new(target: Target) -> Result<Self, UnsupportedTarget> {
        target.properties()?;
        let processor = target.members().first().copied().unwrap_or(target);
        let map = MAPS.iter().find(|map| map.target == processor);
        Ok(*map.expect("a test finds every supported target here"))
    }

    /// The same registers at the GC block's base addresses, in dwords, as read from a chip's
    /// discovery table. Bases past the last segment in use are ignored.
    ///
    /// ```
    /// # use kfd_regs::{RegisterMap, Target};
    /// let map = RegisterMap::new(Target::GFX1013)?.with_segment_bases(&[0x2260, 0xA000])?;
    /// assert_eq!(map.find("GRBM_STATUS").unwrap().dword_address(), Some(0x3004));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are fewer bases than the target has segments.
    pub fn with_segment_bases(self, bases: &[u32]) -> Result<Self, TooFewBases> {
        let (target, needed, given) = (self.target, self.parts[0].set.segments(), bases.len());
        if given < needed {
            return Err(TooFewBases { target, needed, given });
        }
        Ok(self.with_block_bases(Block::Gc, bases.iter().copied()))
    }

    /// The same registers with one block at these base addresses, in dwords. A register whose
    /// segment gets no base has no address.
    #[must_use]
    pub fn with_block_bases(mut self, block: Block, bases: impl IntoIterator<Item = u32>) -> Self {
        let mut own = Bases { values: [0; SEGMENTS], len: 0 };
        for base in bases.into_iter().take(self.part(block).map_or(0, |part| part.set.segments())) {
            own.values[usize::from(own.len)] = base;
            own.len += 1;
        }
        self.own_bases[block as usize] = Some(own);
        self
    }

    /// The processor whose registers these are.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The blocks that the target has, and whose feature is on.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + Clone + use<> {
        self.parts.iter().map(|part| part.set.block)
    }

    /// The dword address of each segment of GC.
    pub fn segment_bases(&self) -> &[u32] {
        self.block_bases(Block::Gc)
    }

    /// Where GC's bases were found; `None` if the caller gave them.
    pub fn segment_bases_source(&self) -> Option<&'static str> {
        self.block_bases_source(Block::Gc)
    }

    /// The dword address of each segment of a block; none where only the chip's discovery table
    /// has them.
    pub const fn block_bases(&self, block: Block) -> &[u32] {
        match (&self.own_bases[block as usize], self.part(block)) {
            (Some(own), _) => own.values.split_at(own.len as usize).0,
            (None, Some(part)) => part.bases,
            (None, None) => &[],
        }
    }

    /// Where a block's bases were found; `None` if the caller gave them, or there are none.
    pub fn block_bases_source(&self, block: Block) -> Option<&'static str> {
        self.part(block)?.bases_from.filter(|_| self.own_bases[block as usize].is_none())
    }

    /// The register with this name, in any case, with or [without its prefix](without_prefix).
    ///
    /// GFX9's two hubs share their names. There `VM_…` and `GCVM_…` give GC's register, and
    /// `MMVM_…` the memory hub's; likewise for `MC_VM_…` and `UTCL2_…`.
    pub const fn find(&self, name: &str) -> Option<Register> {
        let mut parts = self.parts;
        while let [part, others @ ..] = parts {
            if let Some(register) = self.find_in(part.set.block, name) {
                return Some(register);
            }
            parts = others;
        }
        None
    }

    /// As [`find`](Self::find), in one block.
    pub const fn find_in(&self, block: Block, name: &str) -> Option<Register> {
        let Some(part) = self.part(block) else { return None };
        let name = without_prefix(name);
        let entry = match (part.set.find(name), on_gfx9(name)) {
            (None, Some((hub, name))) if hub as u8 == block as u8 => part.set.find(name),
            (entry, _) => entry,
        };
        match entry {
            Some(entry) => Some(self.register(entry)),
            None => None,
        }
    }

    /// Every register, by block and then by name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Register> + Clone + use<> {
        let map = *self;
        let count = self.parts.iter().map(|part| part.set.by_name.len()).sum();
        (0..count).map(move |mut at| {
            let found = map.parts.iter().find_map(|Part { set, .. }| {
                let entry = set.by_name().get(at).map(|&index| set.entry(index));
                at = at.saturating_sub(set.by_name.len());
                entry
            });
            map.register(found.expect("the parts were counted"))
        })
    }

    /// Every register at a dword address: none, one, or several names for the same one.
    pub fn at(&self, dword_address: u64) -> impl Iterator<Item = Register> + Clone + use<> {
        self.segments().flat_map(move |segment| {
            let rest = &segment.sorted[segment.count_below(dword_address)..];
            let rest = rest.iter().map(move |&index| segment.register(index));
            rest.take_while(move |register| register.dword_address() == Some(dword_address))
        })
    }

    /// The nearest registers strictly below and above a dword address.
    pub fn neighbours(&self, dword_address: u64) -> Neighbours {
        let below = self.segments().filter_map(|segment| {
            let lower = &segment.sorted[..segment.count_below(dword_address)];
            Some(segment.register(*lower.last()?))
        });
        let above = self.segments().filter_map(|segment| {
            let first = segment.count_below(dword_address.saturating_add(1));
            Some(segment.register(*segment.sorted.get(first)?))
        });
        Neighbours {
            below: below.max_by_key(|register| register.dword_address()),
            above: above.min_by_key(|register| register.dword_address()),
        }
    }

    /// Those that have a base. They may overlap, so each is searched on its own.
    fn segments(&self) -> impl Iterator<Item = Segment> + Clone + use<> {
        let map = *self;
        self.parts.iter().flat_map(move |&Part { set, .. }| {
            (0..map.block_bases(set.block).len()).map(move |at| Segment {
                set,
                base: map.block_bases(set.block)[at],
                sorted: set.by_offset(at),
            })
        })
    }

    const fn part(&self, block: Block) -> Option<&'static Part> {
        let mut parts = self.parts;
        while let [part, others @ ..] = parts {
            if part.set.block as u8 == block as u8 {
                return Some(part);
            }
            parts = others;
        }
        None
    }

    const fn register(&self, entry: RegisterEntry) -> Register {
        let bases = self.block_bases(entry.block());
        let base = match entry.segment() {
            Some(segment) if segment < bases.len() => Some(bases[segment]),
            _ => None,
        };
        Register { entry, base }
    }
}

#[derive(Clone, Copy)]
struct Segment {
    set: &'static Set,
    base: u32,
    /// Its registers, by offset.
    sorted: &'static [Index],
}

impl Segment {
    fn register(self, index: Index) -> Register {
        Register { entry: self.set.entry(index), base: Some(self.base) }
    }

    fn count_below(self, dword_address: u64) -> usize {
        let Some(offset) = dword_address.checked_sub(self.base.into()) else { return 0 };
        self.sorted.partition_point(|&it| u64::from(self.set.entry(it).offset()) < offset)
    }
}

impl fmt::Debug for RegisterMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegisterMap")
            .field("target", &self.target())
            .field("segment_bases", &self.segment_bases())
            .finish_non_exhaustive()
    }
}
