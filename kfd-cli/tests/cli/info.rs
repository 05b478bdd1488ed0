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
