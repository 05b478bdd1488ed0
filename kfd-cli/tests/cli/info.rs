//! `kfd info` on trees written here.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

fn info(tree: &Path, flags: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    command.args(["info", "--topology"]).arg(tree).args(flags).env_remove("KFD_DEVICE");
    command.output().unwrap()
}

fn tree() -> TempDir {
    let gpu = "simd_count 416\nsimd_per_cu 4\ngfx_target_version 90010\nlocation_id 49929\n\
               domain 1\nhive_id 18446744073709551615\ncapability 134218368\n";
    let cache = "level 1\nsize 16\ntype 9\n";
    let root = TempDir::new().unwrap();
    for (path, text) in [
        ("0/properties", "cpu_cores_count 8\n"),
        ("1/properties", "simd_count 144\ngfx_target_version 80003\n"),
        ("2/properties", gpu),
        ("2/name", "alde\x1b[2Jbaran\n"),
        ("2/mem_banks/0/properties", "heap_type 2\nsize_in_bytes 1610612736\n"),
        ("2/caches/0/properties", cache),
        ("2/caches/1/properties", "level 2\nsize 8192\ntype 9\n"),
        ("2/caches/2/properties", cache),
        ("2/io_links/0/properties", "type 2\nnode_to 0\nweight 20\nflags 13\n"),
    ] {
        let path = root.path().join("nodes").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

#[test]
fn json_has_the_gpus_and_the_reasons_for_skipping() {
    let output = info(tree().path(), &["--json"]);
    assert!(output.status.success());
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    for (pointer, expected) in [
        ("/gpus/0/target", json!("gfx90a")),
        ("/gpus/0/compute_units", json!(104)),
        ("/gpus/0/pci_address", json!("0001:c3:01.1")),
        ("/gpus/0/hive_id", json!("ffffffffffffffff")),
        ("/gpus/0/watchpoints", json!(4)),
        ("/gpus/0/capabilities", json!(["SVM"])),
        ("/gpus/0/caches/0/count", json!(2)),
        ("/gpus/0/links/0/abilities", json!(["coherent", "peer DMA"])),
        ("/skipped/0/node", json!(1)),
    ] {
        assert_eq!(report.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert!(report["skipped"][0]["reason"].as_str().unwrap().contains("gfx803 is not supported"));
}

#[test]
fn text_has_the_figures_and_no_control_character() {
    let text = String::from_utf8(info(tree().path(), &[]).stdout).unwrap();
    for expected in [
        "GPU 0: gfx90a, 104 compute units",
        "1.5 GiB, small BAR",
        "2 x 16 KiB",
        "alde\\x1b[2Jbaran",
    ] {
        assert!(text.contains(expected), "no `{expected}` in:\n{text}");
    }
    assert!(!text.contains('\x1b'));
}

#[test]
fn a_folder_that_is_no_topology_fails_and_says_what_is_wanted() {
    let output = info(TempDir::new().unwrap().path(), &["--json"]);
    assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]));
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.contains("/nodes: ENOENT") && message.contains("--topology takes"),
        "{message}"
    );
}

#[test]
fn a_tree_that_tar_padded_with_zeros_reads_as_the_original() {
    fn pad(path: &Path) {
        match fs::read_dir(path) {
            Ok(entries) => entries.for_each(|entry| pad(&entry.unwrap().path())),
            Err(_) => fs::File::options().write(true).open(path).unwrap().set_len(4096).unwrap(),
        }
    }
    let tree = tree();
    fs::write(tree.path().join("generation_id"), "3\n").unwrap();
    fs::write(tree.path().join("nodes/2/gpu_id"), "4660\n").unwrap();
    let original = info(tree.path(), &["--json"]);
    // The link to a GPU that a cgroup hides cannot be read, and is packed as zeros alone.
    fs::create_dir(tree.path().join("nodes/2/io_links/1")).unwrap();
    fs::write(tree.path().join("nodes/2/io_links/1/properties"), "").unwrap();
    pad(tree.path());
    assert_eq!(info(tree.path(), &["--json"]), original);
    assert!(String::from_utf8(original.stdout).unwrap().contains("4660"));
}

#[test]
fn a_gpu_at_bus_zero_has_its_address_and_one_with_no_location_has_none() {
    let shown = |location: &str| {
        let (tree, gpu) = (tree(), "simd_count 416\ngfx_target_version 90010\n");
        fs::write(tree.path().join("nodes/2/properties"), format!("{gpu}{location}")).unwrap();
        let text = String::from_utf8(info(tree.path(), &[]).stdout).unwrap();
        let row = text.lines().find_map(|line| line.trim().strip_prefix("PCI address"));
        row.map(|address| address.trim().to_owned())
    };
    assert_eq!(shown("domain 12\nlocation_id 0\n").as_deref(), Some("000c:00:00.0"));
    assert_eq!(shown(""), None);
}
