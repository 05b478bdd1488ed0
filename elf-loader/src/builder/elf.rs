//! Lays a code object out as an ELF file. Every address equals its offset in the file.

use std::collections::BTreeMap;
use std::vec::Vec;

use kfd_abi::{Target, elf as amdgpu};
use object::write::elf::{
    FileHeader, ProgramHeader, Rel, SectionHeader, SectionIndex, Sym, Writer,
};
use object::{Endianness, elf};
use zerocopy::IntoBytes;

use super::ObjectBuilder;
use crate::Error;
use crate::segments::ENTRY_ALIGNMENT;

const PAGE_BYTES: u64 = 4096;
const DYNAMIC_ENTRIES: usize = 9;

/// A section whose bytes are ours to make.
#[derive(Default)]
struct Section {
    bytes: Vec<u8>,
    address: u64,
}

impl Section {
    /// Returns where in the section they are.
    fn append(&mut self, bytes: &[u8], alignment: u64) -> u64 {
        let offset = self.bytes.len().next_multiple_of(alignment as usize);
        self.bytes.resize(offset, 0);
        self.bytes.extend_from_slice(bytes);
        offset as u64
    }

    fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }
}

// Indices into the table of those sections.
const NOTE: usize = 0;
const RODATA: usize = 1;
const TEXT: usize = 2;
const DATA: usize = 3;
const NAMES: [&str; 4] = [".note", ".rodata", ".text", ".data"];

struct Symbol<'a> {
    name: &'a str,
    section: usize,
    offset: u64,
    size: u64,
}

/// The sections and the symbols: each kernel's code and descriptor, and then the variables.
fn contents<'a>(plan: &'a ObjectBuilder, metadata: &[u8]) -> ([Section; 4], Vec<Symbol<'a>>) {
    let (mut sections, mut symbols) = (<[Section; 4]>::default(), Vec::new());
    let owner = b"AMDGPU\0";
    let header = [owner.len() as u32, metadata.len() as u32, amdgpu::NT_AMDGPU_METADATA];
    for part in [header.map(u32::to_le_bytes).as_flattened(), owner, metadata, &[]] {
        sections[NOTE].append(part, 4);
    }
    let mut define = |name: &'a str, section: usize, bytes: &[u8], alignment| {
        let offset = sections[section].append(bytes, alignment);
        symbols.push(Symbol { name, section, offset, size: bytes.len() as u64 });
    };
    for kernel in &plan.kernels {
        define(&kernel.name, TEXT, &kernel.code, ENTRY_ALIGNMENT);
        define(&kernel.symbol, RODATA, kernel.descriptor.as_bytes(), 64);
    }
    plan.globals.iter().for_each(|global| define(&global.name, DATA, &global.bytes, 8));
    (sections, symbols)
}

pub(super) fn write(plan: &ObjectBuilder, metadata: &[u8]) -> Result<Vec<u8>, Error> {
    let (mut sections, symbols) = contents(plan, metadata);
    let numbers: BTreeMap<_, _> = symbols.iter().map(|symbol| symbol.name).zip(1_u32..).collect();
    if numbers.len() != symbols.len() || numbers.keys().any(|it| it.is_empty() || it.contains('\0'))
    {
        return Err(Error::Malformed("a name is empty, holds a zero byte, or is used twice"));
    }
    let mut pointers = Vec::new();
    for (global, symbol) in plan.globals.iter().zip(&symbols[2 * plan.kernels.len()..]) {
        if let Some(name) = &global.points_to {
            let number = numbers.get(name.as_str());
            pointers
                .push((symbol.offset, *number.ok_or(Error::Malformed("a pointer leads nowhere"))?));
        }
    }
    let header = file_header(plan.target).ok_or(Error::NoProcessor)?;
    let mut file = Vec::new();
    let out = Writer::new(Endianness::Little, true, &mut file);
    let kernels = plan.kernels.iter().map(|kernel| kernel.descriptor);
    lay_out(out, &header, &mut sections, &symbols, &pointers, kernels)
        .map_err(|_| Error::Malformed("the object is too large for ELF"))?;
    Ok(file)
}

