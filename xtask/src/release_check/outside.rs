//! The checks that build and run the release as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::selection;
use crate::workspace::{Package, Workspace, cargo, output};

/// A folder away from the checkout, to build in as a user would.
pub(super) struct Outside<'a> {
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
    pub(super) fn new(workspace: &'a Workspace) -> Result<Self> {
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

    pub(super) fn packages(&self) -> Result<()> {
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

    pub(super) fn git(&self) -> Result<()> {
        let mut install = self.command(env!("CARGO"));
        install.args(["install", "--locked", "--debug", "--config=.cargo/config.toml", "--root=."]);
        output(install.args(["--git", &self.url(), "--rev", &self.commit()?, "kfd-cli"]))?;
        self.saxpy(&self.folder.path().join("bin/kfd"))
    }

    pub(super) fn fetch_content(&self) -> Result<()> {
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
