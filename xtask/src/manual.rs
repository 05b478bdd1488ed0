//! `cargo xtask manual`: runs the commands of the manual's pages, and compares their output.

use anyhow::Result;

use crate::ignored;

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