fn file_header(target: Target) -> Option<FileHeader> {
    let flag = |is_set, flag| if is_set { flag } else { 0 };
    let first_version =
        amdgpu::EF_AMDGPU_GENERIC_VERSION_MIN << amdgpu::EF_AMDGPU_GENERIC_VERSION_OFFSET;
    let flags = target.elf_machine()?
        | flag(target.has_xnack(), amdgpu::EF_AMDGPU_FEATURE_XNACK_ANY_V4)
        | flag(target.has_sramecc(), amdgpu::EF_AMDGPU_FEATURE_SRAMECC_ANY_V4)
        | flag(target.is_generic(), first_version);
    Some(FileHeader {
        os_abi: elf::OsAbi(amdgpu::ELFOSABI_AMDGPU_HSA),
        abi_version: amdgpu::ELFABIVERSION_AMDGPU_HSA_V6,
        e_type: elf::ET_DYN,
        e_machine: elf::Machine(amdgpu::EM_AMDGPU),
        e_entry: 0,
        e_flags: elf::FileFlags(flags),
    })
}

/// The writer wants everything reserved, and then written, in one and the same order.
fn lay_out<'a>(
    mut out: Writer<'a>,
    header: &FileHeader,
    sections: &mut [Section; 4],
    symbols: &[Symbol<'a>],
    pointers: &[(u64, u32)],
    descriptors: impl Iterator<Item = kfd_abi::KernelDescriptor>,
) -> object::write::Result<()> {
    out.reserve_file_header();
    out.reserve_program_headers(5);
    out.reserve_null_section_index();
    let dynsym_index = out.reserve_dynsym_section_index();
    out.reserve_hash_section_index();
    out.reserve_dynstr_section_index();
    let (rela_name, _) = (out.add_section_name(b".rela.dyn"), out.reserve_section_index());
    let named = NAMES.map(|it| (out.add_section_name(it.as_bytes()), out.reserve_section_index()));
    out.reserve_dynamic_section_index();
    out.reserve_shstrtab_section_index();

    out.reserve_null_dynamic_symbol_index();
    let mut strings = Vec::new();
    for symbol in symbols {
        out.reserve_dynamic_symbol_index();
        strings.push(out.add_dynamic_string(symbol.name.as_bytes()));
    }
    let count = symbols.len() as u32 + 1;
    let (dynsym, hash) = (out.reserve_dynsym(), out.reserve_hash(count, count));
    out.require_dynstr();
    let (dynstr, rela) = (out.reserve_dynstr()?, out.reserve_relocations(pointers.len(), true));
    let alignments = [4, 64, PAGE_BYTES, PAGE_BYTES];
    for (section, alignment) in sections.iter_mut().zip(alignments) {
        section.address = out.reserve(section.bytes.len() as u64, alignment);
    }
    let dynamic = out.reserve_dynamic(DYNAMIC_ENTRIES);
    let end = out.reserved_len();
    out.reserve_shstrtab()?;
    out.reserve_section_headers();

    let starts = sections.each_ref().map(|section| section.address);
    let address = |symbol: &Symbol<'_>| starts[symbol.section] + symbol.offset;
    for (mut descriptor, [code, place]) in descriptors.zip(symbols.as_chunks().0) {
        descriptor.kernel_code_entry_byte_offset = (address(code) - address(place)) as i64;
        sections[RODATA].bytes[place.offset as usize..][..place.size as usize]
            .copy_from_slice(descriptor.as_bytes());
    }

    out.write_file_header(header)?;
    out.write_align_program_headers();
    for (p_type, p_flags, start, end, p_align) in [
        (elf::PT_LOAD, elf::PF_R, 0, sections[RODATA].end(), PAGE_BYTES),
        (elf::PT_LOAD, elf::PF_R | elf::PF_X, starts[TEXT], sections[TEXT].end(), PAGE_BYTES),
        (elf::PT_LOAD, elf::PF_R | elf::PF_W, starts[DATA], end, PAGE_BYTES),
        (elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, dynamic, end, 8),
        (elf::PT_NOTE, elf::PF_R, starts[NOTE], sections[NOTE].end(), 4),
    ] {
        let ([p_offset, p_vaddr, p_paddr], [p_filesz, p_memsz]) = ([start; 3], [end - start; 2]);
        let header = ProgramHeader {
            p_type,
            p_flags,
            p_offset,
            p_vaddr,
            p_paddr,
            p_filesz,
            p_memsz,
            p_align,
        };
        out.write_program_header(&header);
    }
    out.write_null_dynamic_symbol();
    for (symbol, string) in symbols.iter().zip(strings) {
        let kind = if symbol.section == TEXT { elf::STT_FUNC } else { elf::STT_OBJECT };
        out.write_dynamic_symbol(&Sym {
            section: Some(named[symbol.section].1.0),
            st_name: out.dynamic_string_offset(Some(string)),
            st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, kind),
            st_other: elf::STV_PROTECTED.into(),
            st_shndx: elf::SHN_UNDEF,
            st_value: address(symbol),
            st_size: symbol.size,
        });
    }
    out.write_hash(count, count, |number| {
        Some(elf::hash(symbols[number.checked_sub(1)? as usize].name.as_bytes()))
    });
    out.write_dynstr();
    out.write_align_relocation();
    for &(offset, r_sym) in pointers {
        let (r_offset, r_type) =
            (starts[DATA] + offset, elf::RelocationType(amdgpu::R_AMDGPU_ABS64));
        out.write_relocation(true, &Rel { r_offset, r_sym, r_type, r_addend: 0 });
    }
    for section in &*sections {
        out.pad_until(section.address);
        out.write(&section.bytes);
    }
    out.write_align_dynamic();
    let rela_bytes = size_of::<crate::code_object::relocation::RawRelocation>() as u64;
    let entries: [_; DYNAMIC_ENTRIES] = [
        (elf::DT_SYMTAB, dynsym),
        (elf::DT_SYMENT, size_of::<crate::symbols::RawSymbol>() as u64),
        (elf::DT_HASH, hash),
        (elf::DT_STRTAB, dynstr),
        (elf::DT_STRSZ, out.dynstr_len().into()),
        (elf::DT_RELA, rela),
        (elf::DT_RELASZ, rela_bytes * pointers.len() as u64),
        (elf::DT_RELAENT, rela_bytes),
        (elf::DT_NULL, 0),
    ];
    entries.into_iter().try_for_each(|(tag, value)| out.write_dynamic(tag, value))?;
    out.write_shstrtab();

    out.write_null_section_header();
    out.write_dynsym_section_header(dynsym, 1);
    out.write_hash_section_header(hash);
    out.write_dynstr_section_header(dynstr);
    let whole_image = SectionIndex(0);
    out.write_relocation_section_header(
        rela_name,
        whole_image,
        dynsym_index,
        rela,
        pointers.len(),
        true,
    );
    let kinds = [
        (elf::SHT_NOTE, elf::SHF_ALLOC),
        (elf::SHT_PROGBITS, elf::SHF_ALLOC),
        (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
        (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_WRITE),
    ];
    for (index, (sh_type, sh_flags)) in kinds.into_iter().enumerate() {
        out.write_section_header(&SectionHeader {
            sh_name: out.section_name_offset(Some(named[index].0)),
            sh_type,
            sh_flags,
            sh_addr: starts[index],
            sh_offset: starts[index],
            sh_size: sections[index].bytes.len() as u64,
            sh_addralign: alignments[index],
            ..SectionHeader::default()
        });
    }
    out.write_dynamic_section_header(dynamic);
    out.write_shstrtab_section_header();
    Ok(())
}
