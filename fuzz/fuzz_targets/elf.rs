//! A bare code object: parsing, symbols, loading and relocation.

#![no_main]

use kfd_abi::GpuAddr;
use kfd_abi::elf::{R_AMDGPU_ABS64, R_AMDGPU_NONE, R_AMDGPU_RELATIVE64};
use kfd_elf_loader::CodeObject;
use object::LittleEndian as Le;
use object::elf::{FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use kfd_fuzz::limits::without_allocating;
use kfd_fuzz::text::{accepted, assert_printable};
use kfd_fuzz::{files, kernels};

/// Larger images are checked, but not loaded.
const LARGEST_IMAGE: usize = 128 << 10;
const GUARD_BYTES: usize = 64;
const UNWRITTEN: u8 = 0xaa;

kfd_fuzz::target!(run, seeds);

fn seeds() -> Vec<Vec<u8>> {
    let bare = files::ALL.iter().filter(|file| CodeObject::parse(file).is_ok());
    bare.map(|file| file.to_vec()).collect()
}

fn run(file: &[u8]) {
    let Some(object) = accepted(without_allocating(|| CodeObject::parse(file))) else { return };
    assert_printable(&object.target_id());
    check_symbols(&object);
    kernels::check_all(&object);
    let can_relocate = accepted(object.check_relocations()).is_some();
    if object.image_bytes() <= LARGEST_IMAGE {
        // Only a low base suits 32-bit relocations.
        assert_eq!(check_load(&object, GpuAddr::NULL), can_relocate);
        check_load(&object, files::BASE);
    }
}

fn check_symbols(object: &CodeObject<'_>) {
    for symbol in object.globals().chain(object.functions()) {
        assert!(symbol.offset + symbol.size <= object.image_bytes() as u64, "{symbol:?}");
    }
    // Each search may be linear, so a few stand for all.
    for global in object.globals().take(4) {
        assert_printable(&global.name);
        assert_eq!(object.global(global.name).map(|found| found.name), Some(global.name));
    }
    for function in object.functions().filter(|function| function.size > 0).take(4) {
        assert_eq!(object.function_at(function.offset).unwrap().offset, function.offset);
    }
}

/// Returns whether the object loaded.
fn check_load(object: &CodeObject<'_>, base: GpuAddr) -> bool {
    let size = object.image_bytes();
    let mut memory = vec![UNWRITTEN; size + GUARD_BYTES];
    assert!(object.load(&mut memory[..size - 1], base).is_err(), "a short buffer was accepted");
    let loaded = accepted(without_allocating(|| object.load(&mut memory, base))).is_some();
    let mut expected = if loaded { expected_image(object, base, &memory) } else { Vec::new() };
    let untouched = vec![UNWRITTEN; memory.len() - expected.len()];
    expected.extend_from_slice(&untouched);
    assert!(memory == expected, "wrong bytes at {base:?}; loaded: {loaded}");
    loaded
}

/// The segments as `object` reads them, relocated. Symbols' addresses are taken from `actual`.
fn expected_image(object: &CodeObject<'_>, base: GpuAddr, actual: &[u8]) -> Vec<u8> {
    let (file, mut image) = (object.as_bytes(), vec![0; object.image_bytes()]);
    let (header, _) = object::from_bytes::<FileHeader64<Le>>(file).unwrap();
    let segments = header.program_headers(Le, file).unwrap();
    for segment in segments.iter().filter(|segment| segment.p_type(Le) == PT_LOAD) {
        let bytes = segment.data(Le, file).unwrap();
        image[segment.p_vaddr(Le) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    for relocation in object.relocations() {
        let offset = relocation.offset as usize;
        let relative = base.get().wrapping_add_signed(relocation.addend).to_le_bytes();
        let bytes = match relocation.kind {
            R_AMDGPU_NONE => continue,
            R_AMDGPU_RELATIVE64 => &relative,
            R_AMDGPU_ABS64 => &actual[offset..][..8],
            _ => &actual[offset..][..4],
        };
        image[offset..][..bytes.len()].copy_from_slice(bytes);
    }
    image
}
