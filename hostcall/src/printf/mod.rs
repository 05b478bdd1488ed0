//! C's `printf`, for arguments that arrive as a block of bytes.
//!
//! It has C23's conversions and POSIX's numbered arguments. As in LLVM's libc, a null `%p` is
//! `(nullptr)`, `long double` is `double`, and an unknown conversion is printed as written. So is
//! `%n`, which stores nothing.
//!
//! ```
//! use kfd_hostcall::printf::{Format, Packing};
//!
//! let format = Format::parse(b"%s has %#x", Packing::Packed);
//! let arguments = [&0x1000u64.to_le_bytes()[..], &255u32.to_le_bytes()].concat();
//! assert_eq!(format.argument_bytes(), 12);
//! assert_eq!(format.string_addresses(&arguments), [0x1000]);
//! assert_eq!(format.render(&arguments, &["it"], 100).unwrap(), b"it has 0xff");
//! ```

mod float;
pub(crate) mod inline;
mod parse;

use alloc::{format, string::String, vec::Vec};

use crate::strings::until_nul;
use parse::{Amount, Conversion, Flags, Piece};

/// How a device lays out variadic arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packing {
    /// With no padding, as on AMD GPUs.
    Packed,
    /// Each on a multiple of its size.
    Aligned,
}

/// A parsed format string.
#[derive(Debug)]
pub struct Format<'f> {
    text: &'f [u8],
    /// Where each argument starts and how long it is; `None` if the format does not tell.
    arguments: Option<Vec<(usize, usize)>>,
}

/// One converted value, before it is padded.
#[derive(Default)]
struct Field<'a> {
    sign: &'static str,
    prefix: &'static str,
    leading_zeros: usize,
    body: &'a [u8],
    trailing_zeros: usize,
    suffix: &'a str,
    pads_with_zeros: bool,
}

impl<'f> Format<'f> {
    /// Reads `text` up to its first zero byte.
    pub fn parse(text: &'f [u8], packing: Packing) -> Self {
        let text = until_nul(text);
        let mut end = 0usize;
        let place = |size: u8| {
            let size = usize::from(size);
            let start = if packing == Packing::Aligned { end.next_multiple_of(size) } else { end };
            end = start + size;
            (start, size)
        };
        let arguments = parse::argument_sizes(text).map(|sizes| sizes.into_iter().map(place));
        Self { text, arguments: arguments.map(Iterator::collect) }
    }

    /// How many bytes of arguments the format uses.
    pub fn argument_bytes(&self) -> usize {
        self.arguments.iter().flatten().next_back().map_or(0, |(start, size)| start + size)
    }

    /// The device address of each `%s` that is not null, in order.
    pub fn string_addresses(&self, arguments: &[u8]) -> Vec<u64> {
        let address = |piece| match piece {
            Piece::Conversion(Conversion { letter: b's', argument, .. }) => {
                self.argument(arguments, argument).filter(|&address| address != 0)
            }
            _ => None,
        };
        parse::pieces(self.text).filter_map(address).collect()
    }

    /// The text to print, given the strings found at [`string_addresses`](Self::string_addresses).
    ///
    /// `None` where C's `printf` would fail: the text is longer than `limit`, an argument or string
    /// is missing, or the format uses more than 4,096 arguments or skips a numbered one.
    pub fn render(
        &self,
        arguments: &[u8],
        strings: &[impl AsRef<[u8]>],
        limit: usize,
    ) -> Option<Vec<u8>> {
        let mut strings = strings.iter().map(|string| until_nul(string.as_ref()));
        let mut output = Output { bytes: Vec::new(), limit };
        for piece in parse::pieces(self.text) {
            match piece {
                Piece::Text(text) | Piece::Ignored(text, _) => output.push(text)?,
                Piece::Conversion(it) => self.convert(&it, arguments, &mut strings, &mut output)?,
            }
        }
        Some(output.bytes)
    }

    fn argument(&self, arguments: &[u8], index: usize) -> Option<u64> {
        let &(start, size) = self.arguments.as_ref()?.get(index)?;
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(arguments.get(start..start + size)?);
        Some(u64::from_le_bytes(bytes))
    }

