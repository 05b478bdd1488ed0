//! A MessagePack cursor that borrows its strings and skips any nesting without recursion.
//! The `rmp` crate would link `alloc`, which this one must do without.

use crate::Error;

/// Why the metadata cannot be read. Far smaller than [`Error`], which matters at every token.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    CutOff,
    ReservedMarker,
    WrongType,
    NumberOutOfRange,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Malformed(match fault {
            Fault::CutOff => "the metadata ends in the middle of a value",
            Fault::ReservedMarker => "the metadata is not MessagePack",
            Fault::WrongType => "a value in the metadata has the wrong type",
            Fault::NumberOutOfRange => "a number in the metadata is negative or over 32 bits",
        })
    }
}

enum Token<'a> {
    Unsigned(u64),
    Negative,
    Boolean(bool),
    String(&'a [u8]),
    Array(u32),
    Map(u32),
    /// Nil, a float, binary data or an extension.
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline(never)]
    pub(crate) fn string(&mut self) -> Result<&'a [u8], Fault> {
        match self.token()? {
            Token::String(bytes) => Ok(bytes),
            _ => Err(Fault::WrongType),
        }
    }

    pub(crate) fn number(&mut self) -> Result<u32, Fault> {
        self.wide_number()?.try_into().map_err(|_| Fault::NumberOutOfRange)
    }

    #[inline]
    pub(crate) fn wide_number(&mut self) -> Result<u64, Fault> {
        match self.token()? {
            Token::Unsigned(value) => Ok(value),
            Token::Negative => Err(Fault::NumberOutOfRange),
            _ => Err(Fault::WrongType),
        }
    }

    /// LLVM writes some flags as booleans and some as numbers.
    pub(crate) fn flag(&mut self) -> Result<bool, Fault> {
        match self.token()? {
            Token::Boolean(value) => Ok(value),
            Token::Unsigned(value) => Ok(value != 0),
            _ => Err(Fault::WrongType),
        }
    }

    /// Enters an array, and gives its length.
    pub(crate) fn array(&mut self) -> Result<u32, Fault> {
        match self.token()? {
            Token::Array(length) => Ok(length),
            _ => Err(Fault::WrongType),
        }
    }

    /// Enters a map, and gives its number of pairs.
    pub(crate) fn map(&mut self) -> Result<u32, Fault> {
        match self.token()? {
            Token::Map(length) => Ok(length),
            _ => Err(Fault::WrongType),
        }
    }

    /// Passes over one value, with all that it contains.
    #[inline(never)]
    pub(crate) fn skip(&mut self) -> Result<(), Fault> {
        let mut values = 1_u64;
        while values > 0 {
            values -= 1;
            match self.token()? {
                Token::Array(length) => values += u64::from(length),
                Token::Map(length) => values += 2 * u64::from(length),
                _ => {}
            }
            // Each value takes a byte at least.
            if values > self.0.len() as u64 {
                return Err(Fault::CutOff);
            }
        }
        Ok(())
    }

    /// Markers are those of the MessagePack specification. The usual two come first.
    #[inline]
    fn token(&mut self) -> Result<Token<'a>, Fault> {
        let (&marker, rest) = self.0.split_first().ok_or(Fault::CutOff)?;
        self.0 = rest;
        match marker {
            0xa0..=0xbf => self.take(u64::from(marker & 0x1f)).map(Token::String),
            0x00..=0x7f => Ok(Token::Unsigned(marker.into())),
            _ => self.rarer_token(marker),
        }
    }

    fn rarer_token(&mut self, marker: u8) -> Result<Token<'a>, Fault> {
        Ok(match marker {
            0x80..=0x8f => Token::Map((marker & 0xf).into()),
            0x90..=0x9f => Token::Array((marker & 0xf).into()),
            0xc0 => Token::Other,
            0xc2 | 0xc3 => Token::Boolean(marker == 0xc3),
            0xc4..=0xc6 => self.counted(1 << (marker - 0xc4), 0).map(|_| Token::Other)?,
            0xc7..=0xc9 => self.counted(1 << (marker - 0xc7), 1).map(|_| Token::Other)?,
            0xca | 0xcb => self.take(4 << (marker - 0xca)).map(|_| Token::Other)?,
            0xcc..=0xcf => Token::Unsigned(self.big_endian(1 << (marker - 0xcc))?),
            0xd0..=0xd3 => {
                let width = 1 << (marker - 0xd0);
                let value = self.big_endian(width)?;
                if value >> (8 * width - 1) == 0 { Token::Unsigned(value) } else { Token::Negative }
            }
            0xd4..=0xd8 => self.take(1 + (1 << (marker - 0xd4))).map(|_| Token::Other)?,
            0xd9..=0xdb => Token::String(self.counted(1 << (marker - 0xd9), 0)?),
            0xdc | 0xdd => Token::Array(self.big_endian(2 << (marker - 0xdc))? as u32),
            0xde | 0xdf => Token::Map(self.big_endian(2 << (marker - 0xde))? as u32),
            0xe0..=0xff => Token::Negative,
            _ => return Err(Fault::ReservedMarker),
        })
    }

    /// A length of `width` bytes, then that many bytes and `extra` more.
    fn counted(&mut self, width: u64, extra: u64) -> Result<&'a [u8], Fault> {
        let length = self.big_endian(width)?;
        self.take(length + extra)
    }

    #[inline(never)]
    fn big_endian(&mut self, width: u64) -> Result<u64, Fault> {
        Ok(self.take(width)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<&'a [u8], Fault> {
        let length = usize::try_from(length).map_err(|_| Fault::CutOff)?;
        let (taken, rest) = self.0.split_at_checked(length).ok_or(Fault::CutOff)?;
        self.0 = rest;
        Ok(taken)
    }
}

