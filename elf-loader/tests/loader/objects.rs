//! Images, symbols and kernels. Expected values are those in the sources in kernels/loader.

use kfd_abi::GpuAddr;
use kfd_elf_loader::{CodeObject, Error, KernelKind, Name};

use crate::files::*;

const POINTERS: [&[u8]; 3] = [POINTERS_V4, POINTERS_V5, POINTERS_V6];

fn global(file: &[u8], name: &str) -> usize {
    CodeObject::parse(file).unwrap().global(name).unwrap().offset as usize
}

fn sorted<'a>(names: impl Iterator<Item = Name<'a>>) -> Vec<String> {
    let mut names: Vec<_> = names.map(|name| name.to_string()).collect();
    names.sort();
    names
}

/// `POINTERS_V5` with the relocation of `to_exported` changed to `kind`, and where that applies.
fn with_relocation_kind(kind: u8) -> (Vec<u8>, usize) {
    let place = global(POINTERS_V5, "to_exported");
    let mut entries = section(POINTERS_V5, ".rela.dyn").step_by(24);
    let entry = entries.find(|&entry| read(POINTERS_V5, entry, 8) == place).unwrap();
    (patched(POINTERS_V5, entry + 8, &[kind]), place)
}

#[test]
fn pointers_in_a_loaded_image_lead_to_their_values() {
    for (file, version) in POINTERS.into_iter().zip(4..) {
        assert_eq!(CodeObject::parse(file).unwrap().version(), version);
        let image = load_at(file, BASE).unwrap();
        let pointer = |name| read(&image, global(file, name), 8);
        let pointee = |name| read(&image, pointer(name) - BASE.get() as usize, 4);
        assert_eq!((pointee("to_exported"), pointee("to_hidden")), (33, 66));
        assert_eq!(pointer("to_absent"), 0, "an undefined weak symbol is null");
        assert_eq!(image[global(file, "zeroed")..][..12_000], [0; 12_000]);
    }
}

#[test]
fn thirty_two_bit_relocations_write_their_half_alone() {
    let address = BASE.get() as usize + global(POINTERS_V5, "exported") + 8;
    for (kind, expected) in [(0, 0), (1, address & 0xffff_ffff), (2, address >> 32)] {
        let (file, place) = with_relocation_kind(kind);
        assert_eq!(read(&load_at(&file, BASE).unwrap(), place, 8), expected, "kind {kind}");
    }
}

#[test]
fn abs32_is_applied_below_4_gib_and_refused_above() {
    let (file, place) = with_relocation_kind(6);
    let image = load_at(&file, GpuAddr::new(0x8000_0000)).unwrap();
    assert_eq!(read(&image, place, 8), 0x8000_0000 + global(&file, "exported") + 8);
    assert!(matches!(load_at(&file, BASE), Err(Error::RelocationOverflow { .. })));
}

#[test]
fn an_unknown_relocation_is_named_and_leaves_the_buffer_alone() {
    for (kind, name) in [(5, "R_AMDGPU_REL64"), (99, "type 99")] {
        let (file, _) = with_relocation_kind(kind);
        let object = CodeObject::parse(&file).unwrap();
        let mut image = vec![0xaa; object.image_bytes()];
        assert_mentions(&object.load(&mut image, BASE).unwrap_err().to_string(), &[name]);
        assert!(image.iter().all(|&byte| byte == 0xaa));
    }
}

#[test]
fn a_relocation_may_not_cross_the_end_of_the_image() {
    let size = CodeObject::parse(POINTERS_V5).unwrap().image_bytes();
    let at =
        |offset| patched(POINTERS_V5, section(POINTERS_V5, ".rela.dyn").start, &words(&[offset]));
    assert!(load_at(&at(size - 8), BASE).is_ok());
    for offset in [size - 7, usize::MAX - 3] {
        assert_mentions(
            &load_at(&at(offset), BASE).unwrap_err().to_string(),
            &["outside the image"],
        );
    }
}

#[test]
fn loading_checks_its_buffer_and_base_and_writes_no_further_than_the_image() {
    let object = CodeObject::parse(POINTERS_V5).unwrap();
    let needed = object.image_bytes();
    let mut buffer = vec![0xaa; needed + 1];
    let short = object.load(&mut buffer[..needed - 1], BASE);
    assert_eq!(short, Err(Error::BufferTooSmall { needed, available: needed - 1 }));
    for base in [GpuAddr::new(0x1800), GpuAddr::new(u64::MAX - 0xfff)] {
        let refusal = object.load(&mut buffer, base);
        assert!(
            matches!(refusal, Err(Error::BadBase { base: bad, alignment: 4096, .. }) if bad == base)
        );
    }
    object.load(&mut buffer, BASE).unwrap();
    assert_eq!(buffer[needed], 0xaa);
}

#[test]
fn a_file_at_any_alignment_gives_the_same_image() {
    for shift in 1..8 {
        let shifted = [&vec![0; shift], POINTERS_V6].concat();
        assert_eq!(load_at(&shifted[shift..], BASE), load_at(POINTERS_V6, BASE));
        assert_eq!(kernel(&shifted[shift..], "recurse").name(), "recurse");
    }
}

#[test]
fn either_hash_table_finds_symbols_without_section_headers() {
    for file in POINTERS {
        let stripped = patched(file, 40, &words(&[0]));
        let object = CodeObject::parse(&stripped).unwrap();
        assert_eq!(object.global("exported").unwrap().size, 16);
        assert_eq!(object.global("hidden"), None);
        assert_eq!(object.kernels().map(Result::unwrap).count(), 4);
        assert!(object.kernel("recursE").unwrap().is_none());
    }
}

