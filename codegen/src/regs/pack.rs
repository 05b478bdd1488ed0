//! Packs registers into the format that `regs/src/packed.rs` describes. Whatever repeats between
//! the headers of one pool (a name, a layout, a whole register) is stored once.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::header::{Field, Register};

const FIELD_BYTES: usize = 6;
const REGISTER_BYTES: usize = 12;
const NO_SEGMENT: u8 = 0xf;
const TOP_BIT: u8 = 0x80;

#[derive(Default)]
pub(super) struct Pool {
    names: String,
    fields: Vec<u8>,
    registers: Vec<u8>,
    indexes: Vec<u16>,
    known_names: HashMap<String, [u8; 4]>,
    known_layouts: HashMap<Vec<Field>, [u8; 4]>,
    known_registers: HashMap<Vec<u8>, u16>,
}

/// Where one header's two indexes lie.
pub(super) struct Set {
    pub(super) by_name: Range<usize>,
    /// A part for each segment.
    pub(super) by_offset: Vec<Range<usize>>,
}

impl Pool {
    /// Adds the registers of a header, of which `fragment` replaces some.
    pub(super) fn add_set(&mut self, header: &[Register], fragment: &[Register]) -> Result<Set> {
        let mut by_name = BTreeMap::new();
        for register in header {
            let earlier = by_name.insert(register.name.to_ascii_uppercase(), (register, false));
            ensure!(earlier.is_none(), "two registers are called {}", register.name);
        }
        by_name.extend(
            fragment.iter().map(|register| (register.name.to_ascii_uppercase(), (register, true))),
        );

        let start = self.indexes.len();
        let mut by_offset = Vec::new();
        for (register, in_fragment) in by_name.into_values() {
            let id = self.register(register, in_fragment)?;
            self.indexes.push(id);
            by_offset.extend(register.segment.map(|segment| ((segment, register.offset), id)));
        }
        let middle = self.indexes.len();
        // Stable, so the names at one address stay in order.
        by_offset.sort_by_key(|&(place, _)| place);
        self.indexes.extend(by_offset.iter().map(|&(_, id)| id));
        let count = by_offset.last().map_or(0, |&((segment, _), _)| segment + 1);
        let first_of = |segment| middle + by_offset.partition_point(|it| it.0.0 < segment);
        let by_offset = (0..count).map(|segment| first_of(segment)..first_of(segment + 1));
        Ok(Set { by_name: start..middle, by_offset: by_offset.collect() })
    }

    /// The four tables in a row, and the sizes of the first three.
    pub(super) fn into_file(self) -> (Vec<u8>, [usize; 3]) {
        let indexes: Vec<_> = self.indexes.into_iter().flat_map(u16::to_le_bytes).collect();
        let sizes = [self.registers.len(), self.fields.len(), indexes.len()];
        ([self.registers, self.fields, indexes, self.names.into_bytes()].concat(), sizes)
    }

    fn register(&mut self, register: &Register, in_fragment: bool) -> Result<u16> {
        let mut record = Vec::from(self.name(&register.name)?);
        record.extend(self.layout(&register.fields)?);
        let fits = register.offset < 1 << 24 && register.segment.is_none_or(|it| it < NO_SEGMENT);
        ensure!(fits, "the place of {} does not fit the format", register.name);
        record.extend(&register.offset.to_le_bytes()[..3]);
        let segment = register.segment.unwrap_or(NO_SEGMENT);
        record.push(segment | register.prefix << 4 | if in_fragment { TOP_BIT } else { 0 });
        if let Some(&id) = self.known_registers.get(&record) {
            return Ok(id);
        }
        let id =
            u16::try_from(self.registers.len() / REGISTER_BYTES).context("too many registers")?;
        self.registers.extend(&record);
        self.known_registers.insert(record, id);
        Ok(id)
    }

    fn layout(&mut self, fields: &[Field]) -> Result<[u8; 4]> {
        if let Some(&span) = self.known_layouts.get(fields) {
            return Ok(span);
        }
        let span = span(self.fields.len() / FIELD_BYTES, fields.len())?;
        for field in fields {
            let name = self.name(&field.name)?;
            self.fields.extend(name);
            self.fields.extend([
                field.shift,
                field.width | if field.width_is_inferred { TOP_BIT } else { 0 },
            ]);
        }
        self.known_layouts.insert(fields.to_vec(), span);
        Ok(span)
    }

    fn name(&mut self, name: &str) -> Result<[u8; 4]> {
        if let Some(&span) = self.known_names.get(name) {
            return Ok(span);
        }
        let span = span(self.names.len(), name.len())?;
        self.names += name;
        self.known_names.insert(name.to_owned(), span);
        Ok(span)
    }
}

fn span(start: usize, len: usize) -> Result<[u8; 4]> {
    ensure!(start < 1 << 24 && len < 1 << 8, "{len} items at {start} do not fit the format");
    Ok(((start << 8 | len) as u32).to_le_bytes())
}
