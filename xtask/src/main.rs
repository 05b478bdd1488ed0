//! Contributor tasks, run as `cargo xtask TASK`.

use clap::Parser;

/// Contributor tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {}

fn main() -> anyhow::Result<()> {
    match Task::try_parse() {
        Err(usage) => usage.exit(),
    }
}
