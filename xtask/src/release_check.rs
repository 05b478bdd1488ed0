//! `cargo xtask release-check`: whether the crates are fit to publish, and work away from here.

mod matrix;
mod outside;
mod semver;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::outside::Outside;
use crate::needs::is_skipped;
use crate::workspace::{Package, Workspace, cargo, output};

const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The checks to run; all of them by default.
    checks: Vec<Check>,
    /// The folder that holds `cargo` and `rustc` of the minimum Rust version [default: conda-forge's]
    #[arg(long, value_name = "DIR")]
    oldest_rust: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Check {
    /// Each package has its metadata, README and licences; no dependency asks for a newer Rust.
    Manifests,
    /// rustdoc has no warning.
    Docs,
    /// Each crate that has features compiles alone with no warning: with none, each one, and all.
    Features,
    /// The minimum Rust version compiles everything that is published.
    OldestRust,
    /// It does so for AArch64 too.
    Aarch64,
    /// Each break of the last release's API is accepted, and has its upgrade step.
    Semver,
    /// The packages build by themselves, and a new crate runs SAXPY on them.
    Packages,
    /// `cargo install --git` of the latest commit gives a command that works.
    Git,
    /// CMake's FetchContent of the latest commit builds the C example, which runs.
    FetchContent,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let workspace = Workspace::read()?;
    let oldest_rust = |target| matrix::oldest_rust(&workspace, args.oldest_rust.as_deref(), target);
    for check in if args.checks.is_empty() { Check::value_variants() } else { &args.checks } {
        match check {
            Check::Manifests => manifests(&workspace),
            Check::Docs => docs(),
            Check::Features => matrix::features(&workspace),
            Check::OldestRust | Check::Aarch64 if is_skipped("oldest-rust") => {
                println!("SKIPPED {check:?}, as KFD_CI_SKIP names oldest-rust");
                continue;
            }
            Check::OldestRust => oldest_rust(matrix::X86_64),
            Check::Aarch64 => oldest_rust(matrix::AARCH64),
            Check::Semver => semver::check(&workspace),
            Check::Packages => Outside::new(&workspace)?.packages(),
            Check::Git => Outside::new(&workspace)?.git(),
            Check::FetchContent => Outside::new(&workspace)?.fetch_content(),
        }
        .with_context(|| format!("{check:?} failed"))?;
        println!("{check:?}: passed");
    }
    Ok(())
}

fn selection(workspace: &Workspace) -> impl Iterator<Item = &str> {
    workspace.published().flat_map(|package| ["--package", &package.name])
}

fn manifests(workspace: &Workspace) -> Result<()> {
    for package in workspace.published() {
        let name = &package.name;
        for (key, is_set) in [
            ("description", package.description.is_some()),
            ("license", package.license.is_some()),
            ("rust-version", package.rust_version.is_some()),
            ("keywords", !package.keywords.is_empty()),
            ("categories", !package.categories.is_empty()),
        ] {
            ensure!(is_set, "{name}'s manifest has no `{key}`");
        }
        let files = output(cargo().args(["package", "--list", "--allow-dirty", "-p", name]))?;
        for wanted in ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "NOTICE"] {
            ensure!(files.lines().any(|file| file == wanted), "{name}'s package has no {wanted}");
        }
    }

    let numbers = |version: &str| {
        let mut parts = version.split('.').map(|part| part.parse::<u32>().unwrap_or(0));
        [(); 3].map(|()| parts.next().unwrap_or(0))
    };
    let tree = ["tree", "--edges=no-dev", "--all-features", "--prefix=none"];
    let used = output(cargo().args(tree).args(selection(workspace)))?;
    let all = ["metadata", "--format-version=1", "--all-features", "--filter-platform=host-tuple"];
    let all: Workspace = serde_json::from_str(&output(cargo().args(all))?)?;
    for Package { name, version, rust_version, .. } in &all.packages {
        let is_used = used.lines().any(|line| line.starts_with(&format!("{name} v{version}")));
        let needed = rust_version.as_deref().unwrap_or(RUST_VERSION);
        ensure!(
            !is_used || numbers(needed) <= numbers(RUST_VERSION),
            "{name} {version} needs Rust {needed}, but the workspace promises {RUST_VERSION}"
        );
    }
    Ok(())
}

fn docs() -> Result<()> {
    let doc = ["doc", "--workspace", "--lib", "--no-deps", "--locked"];
    output(cargo().args(doc).env("RUSTDOCFLAGS", "-D warnings")).map(drop)
}
