//! The file that amdgpu writes after a hang (`amdgpu_dev_coredump.c`), or any part of its rings:
//!
//! ```text
//! ring name: comp_1.0.0
//! Rptr: 0x4 Wptr: 0x9 RB mask: 7ff
//! Ring size in dwords: 2048
//! Ring contents
//! Offset   Value
//! 0x0      0xffff1000
//!
//! IB #0 0x8000 16 dw
//! 0xc0017602
//! ```

use anyhow::{Result, bail};

use super::lines::quoted;
use super::{Contents, Dump, prefixed, prefixed_dword};

/// A whole file is text, even if its firmware's names or its padding hold odd bytes.
pub(super) fn has_banner(text: &str) -> bool {
    text.starts_with("**** AMDGPU Device Coredump ****")
}

pub(super) fn is_one(text: &str) -> bool {
    let is_telling = |line: &str| {
        let is_row = |(offset, value)| prefixed(offset).and(prefixed(value)).is_some();
        line.starts_with("ring name: ")
            || line.starts_with("IB #")
            || line.split_whitespace().eq(["Offset", "Value"])
            || line.split_once(" \t ").is_some_and(is_row)
    };
    has_banner(text) || text.lines().map(str::trim).any(is_telling)
}

pub(super) fn read(text: &str, contents: &mut Contents) -> Result<()> {
    // Before the rings come registers, in lines much like a ring's rows.
    let (mut in_rings, mut in_buffer, mut hung_ring) = (!has_banner(text), false, "");
    for (number, line) in (1..).zip(text.lines()) {
        let words: Vec<_> = line.trim_end_matches('\0').split_whitespace().take(8).collect();
        let bad = || format!("line {number}: {} is no row of a ring", quoted(line.trim()));
        match words[..] {
            ["IP", "Type:", _, "Ring", "Name:", name] => hung_ring = name,
            ["ring", "name:", name] => {
                (in_rings, in_buffer) = (true, false);
                contents.begin(Dump { name: name.into(), ring: name.into(), ..Dump::default() })?;
            }
            ["IB", index, address, _, "dw"] => {
                (in_rings, in_buffer) = (true, true);
                let (name, ring) = (format!("IB {index} at {address}"), hung_ring.into());
                contents.begin(Dump { name, ring, ..Dump::default() })?;
            }
            _ if !in_rings => {}
            ["Rptr:", read, "Wptr:", write, ..] => {
                contents.current().pointers = prefixed(read).zip(prefixed(write)).map(Into::into);
            }
            ["Ring", "size", "in", "dwords:", size] => {
                contents.current().ring_dwords = size.parse().ok();
            }
            [first, ..] if prefixed(first).is_none() => in_buffer = false,
            [value] if in_buffer => {
                let Some(value) = prefixed_dword(value) else { bail!(bad()) };
                contents.current().dwords.push(value);
            }
            [offset, value] if !in_buffer => {
                let Some((offset, value)) = prefixed(offset).zip(prefixed_dword(value)) else {
                    bail!(bad())
                };
                contents.current().push(number, offset, value)?;
            }
            [] => {}
            _ => bail!(bad()),
        }
    }
    Ok(())
}
