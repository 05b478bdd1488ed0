//! Finds the groups of hex digits in pasted text, and leaves out what surrounds them.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::MAX_DWORDS as MAX_GROUPS;

/// A dump's characters follow one of the first runs of spaces: the third, in `hexdump -C`. Trying
/// every run would take quadratic time.
const MAX_DUMP_GAPS: usize = 4;

/// A number as it was written.
#[derive(Clone, Copy)]
pub(super) struct Group<'a>(pub(super) &'a str);

impl<'a> Group<'a> {
    fn unprefixed(self) -> Option<&'a str> {
        self.0.strip_prefix("0x").or_else(|| self.0.strip_prefix("0X"))
    }

    pub(super) fn has_prefix(self) -> bool {
        self.unprefixed().is_some()
    }

    /// Without `0x`, or a suffix of C, Rust or assembly.
    fn body(self) -> &'a str {
        let body = self.unprefixed().unwrap_or(self.0);
        body.strip_suffix("u32").unwrap_or(body).trim_end_matches(['u', 'U', 'l', 'L', 'h', 'H'])
    }

    pub(super) fn is_hex(self) -> bool {
        self.width() > 0 && self.body().chars().all(|c| c.is_ascii_hexdigit() || c == '_')
    }

    pub(super) fn digits(self) -> impl Iterator<Item = u8> + 'a {
        self.body().chars().filter_map(|c| c.to_digit(16)).map(|digit| digit as u8)
    }

    pub(super) fn width(self) -> usize {
        self.digits().count()
    }

    /// The value, if the digits are those of `radix`.
    pub(super) fn value(self, radix: u8) -> Option<u64> {
        self.digits().try_fold(0_u64, |value, digit| {
            value.checked_mul(radix.into())?.checked_add(digit.into()).filter(|_| digit < radix)
        })
    }

    /// Pairs of digits, from the left.
    pub(super) fn bytes(self) -> Vec<u8> {
        let digits: Vec<u8> = self.digits().collect();
        digits.as_chunks().0.iter().map(|[high, low]| high << 4 | low).collect()
    }
}

/// A line that has numbers.
pub(super) struct Line<'a> {
    pub(super) number: usize,
    pub(super) offset: Option<Group<'a>>,
    /// Its place in [`Text::groups`].
    pub(super) groups: Range<usize>,
}

#[derive(Default)]
pub(super) struct Text<'a> {
    pub(super) lines: Vec<Line<'a>>,
    pub(super) groups: Vec<Group<'a>>,
    /// Whether a dump's characters showed that digits are in memory order, or that they are not.
    pub(super) memory_order: Option<bool>,
}

fn groups_in(text: &str) -> impl Iterator<Item = Group<'_>> {
    let separator =
        |c: char| c.is_whitespace() || ",;[](){}\"'`|\\\u{feff}\u{200b}‘’“”".contains(c);
    text.split(separator).filter(|word| !word.is_empty()).map(Group)
}

/// A word from the file, safe to print.
pub(super) fn quoted(word: &str) -> String {
    let shown: String = word.chars().take(40).collect();
    format!("{shown:?}{}", if shown.len() < word.len() { "..." } else { "" })
}

/// Whether the line is hex numbers, perhaps after an offset and before a column of characters.
/// A few short numbers with no offset are more likely the end of some other message.
pub(super) fn is_row(line: &str) -> bool {
    let Ok(Text { lines, groups, .. }) = split(line, 1) else { return false };
    let is_dword = |group: &Group| group.has_prefix() || group.width() == 8;
    lines.first().is_some_and(|line| {
        line.offset.is_some() || groups.len() >= 4 || groups.iter().all(is_dword)
    })
}

