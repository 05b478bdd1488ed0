//! Contributor tasks, run as `cargo xtask TASK`.

mod codegen;
mod kernels;

use clap::Parser;

/// Contributor tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Writes the generated Rust from AMD's and LLVM's own files.
    Codegen(codegen::Args),
    /// Compiles the GPU sources in kernels/.
    Kernels(kernels::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Codegen(args) => codegen::run(&args),
        Task::Kernels(args) => kernels::run(&args),
    }
}
