//! `kfd decode`: a packet stream, with named fields and registers.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kfd_abi::Target;
use kfd_abi::packet::{Decode, DecodeError};
use kfd_regs::RegisterMap;

use crate::output;

mod hex;
mod lines;
mod listing;

/// Four times the largest ring in use, or such a ring as text.
const MAX_INPUT_BYTES: u64 = 64 << 20;

/// Prints a PM4 or SDMA stream, with the names of fields and registers
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The kind of queue that the stream is for
    #[arg(ignore_case = true)]
    engine: Engine,
    /// Raw little-endian dwords, or hex text; at most 64 MiB; - is standard input
    file: PathBuf,
    /// The GPU, such as gfx1100
    #[arg(long)]
    target: Target,
    /// Take the file as raw bytes, even if it looks like text
    #[arg(long, conflicts_with_all = ["groups", "offsets"])]
    raw: bool,
    /// What each group of hex digits is, where the text leaves it open
    #[arg(long)]
    groups: Option<hex::Groups>,
    /// Whether each line starts with an offset, where the text leaves it open
    #[arg(long, value_name = "yes|no", hide_possible_values = true, value_parser = clap::builder::BoolishValueParser::new())]
    offsets: Option<bool>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Engine {
    /// A compute queue
    Pm4,
    /// A copy queue
    Sdma,
}

impl Engine {
    fn starts_packet(self, target: Target, dword: u32) -> bool {
        let length = match self {
            Self::Pm4 => kfd_pm4::Packet::length(target, &[dword]),
            Self::Sdma => kfd_sdma::Packet::length(target, &[dword]),
        };
        matches!(length, Ok(_) | Err(DecodeError::Truncated { .. }))
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let registers = RegisterMap::new(args.target)?;
    let bytes = stream_bytes(args).with_context(|| format!("cannot read {:?}", args.file))?;
    let (dwords, rest) = bytes.as_chunks::<4>();
    let dwords: Vec<u32> = dwords.iter().copied().map(u32::from_le_bytes).collect();

    let write = match args.engine {
        Engine::Pm4 => listing::write::<kfd_pm4::Packet>,
        Engine::Sdma => listing::write::<kfd_sdma::Packet>,
    };
    let Some(faults) = output::stream(|out| Ok(write(out, args.target, &registers, &dwords)?))?
    else {
        return Ok(());
    };
    ensure!(faults.is_empty(), faults.join("\n"));
    ensure!(
        rest.is_empty(),
        "the stream ends inside a dword, {} bytes after byte {:#x}",
        rest.len(),
        dwords.len() * 4
    );
    Ok(())
}

fn stream_bytes(args: &Args) -> Result<Vec<u8>> {
    let mut bytes = read_limited(&args.file)?;
    if let Some(text) = if args.raw { None } else { lines::as_text(&bytes) } {
        let starts_packet = |dword| args.engine.starts_packet(args.target, dword);
        bytes = hex::parse(&text, args.groups, args.offsets, &starts_packet)?;
    }
    ensure!(!bytes.is_empty(), "it holds no dwords");
    Ok(bytes)
}

fn read_limited(path: &Path) -> Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    input.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
    let mebibytes = MAX_INPUT_BYTES >> 20;
    ensure!(bytes.len() as u64 <= MAX_INPUT_BYTES, "it is over the limit of {mebibytes} MiB");
    Ok(bytes)
}
