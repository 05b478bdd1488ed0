//! `kfd saxpy`: the whole path from upload to read-back, checked against the CPU.

use anyhow::Result;
use kfd_cli_tools::saxpy::{CODE, verify};

use crate::device::{Choice, Needs};
use crate::{number, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The number of elements
    #[arg(value_name = "N", default_value = "1048576", value_parser = number::parse::<u32>)]
    elements: u32,
}

pub(crate) fn run(args: &Args, choice: Choice) -> Result<()> {
    let gpu = choice.open(Needs { code: Some(CODE), ..Needs::default() })?;
    verify(&gpu.device, args.elements).map_err(|error| gpu.explain(error))?;
    output::print(&format!("saxpy: verified {} elements on {}\n", args.elements, gpu.name()))
}
