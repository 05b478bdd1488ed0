//! The checks that compile the published crates in other ways than the tests do. They build in
//! folders of their own, so that they can run beside other builds.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{RUST_VERSION, selection};
use crate::needs::conda;
use crate::workspace::{Package, Workspace, cargo, output};

pub(super) const X86_64: &str = "x86_64-unknown-linux-gnu";
pub(super) const AARCH64: &str = "aarch64-unknown-linux-gnu";

pub(super) fn features(workspace: &Workspace) -> Result<()> {
    for Package { name, features, .. } in workspace.published().filter(|it| !it.features.is_empty())
    {
        let each = features.keys().filter(|name| *name != "default").cloned().collect::<Vec<_>>();
        for chosen in BTreeSet::from_iter([String::new(), each.join(",")].into_iter().chain(each)) {
            eprintln!("{name} [{chosen}]");
            let mut clippy = cargo();
            clippy.env("CARGO_TARGET_DIR", workspace.target_directory.join("features"));
            clippy.args(["clippy", "--quiet", "--locked", "--no-default-features", "-p", name]);
            output(clippy.args(["--features", &chosen, "--", "-D", "warnings"]))?;
        }
    }
    Ok(())
}

pub(super) fn oldest_rust(
    workspace: &Workspace,
    folder: Option<&Path>,
    target: &str,
) -> Result<()> {
    let folder = match folder {
        Some(folder) => std::path::absolute(folder)?,
        None => {
            let [x86, arm] = [X86_64, AARCH64].map(|target| format!("rust-std-{target}"));
            // Its dependencies are a C toolchain, and the machine's serves.
            let prefix = conda("rust", RUST_VERSION, &["rust", &x86, &arm], &["--no-deps"]);
            prefix.context("give --oldest-rust, or add oldest-rust to KFD_CI_SKIP")?.join("bin")
        }
    };
    let rustc = folder.join("rustc");
    let version = output(Command::new(&rustc).arg("--version"))?;
    ensure!(version.starts_with(&format!("rustc {RUST_VERSION}.")), "{rustc:?} is {version}");
    let mut check = Command::new(folder.join("cargo"));
    check.current_dir(&workspace.root).env("RUSTC", rustc).env_remove("LD_LIBRARY_PATH");
    check.args(["check", "--locked", "--all-features"]).args(selection(workspace));
    check.args(["--keep-going", "--target", target]);
    output(check.arg("--target-dir").arg(workspace.target_directory.join("oldest-rust"))).map(drop)
}
