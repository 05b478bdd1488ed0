//! The printf buffer, to which a kernel appends records that the host prints afterwards.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{MAX_TEXT_BYTES, OutputStream};
use crate::printf::inline::{self, Listed, Slots};
use crate::{Error, memory};

/// The bytes in use, and the buffer's size.
const HEADER_DWORDS: usize = 2;

// HIP's records start with these flags, and their length above them.
const HAS_HASH: u32 = 2;
const LENGTH_SHIFT: u32 = 2;

/// The formats of one code object, from `amdhsa.printf` in its metadata.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Formats {
    /// OpenCL's, by number, each with the sizes of its arguments.
    numbered: BTreeMap<u32, (Vec<u32>, Vec<u8>)>,
    /// HIP's, by hash.
    hashed: BTreeMap<u64, Vec<u8>>,
}

impl Formats {
    /// Adds an entry: OpenCL's `NUMBER:COUNT:SIZE:…:FORMAT`, or HIP's `0:0:HASH,FORMAT`.
    ///
    /// # Errors
    ///
    /// If it has neither form.
    pub fn add(&mut self, entry: &[u8]) -> Result<(), Error> {
        self.try_add(entry).ok_or(Error::BadFormatEntry)
    }

    fn try_add(&mut self, mut entry: &[u8]) -> Option<()> {
        let mut field = |end: u8, radix| {
            let digits = entry.split_off(..=entry.iter().position(|&byte| byte == end)?)?;
            u64::from_str_radix(str::from_utf8(digits.split_last()?.1).ok()?, radix).ok()
        };
        let mut number = || u32::try_from(field(b':', 10)?).ok();
        let (id, count) = (number()?, number()?);
        let sizes = (0..count).map(|_| number()).collect::<Option<_>>()?;
        if id == 0 {
            let hash = field(b',', 16)?;
            self.hashed.insert(hash, entry.into());
        } else {
            self.numbered.insert(id, (sizes, unescape(entry)));
        }
        Some(())
    }

    /// Takes one record off `records`. The text is `None` where `printf` would have failed.
    fn take(&self, records: &mut &[u8]) -> Option<(OutputStream, Option<Vec<u8>>)> {
        let head = u32::from_le_bytes(*records.split_off(..4)?.first_chunk()?);
        if self.hashed.is_empty() {
            let (sizes, format) = self.numbered.get(&head)?;
            let arguments = sizes.iter().map(|&size| records.split_off(..size as usize));
            let arguments: Vec<_> = arguments.collect::<Option<_>>()?;
            let text = inline::render(format, &mut Listed(arguments.iter()), MAX_TEXT_BYTES);
            return Some((OutputStream::Stdout, text));
        }
        let length = ((head >> LENGTH_SHIFT) as usize).checked_sub(4)?;
        let mut slots = Slots(records.split_off(..length)?);
        let format = match head & HAS_HASH {
            0 => slots.string()?,
            _ => self.hashed.get(&slots.word()?)?,
        };
        let text = inline::render(format, &mut slots, MAX_TEXT_BYTES);
        Some((OutputStream::of_control(head.into()), text))
    }
}

/// LLVM escapes these characters and no others, not even a backslash.
fn unescape(mut text: &[u8]) -> Vec<u8> {
    const ESCAPES: [(&[u8], u8); 7] = [
        (b"\\a", 7),
        (b"\\b", 8),
        (b"\\n", b'\n'),
        (b"\\v", 11),
        (b"\\f", 12),
        (b"\\r", b'\r'),
        (b"\\72", b':'),
    ];
    let mut plain = Vec::new();
    while let [first, rest @ ..] = text {
        let escape = ESCAPES.iter().find_map(|&(from, to)| Some((to, text.strip_prefix(from)?)));
        let byte;
        (byte, text) = escape.unwrap_or((*first, rest));
        plain.push(byte);
    }
    plain
}

/// The memory behind `hidden_printf_buffer`. Its first dword is zero while it is empty. Once it is
/// full, the kernel's `printf` prints nothing and returns -1.
#[derive(Clone, Copy, Debug)]
pub struct PrintfBuffer<'m> {
    header: &'m [AtomicU32; HEADER_DWORDS],
    records: &'m [AtomicU32],
}

impl<'m> PrintfBuffer<'m> {
    /// A view of `block`, which has under 4 GiB.
    ///
    /// # Errors
    ///
    /// If it is too small for the header.
    pub fn new(block: &'m [AtomicU32]) -> Result<Self, Error> {
        let too_small = Error::BlockTooSmall { given: block.len(), needed: HEADER_DWORDS };
        let (header, records) = block.split_first_chunk().ok_or(too_small)?;
        Ok(Self { header, records })
    }

    /// Readies a block of zeros for its first kernel.
    pub fn prepare(&self) {
        self.header[1]
            .store((size_of_val(self.header) + size_of_val(self.records)) as u32, Release);
    }

    /// Prints the records and empties the buffer. No kernel may be using it.
    ///
    /// # Errors
    ///
    /// At a record that no `printf` of this code writes. Those before it have been printed.
    pub fn drain(
        &self,
        formats: &Formats,
        print: &mut dyn FnMut(OutputStream, &[u8]),
    ) -> Result<(), Error> {
        let used = self.header[0].swap(0, Acquire) as usize;
        let words = self.records.get(..used.div_ceil(4));
        let words = words
            .ok_or(Error::CorruptCall { what: "the length of the text", value: used as u64 })?;
        let mut bytes = alloc::vec![0; used];
        memory::read_bytes(words, &mut bytes);
        // LLVM leaves out the zeros at the end of some strings.
        words.iter().for_each(|word| word.store(0, Relaxed));
        let mut records = &bytes[..];
        while !records.is_empty() {
            let value = (used - records.len()) as u64;
            let unknown = Error::CorruptCall { what: "the offset of an unknown record", value };
            if let (stream, Some(text)) = formats.take(&mut records).ok_or(unknown)? {
                print(stream, &text);
            }
        }
        Ok(())
    }
}
