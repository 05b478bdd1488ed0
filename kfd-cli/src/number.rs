//! Numbers on the command line: decimal, or hex after `0x`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

/// The sign and the size of an integer. Underscores are ignored.
pub(crate) fn sign_and_magnitude(text: &str) -> Result<(bool, u128)> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let (negative, digits) = match text.strip_prefix('-') {
        Some(digits) => (true, digits),
        None => (false, text.strip_prefix('+').unwrap_or(&text)),
    };
    let (radix, digits) = digits.strip_prefix("0x").map_or((10, digits), |hex| (16, hex));
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        bail!("write a whole number, in decimal or in hex with 0x");
    }
    Ok((negative, u128::from_str_radix(digits, radix).context("the number has over 128 bits")?))
}

/// An unsigned integer that fits `T`.
pub(crate) fn parse<T: TryFrom<u128>>(text: &str) -> Result<T> {
    match sign_and_magnitude(text)? {
        (true, 1..) => bail!("the number cannot be negative"),
        (_, value) => T::try_from(value)
            .map_err(|_| anyhow!("{value} does not fit {} bits", 8 * size_of::<T>())),
    }
}

/// `X`, `X,Y` or `X,Y,Z`; those left out are 1, and none may be 0.
pub(crate) fn dimensions(text: &str) -> Result<[u32; 3]> {
    let mut dimensions = [1; 3];
    for (axis, part) in text.split(',').enumerate() {
        let size = parse(part)?;
        ensure!(
            axis == 0 || !matches!(part.as_bytes(), [b'0', b'0'..=b'9', _]),
            "a comma parts X from Y and Z; write a number without one, as 1000 or 1_000"
        );
        ensure!(size != 0, "a size of 0 would run nothing; write at least 1");
        *dimensions.get_mut(axis).context("write X, X,Y or X,Y,Z")? = size;
    }
    Ok(dimensions)
}

/// Seconds, which may have a fraction.
pub(crate) fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.trim().parse().ok().or_else(|| parse::<u32>(text).ok().map(f64::from));
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .context("write a number of seconds, such as 10 or 0.5")
}
