//! `kfd reg`: registers by name and by address.

use crate::output::print;

use anyhow::{Context, Result, bail, ensure};
use kfd_regs::{Register, RegisterMap, Target};
use serde_json::json;

mod hints;
mod show;

/// Looks up the registers of a GPU's graphics and compute block
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    query: Query,
}

#[derive(clap::Subcommand)]
enum Query {
    /// Shows registers by name: address, fields and source header
    Lookup {
        /// In any case, with or without mm or reg; NAME=VALUE decodes that value
        #[arg(required = true, value_name = "NAME[=VALUE]", value_parser = name_and_value)]
        names: Vec<(String, Option<u64>)>,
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
    /// The chip's own GC segment bases, in dwords
    #[arg(long, value_name = "BASE,BASE…", value_delimiter = ',', value_parser = base)]
    bases: Vec<u32>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Options {
    fn map(&self) -> Result<RegisterMap> {
        let map = RegisterMap::new(self.target)?;
        if self.target.is_generic() {
            eprintln!("note: {} is a family; these are {}'s registers", self.target, map.target());
        }
        Ok(if self.bases.is_empty() { map } else { map.with_segment_bases(&self.bases)? })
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
        Query::Lookup { names, value, options } => lookup(names, *value, options),
        Query::Reverse { address, dword: true, value, options } => {
            reverse(address.checked_mul(4).context("the address is too high")?, *value, options)
        }
        Query::Reverse { address, value, options, .. } => reverse(*address, *value, options),
        Query::List { text, options } => list(text.as_deref().unwrap_or(""), options),
    }
}

/// Shows what it finds, even if it then fails for the names that it does not.
fn lookup(names: &[(String, Option<u64>)], value: Option<u64>, options: &Options) -> Result<()> {
    let map = options.map()?;
    let (mut found, mut misses) = (Vec::new(), Vec::new());
    for (name, own_value) in names {
        match map.find(name) {
            Some(register) => found.push((register, own_value.or(value))),
            None => misses.push(hints::unknown_name(&map, name)),
        }
    }
    options.print_in_full(&map, &found)?;
    ensure!(misses.is_empty(), misses.join("\n"));
    Ok(())
}

fn reverse(byte_address: u64, value: Option<u64>, options: &Options) -> Result<()> {
    let map = options.map()?;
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
    for hint in hints::miscalculated_address(&map, byte_address) {
        eprintln!("note: {hint}");
    }
    Ok(())
}

fn list(text: &str, options: &Options) -> Result<()> {
    let map = options.map()?;
    let mut found: Vec<_> = hints::containing(&map, text).collect();
    if found.is_empty() {
        bail!("no register of {} has {text:?} in its name", map.target());
    }
    found.sort_by_key(|register| register.dword_address().unwrap_or(u64::MAX));
    if options.json {
        let found: Vec<_> = found.into_iter().map(|register| (register, None)).collect();
        return options.print_in_full(&map, &found);
    }
    print(&found.into_iter().map(|register| show::one_line(register) + "\n").collect::<String>())
}

fn name_and_value(argument: &str) -> Result<(String, Option<u64>)> {
    let (name, value) = match argument.split_once('=') {
        Some((name, value)) => (name, Some(number(value)?)),
        None => (argument, None),
    };
    Ok((name.trim().to_owned(), value))
}

fn base(text: &str) -> Result<u32> {
    number(text)?.try_into().context("a base has at most 32 bits")
}

fn number(text: &str) -> Result<u64> {
    // Register dumps pad hex with zeros, and leave out the 0x.
    if matches!(text.trim().as_bytes(), [b'0', next, ..] if !next.eq_ignore_ascii_case(&b'x')) {
        bail!("it could be hex or decimal: add 0x, or drop the leading zeros");
    }
    crate::number::parse(text)
}