pub(super) fn split(text: &str, first_line: usize) -> Result<Text<'_>> {
    let (mut found, mut in_comment) = (Text::default(), false);
    // The name of a language after a Markdown fence can look like hex.
    let is_fence = |line: &str| {
        line.trim_start_matches([' ', '\u{feff}']).strip_prefix("```").is_some_and(|rest| {
            rest.trim_end().chars().all(|c| c.is_ascii_alphabetic() || c == '+')
        })
    };
    for (number, line) in (first_line..).zip(text.lines()).filter(|(_, line)| !is_fence(line)) {
        let (line, memory_order) = without_characters(line);
        found.memory_order = found.memory_order.or(memory_order);
        let (start, mut offset) = (found.groups.len(), None);
        for mut code in outside_comments(line, &mut in_comment) {
            if found.groups.len() == start {
                // As in `uint32_t ring[] = {`.
                let opens =
                    |(_, rest): &(&str, &str)| rest.trim_start().starts_with(['{', '[', '&']);
                code = code
                    .split_once('=')
                    .filter(opens)
                    .map_or(code, |(_, rest)| rest.trim_start_matches([' ', '&']));
                if let Some((label, rest)) = split_offset(code) {
                    (offset, code) = (Some(label), rest);
                }
            }
            for group in groups_in(code) {
                ensure!(
                    group.0 != "*",
                    "line {number}: `*` stands for lines left out; dump again with -v"
                );
                if !group.is_hex() {
                    bail!(
                        "line {number}: {} is not a hex number; start a comment with # or //",
                        quoted(group.0)
                    );
                }
                ensure!(
                    found.groups.len() < MAX_GROUPS,
                    "it is over the limit of {MAX_GROUPS} numbers"
                );
                found.groups.push(group);
            }
        }
        if found.groups.len() > start {
            found.lines.push(Line { number, offset, groups: start..found.groups.len() });
        }
    }
    ensure!(!in_comment, "a /* comment is never closed");
    Ok(found)
}

/// Splits `0010: rest`, or a debugger's `0x7ff0 <ring+16>: rest`.
fn split_offset(code: &str) -> Option<(Group<'_>, &str)> {
    let (label, rest) = code.split_once(">:").or_else(|| code.split_once(':'))?;
    let mut words = groups_in(label.split('<').next()?);
    let offset = words.next().filter(|offset| offset.is_hex())?;
    words.next().is_none().then_some((offset, rest))
}

fn outside_comments<'a>(mut line: &'a str, in_comment: &mut bool) -> Vec<&'a str> {
    let mut code = Vec::new();
    loop {
        if *in_comment {
            let Some((_, rest)) = line.split_once("*/") else { return code };
            (line, *in_comment) = (rest, false);
        }
        let starts_comment = |&(at, _): &(usize, &str)| {
            ["#", "//", "/*"].iter().any(|mark| line[at..].starts_with(mark))
        };
        let (before, comment) = line.split_at(
            line.match_indices(['#', '/']).find(starts_comment).map_or(line.len(), |(at, _)| at),
        );
        code.push(before);
        let Some(rest) = comment.strip_prefix("/*") else { return code };
        (line, *in_comment) = (rest, true);
    }
}

/// Removes the column of characters that `xxd`, `hexdump -C` and `od -z` print. It is known by
/// matching the digits, which may also tell whether those are in memory order.
fn without_characters(line: &str) -> (&str, Option<bool>) {
    let gaps = line.match_indices("  ").map(|(at, _)| line.split_at(at));
    for (digits, column) in gaps.filter(|(digits, _)| !digits.ends_with(' ')).take(MAX_DUMP_GAPS) {
        let column = column.trim();
        let framed = |open, close| column.strip_prefix(open)?.strip_suffix(close);
        let columns = [Some(column), framed('|', '|'), framed('>', '<')];
        let shows = |memory_order: bool| {
            let mut characters = String::new();
            for mut bytes in groups_in(digits).skip(1).map(Group::bytes) {
                if !memory_order {
                    bytes.reverse();
                }
                let printable =
                    |byte: u8| if (b' '..=b'~').contains(&byte) { char::from(byte) } else { '.' };
                characters.extend(bytes.into_iter().map(printable));
            }
            !characters.is_empty()
                && columns.iter().flatten().any(|column| column.trim() == characters.trim())
        };
        match (shows(true), shows(false)) {
            (false, false) => {}
            (true, true) => return (digits, None),
            (memory_order, _) => return (digits, Some(memory_order)),
        }
    }
    (line, None)
}
