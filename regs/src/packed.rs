//! The format of the generated tables. A pool holds one block of one family of chips, as four tables
//! in a row. Numbers are little-endian. A span is a `u32` that holds a start in bits 31:8 and a
//! length in bits 7:0.
//!
//! | Table | Entry |
//! | --- | --- |
//! | registers | span of the name; span of fields; 24-bit offset; a byte with the segment or 0xF in bits 3:0, the prefix in bits 5:4, and bit 7 set if it is from the second header |
//! | fields | span of the name; shift; width, with bit 7 set if it is inferred |
//! | indexes | `u16` position in registers |
//! | names | text |
//!
//! Lookups by name are `const`, so that typed registers can be made at compile time.

use core::cmp::Ordering;
use core::ops::Range;

use crate::Block;

pub(crate) const PREFIXES: [&str; 3] = ["mm", "reg", "ix"];
const NO_SEGMENT: u8 = 0xf;
const TOP_BIT: u8 = 0x80;

pub(crate) type Index = [u8; 2];

pub(crate) struct Pool {
    registers: &'static [[u8; 12]],
    fields: &'static [[u8; 6]],
    indexes: &'static [Index],
    names: &'static [u8],
}

impl Pool {
    pub(crate) const fn new(bytes: &'static [u8], sizes: [usize; 3]) -> Self {
        let (registers, rest) = bytes.split_at(sizes[0]);
        let (fields, rest) = rest.split_at(sizes[1]);
        let (indexes, names) = rest.split_at(sizes[2]);
        Self {
            registers: registers.as_chunks().0,
            fields: fields.as_chunks().0,
            indexes: indexes.as_chunks().0,
            names,
        }
    }

    const fn name(&self, record: &[u8]) -> &'static str {
        match str::from_utf8(slice(self.names, &span(record, 0))) {
            Ok(name) => name,
            Err(_) => panic!("names are C identifiers"),
        }
    }
}

/// One block of one chip.
pub(crate) struct Part {
    pub(crate) set: &'static Set,
    pub(crate) bases: &'static [u32],
    pub(crate) bases_from: Option<&'static str>,
}

impl Part {
    pub(crate) const fn new(
        set: &'static Set,
        bases: &'static [u32],
        bases_from: Option<&'static str>,
    ) -> Self {
        Self { set, bases, bases_from }
    }
}

/// The registers of one header.
pub(crate) struct Set {
    pub(crate) block: Block,
    pub(crate) pool: &'static Pool,
    pub(crate) headers: [&'static str; 2],
    /// The indexes that are sorted by name in upper case.
    pub(crate) by_name: Range<usize>,
    /// For each segment, those that are sorted by offset.
    pub(crate) by_offset: &'static [Range<usize>],
}

impl Set {
    pub(crate) const fn by_name(&self) -> &'static [Index] {
        slice(self.pool.indexes, &self.by_name)
    }

    pub(crate) const fn by_offset(&self, segment: usize) -> &'static [Index] {
        slice(self.pool.indexes, &self.by_offset[segment])
    }

    pub(crate) const fn segments(&self) -> usize {
        self.by_offset.len()
    }

    pub(crate) const fn entry(&'static self, index: Index) -> RegisterEntry {
        RegisterEntry {
            set: self,
            record: &self.pool.registers[u16::from_le_bytes(index) as usize],
        }
    }

    pub(crate) const fn find(&'static self, name: &str) -> Option<RegisterEntry> {
        let mut rest = self.by_name();
        while let (below, [middle, above @ ..]) = rest.split_at(rest.len() / 2) {
            let entry = self.entry(*middle);
            match compare(name, entry.name()) {
                Ordering::Less => rest = below,
                Ordering::Equal => return Some(entry),
                Ordering::Greater => rest = above,
            }
        }
        None
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RegisterEntry {
    set: &'static Set,
    record: &'static [u8; 12],
}

impl RegisterEntry {
    pub(crate) const fn block(self) -> Block {
        self.set.block
    }

    pub(crate) const fn name(self) -> &'static str {
        self.set.pool.name(self.record)
    }

    pub(crate) const fn field_count(self) -> usize {
        self.fields().len()
    }

    pub(crate) const fn field(self, at: usize) -> FieldEntry {
        let record = &self.fields()[at];
        FieldEntry {
            name: self.set.pool.name(record),
            shift: record[4] as u32,
            width: (record[5] & !TOP_BIT) as u32,
            width_is_inferred: record[5] & TOP_BIT != 0,
        }
    }

    const fn fields(self) -> &'static [[u8; 6]] {
        slice(self.set.pool.fields, &span(self.record, 4))
    }

    pub(crate) const fn offset(self) -> u32 {
        u32::from_le_bytes([self.record[8], self.record[9], self.record[10], 0])
    }

    pub(crate) const fn segment(self) -> Option<usize> {
        match self.record[11] & NO_SEGMENT {
            NO_SEGMENT => None,
            segment => Some(segment as usize),
        }
    }

    pub(crate) const fn prefix(self) -> &'static str {
        PREFIXES[(self.record[11] >> 4 & 3) as usize]
    }

    pub(crate) const fn header(self) -> &'static str {
        self.set.headers[(self.record[11] & TOP_BIT != 0) as usize]
    }
}

impl PartialEq for RegisterEntry {
    fn eq(&self, other: &Self) -> bool {
        (self.header(), self.name()) == (other.header(), other.name())
    }
}

impl Eq for RegisterEntry {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FieldEntry {
    pub(crate) name: &'static str,
    pub(crate) shift: u32,
    pub(crate) width: u32,
    pub(crate) width_is_inferred: bool,
}

const fn span(record: &[u8], at: usize) -> Range<usize> {
    let start = u32::from_le_bytes([record[at + 1], record[at + 2], record[at + 3], 0]) as usize;
    start..start + record[at] as usize
}

const fn slice<'a, T>(items: &'a [T], range: &Range<usize>) -> &'a [T] {
    items.split_at(range.end).0.split_at(range.start).1
}

/// The order of two names in upper case.
pub(crate) const fn compare(a: &str, b: &str) -> Ordering {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    loop {
        match (a, b) {
            ([x, a_rest @ ..], [y, b_rest @ ..]) => {
                let (x, y) = (x.to_ascii_uppercase(), y.to_ascii_uppercase());
                if x != y {
                    return if x < y { Ordering::Less } else { Ordering::Greater };
                }
                (a, b) = (a_rest, b_rest);
            }
            ([], []) => return Ordering::Equal,
            ([], _) => return Ordering::Less,
            (_, []) => return Ordering::Greater,
        }
    }
}
