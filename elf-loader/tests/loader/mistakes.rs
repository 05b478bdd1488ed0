//! Each ordinary mistake has its own message. `llvm::toolchain` makes them with clang itself.

use kfd_abi::Target;
use kfd_elf_loader::{CodeObject, DeviceIsa, Error};

use crate::files::*;

#[test]
fn each_wrong_file_gets_its_cause_and_remedy() {
    let edit = |offset, bytes: &[u8]| patched(GFX1030, offset, bytes);
    let cases: &[(&[u8], &[&str])] = &[
        (b"", &["empty"]),
        (b"__attribute__((amdgpu_kernel))", &["not a code object", "\"__at\"", "clang"]),
        (b"hi", &["not a code object"]),
        (b"\x1b[2J", &[r"\u{1b}[2J"]),
        (b"BC\xc0\xde", &["bitcode", "-flto"]),
        (b"\x03\x02\x23\x07", &["SPIR-V"]),
        (&edit(16, &[1]), &["never linked", "ld.lld -shared"]),
        (&edit(48, &[0]), &["names no GPU", "-mcpu"]),
        (&edit(48, &[0xfe]), &["unknown GPU", "0xfe"]),
        (&edit(7, &[0]), &["OS ABI 0", "--target=amdgcn-amd-amdhsa"]),
        (&edit(7, &[65]), &["amdpal"]),
        (&edit(7, &[66]), &["mesa3d"]),
        (&edit(8, &[1]), &["version 3 is too old", "-mcode-object-version"]),
        (&edit(8, &[5]), &["version 7 is too new", "-mcode-object-version"]),
        (&host_library(&[(".rodata", b"hello")]), &["host binary", "x86-64"]),
        (&bundle(&[]), &["no GPU code", "--offload-arch"]),
        (b"CCOB\x09\0\0\0", &["compressed bundle version 9"]),
        (&patched(GFX10_3_GENERIC, 51, &[0]), &["generic version"]),
    ];
    for (file, parts) in cases {
        assert_mentions(&refusal(file, Target::GFX1030), parts);
    }
}

#[test]
fn an_undefined_symbol_is_named_only_when_something_refers_to_it() {
    let mut symbols = section(POINTERS_V5, ".dynsym").step_by(24).skip(1);
    let absent = symbols.find(|&symbol| read(POINTERS_V5, symbol + 6, 2) == 0).unwrap();
    let global_not_weak = patched(POINTERS_V5, absent + 4, &[0x10]);
    assert_mentions(&refusal(&global_not_weak, Target::GFX900), &["`absent`", "not defined"]);

    let relocations = section(POINTERS_V5, ".rela.dyn");
    let unreferenced = patched(&global_not_weak, relocations.start, &vec![0; relocations.len()]);
    assert_eq!(CodeObject::parse(&unreferenced).unwrap().check_relocations(), Ok(()));
}

#[test]
fn a_file_cut_off_anywhere_says_so() {
    let bundled = bundle(&[("gfx1030", GFX1030)]);
    let library = host_library(&[(".hip_fatbin", &bundled)]);
    for file in [GFX1030, &bundled, &offload_binary("gfx1030", GFX1030), &library] {
        for length in 1..file.len() {
            let outcome = selected(&file[..length], DeviceIsa::new(Target::GFX1030));
            assert!(
                matches!(outcome, Err(Error::Truncated { .. })),
                "{length}: {:?}",
                outcome.err()
            );
        }
    }
}

#[cfg(not(feature = "compression"))]
#[test]
fn a_compressed_bundle_names_the_missing_feature() {
    let file = [&b"CCOB\x03\0\x01\0"[..], &words(&[32, 100, 0])].concat();
    assert_mentions(&refusal(&file, Target::GFX1030), &["`compression` feature"]);
}
