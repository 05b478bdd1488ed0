//! Turns hex text into a stream's bytes. Where it could mean two things, it asks.

use anyhow::{Result, anyhow, bail, ensure};

use super::Options;
use super::lines::{self, Group, Line, Text, quoted};

const DWORD_DIGITS: usize = 8;

/// What a group of hex digits stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Groups {
    Dwords,
    /// In memory order.
    Bytes,
    /// Little-endian, and as wide as written.
    Numbers,
}

/// Gives the bytes, and the offset of the first. A label like a debugger's `0x7ff0:` is an address
/// and no offset, unless the text `is_log`.
pub(super) fn parse(
    text: &str,
    first_line: usize,
    is_log: bool,
    Options { groups, offsets, starts_packet, .. }: Options<'_>,
) -> Result<(Vec<u8>, u64)> {
    let mut text = lines::split(text, first_line)?;
    let labelled = text.lines.iter().any(|line| line.offset.is_some());
    if !labelled && offsets.map_or_else(|| has_offset_column(&text, starts_packet), Ok)? {
        for line in &mut text.lines {
            line.offset = line.groups.next().map(|first| text.groups[first]);
        }
    }
    let meaning = groups.map_or_else(|| meaning_of_groups(&text), Ok)?;

    let (mut bytes, mut marks) = (Vec::new(), Vec::new());
    for line in &text.lines {
        marks.extend(line.offset.map(|offset| (line.number, offset, bytes.len() as u64)));
        for &group in &text.groups[line.groups.clone()] {
            let fault = |what| format!("line {}: {} {what}", line.number, quoted(group.0));
            if meaning == Groups::Dwords {
                let dword = group.value(16).and_then(|value| u32::try_from(value).ok());
                let Some(dword) = dword else { bail!(fault("does not fit in a dword")) };
                bytes.extend(dword.to_le_bytes());
                continue;
            }
            ensure!(group.width().is_multiple_of(2), fault("has half a byte"));
            let start = bytes.len();
            bytes.extend(group.bytes());
            if meaning == Groups::Numbers {
                bytes[start..].reverse();
            }
        }
    }
    let (radix, unit) = counting(&marks).map_err(|(line, offset)| {
        let offset = quoted(offset.0);
        anyhow!(
            "line {line}: the offset {offset} does not follow from the lines above; some are missing or repeated"
        )
    })?;
    let first = marks.first().filter(|(_, offset, _)| is_log || !(labelled && offset.has_prefix()));
    let start =
        first.and_then(|&(_, it, before)| it.value(radix)?.checked_mul(unit)?.checked_sub(before));
    Ok((bytes, start.unwrap_or(0)))
}

/// A line's number, its offset, and the bytes before it.
type Mark<'a> = (usize, Group<'a>, u64);

/// The radix of the offsets and the bytes in their unit; or the first that fits no way of counting.
fn counting<'a>(marks: &[Mark<'a>]) -> Result<(u8, u64), (usize, Group<'a>)> {
    // The least usual come first, as the last of those that fit is taken.
    const WAYS: [(u8, u64); 5] = [(10, 4), (10, 1), (8, 1), (16, 4), (16, 1)];
    let Some(&(_, first, start)) = marks.first() else { return Ok((16, 1)) };
    let fitting = |(radix, unit): (u8, u64)| {
        let fits = |&&(_, offset, position): &&Mark| {
            let distance =
                || offset.value(radix)?.checked_sub(first.value(radix)?)?.checked_mul(unit);
            distance() == Some(position - start)
        };
        1 + marks[1..].iter().take_while(fits).count()
    };
    let best = WAYS.into_iter().max_by_key(|&way| fitting(way)).unwrap_or((16, 1));
    marks.get(fitting(best)).map_or(Ok(best), |&(line, offset, _)| Err((line, offset)))
}

/// The width of all `groups`, if they have just one.
fn common_width<'a>(mut groups: impl Iterator<Item = Group<'a>>) -> Option<usize> {
    let width = groups.next()?.width();
    groups.all(|group| group.width() == width).then_some(width)
}

/// Whether the first column holds offsets, where no colon says so.
fn has_offset_column(text: &Text, starts_packet: &dyn Fn(u32) -> bool) -> Result<bool> {
    let first = |line: &Line| text.groups[line.groups.start];
    let rest = |line: &Line| text.groups[line.groups.start + 1..line.groups.end].iter().copied();
    // A dump's last line may be an offset alone.
    let Some((last, above)) = text.lines.split_last() else { return Ok(false) };
    if text.groups.len() == text.lines.len() || above.iter().any(|line| line.groups.len() < 2) {
        return Ok(false);
    }
    let top = first(above.first().unwrap_or(last));
    let could_be_data =
        top.value(16).and_then(|top| u32::try_from(top).ok()).is_some_and(starts_packet);
    let data_width = common_width(text.lines.iter().flat_map(rest));
    let column_width = common_width(text.lines.iter().map(first));
    let stands_out = data_width.is_some_and(|data| data.is_multiple_of(2))
        && column_width.is_some_and(|column| column >= 4 && Some(column) != data_width);
    if stands_out && (top.value(16) == Some(0) || !could_be_data) {
        return Ok(true);
    }
    if above.is_empty() {
        return Ok(top.value(16) == Some(0) && !could_be_data);
    }

    let group_bytes =
        data_width.filter(|width| [2, 4, 16].contains(width)).unwrap_or(DWORD_DIGITS) / 2;
    let position = |index: usize, line: &Line| ((line.groups.start - index) * group_bytes) as u64;
    let marks = text
        .lines
        .iter()
        .enumerate()
        .map(|(index, line)| (line.number, first(line), position(index, line)));
    let counts_up = counting(&marks.collect::<Vec<_>>()).is_ok();
    ensure!(
        !(counts_up && could_be_data && above.len() == 1),
        "the first numbers of lines {} and {} could be offsets or packets; say which with --offsets yes or --offsets no",
        above[0].number,
        last.number
    );
    // A column that starts at zero and is no packet is one of offsets, even with a gap to report.
    Ok(counts_up || top.value(16) == Some(0) && !could_be_data)
}

fn meaning_of_groups(text: &Text) -> Result<Groups> {
    let all = || {
        text.lines
            .iter()
            .flat_map(|line| line.groups.clone().map(move |at| (line.number, text.groups[at])))
    };
    let width = common_width(all().map(|(_, group)| group));
    match (text.memory_order, width) {
        (Some(true), _) | (None, Some(2)) => return Ok(Groups::Bytes),
        (Some(false), _) => return Ok(Groups::Numbers),
        _ => {}
    }
    let prefixed = all().any(|(_, group)| group.has_prefix());
    for (line, group) in all() {
        let word = || quoted(group.0);
        let padded = group.0.starts_with('0') || group.width() == DWORD_DIGITS;
        let looks_decimal = !padded && group.value(10).is_some_and(|value| value > 9);
        ensure!(
            !(looks_decimal && (prefixed || group.width() == 10)),
            "line {line}: {} could be decimal or hex; write it with 0x, or pass --groups dwords if it is hex",
            word()
        );
        ensure!(
            width != Some(4) && group.width() <= DWORD_DIGITS,
            "line {line}: {} is not one dword, so the order of its bytes is unclear; pass --groups bytes \
             (memory order, as xxd prints) or --groups numbers (little-endian, as hexdump prints)",
            word()
        );
    }
    Ok(Groups::Dwords)
}