#[test]
fn globals_are_the_variables_each_once() {
    let object = CodeObject::parse(POINTERS_V6).unwrap();
    let expected = ["exported", "hidden", "to_absent", "to_exported", "to_hidden", "zeroed"];
    assert_eq!(sorted(object.globals().map(|global| global.name)), expected);
    assert_eq!(object.global("hidden").unwrap().size, 12);
    for name in ["absent", "recurse", "recurse.kd", "export", "", "exported\0"] {
        assert_eq!(object.global(name), None, "{name}");
    }
}

#[test]
fn kernels_are_found_with_or_without_the_suffix() {
    for name in ["recurse", "recurse.kd"] {
        let recurse = kernel(POINTERS_V5, name);
        assert_eq!(recurse.name(), "recurse");
        assert!(recurse.uses_dynamic_stack());
        let slots =
            recurse.arguments().unwrap().explicit().map(|it| (it.slot.offset, it.slot.size));
        assert_eq!(slots.collect::<Vec<_>>(), [(0, 8), (8, 1), (16, 8)]);
    }
    let object = CodeObject::parse(POINTERS_V5).unwrap();
    for name in ["fibonacci", "exported", "recurse.kd.kd", ".kd", ""] {
        assert!(object.kernel(name).unwrap().is_none(), "{name}");
    }
}

#[test]
fn constructors_and_destructors_get_their_own_kinds_of_kernel() {
    let kinds =
        CodeObject::parse(POINTERS_V5).unwrap().kernels().map(|kernel| kernel.unwrap().kind());
    let expected = [KernelKind::Normal, KernelKind::Normal, KernelKind::Init, KernelKind::Fini];
    assert_eq!(kinds.collect::<Vec<_>>(), expected);
}

#[test]
fn opencl_attributes_reach_the_kernel() {
    let stage = kernel(OPENCL, "stage");
    assert_eq!(stage.required_block(), Some([8, 4, 2]));
    assert_eq!((stage.max_block_threads(), stage.lds_bytes(), stage.wave_lanes()), (64, 20, 32));
    let read_only: Vec<_> =
        stage.arguments().unwrap().map(|argument| argument.is_read_only).collect();
    assert_eq!(read_only, [true, false, false, false, false]);
}

#[test]
fn unknown_arguments_are_told_from_none_across_several_notes() {
    assert_eq!(kernel(POINTERS_V5, "no_arguments").arguments().unwrap().len(), 0);
    // As GCC writes it: a note for each kernel, with no list and an alignment of 0.
    let note = |symbol: &str| {
        vec![map(&[(".symbol", symbol.into()), (".kernarg_segment_align", 0.into())])]
    };
    let file = with_metadata(
        MIXED,
        &[note("by_hand.kd"), vec![], note("unexported.kd"), note("saxpy.kd")],
    );
    let kernels: Vec<_> = CodeObject::parse(&file).unwrap().kernels().map(Result::unwrap).collect();
    assert_eq!(
        kernels.iter().map(|kernel| kernel.name()).collect::<Vec<_>>(),
        ["by_hand", "unexported", "saxpy"]
    );
    assert!(
        kernels.iter().all(|kernel| kernel.arguments().is_none() && kernel.metadata().is_some())
    );
}

#[test]
fn assembly_kernels_need_neither_metadata_nor_export() {
    for (file, expected) in
        [(BARE, &["by_hand", "unexported"][..]), (MIXED, &["by_hand", "saxpy", "unexported"])]
    {
        let object = CodeObject::parse(file).unwrap();
        assert_eq!(sorted(object.kernel_names()), expected);
        assert_eq!(sorted(object.kernels().map(|kernel| kernel.unwrap().name())), expected);
        let unexported = kernel(file, "unexported");
        assert!(unexported.arguments().is_none());
        assert_eq!((unexported.kernarg_bytes(), unexported.lds_bytes()), (24, 512));
        let s_nop = 0xbf80_0000;
        assert_eq!(
            read(&load_at(file, BASE).unwrap(), unexported.entry_offset() as usize, 4),
            s_nop
        );
    }
}

#[test]
fn an_offset_in_the_code_names_its_function() {
    let object = CodeObject::parse(POINTERS_V6).unwrap();
    let fibonacci = object.functions().find(|function| function.name == "fibonacci").unwrap();
    for offset in [fibonacci.offset, fibonacci.offset + fibonacci.size - 1] {
        assert_eq!(object.function_at(offset), Some(fibonacci));
    }
    assert_ne!(object.function_at(fibonacci.offset + fibonacci.size), Some(fibonacci));
    assert_eq!(object.function_at(global(POINTERS_V6, "exported") as u64), None);

    let sizeless = CodeObject::parse(BARE).unwrap();
    assert_eq!(
        sizeless.function_at(kernel(BARE, "by_hand").entry_offset() + 4).unwrap().name,
        "by_hand"
    );
    assert_eq!(sizeless.function_at(1 << 20), None);
}

#[test]
fn a_wild_entry_point_is_refused() {
    let saxpy = kernel(GFX1030, "saxpy");
    let (field, entry) =
        (saxpy.descriptor_offset() as usize + 16, saxpy.descriptor().kernel_code_entry_byte_offset);
    for (entry, problem) in
        [(entry + 4, "multiple of 256"), (0, "outside the code"), (i64::MIN, "outside the code")]
    {
        let file = patched(GFX1030, field, &entry.to_le_bytes());
        assert_mentions(&refusal(&file, kfd_abi::Target::GFX1030), &["`saxpy`", problem]);
    }
}
