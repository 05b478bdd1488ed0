//! Contributor tasks, run as `cargo xtask TASK`.

mod bench;
mod clients;
mod code_objects;
mod codegen;
mod differential;
mod fuzz;
mod gcc;
mod hip;
mod install;
mod kernels;
mod kmd;
mod layers;
mod libc;
mod manual;
mod qemu;
mod release_check;
mod toolchain;
mod workspace;

use clap::Parser;

/// Contributor tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs tinygrad, rocminfo and our device tests under `kfd sim`.
    Clients(clients::Args),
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
    match Task::parse() {
        Task::Clients(args) => clients::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::CodeObjects => code_objects::run(),
        Task::Codegen(args) => codegen::run(&args),
        Task::Differential(args) => differential::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Kernels(args) => kernels::run(&args),
        Task::Kmd => kmd::run(),
        Task::Layers => layers::run(),
        Task::Manual(args) => manual::run(&args),
        Task::Libc(args) => libc::run(&args),
        Task::Gcc => gcc::run(),
        Task::Hip => hip::run(),
        Task::Qemu => qemu::run(),
        Task::Install(args) => install::run(&args),
        Task::ReleaseCheck(args) => release_check::run(&args),
    }
}
