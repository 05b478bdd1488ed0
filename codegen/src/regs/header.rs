//! Reads a pair of `gc_*_offset.h` and `gc_*_sh_mask.h`.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};

/// What a register's name starts with. The last marks one that is reached through an index.
pub(super) const PREFIXES: [&str; 3] = ["mm", "reg", "ix"];
const INDIRECT: usize = 2;

#[derive(Debug, PartialEq)]
pub(super) struct Register {
    /// Without its prefix.
    pub(super) name: String,
    /// An index into [`PREFIXES`].
    pub(super) prefix: u8,
    pub(super) offset: u16,
    /// `None` for an indirect register.
    pub(super) segment: Option<u8>,
    /// Lowest first.
    pub(super) fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) shift: u8,
    pub(super) width: u8,
    /// The header's mask is missing, or does not fit its shift.
    pub(super) width_is_inferred: bool,
}

pub(super) fn parse(offset_header: &str, mask_header: &str) -> Result<Vec<Register>> {
    let mut layouts = layouts(mask_header)?;
    let defines = defines(offset_header)?;
    let segments: HashMap<_, _> = defines
        .iter()
        .filter_map(|&(name, value)| Some((name.strip_suffix("_BASE_IDX")?, value)))
        .collect();

    let mut registers: Vec<Register> = Vec::new();
    for &(symbol, offset) in defines.iter().filter(|(name, _)| !name.ends_with("_BASE_IDX")) {
        let mut prefixes = PREFIXES.iter().enumerate();
        let split = prefixes.find_map(|(at, prefix)| Some((at, symbol.strip_prefix(prefix)?)));
        let (prefix, name) = split.with_context(|| format!("{symbol} has no known prefix"))?;
        let segment = match segments.get(symbol) {
            _ if prefix == INDIRECT => None,
            Some(&segment) => Some(segment.try_into()?),
            // A few lack their `_BASE_IDX`. They stand in the middle of a block, which has one.
            None => {
                let before = registers.last().and_then(|before| before.segment);
                Some(before.with_context(|| format!("{symbol} has no segment"))?)
            }
        };
        registers.push(Register {
            name: name.to_owned(),
            prefix: prefix as u8,
            offset: offset.try_into().with_context(|| format!("{symbol} is too high"))?,
            segment,
            fields: layouts.remove(name).unwrap_or_default(),
        });
    }
    ensure!(!registers.is_empty(), "there is no register");
    Ok(registers)
}

fn layouts(mask_header: &str) -> Result<HashMap<&str, Vec<Field>>> {
    let defines = defines(mask_header)?;
    let masks: HashMap<_, _> = defines
        .iter()
        .filter_map(|&(name, mask)| Some((name.strip_suffix("_MASK")?, mask)))
        .collect();
    let mut shifts: BTreeMap<&str, BTreeMap<(u8, &str), Option<u64>>> = BTreeMap::new();
    for &(name, shift) in &defines {
        let Some(name) = name.strip_suffix("__SHIFT") else { continue };
        let (register, field) =
            name.split_once("__").with_context(|| format!("{name} is no field"))?;
        ensure!(shift < 64, "{name} has the shift {shift}");
        shifts.entry(register).or_default().insert((shift as u8, field), masks.get(name).copied());
    }

    let layout = |fields: &BTreeMap<(u8, &str), Option<u64>>| {
        let fields = fields.iter().map(|(&(shift, name), &mask)| {
            let stated = mask.map(|mask| mask.count_ones() as u8).filter(|&width| width > 0);
            let fits = |width: &u8| mask == Some(u64::MAX >> (64 - width) << shift);
            let exact = stated.filter(fits);
            let width = exact.unwrap_or_else(|| {
                let next = fields.keys().map(|key| key.0).find(|&next| next > shift);
                let room = next.unwrap_or(if shift < 32 { 32 } else { 64 }) - shift;
                stated.map_or(room, |stated| stated.min(room))
            });
            Field { name: name.to_owned(), shift, width, width_is_inferred: exact.is_none() }
        });
        fields.collect()
    };
    Ok(shifts.iter().map(|(&register, fields)| (register, layout(fields))).collect())
}

/// Each `#define` that has a value, in order.
fn defines(header: &str) -> Result<Vec<(&str, u64)>> {
    let lines = header.lines().filter_map(|line| line.strip_prefix("#define"));
    // These lines are mostly spaces: cut from both ends, and leave the middle unread.
    let pairs = lines.filter_map(|line| {
        let (name, rest) = line.trim_ascii().split_once([' ', '\t'])?;
        Some((name, rest.rsplit([' ', '\t']).next()?))
    });
    pairs.map(|(name, value)| Ok((name, number(value).context(name.to_owned())?))).collect()
}

/// A C integer literal, decimal or hexadecimal.
pub(super) fn number(literal: &str) -> Result<u64> {
    let digits = literal.trim_end_matches(['U', 'L']);
    let parsed = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.with_context(|| format!("{literal:?} is not a number"))
}
