//! The registers of one target.

use core::fmt;

use kfd_abi::{Target, UnsupportedTarget};

use crate::Register;
use crate::packed::{Chip, Index, RegisterEntry, without_prefix};
use crate::tables::{CHIPS, SEGMENTS};

/// The registers of one target. Making one costs nothing, and each lookup is a binary search.
#[derive(Clone, Copy)]
pub struct RegisterMap {
    chip: &'static Chip,
    own_bases: Option<[u32; SEGMENTS]>,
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
    /// The registers of `target`; for a generic target, those of its first member.
    ///
    /// # Errors
    ///
    /// If the target is not supported.
    pub fn new(target: Target) -> Result<Self, UnsupportedTarget> {
        target.properties()?;
        let processor = target.members().first().copied().unwrap_or(target);
        let chip = CHIPS.iter().find(|chip| chip.target == processor);
        Ok(Self { chip: chip.expect("a test finds every supported target here"), own_bases: None })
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
        let (target, needed) = (self.chip.target, self.chip.set.segments);
        let used = bases.get(..needed).ok_or(TooFewBases { target, needed, given: bases.len() })?;
        let mut own_bases = [0; SEGMENTS];
        own_bases[..needed].copy_from_slice(used);
        Ok(Self { own_bases: Some(own_bases), ..self })
    }

    /// The processor whose registers these are.
    pub fn target(&self) -> Target {
        self.chip.target
    }

    /// The dword address of each segment.
    pub fn segment_bases(&self) -> &[u32] {
        &self.own_bases.as_ref().unwrap_or(&self.chip.bases)[..self.chip.set.segments]
    }

    /// Where the bases were found; `None` if the caller gave them.
    pub fn segment_bases_source(&self) -> Option<&'static str> {
        self.own_bases.is_none().then_some(self.chip.bases_from)
    }

    /// The register with this name, in any case, with or without `mm`, `reg` or `ix`.
    pub fn find(&self, name: &str) -> Option<Register> {
        fn upper(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().map(|byte| byte.to_ascii_uppercase())
        }
        let (name, sorted) = (without_prefix(name), self.chip.set.by_name());
        let found = sorted
            .binary_search_by(|index| upper(RegisterEntry::at(index).name()).cmp(upper(name)));
        Some(self.register(&sorted[found.ok()?]))
    }

    /// Every register, by name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Register> + Clone + use<> {
        let map = *self;
        self.chip.set.by_name().iter().map(move |index| map.register(index))
    }

    /// Every register at a dword address: none, one, or several names for the same one.
    pub fn at(&self, dword_address: u64) -> impl Iterator<Item = Register> + Clone + use<> {
        let map = *self;
        let here = self.split(dword_address).flat_map(|[_, here, _]| here);
        here.map(move |index| map.register(index))
    }

    /// The nearest registers strictly below and above a dword address.
    pub fn neighbours(&self, dword_address: u64) -> Neighbours {
        let register = |index| self.register(index);
        let below = self.split(dword_address).filter_map(|[below, ..]| below.last()).map(register);
        let above = self.split(dword_address).filter_map(|[.., above]| above.first()).map(register);
        Neighbours {
            below: below.max_by_key(|register| register.dword_address()),
            above: above.min_by_key(|register| register.dword_address()),
        }
    }

    /// Each segment's registers below, at and above an address. Segments may overlap, so each is
    /// searched on its own.
    fn split(
        &self,
        dword_address: u64,
    ) -> impl Iterator<Item = [&'static [Index]; 3]> + Clone + use<> {
        let (map, sorted) = (*self, self.chip.set.by_offset());
        (0..self.chip.set.segments).map(move |segment| {
            let count_before = |place: (usize, i128)| {
                sorted.partition_point(|index| {
                    let entry = RegisterEntry::at(index);
                    (entry.segment(), entry.offset().into()) < (Some(place.0), place.1)
                })
            };
            let offset = i128::from(dword_address) - i128::from(map.segment_bases()[segment]);
            let [start, here, above, end] =
                [(segment, 0), (segment, offset), (segment, offset + 1), (segment + 1, 0)]
                    .map(count_before);
            [&sorted[start..here], &sorted[here..above], &sorted[above..end]]
        })
    }

    fn register(&self, index: &Index) -> Register {
        let entry = RegisterEntry::at(index);
        let base = entry.segment().map(|segment| self.segment_bases()[segment]);
        Register { entry, header: entry.header(self.chip.set), base }
    }
}

impl fmt::Debug for RegisterMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegisterMap")
            .field("target", &self.target())
            .field("segment_bases", &self.segment_bases())
            .finish()
    }
}
