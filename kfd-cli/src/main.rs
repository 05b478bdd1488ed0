//! The `kfd` command.

mod info;
mod inspect;
mod object_file;
mod reg;

use clap::Parser;

/// Runs compute work on AMD GPUs straight through Linux's KFD interface.
#[derive(Parser)]
#[command(name = "kfd", version)]
enum Command {
    /// Describes the machine's AMD GPUs, and lists its other accelerators.
    Info(info::Args),
    /// Lists the targets, kernels, arguments, globals and relocations in a file of GPU code.
    Inspect(inspect::Args),
    Reg(reg::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Info(args) => info::run(&args, &kfd_hal::Linux),
        Command::Inspect(args) => inspect::run(&args),
        Command::Reg(args) => reg::run(&args),
    }
}
