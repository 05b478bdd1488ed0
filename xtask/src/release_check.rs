//! `cargo xtask release-check`: whether the crates are fit to publish, and work away from here.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use crate::workspace::{Package, Workspace, cargo, output};

const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The checks to run; all of them by default.
    checks: Vec<Check>,
    /// The folder that holds `cargo` and `rustc` of the minimum Rust version [default: rustup's]
    #[arg(long, value_name = "DIR")]
    oldest_rust: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Check {
    /// Each package has its metadata, README and licences; no dependency asks for a newer Rust.
    Manifests,
    /// rustdoc has no warning.
    Docs,
    /// Each combination of each crate's features compiles alone, with no warning.
    Features,
    /// The minimum Rust version compiles everything that is published.
    OldestRust,
    /// The packages build by themselves, and a new crate runs SAXPY on them.
    Packages,
    /// `cargo install --git` of the latest commit gives a command that works.
    Git,
    /// CMake's FetchContent of the latest commit builds the C example, which runs.
    FetchContent,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let workspace = Workspace::read()?;
    for check in if args.checks.is_empty() { Check::value_variants() } else { &args.checks } {
        match check {
            Check::Manifests => manifests(&workspace),
            Check::Docs => docs(),
            Check::Features => workspace.published().try_for_each(features),
            Check::OldestRust => oldest_rust(&workspace, args.oldest_rust.as_deref()),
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

fn features(package: &Package) -> Result<()> {
    let names: Vec<_> = package.features.keys().filter(|name| *name != "default").collect();
    for bits in 0..1u32 << names.len() {
        let chosen = names.iter().enumerate().filter(|(index, _)| bits >> index & 1 != 0);
        let chosen = chosen.map(|(_, name)| name.as_str()).collect::<Vec<_>>().join(",");
        eprintln!("{} [{chosen}]", package.name);
        let mut clippy = cargo();
        clippy.args(["clippy", "--quiet", "--no-deps", "--no-default-features"]);
        output(clippy.args(["-p", &package.name, "--features", &chosen, "--", "-D", "warnings"]))?;
    }
    Ok(())
}

fn oldest_rust(workspace: &Workspace, folder: Option<&Path>) -> Result<()> {
    let tool = |name| match folder {
        Some(folder) => Ok(std::path::absolute(folder.join(name))?),
        None => output(Command::new("rustup").args(["which", "--toolchain", RUST_VERSION, name]))
            .map(|path| PathBuf::from(path.trim_end()))
            .with_context(|| format!("install Rust {RUST_VERSION}, or give --oldest-rust")),
    };
    let (cargo, rustc) = (tool("cargo")?, tool("rustc")?);
    let version = output(Command::new(&rustc).arg("--version"))?;
    ensure!(version.starts_with(&format!("rustc {RUST_VERSION}.")), "{rustc:?} is {version}");
    let mut check = Command::new(cargo);
    check.current_dir(&workspace.root).env("RUSTC", rustc).env_remove("LD_LIBRARY_PATH");
    check.args(["check", "--locked", "--all-features"]).args(selection(workspace));
    output(check.arg("--target-dir").arg(workspace.target_directory.join("oldest-rust"))).map(drop)
}

/// A folder away from the checkout, to build in as a user would.
struct Outside<'a> {
    workspace: &'a Workspace,
    folder: TempDir,
    /// Kept from run to run, for the dependencies in it.
    target: PathBuf,
}

/// The jobs are small, so an unoptimised software GPU ends them soonest.
const QUICK_BUILD: &str = "[profile.dev]
debug = false
incremental = false
package.kfd-sim.opt-level = 0
package.kfd-sim-isa.opt-level = 0
package.rustc_apfloat.opt-level = 1
package.ruzstd.opt-level = 2
";

impl<'a> Outside<'a> {
    fn new(workspace: &'a Workspace) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::create_dir(folder.path().join(".cargo"))?;
        fs::write(folder.path().join(".cargo/config.toml"), QUICK_BUILD)?;
        Ok(Self { workspace, folder, target: workspace.target_directory.join("release-check") })
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env("CARGO_TARGET_DIR", &self.target);
        command
    }

    fn url(&self) -> String {
        format!("file://{}", self.workspace.root.display())
    }

    fn commit(&self) -> Result<String> {
        let mut git = Command::new("git");
        Ok(output(git.current_dir(&self.workspace.root).args(["rev-parse", "HEAD"]))?.trim().into())
    }

    /// The command checks every element against the host's result. Under its own `hip`, it needs all
    /// of its libraries.
    fn saxpy(&self, kfd: &Path) -> Result<()> {
        output(self.command(kfd).args(["--device", "sim", "saxpy", "1000"]))?;
        let mut nested = self.command(kfd);
        nested.args(["--device", "sim", "hip", "--"]).arg(kfd);
        output(nested.args(["--device", "0", "saxpy", "1000"])).map(drop)
    }

    fn packages(&self) -> Result<()> {
        // Building the unpacked packages together, below, verifies them in less time.
        let mut package = cargo();
        package.args(["package", "--locked", "--allow-dirty", "--no-verify"]);
        output(package.args(selection(self.workspace)))?;

        let (here, version) = (self.folder.path(), env!("CARGO_PKG_VERSION"));
        let mut manifest = format!(
            "[package]\nname = 'newcomer'\nedition = '2024'\n\
             [dependencies]\nkfd = '{version}'\nkfd-sim = '{version}'\n\
             [workspace]\nmembers = ['kfd-*']\n[patch.crates-io]\n"
        );
        for Package { name, version, .. } in self.workspace.published() {
            let archive = format!("package/{name}-{version}.crate");
            let archive = self.workspace.target_directory.join(archive);
            // A package's files are dated long ago, and Cargo would take an old build for theirs.
            output(self.command("tar").args(["--touch", "-xzf"]).arg(archive))?;
            manifest += &format!("{name} = {{ path = '{name}-{version}' }}\n");
        }
        fs::write(here.join("Cargo.toml"), manifest)?;
        fs::copy(self.workspace.root.join("Cargo.lock"), here.join("Cargo.lock"))?;
        std::os::unix::fs::symlink(format!("kfd-{version}/generated"), here.join("generated"))?;
        fs::create_dir(here.join("src"))?;
        fs::copy(here.join(format!("kfd-{version}/examples/saxpy.rs")), here.join("src/main.rs"))?;
        output(self.command(env!("CARGO")).args(["build", "--workspace"]))?;

        self.saxpy(&self.target.join("debug/kfd"))?;
        let printed = output(self.command(self.target.join("debug/newcomer")).arg("sim"))?;
        ensure!(printed == "[12.0, 24.0, 36.0]\n", "the new crate printed {printed:?}");
        Ok(())
    }

    fn git(&self) -> Result<()> {
        let mut install = self.command(env!("CARGO"));
        install.args(["install", "--locked", "--debug", "--config=.cargo/config.toml", "--root=."]);
        output(install.args(["--git", &self.url(), "--rev", &self.commit()?, "kfd-cli"]))?;
        self.saxpy(&self.folder.path().join("bin/kfd"))
    }

    fn fetch_content(&self) -> Result<()> {
        let capi = self.workspace.root.join("kfd-capi");
        output(self.command("cmake").arg("-S").arg(capi.join("examples")).args([
            "-Bbuild",
            "-DKFD_CARGO_PROFILE=dev",
            &format!("-DKFD_CARGO_TARGET_DIR={}", self.target.display()),
            &format!("-DKFD_REPOSITORY={}", self.url()),
            &format!("-DKFD_REVISION={}", self.commit()?),
        ]))?;
        output(self.command("cmake").args(["--build", "build"]))?;
        for program in ["build/saxpy-shared", "build/saxpy-static"] {
            let mut saxpy = self.command(self.folder.path().join(program));
            output(saxpy.arg(capi.join("generated/saxpy.hsaco")).arg("gfx1100"))?;
        }
        Ok(())
    }
}
