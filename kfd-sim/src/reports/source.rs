//! From an instruction's address to its source line.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use addr2line::gimli::{self, EndianSlice, LittleEndian};
use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use super::debugger_list;
use crate::sync::lock;

/// A place in a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file, as the line table has it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: Option<u32>,
    /// The function that it is in, as the compiler names it.
    pub function: Option<String>,
}

impl SourceLine {
    /// The line of the instruction `offset` bytes into the loaded image of a code object, and then
    /// each call that it was inlined into. It is empty unless `file` was compiled with `-g`.
    pub fn find(file: &[u8], offset: u64) -> Vec<Self> {
        Lines::new(file, 0).map(|lines| lines.at(offset)).unwrap_or_default()
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.escape_debug(), self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))?;
        self.function.as_ref().map_or(Ok(()), |name| write!(f, " in {}", name.escape_debug()))
    }
}

fn section<'a>(file: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let sections = FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    sections.section_by_name(LE, name.as_bytes())?.1.data(LE, file).ok()
}

pub(crate) struct Lines<'a> {
    context: addr2line::Context<EndianSlice<'a, LittleEndian>>,
    base: u64,
}

impl<'a> Lines<'a> {
    fn new(file: &'a [u8], base: u64) -> Option<Self> {
        let load = |id: gimli::SectionId| {
            Ok::<_, ()>(EndianSlice::new(
                section(file, id.name()).unwrap_or_default(),
                LittleEndian,
            ))
        };
        Some(Self {
            context: addr2line::Context::from_dwarf(gimli::Dwarf::load(load).ok()?).ok()?,
            base,
        })
    }

    fn at(&self, pc: u64) -> Vec<SourceLine> {
        let Ok(mut frames) = self.context.find_frames(pc.wrapping_sub(self.base)).skip_all_loads()
        else {
            return Vec::new();
        };
        let line = |frame: addr2line::Frame<'_, _>| {
            let place = frame.location?;
            let function = frame.function.and_then(|it| Some(it.raw_name().ok()?.into_owned()));
            let (line, column) =
                (place.line.filter(|&it| it != 0)?, place.column.filter(|&it| it != 0));
            Some(SourceLine { file: place.file?.to_owned(), line, column, function })
        };
        std::iter::from_fn(|| frames.next().ok()?).filter_map(line).collect()
    }

    /// Such as `k.c:12`: the innermost line that is not in an installed header.
    pub(crate) fn own_line(&self, pc: u64) -> Option<String> {
        let mut frames = self.at(pc);
        let own = frames.iter().position(|it| !it.file.contains("/include/"));
        let SourceLine { file, line, .. } =
            frames.swap_remove(own.or(frames.len().checked_sub(1))?);
        Some(format!("{}:{line}", Path::new(&file).file_name()?.display()))
    }
}

/// A loaded code object that has line tables.
pub(crate) struct Code {
    base: u64,
    end: u64,
    file: Box<[u8]>,
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "code at {:#x}..{:#x}", self.base, self.end)
    }
}

impl Code {
    fn new(base: u64, file: &[u8]) -> Option<Arc<Self>> {
        section(file, ".debug_line")?;
        let segments = FileHeader64::<LE>::parse(file).ok()?.program_headers(LE, file).ok()?;
        let bytes =
            segments.iter().map(|it| it.p_vaddr(LE).saturating_add(it.p_memsz(LE))).max()?;
        Some(Arc::new(Self { base, end: base.saturating_add(bytes), file: file.into() }))
    }

    pub(crate) fn lines(&self) -> Option<Lines<'_>> {
        Lines::new(&self.file, self.base)
    }
}

/// The code objects that the client has shown.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    by_base: Mutex<BTreeMap<u64, Arc<Code>>>,
    /// What `RUNTIME_ENABLE` was given for debuggers, or 0.
    pub(crate) debugger_list: AtomicU64,
}

impl Sources {
    pub(crate) fn add(&self, base: u64, file: &[u8]) {
        let mut by_base = lock(&self.by_base);
        by_base.retain(|_, old| !(old.base..old.end).contains(&base));
        by_base.extend(Code::new(base, file).map(|code| (base, code)));
    }

    pub(crate) fn forget(&self, range: &std::ops::Range<u64>) {
        lock(&self.by_base).retain(|base, _| !range.contains(base));
    }

    pub(crate) fn code_at(&self, pc: u64) -> Option<Arc<Code>> {
        let shown = lock(&self.by_base).range(..=pc).next_back().map(|(_, code)| code.clone());
        let listed = || {
            let (base, file) = debugger_list::file_at(self.debugger_list.load(SeqCst), pc)?;
            Code::new(base, &file)
        };
        shown.or_else(listed).filter(|code| pc < code.end)
    }

    pub(super) fn lines_at(&self, pc: u64) -> Vec<SourceLine> {
        self.code_at(pc).and_then(|code| Some(code.lines()?.at(pc))).unwrap_or_default()
    }
}
