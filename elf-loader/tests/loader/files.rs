//! Clang's objects, and ways to wrap and edit them that share no code with the loader.
//! The fuzz targets use them too.

#![allow(unreachable_pub, reason = "the fuzz targets' library exports this")]

use kfd_abi::{GpuAddr, Target};
use kfd_elf_loader::{CodeObject, DeviceIsa, Error, Kernel, select};
use rmpv::Value;

macro_rules! objects {
    ($($name:ident = $file:literal;)*) => {
        $(pub const $name: &[u8] = include_bytes!(concat!("../generated/", $file, ".hsaco"));)*
        pub const ALL: &[&[u8]] = &[$($name),*];
    };
}

objects! {
    POINTERS_V4 = "pointers-v4";
    POINTERS_V5 = "pointers-v5";
    POINTERS_V6 = "pointers-v6";
    OPENCL = "local";
    HIP = "scale";
    BARE = "bare";
    MIXED = "mixed";
    GFX90A = "saxpy-gfx90a";
    GFX90A_XNACK = "saxpy-gfx90a_xnack+";
    GFX90A_ECC_NO_XNACK = "saxpy-gfx90a_sramecc+_xnack-";
    GFX1030 = "saxpy-gfx1030";
    GFX10_3_GENERIC = "saxpy-gfx10-3-generic";
}

pub const COVERING_BUNDLE: &[u8] = include_bytes!("../../generated/saxpy.hsaco");
pub const BASE: GpuAddr = GpuAddr::new(0x7654_3210_0000);

pub fn kernel<'a>(file: &'a [u8], name: &str) -> Kernel<'a> {
    CodeObject::parse(file).unwrap().kernel(name).unwrap().unwrap()
}

pub fn load_at(file: &[u8], base: GpuAddr) -> Result<Vec<u8>, Error> {
    let object = CodeObject::parse(file)?;
    let mut image = vec![0xaa; object.image_bytes()];
    object.load(&mut image, base).map(|()| image)
}

pub fn selected(file: &[u8], device: DeviceIsa) -> Result<Vec<Vec<u8>>, Error> {
    let mut objects = Vec::new();
    select(file, &device, |bytes| objects.push(bytes.to_vec())).map(|()| objects)
}

/// The message with which `file` is refused, wherever on the way to a launch that happens.
pub fn refusal(file: &[u8], target: Target) -> String {
    let outcome = selected(file, DeviceIsa::new(target)).and_then(|objects| {
        load_at(&objects[0], BASE)?;
        CodeObject::parse(&objects[0])?.kernels().try_for_each(|kernel| kernel.map(drop))
    });
    outcome.expect_err("the file was accepted").to_string()
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is missing from: {message}");
    }
}

pub fn read(bytes: &[u8], offset: usize, width: usize) -> usize {
    bytes[offset..][..width].iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte))
}

pub fn patched(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..][..bytes.len()].copy_from_slice(bytes);
    file
}

pub fn words(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|&value| (value as u64).to_le_bytes()).collect()
}

/// Where the program headers of type `kind` are in the file.
pub fn program_headers(file: &[u8], kind: usize) -> Vec<usize> {
    let headers = (0..read(file, 56, 2)).map(|index| read(file, 32, 8) + 56 * index);
    headers.filter(|&header| read(file, header, 4) == kind).collect()
}

/// Where the header of the section called `name` is in the file.
pub fn section_header(file: &[u8], name: &str) -> usize {
    let header = |index| read(file, 40, 8) + 64 * index;
    let names = &file[read(file, header(read(file, 62, 2)) + 24, 8)..];
    let is_it = |&header: &usize| {
        names[read(file, header, 4)..].starts_with(format!("{name}\0").as_bytes())
    };
    (0..read(file, 60, 2)).map(header).find(is_it).unwrap()
}

/// Where the contents of the section called `name` are in the file.
pub fn section(file: &[u8], name: &str) -> std::ops::Range<usize> {
    let header = section_header(file, name);
    let start = read(file, header + 24, 8);
    start..start + read(file, header + 32, 8)
}

/// `file` with its metadata replaced by one note for each list of kernels.
pub fn with_metadata(file: &[u8], notes: &[Vec<Value>]) -> Vec<u8> {
    let encode = |kernels: &Vec<Value>| {
        let mut description = Vec::new();
        let root = map(&[
            ("vendor.extra", map(&[(".a", 1.5.into())])),
            ("amdhsa.kernels", kernels.clone().into()),
        ]);
        rmpv::encode::write_value(&mut description, &root).unwrap();
        description
    };
    with_notes(file, notes.iter().map(encode))
}

