//! Shell completions and man pages, made from the command line's own definition.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

use crate::output;

/// Prints a shell's completion script.
#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell that will read it
    shell: Shell,
}

/// Writes the man pages.
#[derive(clap::Args)]
pub(crate) struct Pages {
    /// The folder for them, which must exist
    folder: PathBuf,
}

pub(crate) fn print_completions(args: &Completions, mut kfd: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut kfd, "kfd", &mut script);
    output::print(&String::from_utf8(script)?)
}

pub(crate) fn write_pages(Pages { folder }: &Pages, kfd: Command) -> Result<()> {
    clap_mangen::generate_to(kfd, folder).with_context(|| format!("cannot write to {folder:?}"))
}
