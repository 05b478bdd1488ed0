//! A register and its value, as dmesg, a device coredump, umr and Mesa print them.

use anyhow::{Context, Result, bail, ensure};
use kfd_regs::Block;

use super::number;

/// umr names a block by one of these, and its version.
const UMR_BLOCKS: [(&str, Block); 8] = [
    ("gfx", Block::Gc),
    ("mmhub", Block::Mmhub),
    ("oss", Block::Osssys),
    ("hdp", Block::Hdp),
    ("nbio", Block::Nbio),
    ("nbif", Block::Nbio),
    ("sdma0", Block::Sdma0),
    ("sdma1", Block::Sdma1),
];

#[derive(Clone, Default)]
pub(super) struct Pasted {
    /// Empty for a value that stands alone, as when a shell has split a line.
    pub(super) name: String,
    pub(super) value: Option<u64>,
    /// From umr's path.
    pub(super) block: Option<Block>,
    /// From Mesa's name.
    pub(super) byte_address: Option<u64>,
}

/// One argument, which may hold several lines.
pub(super) fn parse(argument: &str) -> Result<Vec<Pasted>> {
    let lines = argument.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let lines = lines.map(line).collect::<Result<Vec<_>>>()?;
    ensure!(!lines.is_empty(), "the name is empty");
    Ok(lines)
}

/// Gives each value that stands alone to the name before it.
pub(super) fn join<'a>(all: impl Iterator<Item = &'a Pasted>) -> Result<Vec<Pasted>> {
    let mut joined: Vec<Pasted> = Vec::new();
    for next in all {
        match joined.last_mut() {
            _ if !next.name.is_empty() => joined.push(next.clone()),
            Some(last) if last.value.is_none() => last.value = next.value,
            _ => bail!(
                "{:#x} follows no register's name; `kfd reg reverse` takes an address",
                next.value.unwrap_or(0)
            ),
        }
    }
    Ok(joined)
}

fn line(text: &str) -> Result<Pasted> {
    let (rest, value) = split_value(text)?;
    // The kernel's log puts a time and the device before the name.
    let path = [": ", "] "].iter().fold(rest, |rest, end| rest.rsplit(end).next().unwrap_or(rest));
    let path = path.trim();
    ensure!(
        !path.contains(char::is_whitespace),
        "{path:?} is more than a name; give each register, with its value, as one argument or line"
    );

    let mut steps = path.rsplit('.');
    let name = steps.next().unwrap_or(path);
    let block = steps.next().and_then(|step| UMR_BLOCKS.iter().find(|it| step.starts_with(it.0)));
    ensure!(!name.is_empty() || path.is_empty() && value.is_some(), "the name is empty");
    let (byte_address, name) = mesa_name(name).map_or((None, name), |it| (Some(it.0), it.1));
    Ok(Pasted { name: name.to_owned(), value, block: block.map(|it| it.1), byte_address })
}

/// What stands before the value, and the value.
fn split_value(text: &str) -> Result<(&str, Option<u64>)> {
    for sign in ["=>", "<-", "="] {
        if let Some((rest, value)) = text.rsplit_once(sign) {
            // Mesa prints some values twice, as in `64 (0x00000040)`.
            let again = value.split_once('(').and_then(|(_, hex)| hex.strip_suffix(')'));
            return Ok((rest, Some(number(again.unwrap_or(value))?)));
        }
    }
    let (rest, last) = text.rsplit_once([':', ' ', '\t']).unwrap_or(("", text));
    let rest = rest.trim_end().trim_end_matches(':');
    if last.is_empty() {
        return Ok((rest, None));
    } else if !last.starts_with(|first: char| first.is_ascii_digit()) {
        return Ok((text, None));
    }
    let hex = last.get(..2).filter(|start| start.eq_ignore_ascii_case("0x")).map(|_| last);
    let hex = hex.context("it could be hex or decimal: add 0x, or write NAME=VALUE for decimal")?;
    Ok((rest, Some(number(hex)?)))
}

/// The address and name in `R_00B848_COMPUTE_PGM_RSRC1`.
fn mesa_name(name: &str) -> Option<(u64, &str)> {
    let (address, name) = name.strip_prefix("R_")?.split_once('_').filter(|it| !it.1.is_empty())?;
    Some((u64::from_str_radix(address, 16).ok()?, name))
}
