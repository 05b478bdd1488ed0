//! `cargo xtask manual`: runs the commands of the manual's pages, and compares their output.

use std::env;

use anyhow::{Context, Result, ensure};

use crate::clients::{built, cargo_test, triton};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs only the pages with any of these in their paths.
    pages: Vec<String>,
    /// Writes the outputs into the pages.
    #[arg(long)]
    update: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let command = built(cargo_test("cli").arg("--no-run"), "kfd")?;
    let mut path = vec![command.parent().context("the command is in no folder")?.to_owned()];
    path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));

    let mut tests = cargo_test("manual");
    tests.args(["--", "--ignored"]).env("KFD_MANUAL_PAGES", args.pages.join(","));
    tests.envs(args.update.then_some(("KFD_MANUAL_UPDATE", "1")));
    tests.env("PATH", env::join_paths(path)?).env("PYTHONPATH", &triton()?[0].1);
    tests.env("ROCM", crate::hip::prepare()?).env("LIBC", crate::libc::prepare(false)?);
    ensure!(tests.status()?.success(), "the manual says something that is not so");
    Ok(())
}