#[cfg(test)]
mod tests {
    use rmpv::Value;

    use super::*;

    fn encoded(value: &Value) -> Vec<u8> {
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, value).unwrap();
        bytes
    }

    #[test]
    fn every_kind_of_value_is_skipped_whole_and_refused_when_cut() {
        let mut values = vec![Value::Nil, true.into(), 1.5_f32.into(), 1.5_f64.into()];
        values.extend((0..64).flat_map(|bit| [(1_u64 << bit).into(), (-1_i64 << bit).into()]));
        for length in [0, 1, 2, 4, 8, 15, 16, 31, 32, 255, 256, 65_535, 65_536] {
            values.extend([
                "x".repeat(length).into(),
                Value::Binary(vec![0xc1; length]),
                Value::Ext(7, vec![0xc1; length]),
                Value::Array(vec![300.into(); length]),
                Value::Map(vec![("key".into(), Value::Array(vec![Value::Nil])); length]),
            ]);
        }
        for value in values {
            let bytes = [encoded(&value), encoded(&77.into())].concat();
            let mut reader = Reader::new(&bytes);
            reader.skip().unwrap();
            assert_eq!(reader.number().unwrap(), 77);
            assert!(matches!(Reader::new(&bytes[..bytes.len() - 2]).skip(), Err(Fault::CutOff)));
        }
    }

    #[test]
    fn numbers_are_read_at_every_width_and_never_truncated() {
        for bit in 0..64 {
            let read = Reader::new(&encoded(&(1_u64 << bit).into())).number();
            assert_eq!(read.ok(), 1_u32.checked_shl(bit));
            assert!(Reader::new(&encoded(&(-1_i64 << bit).into())).number().is_err());
        }
    }

    #[test]
    fn a_million_nested_arrays_need_no_stack() {
        let bytes = [vec![0x91; 1_000_000], vec![0, 5]].concat();
        let mut reader = Reader::new(&bytes);
        reader.skip().unwrap();
        assert_eq!(reader.number().unwrap(), 5);
    }
}
