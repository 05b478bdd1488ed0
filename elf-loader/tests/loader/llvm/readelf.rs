//! Holds the loader's view of an object against llvm-readelf's.

use std::collections::{BTreeMap, HashMap};

use kfd_elf_loader::{CodeObject, Kernel};
use serde_json::Value;

use super::shell;
use crate::arguments::assert_hidden_arguments_are_filled;
use crate::files::{ALL, BASE, load_at, read};

/// Compares image, kernels, arguments and descriptors. Gives the number of kernels.
pub(super) fn assert_agrees(file: &[u8]) -> usize {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("object"), file).unwrap();
    let command =
        "llvm-readelf-22 --elf-output-style=JSON --segments --relocs --dyn-syms --notes object";
    let report: Value = serde_json::from_slice(&shell(folder.path(), command)).unwrap();
    let report = &report[0];

    let image = expected_image(file, report);
    assert!(load_at(file, BASE).unwrap() == image, "the images differ");

    let addresses: HashMap<_, _> = each(report, "DynamicSymbols", "Symbol")
        .map(|symbol| (symbol["Name"]["Name"].as_str().unwrap(), number(&symbol["Value"])))
        .collect();
    let object = CodeObject::parse(file).unwrap();
    let kernels: Vec<_> =
        object.kernels().map(Result::unwrap).filter(|it| it.metadata().is_some()).collect();
    let notes =
        each(report, "NoteSections", "NoteSection").flat_map(|it| it["Notes"].as_array().unwrap());
    let listed: Vec<_> =
        notes.filter_map(|note| note["AMDGPU Metadata"].as_str()).flat_map(parse_kernels).collect();
    assert_eq!(kernels.len(), listed.len());
    for (kernel, listed) in kernels.iter().zip(&listed) {
        assert_metadata_agrees(kernel, listed);
        assert_hidden_arguments_are_filled(kernel);
        let descriptor = addresses[listed.fields[".symbol"]];
        assert_eq!(kernel.descriptor_offset() as usize, descriptor);
        assert_eq!(kernel.entry_offset() as usize, addresses[listed.fields[".name"]]);
        let ours = kernel.descriptor();
        let words = [
            ours.kernarg_size,
            ours.compute_pgm_rsrc3,
            ours.compute_pgm_rsrc1,
            ours.compute_pgm_rsrc2,
            ours.kernel_code_properties.into(),
        ];
        let theirs = [(8, 4), (44, 4), (48, 4), (52, 4), (56, 2)]
            .map(|(at, width)| read(&image, descriptor + at, width) as u32);
        assert_eq!(words, theirs);
    }
    if let Some(last) = kernels.last() {
        assert_eq!(
            object.kernel(last.name()).unwrap().unwrap().entry_offset(),
            last.entry_offset()
        );
    }
    kernels.len()
}

fn each<'a>(
    parent: &'a Value,
    list: &str,
    item: &'a str,
) -> impl Iterator<Item = &'a Value> + use<'a> {
    parent[list].as_array().unwrap().iter().map(move |wrapper| &wrapper[item])
}

fn number(value: &Value) -> usize {
    value.as_u64().or(value.as_i64().map(i64::cast_unsigned)).unwrap() as usize
}

fn expected_image(file: &[u8], report: &Value) -> Vec<u8> {
    let mut image = Vec::new();
    for segment in
        each(report, "ProgramHeaders", "ProgramHeader").filter(|it| it["Type"]["Name"] == "PT_LOAD")
    {
        let start = number(&segment["VirtualAddress"]);
        image.resize(start, 0);
        image.extend(&file[number(&segment["Offset"])..][..number(&segment["FileSize"])]);
        image.resize(start + number(&segment["MemSize"]), 0);
    }
    let symbols: Vec<_> = each(report, "DynamicSymbols", "Symbol").collect();
    let tables = report["Relocations"].as_array().unwrap();
    for relocation in tables.iter().flat_map(|table| each(table, "Relocs", "Relocation")) {
        let symbol = symbols[number(&relocation["Symbol"]["Value"])];
        let origin = match relocation["Type"]["Name"].as_str().unwrap() {
            "R_AMDGPU_RELATIVE64" => BASE.get() as usize,
            "R_AMDGPU_ABS64" if symbol["Section"]["Name"] == "Undefined" => 0,
            "R_AMDGPU_ABS64" => BASE.get() as usize + number(&symbol["Value"]),
            other => panic!("no linker was known to leave {other}"),
        };
        let value = origin.wrapping_add(number(&relocation["Addend"]));
        image[number(&relocation["Offset"])..][..8].copy_from_slice(&value.to_le_bytes());
    }
    image
}

