//! One linked ELF code object.

use core::fmt;

pub(crate) mod relocation;

use kfd_abi::GpuAddr;
use object::LittleEndian as Le;
use object::elf::{self, Dyn64, DynamicTag};

use self::relocation::RawRelocation;
use crate::bytes::{range, table, whole_records};
use crate::header::{self, Section};
use crate::segments::Segments;
use crate::symbols::{self, DESCRIPTOR_SUFFIX, HashTable, Key, RawSymbol, SymbolTable};
use crate::{Error, Name, Symbol, TargetId};

/// A checked view of a linked code object. It borrows the file and owns nothing.
#[derive(Clone, Copy)]
pub struct CodeObject<'a> {
    bytes: &'a [u8],
    target_id: TargetId,
    version: u16,
    pub(crate) segments: Segments<'a>,
    /// `.dynsym`, which relocations refer to.
    pub(crate) exported: SymbolTable<'a>,
    hash_table: HashTable<'a>,
    /// `.symtab`, which also has the hidden and static symbols; empty if it was stripped.
    pub(crate) unstripped: SymbolTable<'a>,
    pub(crate) relocations: &'a [RawRelocation],
}

impl<'a> CodeObject<'a> {
    /// Checks the headers and symbol tables of a bare ELF file; [`select`](crate::select) finds
    /// those in containers. It reads neither code, metadata nor relocations, so it is cheap.
    ///
    /// # Errors
    ///
    /// If `bytes` is anything but a linked, whole amdhsa code object of version 4 to 6.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let header = header::any_elf(bytes)?;
        let target_id = header::check(header)?;
        let segments = Segments::parse(bytes, header::segments(bytes, header)?)?;
        let dynamic = Dynamic::new(&segments)?;
        let (hash_table, exported) = dynamic.symbols()?;
        Ok(Self {
            bytes,
            target_id,
            version: header::version(header),
            segments,
            exported,
            hash_table,
            unstripped: unstripped_symbols(bytes, header::sections(bytes, header)?)?,
            relocations: dynamic.relocations()?,
        })
    }

    /// The ELF file.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What the code was built for.
    pub fn target_id(&self) -> TargetId {
        self.target_id
    }

    /// The code object version: 4, 5 or 6.
    pub fn version(&self) -> u16 {
        self.version
    }

    /// Bytes that [`load`](Self::load) writes, bss included.
    pub fn image_bytes(&self) -> usize {
        self.segments.image_bytes
    }

    /// What the image's GPU address must be a multiple of: a power of two, usually 4096.
    pub fn image_alignment(&self) -> u64 {
        self.segments.alignment
    }

    /// Writes the image, as it must look at GPU address `base`, to the first
    /// [`image_bytes`](Self::image_bytes) bytes of `image`. It never reads `image`.
    ///
    /// # Errors
    ///
    /// If `image` is too small, `base` is misaligned, a relocation is of an unknown kind, or one
    /// refers to an undefined symbol that is not weak. `image` is then untouched.
    pub fn load(&self, image: &mut [u8], base: GpuAddr) -> Result<(), Error> {
        let (needed, available, alignment) =
            (self.image_bytes(), image.len(), self.image_alignment());
        let image = image.get_mut(..needed).ok_or(Error::BufferTooSmall { needed, available })?;
        if !base.is_aligned(alignment) || base.checked_add(needed as u64).is_none() {
            return Err(Error::BadBase { base, alignment });
        }
        self.for_each_patch(base, &mut |_, _| {})?;
        self.segments.copy_to(image);
        self.for_each_patch(base, &mut |offset, bytes| {
            image[offset..][..bytes.len()].copy_from_slice(bytes);
        })
    }

    /// The name of each kernel, without `.kd`. It reads the symbol table alone.
    pub fn kernel_names(&self) -> impl Iterator<Item = Name<'a>> + use<'a> {
        self.symbols(elf::STT_OBJECT).filter_map(|symbol| kernel_name(symbol.name))
    }

    /// Gives `each` the entries of `amdhsa.printf`: the formats that records in a printf buffer name.
    ///
    /// # Errors
    ///
    /// If the metadata is malformed.
    pub fn printf_entries(&self, mut each: impl FnMut(&'a [u8])) -> Result<(), Error> {
        crate::metadata::MetadataWalk::new(self.segments).printf_entries(&mut each)
    }

    /// The variables, with the hidden and static ones unless the file was stripped.
    pub fn globals(&self) -> impl Iterator<Item = Symbol<'a>> + use<'a> {
        self.symbols(elf::STT_OBJECT).filter(|symbol| kernel_name(symbol.name).is_none())
    }

    /// The variable called `name`. An exported one is found by hash, any other by a linear search.
    pub fn global(&self, name: impl AsRef<[u8]>) -> Option<Symbol<'a>> {
        self.find_global(name.as_ref())
    }

    fn find_global(&self, name: &[u8]) -> Option<Symbol<'a>> {
        let exported = self.find_exported(Key(name, b"")).ok().flatten();
        exported
            .and_then(|raw| self.placed(&self.exported, raw, elf::STT_OBJECT))
            .filter(|symbol| kernel_name(symbol.name).is_none())
            .or_else(|| self.globals().find(|symbol| symbol.name.as_bytes() == name))
    }

    /// The functions, kernels' entry points among them.
    pub fn functions(&self) -> impl Iterator<Item = Symbol<'a>> + use<'a> {
        self.symbols(elf::STT_FUNC)
    }

    /// The function whose code holds this offset in the image; for a fault report.
    pub fn function_at(&self, offset: u64) -> Option<Symbol<'a>> {
        let before = self.functions().filter(|function| function.offset <= offset);
        let nearest = before.max_by_key(|function| (function.offset, function.size))?;
        // Hand-written assembly often gives no size.
        let is_inside = match nearest.size {
            0 => self.segments.is_code(offset),
            size => offset - nearest.offset < size,
        };
        is_inside.then_some(nearest)
    }

    pub(crate) fn find_exported(&self, key: Key<'_>) -> Result<Option<&'a RawSymbol>, Error> {
        self.hash_table.find(&self.exported, key)
    }

    /// The symbol at `index` in one numbering of all: the exported ones, then the local ones.
    pub(crate) fn symbol(&self, index: usize, kind: elf::SymbolType) -> Option<Symbol<'a>> {
        let Some(local) = index.checked_sub(self.exported.symbols.len()) else {
            return self.placed(&self.exported, &self.exported.symbols[index], kind);
        };
        let raw = self.unstripped.symbols.get(local)?;
        // Whatever the linker did not export, it made local.
        self.placed(&self.unstripped, raw, kind).filter(|_| raw.st_bind() == elf::STB_LOCAL)
    }

    pub(crate) fn symbol_count(&self) -> usize {
        self.exported.symbols.len() + self.unstripped.symbols.len()
    }

    fn symbols(&self, kind: elf::SymbolType) -> impl Iterator<Item = Symbol<'a>> + use<'a> {
        let this = *self;
        (0..self.symbol_count()).filter_map(move |index| this.symbol(index, kind))
    }

    fn placed(
        &self,
        table: &SymbolTable<'a>,
        raw: &RawSymbol,
        kind: elf::SymbolType,
    ) -> Option<Symbol<'a>> {
        let (offset, size) = (raw.st_value.get(Le), raw.st_size.get(Le));
        let is_placed = symbols::is_defined(raw) && !symbols::is_absolute(raw);
        (raw.st_type() == kind && is_placed && self.segments.holds(offset, size)).then(|| Symbol {
            name: table.name(raw),
            offset,
            size,
        })
    }
}

