//! Contributor tasks, run as `cargo xtask TASK`.

mod bench;
mod codegen;
mod differential;
mod fuzz;
mod gcc;
mod ignored;
mod install;
mod kernels;
mod layers;
mod libc;
mod manual;
mod needs;
mod qemu;
mod release_check;
mod workspace;

use std::path::PathBuf;

use clap::Parser;

/// Contributor tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs tinygrad, rocminfo and our device tests under `kfd sim`.
    Clients(ignored::Args),
    /// Runs the tests that are marked `#[ignore]`, and fetches what they need.
    Ignored(ignored::Args),
    /// Prints the host's costs and the software GPU's speed.
    Bench(bench::Args),
    /// Holds the loader against LLVM's tools, on other people's libraries too.
    CodeObjects,
    /// Writes the generated Rust from AMD's and LLVM's own files.
    Codegen(codegen::Args),
    /// Compiles C afresh, and holds the GPU's results against the host's.
    #[command(disable_help_flag = true)]
    Differential(differential::Args),
    /// Runs the fuzz targets for a while.
    Fuzz(fuzz::Args),
    /// Compiles the GPU sources in kernels/.
    Kernels(kernels::Args),
    /// Holds kfd-kmd against Debian's firmware files and tinygrad's AM driver.
    Kmd,
    /// Checks that no crate's top-level modules form a cycle, and that the runtime keeps its layers.
    Layers,
    /// Runs the commands in the manual, and compares their output with what it shows.
    Manual(manual::Args),
    /// Builds LLVM's libc for the GPU into the cache, and prints its folder.
    Libc(libc::Args),
    /// Unpacks Debian 13's GCC 14 for amdgcn into the cache, and prints the folder of its commands.
    Gcc,
    /// Unpacks HIP's headers and device libraries into the cache, and prints the folder for clang's `--rocm-path`.
    Hip,
    /// Unpacks Debian's QEMU into the cache, and prints the folder of its commands.
    Qemu,
    /// Installs the C library, the command, the preload library, completions and man pages.
    Install(install::Args),
    /// Checks that the crates are fit to publish, and that they work outside the checkout.
    ReleaseCheck(release_check::Args),
}

fn main() -> anyhow::Result<()> {
    let print = |folder: PathBuf| println!("{}", folder.display());
    match Task::parse() {
        Task::Clients(args) => ignored::run_clients(args),
        Task::Ignored(args) => ignored::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::CodeObjects => ignored::run(&ignored::Args::of("code-objects")),
        Task::Codegen(args) => codegen::run(&args),
        Task::Differential(args) => differential::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Kernels(args) => kernels::run(&args),
        Task::Kmd => ignored::run(&ignored::Args::of("kmd")),
        Task::Layers => layers::run(),
        Task::Manual(args) => manual::run(&args),
        Task::Libc(args) => libc::prepare(args.libm).map(print),
        Task::Gcc => gcc::prepare().map(print),
        Task::Hip => needs::hip::prepare().map(print),
        Task::Qemu => qemu::prepare().map(print),
        Task::Install(args) => install::run(&args),
        Task::ReleaseCheck(args) => release_check::run(&args),
    }
}
