//! `printf` for arguments that follow each other with their strings in place, as ROCm sends them.
//!
//! ROCm prints with glibc, so a null `%p` is `(nil)`. `%n` prints nothing, and the text ends where
//! the arguments do.

use alloc::vec::Vec;

use super::Output;
use super::parse::{self, Amount, Conversion, Piece};
use crate::strings::until_nul;

pub(crate) trait Arguments<'a> {
    /// The bytes of the next argument.
    fn next(&mut self, is_string: bool) -> Option<&'a [u8]>;
}

/// HIP's: each takes eight bytes, or for a string a multiple of eight.
pub(crate) struct Slots<'a>(pub(crate) &'a [u8]);

impl<'a> Slots<'a> {
    pub(crate) fn word(&mut self) -> Option<u64> {
        self.next(false).map(number)
    }

    pub(crate) fn string(&mut self) -> Option<&'a [u8]> {
        self.next(true).map(until_nul)
    }
}

impl<'a> Arguments<'a> for Slots<'a> {
    fn next(&mut self, is_string: bool) -> Option<&'a [u8]> {
        let bytes = if is_string { (until_nul(self.0).len() + 1).next_multiple_of(8) } else { 8 };
        self.0.split_off(..bytes)
    }
}

/// OpenCL's, whose sizes the code object lists.
pub(crate) struct Listed<'l, 'a>(pub(crate) core::slice::Iter<'l, &'a [u8]>);

impl<'a> Arguments<'a> for Listed<'_, 'a> {
    fn next(&mut self, _: bool) -> Option<&'a [u8]> {
        self.0.next().copied()
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// `None` if the text is longer than `limit`.
pub(crate) fn render(
    format: &[u8],
    arguments: &mut dyn Arguments<'_>,
    limit: usize,
) -> Option<Vec<u8>> {
    let mut output = Output { bytes: Vec::new(), limit };
    for piece in parse::pieces_with_vectors(until_nul(format)) {
        match piece {
            Piece::Ignored(_, Conversion { letter: b'n', .. }) => drop(arguments.next(false)),
            Piece::Text(text) | Piece::Ignored(text, _) => output.push(text)?,
            Piece::Conversion(conversion) => {
                let mut resolve = |amount| match amount {
                    Amount::Argument(_) => arguments.next(false).map(|it| number(it) as i32),
                    Amount::Written(amount) => Some(amount),
                    Amount::Absent => None,
                };
                let amounts = (resolve(conversion.width), resolve(conversion.precision));
                let Some(bytes) = arguments.next(conversion.letter == b's') else { break };
                convert(conversion, amounts, bytes, &mut output)?;
            }
        }
    }
    Some(output.bytes)
}

fn convert(
    mut conversion: Conversion,
    amounts: (Option<i32>, Option<i32>),
    bytes: &[u8],
    output: &mut Output,
) -> Option<()> {
    if conversion.letter == b's' {
        return output.value(&conversion, amounts, 0, until_nul(bytes));
    }
    // A vector of three is as large as one of four.
    let size = (bytes.len() / conversion.elements.next_power_of_two()).clamp(1, 8);
    conversion.bits = conversion.bits.min(8 * size as u32);
    let is_float = b"aefg".contains(&conversion.letter.to_ascii_lowercase());
    for (index, element) in bytes.chunks(size).take(conversion.elements).enumerate() {
        let value = match number(element) {
            bits if is_float && size == 2 => half(bits as u16).to_bits(),
            bits if is_float && size == 4 => f64::from(f32::from_bits(bits as u32)).to_bits(),
            bits => bits,
        };
        output.push(if index == 0 { b"" } else { b"," })?;
        output.value(&conversion, amounts, value, b"(nil)")?;
    }
    Some(())
}

fn half(bits: u16) -> f64 {
    let fraction = f64::from(bits & 0x3ff);
    let magnitude = match bits >> 10 & 0x1f {
        0 => fraction,
        0x1f if fraction == 0.0 => f64::INFINITY,
        0x1f => f64::NAN,
        exponent => (1024.0 + fraction) * f64::from(1u32 << (exponent - 1)),
    };
    (magnitude / f64::from(1u32 << 24)).copysign(if bits >> 15 == 0 { 1.0 } else { -1.0 })
}
