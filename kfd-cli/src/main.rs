//! The `kfd` command.

mod decode;
mod info;
mod inspect;
mod object_file;
mod reg;

use clap::Parser;

/// Runs compute work on AMD GPUs straight through Linux's KFD interface.
#[derive(Parser)]
#[command(name = "kfd", version)]
enum Command {
    Decode(decode::Args),
    /// Describes the machine's AMD GPUs, and lists its other accelerators.
    Info(info::Args),
    /// Lists the targets, kernels, arguments, globals and relocations in a file of GPU code.
    Inspect(inspect::Args),
    Reg(reg::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Decode(args) => decode::run(&args),
        Command::Info(args) => info::run(&args, &kfd_hal::Linux),
        Command::Inspect(args) => inspect::run(&args),
        Command::Reg(args) => reg::run(&args),
    }
}
