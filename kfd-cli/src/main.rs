//! The `kfd` command.

use clap::Parser;

/// Runs compute work on AMD GPUs straight through Linux's KFD interface.
#[derive(Parser)]
#[command(name = "kfd", version)]
enum Command {}

fn main() -> anyhow::Result<()> {
    match Command::try_parse() {
        Err(usage) => usage.exit(),
    }
}
