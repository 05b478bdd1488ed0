//! Rows of numbers in the kernel's log, as `dmesg`, `journalctl` or syslog print it:
//!
//! ```text
//! [  812.031337] amdgpu 0000:03:00.0: amdgpu: ring: 00000010: c0031502 00000010
//! Mar 04 10:15:02 host kernel: amdgpu: 0xC0031502
//! ```

use super::{indexed, lines};

pub(super) fn is_one(text: &str) -> bool {
    text.lines().any(|line| message(line).is_some())
}

/// The line without its time stamp, if it has one.
fn message(line: &str) -> Option<&str> {
    if let Some((stamp, message)) = line.split_once(" kernel: ")
        && has_time_of_day(stamp)
    {
        return Some(message);
    }
    // Before it may come a level: `<6>`, or `kern  :info  : `.
    let (level, rest) = line.split_once('[')?;
    let (stamp, message) = rest.split_once(']')?;
    let level = level.trim();
    let is_level = level.is_empty() || level.starts_with("kern ") || level.starts_with('<');
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let seconds = stamp.trim_start_matches([' ', '+']).split_once('.');
    let is_seconds = seconds.is_some_and(|(whole, part)| is_digits(whole) && is_digits(part));
    (is_level && (is_seconds || has_time_of_day(stamp))).then_some(message)
}

/// Whether `text` holds something like `10:15:02`.
fn has_time_of_day(text: &str) -> bool {
    let is_time = |it: &[u8]| {
        it[2] == b':' && it[5] == b':' && it.iter().filter(|it| it.is_ascii_digit()).count() == 6
    };
    text.as_bytes().windows(8).any(is_time)
}

/// A message without the words that say who wrote it: `[drm]`, `amdgpu 0000:03:00.0:`, `ring:`.
fn without_sender(mut message: &str) -> &str {
    loop {
        message = message.trim_start();
        let (word, rest) = message.split_once(' ').unwrap_or((message, ""));
        let is_label = word.strip_suffix(':').is_some_and(|label| !lines::Group(label).is_hex());
        let is_tag = word.starts_with('[') || word.ends_with(']') && !word.contains('[');
        let names_device = rest.split(' ').next().is_some_and(|it| it.matches(':').count() == 3);
        if !(is_label || is_tag || names_device) {
            return message;
        }
        message = rest;
    }
}

/// The rows alone, each on the line that it had. Other messages come between them in any log.
pub(super) fn rows(text: &str, notes: &mut Vec<String>) -> String {
    let (mut rows, mut others) = (String::new(), 0);
    for line in text.lines() {
        // KFD prints a queue's dwords with `0x%2X`.
        let row = without_sender(message(line).unwrap_or(line)).replace("0x ", "0x0");
        if lines::is_row(&row) || indexed::is_one(&row) {
            rows += &row;
        } else if !row.is_empty() && !row.starts_with("```") {
            others += 1;
        }
        rows.push('\n');
    }
    if others > 0 {
        notes.push(format!(
            "lines of the log that are no rows of numbers were passed over: {others}"
        ));
    }
    rows
}
