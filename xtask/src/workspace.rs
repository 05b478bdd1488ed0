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
    targets: Vec<Target>,
}

impl Package {
    pub(crate) fn has_library(&self) -> bool {
        self.targets
            .iter()
            .any(|target| target.kind.iter().any(|kind| kind == "lib" || kind == "rlib"))
    }
}

impl Workspace {
    pub(crate) fn read() -> Result<Self> {
        Self::at(&mut cargo())
    }

    /// The workspace in which `cargo` runs.
    pub(crate) fn at(cargo: &mut Command) -> Result<Self> {
        let json = output(cargo.args(["metadata", "--format-version=1", "--no-deps"]))?;
        Ok(serde_json::from_str(&json)?)
    }

    pub(crate) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.publish.is_none())
    }
}

/// An executable that Cargo has built.
#[derive(Deserialize)]
pub(crate) struct Program {
    pub(crate) executable: PathBuf,
    pub(crate) target: Target,
    pub(crate) profile: Profile,
    manifest_path: PathBuf,
}

#[derive(Deserialize)]
pub(crate) struct Profile {
    pub(crate) test: bool,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) src_path: PathBuf,
    kind: Vec<String>,
}

impl Program {
    /// Runs in its package's folder, as under Cargo.
    pub(crate) fn command(&self) -> Command {
        let folder = self.manifest_path.with_file_name("");
        let mut command = Command::new(&self.executable);
        command.current_dir(&folder).env("CARGO_MANIFEST_DIR", folder);
        command
    }
}

impl Target {
    /// The option by which Cargo selects it.
    pub(crate) fn option(&self) -> String {
        match self.kind.concat().as_str() {
            kind @ ("bin" | "test" | "example" | "bench") => format!("--{kind}={}", self.name),
            _ => "--lib".into(),
        }
    }
}

/// Runs a build, and returns its executables in the order of their sources. Naming the workspace
/// keeps the features, and so the build, of `cargo test --workspace`.
pub(crate) fn built(arguments: &[&str]) -> Result<Vec<Program>> {
    let json = ["--workspace", "--message-format=json-render-diagnostics"];
    let messages = output(cargo().args(arguments).args(json))?;
    let mut programs = Vec::<Program>::new();
    for message in serde_json::Deserializer::from_str(&messages).into_iter::<serde_json::Value>() {
        let message = message?;
        if message["executable"].is_string() {
            programs.push(serde_json::from_value(message)?);
        }
    }
    programs.sort_by(|a, b| a.target.src_path.cmp(&b.target.src_path));
    Ok(programs)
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
