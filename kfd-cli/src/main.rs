//! The `kfd` command.

mod inspect;
mod object_file;
mod reg;

use clap::Parser;

/// Runs compute work on AMD GPUs straight through Linux's KFD interface.
#[derive(Parser)]
#[command(name = "kfd", version)]
enum Command {
    /// Lists the targets, kernels, arguments, globals and relocations in a file of GPU code.
    Inspect(inspect::Args),
    Reg(reg::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Inspect(args) => inspect::run(&args),
        Command::Reg(args) => reg::run(&args),
    }
}
