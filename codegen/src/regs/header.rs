//! Reads a pair of `*_offset.h` and `*_sh_mask.h`.

use std::collections::{BTreeMap, HashMap, HashSet};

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
    pub(super) offset: u64,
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

/// How the names start that are in no segment: places in PCI configuration space and on the SMN
/// bus, and some stray bit positions in `mmhub_1_0_offset.h`.
const NO_REGISTERS: [&str; 4] = ["cfg", "smn", "VMC_TAP_", "CONTEXT0_"];

/// The registers that are `wanted`, which is asked before they have their fields.
pub(super) fn parse(
    offset_header: &str,
    mask_header: &str,
    wanted: impl Fn(&Register) -> bool,
) -> Result<Vec<Register>> {
    let defines =
        defines(offset_header, |name| !NO_REGISTERS.iter().any(|it| name.starts_with(it)))?;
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
            offset,
            segment,
            fields: Vec::new(),
        });
    }
    registers.retain(wanted);
    ensure!(!registers.is_empty(), "there is no register");

    let names = registers.iter().map(|register| register.name.as_str()).collect();
    let mut layouts = layouts(mask_header, &names)?;
    for register in &mut registers {
        register.fields = layouts.remove(register.name.as_str()).unwrap_or_default();
    }
    Ok(registers)
}

fn layouts<'a>(
    mask_header: &'a str,
    registers: &HashSet<&str>,
) -> Result<HashMap<&'a str, Vec<Field>>> {
    let is_wanted = |name: &str| name.split_once("__").is_some_and(|it| registers.contains(it.0));
    let defines = defines(mask_header, is_wanted)?;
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

/// Each `#define` that has a value and a `wanted` name, in order.
fn defines(header: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<(&str, u64)>> {
    let lines = header.lines().filter_map(|line| line.strip_prefix("#define"));
    // These lines are mostly spaces: cut from both ends, and leave the middle unread.
    let pairs = lines.filter_map(|line| {
        let (name, rest) = line.trim_ascii().split_once([' ', '\t']).filter(|it| wanted(it.0))?;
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
