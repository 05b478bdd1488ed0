//! Contributor tasks, run as `cargo xtask TASK`.

mod kernels;

use clap::Parser;

/// Contributor tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compiles the GPU sources in kernels/.
    Kernels(kernels::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Kernels(args) => kernels::run(&args),
    }
}
