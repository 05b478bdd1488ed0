//! Reading small text files and numbered directories through an [`Os`].

use alloc::string::String;
use alloc::vec::Vec;

use crate::{Errno, Fd, OpenMode, Os};

pub(crate) fn open(os: &dyn Os, path: &str, mode: OpenMode) -> Result<Fd, Errno> {
    loop {
        match os.open(path, mode) {
            Err(Errno::EINTR) => {}
            opened => return opened,
        }
    }
}

/// Reads a whole file.
///
/// # Errors
///
/// Those of opening and reading it, and `EFBIG` as soon as it passes `limit` bytes.
pub fn read_file(os: &dyn Os, path: &str, limit: usize) -> Result<Vec<u8>, Errno> {
    let fd = open(os, path, OpenMode::Read)?;
    let mut bytes = Vec::new();
    let mut chunk = [0; 4096];
    let result = loop {
        match os.read(fd, &mut chunk) {
            Ok(0) => break Ok(bytes),
            Ok(count) if bytes.len() + count > limit => break Err(Errno::EFBIG),
            Ok(count) => bytes.extend_from_slice(&chunk[..count]),
            Err(Errno::EINTR) => {}
            Err(errno) => break Err(errno),
        }
    };
    // SAFETY: `fd` was opened above and is not used again.
    unsafe { os.close(fd) };
    result
}

/// The numbers N of the entries named `prefix` + N, in order; `E2BIG` if there are over `limit`.
pub(crate) fn numbered_entries(
    os: &dyn Os,
    path: &str,
    prefix: &str,
    limit: usize,
) -> Result<Vec<u32>, Errno> {
    let mut numbers = Vec::new();
    let mut too_many = false;
    let mut note = |name: &str| {
        let Some(digits) = name.strip_prefix(prefix) else { return };
        // Callers rebuild the name from the number, so it must have only the one spelling.
        let canonical = digits == "0" || !digits.starts_with('0');
        let number = decimal(digits.as_bytes()).and_then(|number| u32::try_from(number).ok());
        if let Some(number) = number.filter(|_| canonical)
            && let Err(place) = numbers.binary_search(&number)
        {
            too_many |= numbers.len() == limit;
            if !too_many {
                // Inserting in place spares small programs the code of a sort.
                numbers.insert(place, number);
            }
        }
    };
    loop {
        match os.read_dir(path, &mut note) {
            Err(Errno::EINTR) => {}
            listed => break listed?,
        }
    }
    if too_many { Err(Errno::E2BIG) } else { Ok(numbers) }
}

/// A number made of nothing but digits of `radix`.
pub(crate) fn number(digits: &[u8], radix: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0_u64, |value, &digit| {
        value.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

pub(crate) fn decimal(digits: &[u8]) -> Option<u64> {
    number(digits, 10)
}

/// A file's text without its byte-order mark and outer white space.
pub(crate) fn trimmed(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii()
}

/// A short name that is safe to print: all but printable ASCII is escaped, and the end is cut.
pub(crate) fn printable(text: &[u8]) -> String {
    const MAX_BYTES: usize = 80;
    let text = trimmed(text);
    let mut name = String::new();
    for &byte in text.iter().take(MAX_BYTES) {
        match byte {
            b' '..=b'~' => name.push(byte.into()),
            _ => name.extend(byte.escape_ascii().map(char::from)),
        }
    }
    if text.len() > MAX_BYTES {
        name.push_str("...");
    }
    name
}
