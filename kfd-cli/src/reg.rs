//! `kfd reg`: registers by name and by address.

use crate::output::print;

use anyhow::{Context, Result, bail, ensure};
use kfd_regs::{Block, Register, RegisterMap, Target};
use serde_json::json;

mod hints;
mod names;
mod pasted;
mod show;

use pasted::Pasted;

/// Looks up a GPU's registers
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    query: Query,
}

#[derive(clap::Subcommand)]
enum Query {
    /// Shows registers by name: address, fields and source header
    Lookup {
        /// In any case, with or without mm or reg; NAME=VALUE decodes that value. A line of dmesg,
        /// a device coredump, umr or Mesa will do
        #[arg(required = true, value_name = "NAME[=VALUE]", value_parser = pasted::parse)]
        // The full path keeps clap from taking the inner list for one of repeated arguments.
        names: Vec<std::vec::Vec<Pasted>>,
        /// Decode this value into the fields
        #[arg(long, value_parser = number)]
        value: Option<u64>,
        #[command(flatten)]
        options: Options,
    },
    /// Shows the registers at an address, or the nearest ones
    Reverse {
        /// Decimal, or hex with 0x
        #[arg(value_name = "BYTE_ADDRESS", value_parser = number)]
        address: u64,
        /// The address counts dwords, as in packets
        #[arg(long)]
        dword: bool,
        /// Decode this value into the fields
        #[arg(long, value_parser = number)]
        value: Option<u64>,
        #[command(flatten)]
        options: Options,
    },
    /// Lists registers by address, one a line
    List {
        /// Only those whose name holds this, in any case
        text: Option<String>,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
struct Options {
    /// The GPU, such as gfx1013
    #[arg(long)]
    target: Target,
    /// Only this block, such as gc or mmhub
    #[arg(long, value_parser = block)]
    block: Option<Block>,
    /// The chip's own segment bases of GC, or of another block, in dwords
    #[arg(long, value_name = "[BLOCK=]BASE,BASE…", value_parser = bases)]
    bases: Vec<(Block, Vec<u32>)>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Options {
    fn map(&self) -> Result<RegisterMap> {
        let mut map = RegisterMap::new(self.target)?;
        if self.target.is_generic() {
            eprintln!("note: {} is a family; these are {}'s registers", self.target, map.target());
        }
        for &block in self.block.iter().chain(self.bases.iter().map(|given| &given.0)) {
            ensure!(
                map.blocks().any(|it| it == block),
                "{} has no block {block} of its own",
                map.target()
            );
        }
        for &(block, _) in &self.bases {
            let of_block = self.bases.iter().filter(|given| given.0 == block);
            let bases: Vec<_> = of_block.flat_map(|given| given.1.clone()).collect();
            map = match block {
                Block::Gc => map.with_segment_bases(&bases)?,
                _ => map.with_block_bases(block, bases),
            };
        }
        Ok(map)
    }

    fn print_in_full(&self, map: &RegisterMap, found: &[(Register, Option<u64>)]) -> Result<()> {
        for &(register, value) in found {
            let (value, bits) = (value.unwrap_or(0), register.bits());
            ensure!(
                value <= u64::MAX >> (64 - bits),
                "{value:#x} does not fit the {bits} bits of {register}"
            );
        }
        if self.json {
            let registers: Vec<_> =
                found.iter().map(|&(register, value)| show::json(register, value)).collect();
            return print(&format!(
                "{:#}\n",
                json!({ "target": map.target().name(), "registers": registers })
            ));
        }
        let texts: Vec<_> =
            found.iter().map(|&(register, value)| show::in_full(map, register, value)).collect();
        print(&texts.join("\n"))
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    match &args.query {
        Query::Lookup { names, value, options } => {
            lookup(&pasted::join(names.iter().flatten())?, *value, options)
        }
        Query::Reverse { address, dword: true, value, options } => {
            reverse(address.checked_mul(4).context("the address is too high")?, *value, options)
        }
        Query::Reverse { address, value, options, .. } => reverse(*address, *value, options),
        Query::List { text, options } => list(text.as_deref().unwrap_or(""), options),
    }
}

/// Shows what it finds, even if it then fails for the names that it does not.
fn lookup(names: &[Pasted], value: Option<u64>, options: &Options) -> Result<()> {
    let map = options.map()?;
    let (mut found, mut misses) = (Vec::new(), Vec::new());
    for pasted in names {
        // From GFX10 the copy engines' registers are GC's, whatever umr calls their block.
        let in_path = pasted.block.filter(|&block| map.blocks().any(|it| it == block));
        let pasted = Pasted { block: options.block.or(in_path), ..pasted.clone() };
        match names::resolve(&map, &pasted) {
            Some((register, notes)) => {
                notes.iter().for_each(|note| eprintln!("note: {note}"));
                found.push((register, pasted.value.or(value)));
            }
            None => misses.push(hints::unknown_name(&map, &pasted)),
        }
    }
    options.print_in_full(&map, &found)?;
    ensure!(misses.is_empty(), misses.join("\n"));
    Ok(())
}

fn reverse(byte_address: u64, value: Option<u64>, options: &Options) -> Result<()> {
    let mut map = options.map()?;
    // A block with no bases is at no address.
    for other in map.blocks().filter(|&it| options.block.is_some_and(|only| only != it)) {
        map = map.with_block_bases(other, []);
    }
    let dword = byte_address / 4;
    ensure!(
        byte_address.is_multiple_of(4),
        "the byte address {byte_address:#x} is not a multiple of 4: its dword starts at {:#x}; \
         if it counts dwords, add --dword",
        dword * 4
    );
    let found: Vec<_> = map.at(dword).map(|register| (register, value)).collect();
    if !found.is_empty() {
        return options.print_in_full(&map, &found);
    }

    let near = map.neighbours(dword);
    let [below, above] = [near.below, near.above].map(|register| {
        let address = register.and_then(Register::dword_address);
        address.into_iter().flat_map(|address| map.at(address)).collect::<Vec<_>>()
    });
    if options.json {
        let [below, above] = [below, above].map(|side| {
            side.into_iter().map(|register| show::json(register, None)).collect::<Vec<_>>()
        });
        let answer = json!({ "target": map.target().name(), "registers": [], "below": below, "above": above });
        print(&format!("{answer:#}\n"))?;
    } else {
        print(&show::gap(&map, dword, &below, &above))?;
    }
    for hint in hints::miscalculated_address(&map, byte_address)
        .into_iter()
        .chain(hints::unplaced(&map, options.block))
    {
        eprintln!("note: {hint}");
    }
    Ok(())
}

fn list(text: &str, options: &Options) -> Result<()> {
    let map = options.map()?;
    let mut found: Vec<_> = hints::containing(&map, options.block, text).collect();
    if found.is_empty() {
        bail!("no register of {} has {text:?} in its name", map.target());
    }
    found.sort_by_key(|register| {
        let address = register.dword_address().unwrap_or(u64::MAX);
        (address, register.block(), register.segment().map(|it| (it, register.offset())))
    });
    if options.json {
        let found: Vec<_> = found.into_iter().map(|register| (register, None)).collect();
        return options.print_in_full(&map, &found);
    }
    print(&found.into_iter().map(|register| show::one_line(register) + "\n").collect::<String>())
}

fn block(name: &str) -> Result<Block> {
    let found = Block::ALL.iter().find(|block| block.name().eq_ignore_ascii_case(name.trim()));
    let all: Vec<_> = Block::ALL.iter().map(|block| block.name().to_lowercase()).collect();
    found.copied().with_context(|| format!("the blocks are {}", all.join(", ")))
}

fn bases(text: &str) -> Result<(Block, Vec<u32>)> {
    let (name, list) = text.split_once('=').unwrap_or((Block::Gc.name(), text));
    let base = |text| number(text)?.try_into().context("a base has at most 32 bits");
    Ok((block(name)?, list.split(',').map(base).collect::<Result<_>>()?))
}

fn number(text: &str) -> Result<u64> {
    // Register dumps pad hex with zeros, and leave out the 0x.
    if matches!(text.trim().as_bytes(), [b'0', next, ..] if !next.eq_ignore_ascii_case(&b'x')) {
        bail!("it could be hex or decimal: add 0x, or drop the leading zeros");
    }
    crate::number::parse(text)
}
