//! `cargo xtask manual`: runs the commands of the manual's pages, and compares their output.

use std::env;

use anyhow::{Context, Result};

use crate::needs::{Places, triton};
use crate::workspace::built;
use crate::{hip, ignored, libc};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs only the pages with any of these in their paths.
    pages: Vec<String>,
    /// Writes the outputs into the pages.
    #[arg(long)]
    update: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut suite = ignored::Args::of("manual").with("KFD_MANUAL_PAGES", &args.pages.join(","));
    if args.update {
        suite = suite.with("KFD_MANUAL_UPDATE", "1");
    }
    ignored::run(&suite)
}

/// The variables that the pages use, and a `PATH` with the command on it.
pub(crate) fn places() -> Result<Places> {
    let programs = built(&["test", "--no-run", "--test=cli"])?;
    let command = programs.iter().find(|it| it.target.name == "kfd").context("no kfd was built")?;
    let mut path = vec![command.executable.with_file_name("")];
    path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    Ok(vec![
        ("KFD_MANUAL_PAGES", "".into()),
        ("PATH", env::join_paths(path)?.into()),
        ("PYTHONPATH", triton()?.remove(0).1),
        ("ROCM", hip::prepare()?),
        ("LIBC", libc::prepare(false)?),
    ])
}