/// `file` with its metadata replaced by these notes, which need not be MessagePack.
pub fn with_notes(file: &[u8], notes: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for description in notes {
        bytes.extend([7, description.len() as u32, 32].map(u32::to_le_bytes).concat());
        bytes.extend(b"AMDGPU\0\0");
        bytes.extend(description);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }
    let header = program_headers(file, 4)[0];
    let moved = patched(file, header + 8, &words(&[file.len(), 0, 0, bytes.len()]));
    [moved, bytes].concat()
}

pub fn map(pairs: &[(&str, Value)]) -> Value {
    Value::Map(pairs.iter().map(|(key, value)| ((*key).into(), value.clone())).collect())
}

/// A SAXPY object whose metadata lists these arguments instead: kind, offset and size.
pub fn with_arguments(arguments: &[(&str, u32, u32)]) -> Vec<u8> {
    let arguments = arguments.iter().map(|&(kind, offset, size)| {
        map(&[(".value_kind", kind.into()), (".offset", offset.into()), (".size", size.into())])
    });
    with_metadata(
        GFX1030,
        &[vec![map(&[(".symbol", "saxpy.kd".into()), (".args", arguments.collect())])]],
    )
}

/// An offload bundle with a host entry and these, each labelled with its target.
pub fn bundle(objects: &[(&str, &[u8])]) -> Vec<u8> {
    let labelled = objects
        .iter()
        .map(|&(target, bytes)| (format!("hipv4-amdgcn-amd-amdhsa--{target}"), bytes));
    let entries: Vec<_> =
        [("host-x86_64-unknown-linux--".into(), &[][..])].into_iter().chain(labelled).collect();
    let mut file = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &words(&[entries.len()])].concat();
    let mut offset = file.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, bytes) in &entries {
        file.extend(words(&[offset, bytes.len(), id.len()]));
        file.extend(id.as_bytes());
        offset += bytes.len();
    }
    file.extend(entries.iter().flat_map(|(_, bytes)| *bytes));
    file
}

pub fn offload_binary(target: &str, image: &[u8]) -> Vec<u8> {
    let strings = format!("arch\0{target}\0");
    let (entry, string_map, text) = (32, 72, 88);
    let image_offset = text + strings.len();
    [
        &[0x10, 0xff, 0x10, 0xad, 1, 0, 0, 0][..],
        &words(&[image_offset + image.len(), entry, 40]),
        &words(&[1, string_map, 1, image_offset, image.len()]),
        &words(&[text, text + 5]),
        strings.as_bytes(),
        image,
    ]
    .concat()
}

/// Version 2, whose values need no final zero. An empty image makes an entry of metadata alone.
pub fn offload_binary_2(images: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut entries, mut rest) = (Vec::new(), Vec::new());
    let start = 32 + 40 * images.len();
    for (target, image) in images {
        let (map, flags) = (start + rest.len(), usize::from(image.is_empty()));
        entries.extend(words(&[1 | flags << 32, map, 1, map + 29 + target.len(), image.len()]));
        let strings = words(&[map + 24, map + 29, target.len()]);
        rest.extend([&strings[..], b"arch\0", target.as_bytes(), image].concat());
    }
    let sizes = words(&[start + rest.len(), 32, images.len()]);
    [&[0x10, 0xff, 0x10, 0xad, 2, 0, 0, 0][..], &sizes, &entries, &rest].concat()
}

/// An x86-64 shared object with these data sections.
pub fn host_library(sections: &[(&str, &[u8])]) -> Vec<u8> {
    let names: String = sections.iter().map(|(name, _)| format!("{name}\0")).collect();
    let names = format!("\0{names}");
    let mut file = patched(&GFX1030[..64], 18, &[62, 0]);
    let mut headers = vec![0; 64];
    let mut name_offset = 1;
    for (name, bytes) in sections.iter().chain([&("", names.as_bytes())]) {
        let (name_at, kind) = if name.is_empty() { (0, 3) } else { (name_offset, 1) };
        headers.extend(words(&[name_at | kind << 32, 2, 0, file.len(), bytes.len(), 0, 1, 0]));
        name_offset += name.len() + 1;
        file.extend(*bytes);
    }
    let count = sections.len() as u16 + 2;
    let file = patched(&file, 40, &words(&[file.len()]));
    let file = patched(&file, 56, &[0, 64, count, count - 1].map(u16::to_le_bytes).concat());
    [file, headers].concat()
}