impl fmt::Debug for CodeObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CodeObject")
            .field("target_id", &self.target_id)
            .field("version", &self.version)
            .field("image_bytes", &self.image_bytes())
            .finish_non_exhaustive()
    }
}

/// The name of the kernel whose descriptor is called `symbol`, if it is a descriptor's name.
pub(crate) fn kernel_name(symbol: Name<'_>) -> Option<Name<'_>> {
    symbol.as_bytes().strip_suffix(DESCRIPTOR_SUFFIX).map(Name::new)
}

fn unstripped_symbols<'a>(file: &'a [u8], sections: &[Section]) -> Result<SymbolTable<'a>, Error> {
    let Some(symbols) = sections.iter().find(|section| section.sh_type.get(Le) == elf::SHT_SYMTAB)
    else {
        return Ok(SymbolTable::default());
    };
    let strings = sections.get(symbols.sh_link.get(Le) as usize);
    let strings = strings.ok_or(Error::Malformed("the symbol table has no string table"))?;
    let symbols = whole_records(header::section_bytes(file, symbols)?);
    SymbolTable::new(symbols, header::section_bytes(file, strings)?)
}

/// The dynamic segment. Loading relies on it alone, so section headers may be stripped.
struct Dynamic<'s, 'a> {
    segments: &'s Segments<'a>,
    entries: &'a [Dyn64<Le>],
}

