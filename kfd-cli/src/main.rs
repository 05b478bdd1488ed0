//! The `kfd` command.

mod inspect;
mod object_file;

use clap::Parser;

/// Runs compute work on AMD GPUs straight through Linux's KFD interface.
#[derive(Parser)]
#[command(name = "kfd", version)]
enum Command {
    /// Lists the targets, kernels, arguments, globals and relocations in a file of GPU code.
    Inspect(inspect::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Inspect(args) => inspect::run(&args),
    }
}
