//! Every file of Debian's `firmware-amd-graphics`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use kfd_kmd::Target;
use kfd_kmd::discovery::{self, Discovery};
use kfd_kmd::firmware::{Error, Firmware, Kind, Role};
use kfd_kmd::sys::firmware::{PSP_FW_TYPE_PSP_KDB, PSP_FW_TYPE_PSP_SOS, PSP_FW_TYPE_PSP_TOC};
use kfd_regs::RegisterMap;

use crate::firmware::places;
use crate::named_by;

/// By their path from the firmware folder.
fn all_files() -> BTreeMap<String, Vec<u8>> {
    let (root, mut files) = (named_by("KFD_FIRMWARE"), BTreeMap::new());
    let mut waiting = vec![root.clone()];
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            waiting.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
            files.insert(name, fs::read(&path).unwrap());
        }
    }
    files
}

pub(crate) fn read(name: impl AsRef<Path>) -> Vec<u8> {
    fs::read(named_by("KFD_FIRMWARE").join("amdgpu").join(name)).unwrap()
}

/// Each chip with a table, and its target in LLVM's user guide.
pub(crate) const CHIPS: [(&str, Target); 8] = [
    ("vega10", Target::GFX900),
    ("raven", Target::GFX902),
    ("picasso", Target::GFX902),
    ("raven2", Target::GFX902),
    ("vega12", Target::GFX904),
    ("vega20", Target::GFX906),
    ("arcturus", Target::GFX908),
    ("aldebaran", Target::GFX90A),
];

#[test]
#[ignore = "needs Debian's firmware"]
fn every_file_is_a_table_or_firmware_whose_parts_do_not_overlap_or_else_is_refused() {
    let mut counts = BTreeMap::<_, u32>::new();
    for (path, bytes) in all_files() {
        let is_table = path.ends_with("_ip_discovery.bin");
        assert_eq!(Discovery::parse(&bytes).is_ok(), is_table, "{path}");
        // radeon's files have a header if their name is in lower case.
        let is_old = path.starts_with("radeon/") && !path.contains(char::is_uppercase);
        let has_header = is_old || path.starts_with("amdgpu/") && !is_table;
        let parsed = Firmware::parse(&bytes);
        assert_eq!(parsed.is_ok(), has_header, "{path}: {parsed:?}");

        let kind = Kind::of_file(&path).filter(|_| has_header);
        if let Some(kind) = kind.filter(|&kind| kind != Kind::GpuInfo) {
            let mut parts = places(&bytes, kind).unwrap_or_else(|error| panic!("{path}: {error}"));
            parts.sort_by_key(|&(_, offset, _)| offset);
            assert!(parts.first().is_some_and(|first| first.1 >= 256), "{path}: {parts:?}");
            // Its stated payload takes in the lists after the code.
            let are_apart = parts.windows(2).all(|it| it[0].1 + it[0].2 <= it[1].1);
            assert!(are_apart || path == "amdgpu/raven2_rlc.bin", "{path}: {parts:?}");
        }
        let what = match (is_table, has_header, kind) {
            (true, ..) => "discovery tables",
            (_, _, Some(_)) => "cut into parts",
            (_, true, _) => "header only",
            _ => "refused",
        };
        *counts.entry(what).or_default() += 1;
    }
    println!("{counts:?}");
    assert!(counts["discovery tables"] >= 8 && counts["cut into parts"] > 500, "{counts:?}");
}

#[test]
#[ignore = "needs Debian's firmware"]
fn real_tables_give_the_bases_of_linuxs_headers_and_the_shape_of_the_gpu_info_file() {
    for (chip, target) in CHIPS {
        let bytes = read(format!("{chip}_ip_discovery.bin"));
        let table = Discovery::parse(&bytes).unwrap();
        assert_eq!(table.target(), Ok(target));
        let (discovered, from_headers) =
            (table.registers().unwrap(), RegisterMap::new(target).unwrap());
        assert!(discovered.blocks().count() >= 8);
        for block in discovered.blocks() {
            assert_ne!(discovered.block_bases(block), [0; 0], "{chip} {block}");
            assert_eq!(
                discovered.block_bases(block),
                from_headers.block_bases(block),
                "{chip} {block}"
            );
        }
        if ["vega20", "aldebaran"].contains(&chip) {
            assert_eq!(table.shape(), Err(discovery::Error::NoShape));
        } else {
            let info = read(format!("{chip}_gpu_info.bin"));
            assert_eq!(table.shape().unwrap(), Firmware::parse(&info).unwrap().shape().unwrap());
        }
    }
    // AMD's figures for the whole of each die.
    for (chip, units) in
        [("vega10", 64), ("raven", 11), ("arcturus", 128), ("navi10", 40), ("navi14", 24)]
    {
        let shape = Firmware::parse(&read(format!("{chip}_gpu_info.bin"))).unwrap().shape();
        assert_eq!(shape.unwrap().compute_units, units, "{chip}");
    }
}

#[test]
#[ignore = "needs Debian's firmware"]
fn the_security_processors_parts_are_signed_images_that_fill_their_payload() {
    let files = all_files();
    let kinds = files.iter().filter_map(|(path, bytes)| Some((path, bytes, Kind::of_file(path)?)));
    let mut images = 0;
    for (path, bytes, kind) in kinds.filter(|file| matches!(file.2, Kind::Sos | Kind::Ta)) {
        let file = Firmware::parse(bytes).unwrap();
        let parts = file.parts(kind).unwrap();
        let total: usize = parts.iter().map(|part| part.bytes.len()).sum();
        assert_eq!(total, file.payload().len(), "{path}");
        // Key databases, tables of contents and Vega's operating system go without the mark.
        let is_vega = path.starts_with("amdgpu/vega");
        for part in parts.iter().filter(|part| match part.role {
            Role::Psp(PSP_FW_TYPE_PSP_KDB | PSP_FW_TYPE_PSP_TOC) => false,
            role => !(is_vega && role == Role::Psp(PSP_FW_TYPE_PSP_SOS)),
        }) {
            assert_eq!(&part.bytes[16..20], b"$PS1", "{path}: {part:?}");
            images += 1;
        }
    }
    assert!(images > 200, "{images}");
}

#[test]
#[ignore = "needs Debian's firmware"]
fn the_bc250s_files_are_cut_into_what_its_driver_loads() -> Result<(), Error> {
    let mut roles = Vec::new();
    for engine in ["ce", "pfp", "me", "mec", "mec2", "rlc", "sdma", "sdma1"] {
        let name = format!("cyan_skillfish2_{engine}.bin");
        roles
            .extend(places(&read(&name), Kind::of_file(&name).unwrap())?.iter().map(|part| part.0));
    }
    assert_eq!(roles, [3, 2, 1, 4, 5, 4, 6, 8, 9, 10].map(Role::Microcode));
    Ok(())
}
