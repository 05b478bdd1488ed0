//! The ELF header, where most wrong inputs give themselves away, and the tables it points to.

use kfd_abi::elf as amdgpu;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};

use crate::bytes::{range, record, table};
use crate::format::Format;
use crate::{Error, Name, TargetId};

pub(crate) type Header = FileHeader64<Le>;
pub(crate) type Section = SectionHeader64<Le>;
pub(crate) type Segment = ProgramHeader64<Le>;

const BITCODE_MAGIC: [u8; 4] = *b"BC\xc0\xde";
const WRAPPED_BITCODE_MAGIC: [u8; 4] = 0x0b17_c0de_u32.to_le_bytes();
const SPIRV_MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();

/// The header of an ELF file for any machine, or what else `bytes` is.
pub(crate) fn any_elf(bytes: &[u8]) -> Result<&Header, Error> {
    match bytes.first_chunk().copied() {
        None if bytes.is_empty() => return Err(Error::Empty),
        None if !Format::could_start_with(bytes) => {
            return Err(Error::UnknownFormat { start: Name::new(bytes).into() });
        }
        None | Some(elf::ELFMAG) => {}
        Some(BITCODE_MAGIC | WRAPPED_BITCODE_MAGIC) => return Err(Error::Bitcode),
        Some(SPIRV_MAGIC) => return Err(Error::SpirV),
        Some(start) => return Err(Error::UnknownFormat { start: Name::new(&start).into() }),
    }
    record(bytes, 0, "the ELF header")
}

/// `e_machine` has the same place in every class of ELF file, but not the same byte order.
pub(crate) fn machine(header: &Header) -> u16 {
    let machine = header.e_machine.get(Le).0;
    if header.e_ident.data == elf::ELFDATA2MSB { machine.swap_bytes() } else { machine }
}

pub(crate) fn is_little_endian_64(header: &Header) -> bool {
    header.e_ident.class == elf::ELFCLASS64 && header.e_ident.data == elf::ELFDATA2LSB
}

pub(crate) fn version(header: &Header) -> u16 {
    // Version 2 has the ABI byte 0, and each later version one more.
    u16::from(header.e_ident.abi_version) + 2
}

/// Checks that this is the header of a code object that can be loaded.
pub(crate) fn check(header: &Header) -> Result<TargetId, Error> {
    let (machine, os_abi, version) = (machine(header), header.e_ident.os_abi.0, version(header));
    if machine != amdgpu::EM_AMDGPU {
        return Err(Error::HostBinary { machine });
    }
    if os_abi != amdgpu::ELFOSABI_AMDGPU_HSA {
        return Err(Error::WrongTriple { os_abi });
    }
    match header.e_ident.abi_version {
        ..amdgpu::ELFABIVERSION_AMDGPU_HSA_V4 => return Err(Error::VersionTooOld { version }),
        amdgpu::ELFABIVERSION_AMDGPU_HSA_V4..=amdgpu::ELFABIVERSION_AMDGPU_HSA_V6 => {}
        _ => return Err(Error::VersionTooNew { version }),
    }
    if !is_little_endian_64(header) {
        return Err(Error::Malformed("the code object is not 64-bit little-endian ELF"));
    }
    match header.e_type.get(Le) {
        elf::ET_DYN => TargetId::from_elf_flags(header.e_flags.get(Le).0),
        elf::ET_REL | elf::ET_EXEC => Err(Error::NotLinked),
        _ => Err(Error::Malformed("the ELF file is not a shared object")),
    }
}

pub(crate) fn segments<'a>(bytes: &'a [u8], header: &Header) -> Result<&'a [Segment], Error> {
    let count = header.e_phnum.get(Le);
    if count != 0 && usize::from(header.e_phentsize.get(Le)) != size_of::<Segment>() {
        return Err(Error::Malformed("the program headers have the wrong size"));
    }
    table(bytes, header.e_phoff.get(Le), count.into(), "the program headers")
}

pub(crate) fn sections<'a>(bytes: &'a [u8], header: &Header) -> Result<&'a [Section], Error> {
    const WHAT: &str = "the section headers";
    let offset = header.e_shoff.get(Le);
    if offset == 0 {
        return Ok(&[]);
    }
    if usize::from(header.e_shentsize.get(Le)) != size_of::<Section>() {
        return Err(Error::Malformed("the section headers have the wrong size"));
    }
    let count = match header.e_shnum.get(Le) {
        // A count over 16 bits is kept in the first section.
        0 => record::<Section>(bytes, offset, WHAT)?.sh_size.get(Le),
        count => count.into(),
    };
    table(bytes, offset, count, WHAT)
}

pub(crate) fn section_bytes<'a>(bytes: &'a [u8], section: &Section) -> Result<&'a [u8], Error> {
    match section.sh_type.get(Le) {
        elf::SHT_NULL | elf::SHT_NOBITS => Ok(&[]),
        _ => range(bytes, section.sh_offset.get(Le), section.sh_size.get(Le), "a section"),
    }
}
