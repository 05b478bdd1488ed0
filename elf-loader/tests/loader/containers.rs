//! Finding objects in containers.

use kfd_elf_loader::{Container, Error, for_each_object};

use crate::files::*;

/// Asserts that `file` holds exactly these, and that each is where it is said to be.
#[track_caller]
pub(crate) fn assert_holds(file: &[u8], expected: &[(Container, &[u8])]) {
    let mut expected = expected.iter();
    for_each_object(file, |found| {
        assert!(expected.next() == Some(&(found.container, found.bytes)), "{found:?}");
        assert_eq!(found.offset.is_none(), found.container == Container::CompressedBundle);
        assert!(found.offset.is_none_or(|offset| file[offset..].starts_with(found.bytes)));
        Ok::<_, Error>(())
    })
    .unwrap();
    assert_eq!(expected.len(), 0, "objects were missed");
}

#[test]
fn a_host_library_may_hold_every_kind_of_container() {
    let rodata =
        [b"text", GFX90A, b"more", &bundle(&[("gfx1100", HIP)]), &offload_binary("gfx1100", BARE)]
            .concat();
    let library = host_library(&[
        (".hip_fatbin", &bundle(&[("gfx1030", GFX1030)])),
        (".llvm.offloading", &offload_binary("gfx1100", &bundle(&[("gfx1100", OPENCL)]))),
        ("__CLANG_OFFLOAD_BUNDLE__host-x86_64-unknown-linux-gnu-", &[0]),
        ("__CLANG_OFFLOAD_BUNDLE__hip-amdgcn-amd-amdhsa--gfx1100", MIXED),
        (".rodata", &rodata),
    ]);
    let expected = [
        (Container::Bundle, GFX1030),
        (Container::Bundle, OPENCL),
        (Container::Host, MIXED),
        (Container::Host, GFX90A),
        (Container::Bundle, HIP),
        (Container::OffloadBinary, BARE),
    ];
    assert_holds(&library, &expected);
}

#[test]
fn an_embedded_object_is_found_at_every_offset_among_stray_magic() {
    let decoys = b"__CLANG_OFFLOAD_BUNDLE__\0CCOB\0\x7fELF\x10\xff\x10\xad__CL";
    for padding in 0..140 {
        let rodata = [decoys, &vec![b'_'; padding][..], GFX1030, decoys].concat();
        assert_holds(&host_library(&[(".rodata", &rodata)]), &[(Container::Host, GFX1030)]);
    }
}

#[test]
fn archives_and_libraries_without_section_headers_are_searched_whole() {
    let library = host_library(&[(".hip_fatbin", &bundle(&[("gfx1030", GFX1030)]))]);
    assert_holds(&patched(&library, 40, &words(&[0])), &[(Container::Bundle, GFX1030)]);
    assert_holds(
        &[b"!<arch>\n", &library[..], &library].concat(),
        &[(Container::Bundle, GFX1030); 2],
    );
}

#[test]
fn the_callers_error_stops_the_walk() {
    let mut calls = 0;
    let walked = for_each_object(COVERING_BUNDLE, |_| -> Result<(), Box<dyn std::error::Error>> {
        calls += 1;
        Err("enough".into())
    });
    assert_eq!((walked.unwrap_err().to_string(), calls), ("enough".into(), 1));
}

#[test]
fn an_offload_binary_of_version_2_has_many_images_and_entries_without_one() {
    let file = offload_binary_2(&[("gfx1030", GFX1030), ("notes", &[]), ("gfx90a", GFX90A)]);
    let both = [(Container::OffloadBinary, GFX1030), (Container::OffloadBinary, GFX90A)];
    assert_holds(&file.repeat(2), &[both, both].concat());
    let mut labels = Vec::new();
    for_each_object(&file, |found| {
        labels.push(found.label.unwrap().to_string());
        Ok::<_, Error>(())
    })
    .unwrap();
    assert_eq!(labels, ["gfx1030", "gfx90a"]);
    let endless = patched(&file, 24, &words(&[usize::MAX]));
    assert_mentions(&refusal(&endless, kfd_abi::Target::GFX1030), &["cut off"]);
}
