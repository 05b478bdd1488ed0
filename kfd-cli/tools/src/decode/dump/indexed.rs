//! One dword on each line, with its decimal index, as `umr --ring` and debugging drivers print it:
//!
//! ```text
//! navi10.gfx.rptr == 512
//! navi10.gfx.ring[ 481] == 0xffff1000    ...
//! ib[3]=0xC0031502
//! ```

use anyhow::{Context, Result};

use super::{Contents, Dump, prefixed_dword};

/// The name, the index, and the value if it is a dword in hex.
fn row(line: &str) -> Option<(&str, u32, Option<u32>)> {
    let (name, rest) = line.trim_start().split_once('[')?;
    let (index, rest) = rest.split_once(']')?;
    let value = rest.trim_start().strip_prefix('=')?.trim_start_matches('=');
    let value = prefixed_dword(value.split_whitespace().next()?.trim_end_matches([';', ',']));
    (!name.contains(' ')).then_some((name, index.trim().parse().ok()?, value))
}

pub(super) fn is_one(text: &str) -> bool {
    text.lines().any(|line| matches!(row(line), Some((.., Some(_)))))
}

pub(super) fn read(text: &str, contents: &mut Contents) -> Result<()> {
    let (mut pointers, mut others) = ([None; 2], 0);
    for (number, line) in (1..).zip(text.lines()) {
        let Some((name, index, value)) = row(line) else {
            match line
                .split_once("==")
                .map(|(name, value)| (name.trim(), value.trim().parse().ok()))
            {
                Some((name, read)) if name.ends_with(".rptr") => pointers[0] = read,
                Some((name, write)) if name.ends_with(".wptr") => pointers[1] = write,
                Some((name, _)) if name.ends_with(".drv_wptr") => {}
                _ => others += usize::from(!line.trim().is_empty() && !line.contains("```")),
            }
            continue;
        };
        let value =
            value.with_context(|| format!("line {number}: write the dword in hex, with 0x"))?;
        let ring = name.strip_suffix(".ring").and_then(|it| Some(it.split_once('.')?.1));
        let is_next_buffer = index == 0 && ring.is_none();
        if is_next_buffer || contents.current().name != name {
            let [read, write] = std::mem::take(&mut pointers);
            let (name, ring) = (name.into(), ring.unwrap_or_default().into());
            let pointers = read.zip(write).map(Into::into);
            contents.begin(Dump { name, ring, pointers, ..Dump::default() })?;
        }
        let dump = contents.current();
        let end = dump.offset(dump.dwords.len()) / 4;
        if index == 0 && end.is_power_of_two() && dump.ring_dwords.is_none() {
            dump.ring_dwords = Some(end);
        }
        dump.push(number, 4 * u64::from(index), value)?;
    }
    if others > 0 {
        contents
            .notes
            .push(format!("lines that give no dword by its index were passed over: {others}"));
    }
    Ok(())
}
