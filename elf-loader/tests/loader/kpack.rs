//! ROCm's `.kpack` archives, and the libraries whose code is in them.

use kfd_abi::Target;
use kfd_elf_loader::{Container, DeviceIsa, Error, for_each_object};

use crate::compressor::{Bundle, kpack, message_pack};
use crate::files::*;

const CONTENTS: [Bundle<'_>; 2] = [
    (
        "lib/a.so#0",
        &[("gfx90a", GFX90A), ("gfx10-3-generic", GFX10_3_GENERIC), ("gfx1030", GFX1030)],
    ),
    ("lib/a.so#1", &[("gfx10-3-generic", GFX10_3_GENERIC)]),
];

#[test]
fn each_bundle_of_an_archive_gives_its_best_object() {
    for is_compressed in [false, true] {
        let (file, mut found) = (kpack(&CONTENTS, is_compressed), Vec::new());
        for_each_object(&file, |it| {
            assert_eq!(it.container, Container::Kpack);
            found.push(format!("{} {}", it.bundle.unwrap(), it.label.unwrap()));
            Ok::<_, Error>(())
        })
        .unwrap();
        assert_eq!(found, ["0 gfx90a", "0 gfx10-3-generic", "0 gfx1030", "1 gfx10-3-generic"]);
        let chosen = selected(&file, DeviceIsa::new(Target::GFX1030)).unwrap();
        assert!(chosen == [GFX1030, GFX10_3_GENERIC]);
    }
}

#[test]
fn a_damaged_archive_is_refused() {
    let file = kpack(&CONTENTS, true);
    let last_ordinal = file.windows(7).rposition(|it| it == b"ordinal").unwrap() + 7;
    for (damaged, words) in [
        (patched(&file, 4, &[2]), "kpack version 2"),
        (patched(&file, last_ordinal, &[0]), "no bytes of its own"),
        (patched(&file, last_ordinal, &[4]), "no bytes of its own"),
        (file[..file.len() / 2].to_vec(), "cut off"),
    ] {
        assert_mentions(&refusal(&damaged, Target::GFX1030), &[words]);
    }
    for cut in read(&file, 8, 8)..file.len() {
        assert!(selected(&file[..cut], DeviceIsa::new(Target::GFX1030)).is_err(), "{cut}");
    }
}

#[test]
fn a_library_without_its_code_says_where_that_went() {
    let paths = rmpv::Value::Array(vec!["../.kpack/demo_@GFXARCH@.kpack".into()]);
    let reference =
        message_pack([("kernel_name", "lib/a.so".into()), ("kpack_search_paths", paths)]);
    let split = host_library(&[(".hip_fatbin", &[]), (".rocm_kpack_ref", &reference)]);
    assert_mentions(&refusal(&split, Target::GFX1030), &["`../.kpack/demo_@GFXARCH@.kpack`"]);

    const SHT_NOBITS: u8 = 8;
    let library = host_library(&[(".hip_fatbin", &[])]);
    let debugging = patched(&library, read(&library, 40, 8) + 64 + 4, &[SHT_NOBITS]);
    assert_mentions(&refusal(&debugging, Target::GFX1030), &["has been stripped"]);
}
