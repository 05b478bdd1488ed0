//! The MessagePack note of a sound code object, held against another MessagePack reader.
//!
//! The first byte picks the object, and the rest is its note.

#![no_main]

use kfd_elf_loader::{Argument, CodeObject, Kernel, Name};
use rmpv::ValueRef;

use kfd_fuzz::limits::without_allocating;
use kfd_fuzz::{files, kernels};

const OBJECTS: [&[u8]; 5] =
    [files::GFX1030, files::OPENCL, files::HIP, files::POINTERS_V4, files::POINTERS_V5];

/// The sizes and the type, and `AMDGPU` with its padding.
const NOTE_HEADER_BYTES: usize = 20;

kfd_fuzz::target!(run, seeds);

fn seeds() -> Vec<Vec<u8>> {
    let seed = |(index, file): (u8, &[u8])| {
        let note = &file[files::section(file, ".note")];
        [&[index], &note[NOTE_HEADER_BYTES..][..files::read(note, 4, 4)]].concat()
    };
    (0..).zip(OBJECTS).map(seed).collect()
}

fn run(input: &[u8]) {
    let Some((&choice, mut note)) = input.split_first() else { return };
    let file = files::with_notes(OBJECTS[usize::from(choice) % OBJECTS.len()], [note.to_vec()]);
    let object = CodeObject::parse(&file).unwrap();
    without_allocating(|| object.kernels().count());
    kernels::check_all(&object);

    // The loader stops at the end of the kernel list, so it may accept what rmpv does not.
    let Ok(root) = rmpv::decode::read_value_ref(&mut note) else { return };
    let listed = entries(&root, "amdhsa.kernels").next().map_or(&[][..], elements);
    let mut listed = listed.iter();
    for kernel in object.kernels() {
        let Ok(kernel) = kernel else { return };
        if kernel.metadata().is_some() {
            compare_kernel(&kernel, listed.next().expect("a kernel that the note lacks"));
        }
    }
    assert_eq!(listed.len(), 0, "kernels were passed over");
}

fn compare_kernel(kernel: &Kernel<'_>, map: &ValueRef<'_>) {
    let ours = kernel.metadata().unwrap();
    for (key, value) in [
        (".kernarg_segment_size", ours.kernarg_bytes),
        (".kernarg_segment_align", ours.kernarg_alignment),
        (".group_segment_fixed_size", ours.lds_bytes),
        (".private_segment_fixed_size", ours.private_bytes),
        (".wavefront_size", ours.wave_lanes),
        (".sgpr_count", ours.sgpr_count),
        (".vgpr_count", ours.vgpr_count),
        (".agpr_count", ours.agpr_count),
        (".sgpr_spill_count", ours.sgpr_spill_count),
        (".vgpr_spill_count", ours.vgpr_spill_count),
        (".max_flat_workgroup_size", ours.max_block_threads),
    ] {
        assert_eq!(u64::from(value), number(map, key).unwrap_or(0), "{key}");
    }
    assert_eq!(ours.language, string(map, ".language"));

    let theirs = entries(map, ".args").last().map(elements);
    assert_eq!(kernel.arguments().map(|ours| ours.len()), theirs.map(<[_]>::len));
    for (ours, theirs) in kernel.arguments().into_iter().flatten().zip(theirs.unwrap_or_default()) {
        compare_argument(&ours, theirs);
    }
}

fn compare_argument(ours: &Argument<'_>, map: &ValueRef<'_>) {
    assert_eq!(Some(ours.slot.offset.into()), number(map, ".offset"));
    assert_eq!(Some(ours.slot.size.into()), number(map, ".size"));
    assert_eq!(Some(ours.kind_name), string(map, ".value_kind"));
    assert_eq!(ours.name, string(map, ".name"));
    assert_eq!(ours.type_name, string(map, ".type_name"));
    assert_eq!(ours.address_space, string(map, ".address_space"));
}

fn bytes<'v>(value: &'v ValueRef<'_>) -> Option<&'v [u8]> {
    match value {
        ValueRef::String(string) => Some(string.as_bytes()),
        _ => None,
    }
}

fn elements<'v, 'n>(array: &'v ValueRef<'n>) -> &'v [ValueRef<'n>] {
    if let ValueRef::Array(elements) = array { elements } else { &[] }
}

/// The values of a key, which a damaged map may repeat.
fn entries<'v, 'n>(map: &'v ValueRef<'n>, key: &str) -> impl Iterator<Item = &'v ValueRef<'n>> {
    let pairs = if let ValueRef::Map(pairs) = map { pairs.as_slice() } else { &[] };
    pairs.iter().filter(|(name, _)| bytes(name) == Some(key.as_bytes())).map(|(_, value)| value)
}

fn number(map: &ValueRef<'_>, key: &str) -> Option<u64> {
    entries(map, key).last().map(|value| value.as_u64().expect("this was taken for a number"))
}

fn string<'v>(map: &'v ValueRef<'_>, key: &str) -> Option<Name<'v>> {
    let value = entries(map, key).last()?;
    Some(Name::new(bytes(value).expect("this was taken for a string")))
}