type Fields<'a> = BTreeMap<&'a str, &'a str>;

#[derive(Default)]
struct Listed<'a> {
    fields: Fields<'a>,
    arguments: Vec<Fields<'a>>,
}

/// Reads the YAML that llvm-readelf prints, by its fixed indentation.
fn parse_kernels(yaml: &str) -> Vec<Listed<'_>> {
    let mut kernels = Vec::<Listed<'_>>::new();
    for line in yaml.lines() {
        let entry = line.trim_start_matches([' ', '-']);
        let Some((key, value)) = entry.split_once(':').filter(|_| entry.starts_with('.')) else {
            continue;
        };
        if line.starts_with("  - ") {
            kernels.push(Listed::default());
        }
        let kernel = kernels.last_mut().unwrap();
        if line.starts_with("      - ") {
            kernel.arguments.push(Fields::new());
        }
        let is_argument = line.len() - entry.len() > 4;
        let fields =
            if is_argument { kernel.arguments.last_mut().unwrap() } else { &mut kernel.fields };
        fields.insert(key, value.trim().trim_matches('\''));
    }
    kernels
}

fn assert_metadata_agrees(kernel: &Kernel<'_>, listed: &Listed<'_>) {
    let (name, metadata) = (kernel.name(), kernel.metadata().unwrap());
    assert_eq!(name, listed.fields[".name"]);
    for (key, ours) in [
        (".kernarg_segment_size", kernel.kernarg_bytes()),
        (".kernarg_segment_align", metadata.kernarg_alignment),
        (".group_segment_fixed_size", kernel.lds_bytes()),
        (".private_segment_fixed_size", kernel.private_bytes()),
        (".wavefront_size", kernel.wave_lanes()),
        (".max_flat_workgroup_size", kernel.max_block_threads()),
        (".sgpr_count", metadata.sgpr_count),
        (".vgpr_count", metadata.vgpr_count),
        (".agpr_count", metadata.agpr_count),
        (".sgpr_spill_count", metadata.sgpr_spill_count),
        (".vgpr_spill_count", metadata.vgpr_spill_count),
    ] {
        assert_eq!(ours.to_string(), *listed.fields.get(key).unwrap_or(&"0"), "{key} of {name}");
    }
    if let Some(&stated) = listed.fields.get(".uses_dynamic_stack") {
        assert_eq!(kernel.uses_dynamic_stack(), stated == "true", "{name}");
    }
    assert_eq!(
        kernel.required_block().is_some(),
        listed.fields.contains_key(".reqd_workgroup_size")
    );
    assert_eq!(
        metadata.max_groups[0].map(|most| most.to_string()).as_deref(),
        listed.fields.get(".max_num_workgroups_x").copied()
    );
    assert_eq!(
        kernel.arguments().map(|it| it.len()),
        listed.fields.get(".args").map(|_| listed.arguments.len())
    );
    for (argument, theirs) in kernel.arguments().into_iter().flatten().zip(&listed.arguments) {
        assert_eq!(Ok(argument.slot.offset), theirs[".offset"].parse(), "{name}");
        assert_eq!(Ok(argument.slot.size), theirs[".size"].parse(), "{name}");
        assert_eq!(argument.slot.kind.to_string(), theirs[".value_kind"], "{name}");
        for (key, ours) in [
            (".name", argument.name),
            (".type_name", argument.type_name),
            (".address_space", argument.address_space),
        ] {
            assert_eq!(
                ours.and_then(|it| it.to_str()),
                theirs.get(key).copied(),
                "{key} in {name}"
            );
        }
    }
}

#[test]
#[ignore = "needs llvm-22"]
fn clangs_objects_agree_with_readelf() {
    assert_eq!(ALL.iter().map(|file| assert_agrees(file)).sum::<usize>(), 21);
}

/// LLVM checks the metadata against its schema, and a descriptor as it disassembles it.
#[test]
#[cfg(feature = "arbitrary")]
#[ignore = "needs llvm-22"]
fn llvm_reads_arbitrary_objects_as_we_do_and_takes_their_descriptors() {
    for (target, file) in crate::builder::arbitrary_objects(60) {
        let kernels = assert_agrees(&file);
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("object"), &file).unwrap();
        let command = "llvm-objdump-22 -D -j .rodata object; llvm-readelf-22 -a object 2>&1";
        let text = String::from_utf8(shell(folder.path(), command)).unwrap();
        assert_eq!(text.matches(".end_amdhsa_kernel").count(), kernels, "{target}: {text}");
        assert!(kernels > 0 && !text.contains("warning") && !text.contains("Invalid"), "{text}");
    }
}