impl<'s, 'a> Dynamic<'s, 'a> {
    fn new(segments: &'s Segments<'a>) -> Result<Self, Error> {
        let (_, bytes) = segments.of_kind(elf::PT_DYNAMIC).next().ok_or(Error::NotLinked)?;
        Ok(Self { segments, entries: whole_records(bytes) })
    }

    #[inline(never)]
    fn value(&self, tag: DynamicTag) -> Option<u64> {
        let mut entries =
            self.entries.iter().take_while(|entry| entry.d_tag.get(Le) != elf::DT_NULL);
        entries.find(|entry| entry.d_tag.get(Le) == tag).map(|entry| entry.d_val.get(Le))
    }

    fn bytes(&self, tag: DynamicTag) -> Option<&'a [u8]> {
        self.value(tag).map(|offset| self.segments.bytes_at(offset))
    }

    fn sized_bytes(&self, tag: DynamicTag, size_tag: DynamicTag) -> Result<&'a [u8], Error> {
        let (bytes, size) =
            (self.bytes(tag).unwrap_or_default(), self.value(size_tag).unwrap_or(0));
        range(bytes, 0, size, "").map_err(|_| OUTSIDE)
    }

    fn symbols(&self) -> Result<(HashTable<'a>, SymbolTable<'a>), Error> {
        let (hash_table, count) = match (self.bytes(elf::DT_GNU_HASH), self.bytes(elf::DT_HASH)) {
            (Some(bytes), _) => HashTable::gnu(bytes)?,
            (None, Some(bytes)) => HashTable::system_v(bytes)?,
            (None, None) => return Err(Error::Malformed("there is no symbol hash table")),
        };
        let symbols = table(self.bytes(elf::DT_SYMTAB).unwrap_or_default(), 0, count, "");
        let strings = self.sized_bytes(elf::DT_STRTAB, elf::DT_STRSZ)?;
        Ok((hash_table, SymbolTable::new(symbols.map_err(|_| OUTSIDE)?, strings)?))
    }

    fn relocations(&self) -> Result<&'a [RawRelocation], Error> {
        // Passing over such a table would leave pointers unrelocated.
        for (tag, table) in [
            (elf::DT_REL, "REL"),
            (elf::DT_RELR, "RELR"),
            (elf::DT_JMPREL, "PLT"),
            (elf::DT_ANDROID_REL, "packed"),
            (elf::DT_ANDROID_RELA, "packed"),
            (elf::DT_ANDROID_RELR, "packed"),
        ] {
            if self.value(tag).is_some() {
                return Err(Error::UnsupportedRelocationTable { table });
            }
        }
        let bytes = self.sized_bytes(elf::DT_RELA, elf::DT_RELASZ)?;
        let relocations: &[RawRelocation] = whole_records(bytes);
        let entry_size = self.value(elf::DT_RELAENT);
        if size_of_val(relocations) != bytes.len()
            || entry_size.is_some_and(|size| size != size_of::<RawRelocation>() as u64)
        {
            return Err(Error::Malformed("the relocations have the wrong size"));
        }
        Ok(relocations)
    }
}

const OUTSIDE: Error = Error::Malformed("a symbol or relocation table lies outside its segment");
