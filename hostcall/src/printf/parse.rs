//! Splits a format string into text and conversions.

use alloc::vec::Vec;

/// glibc's `NL_ARGMAX`. C promises 127 arguments to a call.
const MAX_ARGUMENTS: usize = 4096;

pub(super) enum Piece<'f> {
    Text(&'f [u8]),
    Conversion(Conversion),
    /// A conversion that is printed as written, though it may use up arguments.
    Ignored(&'f [u8], Conversion),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub(super) left: bool,
    pub(super) plus: bool,
    pub(super) space: bool,
    pub(super) alternate: bool,
    pub(super) zero: bool,
}

impl Flags {
    pub(super) fn sign(self, negative: bool) -> &'static str {
        match self {
            _ if negative => "-",
            Self { plus: true, .. } => "+",
            Self { space: true, .. } => " ",
            _ => "",
        }
    }
}

/// A width or a precision.
#[derive(Clone, Copy)]
pub(super) enum Amount {
    Absent,
    Written(i32),
    Argument(usize),
}

pub(super) struct Conversion {
    pub(super) flags: Flags,
    pub(super) width: Amount,
    pub(super) precision: Amount,
    pub(super) letter: u8,
    /// The width of the value's type, or 0 if the conversion takes no value.
    pub(super) bits: u32,
    pub(super) argument: usize,
    /// The length of an OpenCL vector, or 1.
    pub(super) elements: usize,
}

pub(super) fn pieces(text: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let mut parser = Parser { rest: text, next_argument: 0, has_vectors: false };
    core::iter::from_fn(move || parser.piece())
}

/// The same, with OpenCL's `%v4hlf` and its kin.
pub(super) fn pieces_with_vectors(text: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let mut parser = Parser { rest: text, next_argument: 0, has_vectors: true };
    core::iter::from_fn(move || parser.piece())
}

/// The size in bytes of each argument, if the format uses them all and not too many.
pub(super) fn argument_sizes(text: &[u8]) -> Option<Vec<u8>> {
    let mut sizes = Vec::new();
    let mut note = |index: usize, size: u8| {
        (index < MAX_ARGUMENTS).then(|| {
            sizes.resize(sizes.len().max(index + 1), 0);
            sizes[index] = size.max(sizes[index]);
        })
    };
    for piece in pieces(text) {
        let (Piece::Conversion(conversion) | Piece::Ignored(_, conversion)) = piece else {
            continue;
        };
        for amount in [conversion.width, conversion.precision] {
            if let Amount::Argument(index) = amount {
                note(index, 4)?;
            }
        }
        if conversion.bits != 0 {
            // Narrow integers are promoted to `int`.
            note(conversion.argument, if conversion.bits > 32 { 8 } else { 4 })?;
        }
    }
    (!sizes.contains(&0)).then_some(sizes)
}

struct Parser<'f> {
    rest: &'f [u8],
    next_argument: usize,
    has_vectors: bool,
}

impl<'f> Parser<'f> {
    fn piece(&mut self) -> Option<Piece<'f>> {
        let start = self.rest;
        if !self.eat(b"%") {
            let length = start.iter().position(|&byte| byte == b'%').unwrap_or(start.len());
            self.rest = &start[length..];
            return (length > 0).then(|| Piece::Text(&start[..length]));
        }
        let conversion = self.conversion();
        let written = &start[..start.len() - self.rest.len()];
        Some(match conversion.letter {
            b'%' => Piece::Ignored(b"%", conversion),
            letter if letter == b'n' || conversion.bits == 0 => Piece::Ignored(written, conversion),
            _ => Piece::Conversion(conversion),
        })
    }

    fn conversion(&mut self) -> Conversion {
        let numbered = self.argument_number();
        let flags = self.flags();
        let width = self.amount().unwrap_or(Amount::Absent);
        let precision = match self.eat(b".") {
            true => self.amount().unwrap_or(Amount::Written(0)),
            false => Amount::Absent,
        };
        let elements = (self.has_vectors && self.eat(b"v")).then(|| self.number()).flatten();
        let integer_bits = match elements {
            Some(_) if self.eat(b"hl") => 32,
            _ => self.length_modifier(),
        };
        let elements = elements.map_or(1, |count| count.clamp(1, 16) as usize);
        let letter = self.rest.split_off_first().copied().unwrap_or(0);
        let bits = match letter {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' | b'B' => integer_bits,
            b'c' => 32,
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' | b's' | b'p' | b'n' => 64,
            _ => 0,
        };
        let argument = if bits == 0 { 0 } else { self.take_argument(numbered) };
        Conversion { flags, width, precision, letter, bits, argument, elements }
    }

    fn eat(&mut self, prefix: &[u8]) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Option<i32> {
        let length = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.rest.split_off(..length)?.iter().map(|digit| i32::from(digit - b'0'));
        digits.reduce(|number, digit| number.saturating_mul(10).saturating_add(digit))
    }

    /// The index that a `2$` names.
    fn argument_number(&mut self) -> Option<usize> {
        let start = self.rest;
        match self.number() {
            Some(number @ 1..) if self.eat(b"$") => Some(number as usize - 1),
            _ => {
                self.rest = start;
                None
            }
        }
    }

    fn take_argument(&mut self, numbered: Option<usize>) -> usize {
        numbered.unwrap_or_else(|| {
            self.next_argument += 1;
            self.next_argument - 1
        })
    }

    fn flags(&mut self) -> Flags {
        let mut flags = Flags::default();
        loop {
            match self.rest.first() {
                Some(b'-') => flags.left = true,
                Some(b'+') => flags.plus = true,
                Some(b' ') => flags.space = true,
                Some(b'#') => flags.alternate = true,
                Some(b'0') => flags.zero = true,
                // The C locale does not group digits.
                Some(b'\'') => {}
                _ => return flags,
            }
            self.rest = &self.rest[1..];
        }
    }

    fn amount(&mut self) -> Option<Amount> {
        if !self.eat(b"*") {
            return self.number().map(Amount::Written);
        }
        let numbered = self.argument_number();
        Some(Amount::Argument(self.take_argument(numbered)))
    }

    /// The bits of the integer type that the modifier names, or 0 if it names none.
    fn length_modifier(&mut self) -> u32 {
        if self.eat(b"wf") || self.eat(b"w") {
            return self.number().filter(|bits| *bits <= 64).unwrap_or(0) as u32;
        }
        let wide = ["ll", "l", "j", "z", "t", "L"].map(|name| (name, 64));
        let mut modifiers = [("hh", 8), ("h", 16)].into_iter().chain(wide);
        modifiers.find(|(name, _)| self.eat(name.as_bytes())).map_or(32, |(_, bits)| bits)
    }
}
