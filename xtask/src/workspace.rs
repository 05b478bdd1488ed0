//! The workspace as Cargo sees it, and running programs on it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Workspace {
    #[serde(rename = "workspace_root")]
    pub(crate) root: PathBuf,
    pub(crate) target_directory: PathBuf,
    pub(crate) packages: Vec<Package>,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) manifest_path: PathBuf,
    pub(crate) description: Option<String>,
    pub(crate) license: Option<String>,
    pub(crate) rust_version: Option<String>,
    pub(crate) keywords: Vec<String>,
    pub(crate) categories: Vec<String>,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    /// The registries that it may go to; `None` for any.
    publish: Option<Vec<String>>,
}

impl Workspace {
    pub(crate) fn read() -> Result<Self> {
        let json = output(cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
        Ok(serde_json::from_str(&json)?)
    }

    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.publish.is_none())
    }
}

/// Cargo, in the workspace.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    cargo
}

/// Runs a program that must succeed, and gives what it printed. Its messages pass through.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let ended = command.stderr(Stdio::inherit()).output();
    let ended = ended.with_context(|| format!("cannot run {command:?}"))?;
    let printed = String::from_utf8_lossy(&ended.stdout).into_owned();
    ensure!(ended.status.success(), "{printed}{command:?} ended with {}", ended.status);
    Ok(printed)
}
