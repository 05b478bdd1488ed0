//! Does what the pages of `docs/guide` say, and expects what they show.
//!
//! A block of code is saved under the name in its first line. A block of `sh` is run, and the block
//! of `text` after it is its output, but for white space and for whatever `…` stands for.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::named_by;
use crate::sim::Ended;

fn follow(page: &str, examples: usize) {
    let guide = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/guide");
    let (page, folder) =
        (fs::read_to_string(guide.join(page)).unwrap(), tempfile::tempdir().unwrap());
    let own = Path::new(env!("CARGO_BIN_EXE_kfd")).parent().unwrap().to_owned();
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths([own].into_iter().chain(env::split_paths(&path))).unwrap();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");

    let (mut printed, mut checked) = (None, 0);
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => {
                let mut shell = Command::new("bash");
                shell.args(["-euo", "pipefail", "-c", script]).current_dir(&folder);
                shell.env("PATH", &path).env("KFD_DEVICE", "sim").env("LC_ALL", "C");
                shell.env("HIP", named_by("KFD_HIP_HEADERS"));
                shell.env("BITCODE", named_by("KFD_DEVICE_LIBRARIES"));
                printed = Some(words(&Ended::of(&mut shell).expect(0, &[]).stdout));
            }
            ("text", shown) => {
                let (printed, shown) = (printed.take().unwrap(), words(shown));
                match shown.split_once('…') {
                    Some((start, end)) => {
                        assert!(printed.starts_with(start) && printed.ends_with(end), "{printed}")
                    }
                    None => assert_eq!(printed, shown),
                }
                checked += 1;
            }
            ("rust,ignore", _) => {}
            (_, code) => {
                let name = code.lines().next().unwrap().strip_prefix("// ").unwrap();
                fs::write(folder.path().join(name), code).unwrap();
            }
        }
    }
    assert_eq!(checked, examples);
}

#[test]
#[ignore = "needs AMD's device libraries and clang 22"]
fn c() {
    follow("c.md", 2);
}

#[test]
#[ignore = "needs clang 22"]
fn checking() {
    follow("checking.md", 4);
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn hip() {
    follow("hip.md", 2);
}

#[test]
#[ignore = "needs AMD's device libraries and clang 22"]
fn opencl() {
    follow("opencl.md", 1);
}
