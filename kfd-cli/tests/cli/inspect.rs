//! `kfd inspect`. Expected values are those in the sources in kernels/loader.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

const HIP_BUNDLE: &[u8] = include_bytes!("../generated/scale.hsaco");
const POINTERS: &[u8] = include_bytes!("../generated/pointers.hsaco");

/// The exit status, stdout and stderr.
fn inspect_path(path: &str, options: &[&str], stdin: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    command.args(["inspect", path]).args(options).env("RUST_BACKTRACE", "0");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    crate::command::feed(&mut child, stdin);
    let done = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (done.status.code().unwrap(), text(done.stdout), text(done.stderr))
}

fn inspect(file: &[u8], options: &[&str]) -> (i32, String, String) {
    inspect_path("/dev/stdin", options, file)
}

fn report(file: &[u8]) -> Value {
    serde_json::from_str(&inspect(file, &["--json"]).1).unwrap()
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

fn replaced(file: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    while let Some(at) = file.windows(old.len()).position(|window| window == old) {
        file[at..][..new.len()].copy_from_slice(new);
    }
    file
}

#[test]
fn json_lists_each_target_with_its_kernels_and_arguments() {
    let objects = &report(HIP_BUNDLE)["objects"];
    assert_eq!(column(objects, "target"), json!(["gfx803", "gfx90a", "gfx1100"]));
    assert_eq!(column(objects, "xnack"), json!(["unsupported", "on", "unsupported"]));
    assert_eq!(column(objects, "supported"), json!([false, true, true]));
    assert_eq!(column(objects, "version"), json!([6, 6, 6]));
    let kernel = &objects[2]["kernels"][0];
    assert_eq!(kernel["name"], "_ZN4demo5scaleIfEEvPT_");
    assert_eq!(kernel["demangled"], "void demo::scale<float>(float*)");
    assert_eq!(
        (&kernel["wave_lanes"], &objects[1]["kernels"][0]["wave_lanes"]),
        (&json!(32), &json!(64))
    );
    let pointer = json!({"offset": 0, "size": 8, "kind": "global_buffer", "hidden": false, "address_space": "global"});
    assert_eq!(kernel["args"][0], pointer);
    assert_eq!(kernel["args"][1]["hidden"], true);
    assert_eq!(objects[2]["globals"][0]["demangled"], "demo::factor");
}

#[test]
fn text_shows_resources_globals_and_relocations() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/generated/pointers.hsaco");
    let (status, out, _) = inspect_path(path, &[], &[]);
    assert_eq!(status, 0);
    let out = out.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "gfx900: code object v6, 4 kernels",
        "kernel recurse workgroup wave64",
        "and a dynamic stack arguments 3 explicit",
        "1: 1 B at 8 by_value",
        "init kernel amdgcn.device.init",
        "12000 B zeroed",
        "R_AMDGPU_ABS64 exported + 0x8",
    ] {
        assert!(out.contains(part), "{part:?} is not in {out:?}");
    }
}

#[test]
fn options_narrow_the_listing() {
    let (_, out, _) = inspect(HIP_BUNDLE, &["--brief", "--target", "gfx90a", "--kernel", "<long>"]);
    assert!(
        out.starts_with("gfx90a:xnack+: code object v6, 1 kernel, 1 left out,")
            && out.lines().count() == 1,
        "{out}"
    );
    let (status, _, message) = inspect(HIP_BUNDLE, &["--target", "gfx1201"]);
    assert!(status == 1 && message.contains("gfx1201") && message.contains("gfx1100"), "{message}");
}

#[test]
fn a_search_lists_only_objects_that_match_and_fails_if_none_does() {
    let file = [kfd_cli_tools::saxpy::CODE, HIP_BUNDLE].concat();
    let (status, out, _) = inspect(&file, &["--json", "--kernel", "demo::scale<long>"]);
    let objects = &serde_json::from_str::<Value>(&out).unwrap()["objects"];
    assert_eq!((status, column(objects, "target")), (0, json!(["gfx803", "gfx90a", "gfx1100"])));
    for format in ["--json", "--brief"] {
        let (status, out, message) = inspect(HIP_BUNDLE, &[format, "--kernel", "absent"]);
        assert_eq!((status, &*out), (1, ""));
        assert!(message.contains("no kernel has \"absent\" in its name; 6 searched"), "{message}");
    }
}

#[test]
fn an_unreadable_object_is_listed_as_skipped() {
    let mut file = HIP_BUNDLE.to_vec();
    let first = file.windows(4).position(|window| window == b"\x7fELF").unwrap();
    file[first + 8] = 1;
    let report = report(&file);
    assert_eq!(column(&report["objects"], "target"), json!(["gfx90a", "gfx1100"]));
    assert_eq!(report["skipped_count"], 1);
    assert_eq!(report["skipped"][0]["label"], "hipv4-amdgcn-amd-amdhsa--gfx803");
    assert!(report["skipped"][0]["reason"].as_str().unwrap().contains("version 3 is too old"));
}

#[test]
fn damage_after_good_objects_fails_but_leaves_whole_json() {
    let file = [HIP_BUNDLE, &HIP_BUNDLE[..500]].concat();
    assert_eq!(inspect(&file, &["--json"]).0, 1);
    let report = report(&file);
    assert_eq!(report["objects"].as_array().unwrap().len(), 3);
    assert!(report["error"].as_str().unwrap().contains("cut off"));
}

#[test]
fn a_file_with_nothing_to_show_prints_only_the_reason() {
    for (path, stdin, part) in [
        ("/dev/stdin", &POINTERS[..100], "cut off"),
        ("/dev/null", &[], "empty"),
        ("/dev/zero", &[], "not a code object"),
        ("/bin/sh", &[], "host binary"),
        ("/", &[], "directory"),
        ("no\x1bsuch", &[], r"no\u{1b}such"),
    ] {
        let (status, out, message) = inspect_path(path, &["--json"], stdin);
        assert!(status == 1 && out.is_empty() && message.contains(part), "{path}: {message}");
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let file = replaced(POINTERS, b"zeroed", b"\x1b\xc2\x9b\n\xff!");
    for options in [&[][..], &["--json"]] {
        let (_, out, _) = inspect(&file, options);
        assert!(out.replace(r"\\", r"\").contains(r"\u{1b}\u{9b}\u{a}\xff!"), "{out}");
        assert!(!out.contains(|character: char| character.is_control() && character != '\n'));
    }
}
