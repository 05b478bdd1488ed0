//! `cargo xtask install`: the C library and the command, with all that goes with them.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::{Workspace, cargo, output};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// As kfd-capi's build script sets it.
const SONAME: &str = "libkfd_capi.so.0";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where bin, include, lib and share go. The result may be moved.
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// Cargo's profile.
    #[arg(long, default_value = "release")]
    profile: String,
    /// Installs what an earlier `cargo build` left.
    #[arg(long)]
    no_build: bool,
}

enum Content {
    Program(Vec<u8>),
    Data(Vec<u8>),
    Link(&'static str),
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let workspace = Workspace::read()?;
    if !args.no_build {
        let packages = ["-p", "kfd-capi", "-p", "kfd-cli"];
        output(cargo().args(["build", "--locked", "--profile", &args.profile]).args(packages))?;
    }
    let folder = if args.profile == "dev" { "debug" } else { &args.profile };
    // All is read before anything is written, so a missing file leaves the prefix as it was.
    for (name, content) in collect(&workspace.root, &workspace.target_directory.join(folder))? {
        let path = args.prefix.join(name);
        put(&path, &content).with_context(|| format!("cannot install {path:?}"))?;
        println!("{}", path.display());
    }
    Ok(())
}

fn read(path: PathBuf) -> Result<Vec<u8>> {
    fs::read(&path).with_context(|| format!("cannot read {path:?}"))
}

/// Each file, with its path in the prefix.
fn collect(root: &Path, built: &Path) -> Result<Vec<(String, Content)>> {
    use Content::{Data, Link, Program};
    let artifact = |name| read(built.join(name)).context("build first, or leave out --no-build");
    let mut files = vec![
        ("bin/kfd".into(), Program(artifact("kfd")?)),
        ("include/kfd_capi.h".into(), Data(read(root.join("kfd-capi/generated/kfd_capi.h"))?)),
        ("lib/libkfd_capi.a".into(), Data(artifact("libkfd_capi.a")?)),
        (format!("lib/{SONAME}"), Program(artifact("libkfd_capi.so")?)),
        ("lib/libkfd_capi.so".into(), Link(SONAME)),
        ("lib/kfd/libkfd_sim_preload.so".into(), Program(artifact("libkfd-sim")?)),
        // Off the loader's path, so that they never hide the system's own HIP.
        ("lib/kfd/hip/libamdhip64.so.6".into(), Program(artifact("libkfd-hip6")?)),
        ("lib/kfd/hip/libamdhip64.so.7".into(), Program(artifact("libkfd-hip7")?)),
        ("lib/kfd/hip/libamdhip64.so".into(), Link("libamdhip64.so.6")),
    ];
    for (name, template) in files_in(&root.join("kfd-capi/install"))? {
        let folder = if name.ends_with(".pc") { "pkgconfig" } else { "cmake/kfd-capi" };
        let text = String::from_utf8(template)?.replace("@VERSION@", VERSION);
        files.push((format!("lib/{folder}/{name}"), Data(text.into())));
    }
    for name in ["LICENSE-APACHE", "LICENSE-MIT", "NOTICE"] {
        files.push((format!("share/doc/kfd/{name}"), Data(read(root.join(name))?)));
    }

    let kfd = || {
        let mut kfd = Command::new(built.join("kfd"));
        kfd.env_remove("KFD_DEVICE");
        kfd
    };
    for (shell, path) in [
        ("bash", "share/bash-completion/completions/kfd"),
        ("fish", "share/fish/vendor_completions.d/kfd.fish"),
        ("zsh", "share/zsh/site-functions/_kfd"),
    ] {
        files.push((path.into(), Data(output(kfd().args(["completions", shell]))?.into())));
    }
    let pages = tempfile::tempdir()?;
    output(kfd().arg("man-pages").arg(pages.path()))?;
    for (name, page) in files_in(pages.path())? {
        files.push((format!("share/man/man1/{name}"), Data(page)));
    }
    Ok(files)
}

fn files_in(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        files.push((entry.file_name().to_string_lossy().into_owned(), read(entry.path())?));
    }
    files.sort();
    Ok(files)
}

/// Replaces the file in one step, so that a program which is running the old one is not disturbed.
fn put(path: &Path, content: &Content) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let (bytes, mode) = match content {
        Content::Program(bytes) => (bytes, 0o755),
        Content::Data(bytes) => (bytes, 0o644),
        Content::Link(to) => {
            return Ok(tempfile::Builder::new()
                .make_in(folder, |at| symlink(to, at))?
                .persist(path)?);
        }
    };
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}
