//! `cargo xtask differential`: starts the `differential` crate's command, or its ignored tests.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use debian_packages::{NotServed, Package};

use crate::code_objects::{bitsandbytes, debian_libraries, ggml};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs the tests that need compilers and other people's libraries, which it downloads.
    #[arg(long, conflicts_with = "arguments")]
    libraries: bool,
    /// With `--libraries`, also decodes llama.cpp's kernels and the newest rocRAND's, which are large.
    #[arg(long, requires = "libraries")]
    thorough: bool,
    /// For the command; `--help` lists them.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    // Naming the workspace keeps the features, and so the build, of `cargo test --workspace`.
    let mut tests = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    tests.args(["test", "--workspace", "--test", "differential"]);
    if args.libraries {
        return run_ignored(tests, args.thorough);
    }
    // Building a package's tests builds its command too, beside this one.
    ensure!(tests.arg("--no-run").status()?.success(), "the command does not build");
    let mut command = Command::new(env::current_exe()?.with_file_name("differential"));
    std::process::exit(command.args(&args.arguments).status()?.code().unwrap_or(1))
}

fn run_ignored(mut tests: Command, thorough: bool) -> Result<()> {
    tests.args(["--", "--ignored", "--nocapture", "--skip", "real_hardware"]);
    let mut inputs = vec![
        ("rocrand", "KFD_ROCRAND_5_7", debian_libraries("librocrand1", &["trixie"])),
        ("bitsandbytes", "KFD_BITSANDBYTES", bitsandbytes().map(PathBuf::into_os_string)),
        ("device_libraries", "KFD_DEVICE_LIBRARIES", device_libraries()),
    ];
    if thorough {
        inputs.push(("ggml", "KFD_GGML", ggml().map(PathBuf::into_os_string)));
        inputs.push(("sids_random", "KFD_ROCRAND_SID", debian_libraries("librocrand1", &["sid"])));
    } else {
        tests.args(["--skip", "thorough::"]);
    }
    for (test, variable, folder) in inputs {
        match folder {
            Ok(folder) => tests.env(variable, folder),
            Err(error) if error.is::<NotServed>() => {
                println!("skipped {test}: {error}");
                tests.args(["--skip", test])
            }
            Err(error) => return Err(error),
        };
    }
    ensure!(tests.status()?.success(), "the differential tests failed");
    Ok(())
}

/// The folder with the bitcode that HIP and OpenCL programs link.
fn device_libraries() -> Result<OsString> {
    let package = Package::binary("trixie", "rocm-device-libs-17").download()?;
    let root = package.unpack(&["usr/lib/*"])?;
    Ok(root.join("usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode").into())
}
