//! `cargo xtask differential`: starts the `differential` crate's command, or its ignored tests.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::ignored;
use crate::workspace::built;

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
    if args.libraries {
        return ignored::run(&ignored::Args::of("differential").thorough(args.thorough));
    }
    // Building a package's tests builds its command too, beside this one.
    built(&["test", "--no-run", "--test=differential"])?;
    let mut command = Command::new(env::current_exe()?.with_file_name("differential"));
    std::process::exit(command.args(&args.arguments).status()?.code().unwrap_or(1))
}
