//! Text from a file, which may hold any bytes and must stay text when printed.

use core::fmt::{self, Write};

/// A name borrowed from a file. It prints with control characters and invalid UTF-8 escaped.
///
/// ```
/// use kfd_elf_loader::Name;
/// assert_eq!(Name::new(b"a\x1b[2J\xff").to_string(), r"a\u{1b}[2J\xff");
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name<'a>(&'a [u8]);

impl<'a> Name<'a> {
    /// Wraps `bytes`.
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The bytes as the file has them.
    pub const fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The name, unescaped, if it is UTF-8.
    pub fn to_str(self) -> Option<&'a str> {
        str::from_utf8(self.0).ok()
    }
}

impl AsRef<[u8]> for Name<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0
    }
}

impl PartialEq<&str> for Name<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

/// Controls, and the characters that hide, reorder or break the text around them.
fn disturbs_a_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2060}'..='\u{2069}' | '\u{feff}')
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some((at, character)) =
                rest.char_indices().find(|&(_, character)| disturbs_a_terminal(character))
            {
                f.write_str(rest.get(..at).unwrap_or_default())?;
                write!(f, "\\u{{{:x}}}", u32::from(character))?;
                rest = rest.get(at + character.len_utf8()..).unwrap_or_default();
            }
            f.write_str(rest)?;
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

/// The first 96 bytes of a [`Name`], copied so that an error can outlive its file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ShortName {
    bytes: [u8; Self::CAPACITY],
    length: u8,
    is_cut: bool,
}

impl ShortName {
    const CAPACITY: usize = 96;

    /// The part that was kept.
    pub fn name(&self) -> Name<'_> {
        Name(&self.bytes[..self.length.into()])
    }
}

impl From<Name<'_>> for ShortName {
    fn from(Name(name): Name<'_>) -> Self {
        let length = name.len().min(Self::CAPACITY);
        let mut bytes = [0; Self::CAPACITY];
        bytes[..length].copy_from_slice(&name[..length]);
        Self { bytes, length: length as u8, is_cut: length < name.len() }
    }
}

impl fmt::Display for ShortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)?;
        if self.is_cut { f.write_char('…') } else { Ok(()) }
    }
}

impl fmt::Debug for ShortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}
