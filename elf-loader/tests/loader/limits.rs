//! Files that claim too much, or that would cost more than linear work.

use kfd_abi::Target;
use kfd_elf_loader::{CodeObject, DeviceIsa};
use rmpv::Value;

use crate::files::*;

#[track_caller]
fn assert_refused(file: &[u8], part: &str) {
    assert_mentions(&refusal(file, Target::GFX1030), &[part]);
}

#[test]
fn segments_are_bounded_in_size_alignment_and_number() {
    let last = *program_headers(GFX1030, 1).last().unwrap();
    let edit = |field, value| patched(GFX1030, last + field, &words(&[value]));
    assert_refused(&edit(40, 1 << 32), "bytes of image");
    assert_refused(&edit(40, usize::MAX), "bytes of image");
    assert_refused(&edit(40, 1), "smaller than their data");
    assert_refused(&edit(16, 0), "overlap");
    assert_refused(&edit(48, 1 << 40), "bytes of alignment");
    assert_refused(&edit(48, 3), "power of two");
    assert_refused(&patched(GFX1030, 56, &[65]), "65 program headers");
}

#[test]
fn argument_lists_are_bounded() {
    assert_refused(&with_arguments(&[("by_value", 1 << 20, 1)]), "bytes of kernel arguments");
    assert_refused(
        &with_arguments(&[("by_value", u32::MAX, u32::MAX)]),
        "bytes of kernel arguments",
    );
    let many = map(&[(".symbol", "saxpy.kd".into()), (".args", vec![Value::Nil; 65_537].into())]);
    assert_refused(&with_metadata(GFX1030, &[vec![many]]), "65537 arguments");
}

#[test]
fn a_bundle_may_neither_claim_endless_entries_nor_share_their_bytes() {
    let file = bundle(&[("gfx1030", GFX1030)]);
    assert_refused(&patched(&file, 24, &words(&[1 << 60])), "entries in a bundle");
    assert_refused(&patched(&file, 32, &words(&[0, file.len()])), "entries overlap");
}

#[test]
fn containers_nest_six_deep_and_no_deeper() {
    let nested =
        |depth| (0..depth).fold(GFX1030.to_vec(), |inner, _| bundle(&[("gfx1030", &inner)]));
    assert!(selected(&nested(6), DeviceIsa::new(Target::GFX1030)).unwrap() == [GFX1030]);
    assert_refused(&nested(7), "7 containers inside one another");
    let holds_itself =
        patched(&offload_binary("gfx1030", GFX1030), 56, &words(&[0, 88 + 13 + GFX1030.len()]));
    assert_refused(&holds_itself, "containers inside one another");
}

#[test]
fn host_sections_may_not_share_their_bytes() {
    let library = host_library(&[(".rodata", &[1; 9000]), (".data", &[])]);
    let file = patched(&library, section_header(&library, ".data") + 24, &words(&[64, 9000]));
    assert_refused(&file, "bytes in its sections");
}

#[test]
fn a_hash_chain_that_loops_ends_in_an_error() {
    let table = section(POINTERS_V4, ".hash");
    let all_lead_to_symbol_1 = 1_u32.to_le_bytes().repeat(table.len() / 4 - 2);
    let file = patched(POINTERS_V4, table.start + 8, &all_lead_to_symbol_1);
    let error = CodeObject::parse(&file).unwrap().kernel("recurse").unwrap_err();
    assert_mentions(&error.to_string(), &["hash bucket"]);
}

#[test]
fn symbols_may_not_all_share_one_long_name() {
    let (symbols, strings) = (vec![0; 24 * 1000], [&[b'x'; 50_000][..], &[0]].concat());
    let place = |file: &[u8], name, offset, size| {
        patched(file, section_header(GFX1030, name) + 24, &words(&[offset, size]))
    };
    let file = place(GFX1030, ".symtab", GFX1030.len(), symbols.len());
    let file = place(&file, ".strtab", GFX1030.len() + symbols.len(), strings.len());
    assert_refused(&[file, symbols, strings].concat(), "bytes of symbol names");
}

#[test]
fn a_kernel_listed_more_often_than_there_are_descriptors_is_refused() {
    let saxpy = map(&[(".symbol", "saxpy.kd".into())]);
    assert_refused(&with_metadata(GFX1030, &[vec![saxpy; 100]]), "more kernels");
}
