//! `kfd info`: what GPUs and other accelerators a machine has.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use kfd_hal::Os;

mod json;
mod names;
mod report;
mod text;

use report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Describe a copy of some machine's /sys/class/kfd/kfd/topology instead
    #[arg(long, value_name = "DIR")]
    topology: Option<String>,
}

/// Describes the machine that `os` stands for, or the tree that `--topology` names.
pub(crate) fn run(args: &Args, os: &Arc<dyn Os>) -> Result<()> {
    let report = match &args.topology {
        Some(root) => Report::of_tree(&kfd_hal::Linux, root).context(
            "--topology takes a copy of /sys/class/kfd/kfd/topology, with a folder `nodes` in it",
        )?,
        None => Report::of_machine(os),
    };
    let output =
        if args.json { format!("{:#}\n", json::report(&report)) } else { text::report(&report) };
    crate::output::print(&output)?;
    for warning in &report.warnings {
        eprintln!("warning: {}", crate::output::escaped(warning));
    }
    if let Some(why) = &report.no_gpu {
        bail!("no AMD GPU can be used: {why}\nTry the software GPU: kfd --device sim info");
    }
    Ok(())
}