    fn convert<'s>(
        &self,
        conversion: &Conversion,
        arguments: &[u8],
        strings: &mut impl Iterator<Item = &'s [u8]>,
        output: &mut Output,
    ) -> Option<()> {
        let resolve = |amount| match amount {
            Amount::Absent => Some(None),
            Amount::Written(number) => Some(Some(number)),
            Amount::Argument(index) => self.argument(arguments, index).map(|it| Some(it as i32)),
        };
        let amounts = (resolve(conversion.width)?, resolve(conversion.precision)?);
        let value = self.argument(arguments, conversion.argument)?;
        let string = match conversion.letter {
            b's' if value == 0 => b"(null)",
            b's' => strings.next()?,
            _ => b"(nullptr)",
        };
        output.value(conversion, amounts, value, string)
    }
}

fn integer(
    value: u64,
    bits: u32,
    letter: u8,
    flags: Flags,
    precision: Option<usize>,
    digits: &mut String,
) -> Field<'_> {
    let spare = 64 - bits;
    let (sign, magnitude) = if matches!(letter, b'd' | b'i') {
        let signed = (value << spare) as i64 >> spare;
        (flags.sign(signed < 0), signed.unsigned_abs())
    } else {
        ("", value << spare >> spare)
    };
    let prefix;
    (prefix, *digits) = match letter {
        // Zero has no digits of its own: the default precision of 1 supplies it.
        _ if magnitude == 0 => ("", String::new()),
        b'o' => ("", format!("{magnitude:o}")),
        b'x' => ("0x", format!("{magnitude:x}")),
        b'X' => ("0X", format!("{magnitude:X}")),
        b'b' => ("0b", format!("{magnitude:b}")),
        b'B' => ("0B", format!("{magnitude:b}")),
        _ => ("", format!("{magnitude}")),
    };
    let octal_zero = usize::from(letter == b'o' && flags.alternate);
    Field {
        sign,
        prefix: if flags.alternate { prefix } else { "" },
        leading_zeros: precision.unwrap_or(1).saturating_sub(digits.len()).max(octal_zero),
        body: digits.as_bytes(),
        pads_with_zeros: flags.zero && precision.is_none(),
        ..Field::default()
    }
}

struct Output {
    bytes: Vec<u8>,
    limit: usize,
}

impl Output {
    /// `string` is the text of a `%s`, or of a null `%p`.
    fn value(
        &mut self,
        conversion: &Conversion,
        (width, precision): (Option<i32>, Option<i32>),
        value: u64,
        string: &[u8],
    ) -> Option<()> {
        let &Conversion { mut flags, letter, bits, .. } = conversion;
        let (width, precision) = (width.unwrap_or(0), precision.and_then(|it| it.try_into().ok()));
        flags.left |= width < 0;

        let mut emit = |field| self.pad(&field, width.unsigned_abs() as usize, flags.left);
        let text = |body| Field { body, ..Field::default() };
        let (byte, digits, number) = ([value as u8], &mut String::new(), &mut Default::default());
        match letter {
            b'c' => emit(text(&byte)),
            b's' => emit(text(&string[..string.len().min(precision.unwrap_or(usize::MAX))])),
            b'p' if value == 0 => emit(text(string)),
            b'p' => {
                let flags = Flags { alternate: true, ..flags };
                emit(integer(value, 64, b'x', flags, precision, digits))
            }
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' | b'B' => {
                emit(integer(value, bits, letter, flags, precision, digits))
            }
            _ => emit(float::convert(f64::from_bits(value), letter, flags, precision, number)),
        }
    }

    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        (bytes.len() <= self.limit - self.bytes.len()).then(|| self.bytes.extend_from_slice(bytes))
    }

    fn repeat(&mut self, byte: u8, count: usize) -> Option<()> {
        let length = self.bytes.len();
        (count <= self.limit - length).then(|| self.bytes.resize(length + count, byte))
    }

    fn pad(&mut self, field: &Field<'_>, width: usize, left: bool) -> Option<()> {
        let texts = field.sign.len() + field.prefix.len() + field.body.len() + field.suffix.len();
        let padding = width.saturating_sub(texts + field.leading_zeros + field.trailing_zeros);
        let (before, zeros, after) = match (left, field.pads_with_zeros) {
            (true, _) => (0, 0, padding),
            (false, true) => (0, padding, 0),
            (false, false) => (padding, 0, 0),
        };
        self.repeat(b' ', before)?;
        self.push(field.sign.as_bytes())?;
        self.push(field.prefix.as_bytes())?;
        self.repeat(b'0', zeros + field.leading_zeros)?;
        self.push(field.body)?;
        self.repeat(b'0', field.trailing_zeros)?;
        self.push(field.suffix.as_bytes())?;
        self.repeat(b' ', after)
    }
}
