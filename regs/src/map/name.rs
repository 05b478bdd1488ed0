//! The spellings of a register's name.

use super::tables::FIRST_WORDS;
use crate::Block;
use crate::packed::{PREFIXES, compare};

/// How the names start that both hubs have. From GFX10, `GC` or `MM` stands before them.
const HUB_NAMES: [&str; 3] = ["VM_", "MC_VM_", "UTCL2_"];

/// `name` without a leading `mm`, `reg` or `ix`, in any case.
///
/// The memory hub's own names start with `MM`. Those lose it only if it is spelt as a header spells
/// a prefix: in lower case, before a capital.
///
/// ```
/// # use kfd_regs::without_prefix;
/// assert_eq!(without_prefix("MMGRBM_STATUS"), "GRBM_STATUS");
/// assert_eq!(without_prefix("MMVM_L2_CNTL"), "MMVM_L2_CNTL");
/// assert_eq!(without_prefix("mmVM_L2_CNTL"), "VM_L2_CNTL");
/// ```
pub const fn without_prefix(name: &str) -> &str {
    let Some(rest) = strip_any(name, &PREFIXES) else { return name };
    let as_in_a_header = matches!(name.as_bytes(), [b'a'..=b'z', b'a'..=b'z', ..])
        && matches!(rest.as_bytes(), [b'A'..=b'Z', ..]);
    if !as_in_a_header && has_own_first_word(name) { name } else { rest }
}

/// The hub that a name of GFX10 or later speaks of, and what GFX9 calls the register.
pub(crate) const fn on_gfx9(name: &str) -> Option<(Block, &str)> {
    let (block, rest) = match (strip(name, "GC"), strip(name, "MM")) {
        (Some(rest), _) => (Block::Gc, rest),
        (_, Some(rest)) => (Block::Mmhub, rest),
        _ => return None,
    };
    if strip_any(rest, &HUB_NAMES).is_some() { Some((block, rest)) } else { None }
}

const fn has_own_first_word(name: &str) -> bool {
    let mut words = FIRST_WORDS;
    while let [word, others @ ..] = words {
        if let Some(rest) = strip(name, word)
            && matches!(rest.as_bytes(), [] | [b'_', ..])
        {
            return true;
        }
        words = others;
    }
    false
}

const fn strip<'a>(name: &'a str, start: &str) -> Option<&'a str> {
    match name.split_at_checked(start.len()) {
        Some((found, rest)) if compare(found, start).is_eq() => Some(rest),
        _ => None,
    }
}

const fn strip_any<'a>(name: &'a str, mut starts: &[&str]) -> Option<&'a str> {
    while let [start, others @ ..] = starts {
        if let Some(rest) = strip(name, start) {
            return Some(rest);
        }
        starts = others;
    }
    None
}
