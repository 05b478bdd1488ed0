//! Finds the dwords in a file, whichever tool printed them. Each layout has a reader of its own.
//! The fuzz target `dumps` uses this module, `engine` and `walk`, so they name nothing else here.

mod c_array;
mod debugfs;
mod devcoredump;
mod dmesg;
mod hex;
mod indexed;
mod lines;
mod umr;

use anyhow::{Result, ensure};

pub(crate) use hex::Groups;

/// Twice the dwords of the largest ring in use.
const MAX_DWORDS: usize = 1 << 23;
/// A GPU has some hundred rings, and a submission at most 192 indirect buffers.
const MAX_DUMPS: usize = 1 << 12;

/// Dwords that follow one another in a ring or a buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dump {
    /// What the file calls it, if anything.
    pub(crate) name: String,
    /// The driver's name for the ring that it is, or was submitted on.
    pub(crate) ring: String,
    /// The offset of the first dword, in bytes.
    pub(crate) start: u64,
    pub(crate) dwords: Vec<u32>,
    /// The ring's size, after which offsets begin again at 0.
    pub(crate) ring_dwords: Option<u64>,
    /// The read and the write pointer, in dwords from the ring's start.
    pub(crate) pointers: Option<[u64; 2]>,
    /// Bytes after the last whole dword.
    pub(crate) spare_bytes: usize,
}

impl Dump {
    fn of_bytes(bytes: &[u8], start: u64) -> Self {
        let (dwords, rest) = bytes.as_chunks();
        let dwords = dwords.iter().copied().map(u32::from_le_bytes).collect();
        Self { start, dwords, spare_bytes: rest.len(), ..Self::default() }
    }

    /// The offset in bytes of the dword with this index.
    pub(crate) fn offset(&self, index: usize) -> u64 {
        let offset = self.start.wrapping_add(4 * index as u64);
        self.ring_dwords.and_then(|size| offset.checked_rem(size.checked_mul(4)?)).unwrap_or(offset)
    }

    /// The index of the dword that a ring's `pointer` names, if the dump has it.
    pub(crate) fn index_of(&self, pointer: u64) -> Option<usize> {
        let index = match self.ring_dwords {
            // Pointers go on counting past the ring's end.
            Some(size @ 1..) => (pointer % size).checked_add(size - self.start / 4 % size)? % size,
            _ => pointer.checked_sub(self.start / 4)?,
        };
        usize::try_from(index).ok().filter(|&index| index < self.dwords.len())
    }

    /// Adds the dword at `offset`, which must be the next unless it is the first.
    fn push(&mut self, line: usize, offset: u64, dword: u32) -> Result<()> {
        if self.dwords.is_empty() {
            self.start = offset;
        }
        let next = self.offset(self.dwords.len());
        ensure!(
            offset == next,
            "line {line}: the offset is {offset:#x} and not {next:#x}; lines are missing or repeated"
        );
        self.dwords.push(dword);
        Ok(())
    }
}

/// All that a file holds.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub(crate) dumps: Vec<Dump>,
    /// What the user should know about how it was read.
    pub(crate) notes: Vec<String>,
}

impl Contents {
    /// Starts another dump.
    fn begin(&mut self, dump: Dump) -> Result<()> {
        self.dumps.pop_if(|last| last.dwords.is_empty() && last.name.is_empty());
        ensure!(
            self.dumps.len() < MAX_DUMPS,
            "it is over the limit of {MAX_DUMPS} rings and buffers"
        );
        self.dumps.push(dump);
        Ok(())
    }

    /// The dump that is being read. Rows with no heading above them get one with no name.
    fn current(&mut self) -> &mut Dump {
        if self.dumps.is_empty() {
            self.dumps.push(Dump::default());
        }
        let last = self.dumps.len() - 1;
        &mut self.dumps[last]
    }
}

/// What the user has settled, and what tells packets from offsets where they have not.
#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    pub(crate) raw: bool,
    pub(crate) groups: Option<Groups>,
    pub(crate) offsets: Option<bool>,
    pub(crate) starts_packet: &'a dyn Fn(u32) -> bool,
}

/// Every dump has at least one byte, and there is at least one dump.
pub(crate) fn read(bytes: &[u8], options: Options<'_>) -> Result<Contents> {
    let mut contents = Contents::default();
    let text = as_text(bytes).filter(|_| !options.raw);
    let is_binary = text.is_none();
    match text {
        Some(text) if devcoredump::is_one(&text) => devcoredump::read(&text, &mut contents)?,
        Some(text) if umr::is_one(&text) => umr::read(&text, &mut contents)?,
        Some(text) => read_rows(text, options, &mut contents)?,
        None => contents.begin(Dump::of_bytes(bytes, 0))?,
    }
    if let [dump] = &mut contents.dumps[..]
        && !options.raw
    {
        debugfs::take_ring_header(dump, options.starts_packet);
        let starts_well = dump.dwords.first().is_none_or(|&first| (options.starts_packet)(first));
        if is_binary && dump.pointers.is_none() && !starts_well {
            let note =
                "the file has control characters, so it is read as raw dwords and not as text";
            contents.notes.push(note.into());
        }
    }
    contents.dumps.retain(|dump| !dump.dwords.is_empty() || dump.spare_bytes != 0);
    ensure!(!contents.dumps.is_empty(), "it holds no dwords");
    Ok(contents)
}

/// Rows of numbers, which a kernel's log may have wrapped.
fn read_rows(mut text: String, options: Options<'_>, contents: &mut Contents) -> Result<()> {
    let is_log = dmesg::is_one(&text);
    if is_log {
        text = dmesg::rows(&text, &mut contents.notes);
    }
    if indexed::is_one(&text) {
        return indexed::read(&text, contents);
    }
    let stated_bytes = c_array::take_length(&mut text);
    for (name, first_line, rows) in debugfs::run_lists(&text) {
        let (bytes, start) = hex::parse(rows, first_line, is_log, options)?;
        c_array::check_length(stated_bytes, bytes.len())?;
        contents.begin(Dump { name: name.into(), ..Dump::of_bytes(&bytes, start) })?;
    }
    Ok(())
}

/// The file as text, unless it has characters that no text has. Every raw stream does: one of a
/// header's first two bytes is a control character.
fn as_text(bytes: &[u8]) -> Option<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Escape starts a terminal's colour, and is named later. Ctrl-Z ends a DOS file.
    let binary = |c: char| c.is_ascii_control() && !c.is_ascii_whitespace() && c != '\x1b';
    let text = text.trim_end_matches('\x1a');
    (devcoredump::has_banner(text) || !text.contains(binary))
        .then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A number that is written `0x1f`.
fn prefixed(word: &str) -> Option<u64> {
    let digits = word.strip_prefix("0x").or_else(|| word.strip_prefix("0X"))?;
    u64::from_str_radix(digits, 16).ok()
}

fn prefixed_dword(word: &str) -> Option<u32> {
    prefixed(word)?.try_into().ok()
}
