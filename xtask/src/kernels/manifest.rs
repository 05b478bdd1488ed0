//! Reads the `kernels.toml` files and expands them into one job for each output file.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

const FILE_NAME: &str = "kernels.toml";

/// The fewest targets whose code runs on every supported GPU.
const COVERING: &[&str] = &[
    "gfx9-generic",
    "gfx908",
    "gfx90a",
    "gfx9-4-generic",
    "gfx10-1-generic",
    "gfx10-3-generic",
    "gfx11-generic",
    "gfx12-generic",
];

/// The GPUs that the device tests run on.
const TESTED: &[&str] = &[
    "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1013", "gfx1030",
    "gfx1100", "gfx1151", "gfx1200", "gfx1201",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    build: Vec<Build>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Build {
    sources: Vec<String>,
    #[serde(default)]
    link_with: Vec<String>,
    #[serde(default)]
    kind: Kind,
    targets: Vec<String>,
    #[serde(default)]
    flags: Vec<String>,
    #[serde(default)]
    variants: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    output: String,
}

/// What an output file holds.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    /// A linked code object.
    #[default]
    Object,
    /// The bytes of a linked object's `.text`.
    Text,
    /// An offload bundle with a linked code object for each target.
    Bundle,
    /// The same, compressed.
    Compressed,
    /// Whatever clang writes when given the manifest's flags alone.
    Verbatim,
}

impl Kind {
    pub(super) fn holds_every_target(self) -> bool {
        matches!(self, Self::Bundle | Self::Compressed)
    }
}

/// How to make one output file.
pub(super) struct Job {
    pub(super) folder: PathBuf,
    /// Relative to `folder`. The first one decides the language.
    pub(super) sources: Vec<String>,
    pub(super) kind: Kind,
    /// One, except for a bundle.
    pub(super) targets: Vec<String>,
    pub(super) flags: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    /// Relative to the repository's root.
    pub(super) output: PathBuf,
}

/// The jobs of every manifest in `folder` and below it.
pub(super) fn jobs_under(folder: &Path) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for path in sorted_entries(folder)? {
        if path.is_dir() {
            jobs.extend(jobs_under(&path)?);
        } else if path.ends_with(FILE_NAME) {
            jobs.extend(read(&path, folder).with_context(|| format!("in {}", path.display()))?);
        }
    }
    Ok(jobs)
}

fn read(path: &Path, folder: &Path) -> Result<Vec<Job>> {
    let manifest: Manifest = toml::from_str(&fs::read_to_string(path)?)?;
    let mut jobs = Vec::new();
    for mut build in manifest.build {
        if build.variants.is_empty() {
            build.variants.insert(String::new(), Vec::new());
        }
        for source in expand_sources(folder, &build.sources)? {
            jobs.extend(build.jobs_for(folder, &source)?);
        }
    }
    Ok(jobs)
}

impl Build {
    fn jobs_for(&self, folder: &Path, source: &str) -> Result<Vec<Job>> {
        let targets = expand_targets(&self.targets);
        ensure!(!targets.is_empty(), "{} has no targets", self.output);
        let targets_per_file = if self.kind.holds_every_target() { targets.len() } else { 1 };
        let stem = Path::new(source).file_stem().unwrap_or_default().to_string_lossy();
        let mut jobs = Vec::new();
        for (variant, variant_flags) in &self.variants {
            for targets in targets.chunks(targets_per_file) {
                let output = self.output.replace("{source}", &stem).replace("{variant}", variant);
                let output = output.replace("{target}", &targets[0].replace(':', "_"));
                jobs.push(Job {
                    folder: folder.to_owned(),
                    sources: [&[source.to_owned()], &self.link_with[..]].concat(),
                    kind: self.kind,
                    targets: targets.to_vec(),
                    flags: [&self.flags[..], variant_flags].concat(),
                    env: self.env.clone(),
                    output: checked_output(output.into())?,
                });
            }
        }
        Ok(jobs)
    }
}

fn checked_output(path: PathBuf) -> Result<PathBuf> {
    let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    if !stays_inside || !path.iter().any(|part| part == "generated") {
        bail!("output {} must lie in a crate's generated/ folder", path.display());
    }
    Ok(path)
}

fn expand_targets(names: &[String]) -> Vec<String> {
    let expand = |name: &String| match name.as_str() {
        "covering" => COVERING.iter().map(ToString::to_string).collect(),
        "tested" => TESTED.iter().map(ToString::to_string).collect(),
        _ => vec![name.clone()],
    };
    names.iter().flat_map(expand).collect()
}

fn expand_sources(folder: &Path, patterns: &[String]) -> Result<Vec<String>> {
    let mut sources = Vec::new();
    for pattern in patterns {
        let Some(suffix) = pattern.strip_prefix('*') else {
            sources.push(pattern.clone());
            continue;
        };
        let before = sources.len();
        let entries = sorted_entries(folder)?;
        let names = entries.iter().filter_map(|path| path.file_name()?.to_str());
        sources.extend(names.filter(|name| name.ends_with(suffix)).map(str::to_owned));
        ensure!(sources.len() > before, "no file matches {pattern}");
    }
    Ok(sources)
}

fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
