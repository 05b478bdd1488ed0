//! What `umr --ring-stream` and `umr --dump-ib` print:
//!
//! ```text
//! Decoding IB at 0x0@0x0 from 0x0@0x0 of 2048 words (type 4)
//! [0x0@0x00000000 + 0x0000]  [        0xc0032200]  Opcode 0x22 [PKT3_COND_EXEC] (4 words, ...
//! [0x0@0x00000000 + 0x0004]  [        0x00401160]  |---> GPU_ADDR_LO32=0x401160
//! Done decoding IB
//! ```
//!
//! It prints no row for a dword in which it knows no field.

use anyhow::{Result, ensure};

use super::{Contents, Dump, prefixed};

/// As many dwords as a large ring has, all in the bodies of NOPs.
const MOST_LEFT_OUT: u64 = 1 << 18;

struct Row {
    /// In bytes.
    offset: u64,
    value: u64,
    /// A field of 64 bits has both its dwords in one row.
    is_wide: bool,
    /// If the row starts a packet, the dwords after its header.
    body_dwords: Option<u32>,
}

fn row(line: &str) -> Option<Row> {
    let (place, rest) = line.trim_start().strip_prefix('[')?.split_once(']')?;
    let (base, offset) = place.split_once('@')?.1.split_once(" + ")?;
    let (value, rest) = rest.trim_start().strip_prefix('[')?.split_once(']')?;
    let length = rest.trim_start().strip_prefix("Opcode").and_then(|it| it.split_once(" words"));
    Some(Row {
        offset: prefixed(base)?.checked_add(prefixed(offset)?)?,
        value: prefixed(value.trim())?,
        is_wide: value.trim().len() > "0x12345678".len(),
        body_dwords: length.and_then(|(before, _)| before.rsplit_once('(')?.1.parse().ok()),
    })
}

pub(super) fn is_one(text: &str) -> bool {
    text.lines().any(|line| row(line).is_some())
}

pub(super) fn read(text: &str, contents: &mut Contents) -> Result<()> {
    // The dwords that the packet at hand still lacks, and all that have been made up.
    let (mut lacking, mut made_up) = (0, 0);
    let mut fill = |dump: &mut Dump, dwords: u64| {
        made_up += dwords;
        ensure!(made_up <= MOST_LEFT_OUT, "it leaves out over {MOST_LEFT_OUT} dwords");
        dump.dwords.extend((0..dwords).map(|_| 0));
        Ok(())
    };
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim();
        if let Some(heading) = line.strip_prefix("Decoding ") {
            let name = heading.split(" from ").next().unwrap_or_default().into();
            contents.begin(Dump { name, ..Dump::default() })?;
            lacking = 0;
        } else if line == "Done decoding IB" {
            fill(contents.current(), std::mem::take(&mut lacking))?;
        } else if let Some(row) = row(line) {
            let dump = contents.current();
            let next =
                if dump.dwords.is_empty() { row.offset } else { dump.offset(dump.dwords.len()) };
            let skipped = (row.offset.saturating_sub(next) / 4).min(lacking);
            fill(dump, skipped)?;
            lacking -= skipped;
            let halves = [row.value as u32, (row.value >> 32) as u32];
            for (index, &half) in (0..).zip(&halves[..1 + usize::from(row.is_wide)]) {
                let offset = row.offset.wrapping_add(4 * index);
                // The upper half of a wide field may have a row of its own too.
                if offset.wrapping_add(4) != next || dump.dwords.last() != Some(&half) {
                    dump.push(number, offset, half)?;
                    lacking = lacking.saturating_sub(1);
                }
            }
            lacking = row.body_dwords.map_or(lacking, u64::from);
        }
    }
    if made_up > 0 {
        contents.notes.push(format!("dwords that umr did not print are shown as 0: {made_up}"));
    }
    Ok(())
}
