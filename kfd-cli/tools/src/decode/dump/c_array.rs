//! What `xxd -i` prints after its array: `unsigned int ring_bin_len = 32;`.

use anyhow::{Result, ensure};

/// Removes that line, and gives its number.
pub(super) fn take_length(text: &mut String) -> Option<usize> {
    let start = text.rfind("unsigned int ")?;
    let (declaration, _) = text[start..].lines().next()?.split_once(';')?;
    let (name, length) = declaration.split_once('=')?;
    let is_length = name.trim_end().to_ascii_lowercase().ends_with("_len");
    let length = length.trim().parse().ok().filter(|_| is_length)?;
    text.replace_range(start..start + declaration.len(), "");
    Some(length)
}

pub(super) fn check_length(stated: Option<usize>, found: usize) -> Result<()> {
    let stated = stated.unwrap_or(found);
    ensure!(stated == found, "the array has {found} bytes, but its length says {stated}");
    Ok(())
}
