//! Device code inside host binaries: in the sections that compilers use, or anywhere in the data.

use kfd_abi::elf as amdgpu;
use object::{LittleEndian as Le, elf};

use super::compressed::Compressed;
use super::offload::{OffloadBinary, is_host_entry};
use super::{Place, Walker, kpack};
use crate::bytes::{Budget, range, string};
use crate::format::{BUNDLE_MAGIC, Format};
use crate::header::{self, Header, Section};
use crate::{Error, Name};

pub(super) const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";

impl Walker<'_> {
    /// Returns what has become of its GPU code, if the sections show that it once had some.
    pub(super) fn host(
        &mut self,
        header: &Header,
        place: Place<'_>,
    ) -> Result<Option<Error>, Error> {
        let file = self.file;
        let sections =
            if header::is_little_endian_64(header) { header::sections(file, header)? } else { &[] };
        let Some(first) = sections.first() else {
            return self.scan(&file[size_of::<Header>()..], place).map(|()| None);
        };
        let names = match header.e_shstrndx.get(Le) {
            elf::SHN_XINDEX => first.sh_link.get(Le) as usize,
            index => index.0.into(),
        };
        let names =
            sections.get(names).map_or(Ok(&[][..]), |names| header::section_bytes(file, names))?;
        self.records.spend(sections.len() as u64)?;
        let mut searched = Budget::new(file.len() as u64, "bytes in its sections");
        let (mut moved, mut stripped) = (None, None);
        for section in sections {
            let bytes = header::section_bytes(file, section)?;
            let name = names.get(section.sh_name.get(Le) as usize..).unwrap_or_default();
            if name.starts_with(kpack::REFERENCE_SECTION) {
                searched.spend(bytes.len() as u64)?;
                moved = kpack::code_elsewhere(bytes);
            } else if name.starts_with(b".hip_fatbin") || name.starts_with(b".llvm.offloading") {
                if section.sh_type.get(Le) == elf::SHT_NOBITS {
                    stripped = Some(Error::CodeStripped);
                }
                searched.spend(bytes.len() as u64)?;
                self.sequence(bytes, place)?;
            } else if let Some(id) = name.strip_prefix(BUNDLE_MAGIC) {
                let label: Name<'_> = string(id, 0)?;
                searched.spend((bytes.len() + label.as_bytes().len()) as u64)?;
                if !is_host_entry(id) {
                    self.entry(bytes, Place { label: Some(label), ..place })?;
                }
            } else if may_embed_files(section, name) {
                searched.spend(bytes.len() as u64)?;
                self.scan(bytes, place)?;
            }
        }
        Ok(moved.or(stripped))
    }

    /// Searches bytes of any kind, such as `.rodata` with an array that holds a code object.
    /// Programs that read these formats hold their magic too, so what does not parse is passed over.
    pub(super) fn scan(&mut self, mut bytes: &[u8], place: Place<'_>) -> Result<(), Error> {
        while let Some(start) = find_magic(bytes) {
            bytes = &bytes[start..];
            self.records.spend(1)?;
            let size = match Format::of(bytes).filter(|&format| self.is_well_formed(format, bytes))
            {
                Some(format) => self.container(format, bytes, place)?,
                None => 1,
            };
            bytes = &bytes[size..];
        }
        self.records.spend(0)
    }

    fn is_well_formed(&mut self, format: Format, bytes: &[u8]) -> bool {
        match format {
            Format::Elf => self.elf_size(bytes).is_ok(),
            Format::Bundle => self.bundle_size(bytes).is_ok(),
            Format::CompressedBundle => Compressed::parse(bytes).is_ok(),
            Format::OffloadBinary => OffloadBinary::parse(bytes).is_ok(),
        }
    }

    pub(super) fn embedded_elf(&mut self, bytes: &[u8], place: Place<'_>) -> Result<usize, Error> {
        let size = self.elf_size(bytes)?;
        self.object(&bytes[..size], place)?;
        Ok(size)
    }

    /// The size of the AMDGPU ELF file that `bytes` starts with: the end of its last part.
    pub(super) fn elf_size(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let header = header::any_elf(bytes)?;
        let machine = header::machine(header);
        if machine != amdgpu::EM_AMDGPU || !header::is_little_endian_64(header) {
            return Err(Error::HostBinary { machine });
        }
        let (segments, sections) =
            (header::segments(bytes, header)?, header::sections(bytes, header)?);
        self.records.spend((segments.len() + sections.len()) as u64)?;
        let mut end = size_of::<Header>() as u64;
        let mut include = |offset: u64, size: u64| {
            if size > 0 {
                end = end.max(offset.saturating_add(size));
            }
        };
        include(header.e_phoff.get(Le), size_of_val(segments) as u64);
        include(header.e_shoff.get(Le), size_of_val(sections) as u64);
        for segment in segments {
            include(segment.p_offset.get(Le), segment.p_filesz.get(Le));
        }
        for section in sections {
            include(section.sh_offset.get(Le), header::section_bytes(bytes, section)?.len() as u64);
        }
        range(bytes, 0, end, "a code object").map(<[u8]>::len)
    }
}

/// Host code and debugging information are most of a large library, and hold no files.
fn may_embed_files(section: &Section, name: &[u8]) -> bool {
    section.sh_type.get(Le) == elf::SHT_PROGBITS
        && section.sh_flags.get(Le).0 & elf::SHF_EXECINSTR.0 == 0
        && !name.starts_with(b".debug_")
}

/// Where the first four bytes of any format next occur.
fn find_magic(bytes: &[u8]) -> Option<usize> {
    const BLOCK: usize = 64;
    let mut skipped = 0;
    // With no early exit inside a block, this loop becomes vector compares.
    while let Some(block) = bytes[skipped..].first_chunk::<{ BLOCK + 1 }>() {
        let mut hits = 0_u8;
        for index in 0..BLOCK {
            for (magic, _) in &Format::MAGIC {
                hits |= u8::from((block[index] == magic[0]) & (block[index + 1] == magic[1]));
            }
        }
        if hits != 0
            && let Some(index) = first_magic(&bytes[skipped..bytes.len().min(skipped + BLOCK + 3)])
        {
            return Some(skipped + index);
        }
        skipped += BLOCK;
    }
    first_magic(&bytes[skipped..]).map(|index| skipped + index)
}

fn first_magic(bytes: &[u8]) -> Option<usize> {
    bytes.windows(4).position(|start| Format::MAGIC.iter().any(|(magic, _)| magic == start))
}
