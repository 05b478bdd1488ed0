//! The format of the generated tables. Numbers are little-endian. A span is a `u32` that holds a
//! start in bits 31:8 and a length in bits 7:0.
//!
//! | Table | Entry |
//! | --- | --- |
//! | `NAMES` | text |
//! | `FIELDS` | span of the name; shift; width, with bit 7 set if it is inferred |
//! | `REGISTERS` | span of the name; span of `FIELDS`; `u16` offset; segment, or 0xFF; prefix, with bit 7 set if it is from the second header |
//! | `INDEXES` | `u16` position in `REGISTERS` |

use core::ops::Range;

use kfd_abi::Target;

use crate::tables::{FIELDS, INDEXES, NAMES, REGISTERS, SEGMENTS};

const PREFIXES: [&str; 3] = ["mm", "reg", "ix"];
const NO_SEGMENT: u8 = 0xff;
const TOP_BIT: u8 = 0x80;

pub(crate) struct Chip {
    pub(crate) target: Target,
    pub(crate) set: &'static Set,
    pub(crate) bases: [u32; SEGMENTS],
    pub(crate) bases_from: &'static str,
}

/// The registers of one family of chips.
pub(crate) struct Set {
    pub(crate) headers: [&'static str; 2],
    pub(crate) segments: usize,
    /// The part of `INDEXES` that is sorted by name in upper case.
    pub(crate) by_name: Range<usize>,
    /// The part that is sorted by segment and offset, and has no indirect registers.
    pub(crate) by_offset: Range<usize>,
}

impl Set {
    pub(crate) fn by_name(&self) -> &'static [Index] {
        &INDEXES.as_chunks().0[self.by_name.clone()]
    }

    pub(crate) fn by_offset(&self) -> &'static [Index] {
        &INDEXES.as_chunks().0[self.by_offset.clone()]
    }
}

pub(crate) type Index = [u8; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct RegisterEntry(&'static [u8; 12]);

impl RegisterEntry {
    pub(crate) fn at(index: &Index) -> Self {
        Self(&REGISTERS.as_chunks().0[usize::from(u16::from_le_bytes(*index))])
    }

    pub(crate) fn name(self) -> &'static str {
        &NAMES[span(self.0)]
    }

    pub(crate) fn fields(
        self,
    ) -> impl ExactSizeIterator<Item = FieldEntry> + DoubleEndedIterator + Clone {
        FIELDS.as_chunks().0[span(&self.0[4..])].iter().map(FieldEntry)
    }

    pub(crate) fn offset(self) -> u32 {
        u16::from_le_bytes([self.0[8], self.0[9]]).into()
    }

    pub(crate) fn segment(self) -> Option<usize> {
        (self.0[10] != NO_SEGMENT).then_some(self.0[10].into())
    }

    pub(crate) fn prefix(self) -> &'static str {
        PREFIXES[usize::from(self.0[11] & !TOP_BIT)]
    }

    pub(crate) fn header(self, set: &Set) -> &'static str {
        set.headers[usize::from(self.0[11] & TOP_BIT != 0)]
    }
}

#[derive(Clone, Copy)]
pub(crate) struct FieldEntry(&'static [u8; 6]);

impl FieldEntry {
    pub(crate) fn name(self) -> &'static str {
        &NAMES[span(self.0)]
    }

    pub(crate) fn shift(self) -> u32 {
        self.0[4].into()
    }

    pub(crate) fn width(self) -> u32 {
        (self.0[5] & !TOP_BIT).into()
    }

    pub(crate) fn width_is_inferred(self) -> bool {
        self.0[5] & TOP_BIT != 0
    }
}

/// `name` without a leading `mm`, `reg` or `ix` in any case. No register's own name starts so.
pub(crate) fn without_prefix(name: &str) -> &str {
    let strip = |prefix: &&str| {
        let (start, rest) = name.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then_some(rest)
    };
    PREFIXES.iter().find_map(strip).unwrap_or(name)
}

fn span(bytes: &[u8]) -> Range<usize> {
    let start = u32::from_le_bytes([bytes[1], bytes[2], bytes[3], 0]) as usize;
    start..start + usize::from(bytes[0])
}
