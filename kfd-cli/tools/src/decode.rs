//! `kfd decode`: a packet stream, with named fields and registers.

mod dump;
mod engine;
mod listing;
mod walk;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use kfd_abi::Target;
use kfd_regs::RegisterMap;

use self::dump::{Contents, Dump, Groups};
use self::engine::Engine;
use self::listing::{Faults, Listing};
use crate::output::{self, escaped};

/// Four times the largest ring in use, or such a ring as text.
const MAX_INPUT_BYTES: u64 = 64 << 20;

/// Prints a PM4, SDMA or AQL stream, with the names of fields and registers
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The kind of queue that the stream is for
    #[arg(ignore_case = true)]
    engine: Engine,
    /// Raw dwords, hex text, or a dump from devcoredump, debugfs, dmesg or umr; at most 64 MiB; - is standard input
    file: PathBuf,
    /// The GPU, such as gfx1100
    #[arg(long)]
    target: Target,
    /// List only this ring of a file that has several, such as comp_1.0.0
    #[arg(long, value_name = "NAME")]
    ring: Option<String>,
    /// Take the file as raw dwords, even if it looks like text or like a ring from debugfs
    #[arg(long, conflicts_with_all = ["groups", "offsets"])]
    raw: bool,
    /// What each group of hex digits is, where the text leaves it open
    #[arg(long)]
    groups: Option<Groups>,
    /// Whether each line starts with an offset, where the text leaves it open
    #[arg(long, value_name = "yes|no", hide_possible_values = true, value_parser = clap::builder::BoolishValueParser::new())]
    offsets: Option<bool>,
}

// By hand, so that the fuzz target of the readers does without clap.
impl ValueEnum for Engine {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Pm4, Self::Sdma, Self::Aql]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Pm4 => PossibleValue::new("pm4").help("A compute or graphics queue"),
            Self::Sdma => PossibleValue::new("sdma").help("A copy queue"),
            Self::Aql => PossibleValue::new("aql").help("A queue of ROCr, HIP or OpenCL"),
        })
    }
}

impl ValueEnum for Groups {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Dwords, Self::Bytes, Self::Numbers]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Dwords => ("dwords", "One dword, however few digits it has"),
            Self::Bytes => ("bytes", "Bytes in memory order, as xxd prints them"),
            Self::Numbers => (
                "numbers",
                "A little-endian number as wide as it is written, as hexdump and od print it",
            ),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

/// Fails after the listing if a packet is bad.
pub fn run(args: &Args) -> Result<()> {
    let (target, registers) = (args.target, &RegisterMap::new(args.target)?);
    let Contents { dumps, notes } =
        read(args).with_context(|| format!("cannot read {:?}", args.file))?;
    notes.iter().for_each(|note| output::message(format_args!("note: {note}")));
    let has_titles = dumps.len() > 1;

    let faults = output::stream(|out| {
        let mut listing = Listing { out, target, registers, faults: Faults::default() };
        for mut dump in dumps {
            let pointers = pointers(&dump);
            if has_titles {
                let details = pointers.map(|pointers| format!(": {pointers}")).unwrap_or_default();
                writeln!(listing.out, "# {}{details}", escaped(&dump.name))?;
            } else if let Some(pointers) = pointers {
                output::message(format_args!("note: {pointers}"));
            }
            let length = |stream: &[u32], be_sure| args.engine.length(target, stream, be_sure);
            let overwritten = walk::align_ring(&mut dump, &length);
            match args.engine {
                Engine::Pm4 => listing.dump::<kfd_pm4::Packet>(&dump, overwritten),
                Engine::Aql => listing.dump::<kfd_aql::Packet>(&dump, overwritten),
                Engine::Sdma => listing.dump::<kfd_sdma::Packet>(&dump, overwritten),
            }?;
        }
        Ok(listing.faults)
    })?;
    match faults.unwrap_or_default() {
        Faults { first: None, .. } => Ok(()),
        Faults { first: Some(first), count: 1 } => bail!(first),
        Faults { first: Some(first), count } => bail!("{first} (the first of {count} faults)"),
    }
}

/// Where they are, as the listing counts.
fn pointers(dump: &Dump) -> Option<String> {
    let within = |pointer: u64| dump.ring_dwords.and_then(|size| pointer.checked_rem(size));
    let [read, write] = dump.pointers?.map(|it| within(it).unwrap_or(it).wrapping_mul(4));
    Some(format!("the read pointer is at {read:#06x}, and the write pointer at {write:#06x}"))
}

/// The dumps that the user asks for.
fn read(args: &Args) -> Result<Contents> {
    let starts_packet = &|dword| args.engine.starts_packet(args.target, dword);
    let Args { raw, groups, offsets, .. } = *args;
    let options = dump::Options { raw, groups, offsets, starts_packet };
    let mut contents = dump::read(&read_limited(&args.file)?, options)?;

    let mut rings: Vec<_> = contents.dumps.iter().map(|dump| escaped(&dump.ring)).collect();
    rings.retain(|ring| !ring.is_empty());
    rings.dedup();
    contents.dumps.retain(|dump| match &args.ring {
        Some(ring) => dump.ring.eq_ignore_ascii_case(ring.trim()),
        None => dump.ring.is_empty() || args.engine.runs(&dump.ring),
    });
    let wanted = if args.ring.is_some() { "of that name" } else { "for that kind of queue" };
    match (&contents.dumps[..], &rings[..]) {
        ([], []) => bail!("it names no ring; leave out --ring"),
        ([], _) => bail!("it has no ring {wanted}; --ring takes {}", rings.join(", ")),
        _ => Ok(contents),
    }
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
