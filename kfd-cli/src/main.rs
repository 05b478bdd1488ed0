//! The `kfd` command.

// The standard macros panic if their stream is closed.
#![warn(clippy::print_stdout, clippy::print_stderr)]

/// Stands in for the standard macro throughout the command.
macro_rules! eprintln {
    ($($message:tt)*) => {
        $crate::output::message(format_args!($($message)*))
    };
}

mod bench;
mod checking;
mod device;
mod hip;
mod info;
mod launch;
mod manual;
mod number;
mod reg;
mod replacement;
mod run;
mod saxpy;
mod selftest;
mod sim;
mod timeline;
mod toy;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use kfd_cli_tools::{decode, inspect, object_file, output};

use crate::device::Choice;

/// Runs compute work on AMD GPUs straight through Linux's KFD interface.
#[derive(Parser)]
#[command(name = "kfd", version)]
struct Cli {
    /// The GPU: its number in `kfd info`, or the software GPU [default: the first that fits]
    #[arg(long, global = true, env = "KFD_DEVICE", value_name = "N|sim|sim:TARGET")]
    device: Option<Choice>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Describes the machine's AMD GPUs, and lists its other accelerators.
    Info(info::Args),
    /// Uploads, computes y = ax + y, reads back and verifies.
    Saxpy(saxpy::Args),
    /// Runs any kernel, with files as its buffers.
    Launch(launch::Args),
    /// Runs a C program's main on the GPU, with stdio and files.
    Run(run::Args),
    Inspect(inspect::Args),
    Decode(decode::Args),
    Reg(reg::Args),
    Sim(sim::Args),
    Hip(hip::Args),
    /// Checks a GPU feature by feature, and prints a report to paste into a bug.
    Selftest(selftest::Args),
    /// Measures a GPU's launch latency, launch rate and copy bandwidth.
    Bench(bench::Args),
    /// Draws a compute shader, in a window or into PNG files.
    Toy(toy::Args),
    Completions(manual::Completions),
    #[command(hide = true)]
    ManPages(manual::Pages),
}

fn run(command: Command, device: Choice) -> Result<ExitCode> {
    match command {
        Command::Info(args) => info::run(&args, &device.os()?),
        Command::Saxpy(args) => saxpy::run(&args, device),
        Command::Launch(args) => launch::run(&args, device),
        Command::Run(args) => run::run(&args, device),
        Command::Inspect(args) => inspect::run(&args),
        Command::Decode(args) => decode::run(&args),
        Command::Reg(args) => reg::run(&args),
        Command::Selftest(args) => return selftest::run(&args, device),
        Command::Bench(args) => bench::run(&args, device),
        Command::Toy(args) => toy::run(&args, device),
        Command::Sim(args) => return Ok(sim::run(&args).into()),
        Command::Hip(args) => return Ok(hip::run(&args, device).into()),
        Command::Completions(args) => manual::print_completions(&args, Cli::command()),
        Command::ManPages(args) => manual::write_pages(&args, Cli::command()),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let Cli { device, command } = Cli::parse();
    run(command, device.unwrap_or_default()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
