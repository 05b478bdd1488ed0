//! Writes the generated Rust from AMD's and LLVM's own files. See docs/internals/codegen.md.

mod abi;
mod context;
mod hip;
mod isa;
mod job;
mod kmd;
mod lock;
mod packets;
mod regs;
mod source;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;

use job::{Job, Mode, Outcome};
use lock::Lock;
use source::Store;

const JOBS: &[Job] = &[
    // One a line, by name.
    Job { name: "abi", generate: abi::generate },
    Job { name: "hip", generate: hip::generate },
    Job { name: "isa", generate: isa::generate },
    Job { name: "kmd", generate: kmd::generate },
    Job { name: "packets", generate: packets::generate },
    Job { name: "regs", generate: regs::generate },
];

/// Writes the generated Rust from AMD's and LLVM's own files.
#[derive(Parser)]
#[command(bin_name = "cargo xtask codegen")]
struct Args {
    /// The jobs to run; all of them by default.
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(JOBS.iter().map(|job| job.name)))]
    jobs: Vec<String>,
    /// Writes nothing, and fails if a generated file or the lock would change.
    #[arg(long)]
    check: bool,
    /// With `--check`, holds a job whose inputs are not served only against the lock's hashes.
    #[arg(long, requires = "check")]
    allow_unserved: bool,
    /// Takes the inputs as they are served now, and locks those.
    #[arg(long, conflicts_with = "check")]
    update: bool,
    /// Reads a source (linux, mesa, llvm, hsa, hip or hip-library) from this tree, and not from Debian's package.
    #[arg(long = "source", value_name = "NAME=DIR", value_parser = source::parse_tree)]
    trees: Vec<(&'static str, PathBuf)>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize()?;
    let lock_path = root.join(lock::PATH);
    let mut lock = Lock::read(&lock_path)?;
    let mut store = Store::new(debian_packages::cache_dir()?.join("inputs"), args.trees);
    let mode = match (args.check, args.update) {
        (true, _) => Mode::Check,
        (_, true) => Mode::Update,
        _ => Mode::Write,
    };

    let mut failed = Vec::new();
    let wanted = |job: &&Job| args.jobs.is_empty() || args.jobs.iter().any(|name| name == job.name);
    for job in JOBS.iter().filter(wanted) {
        match job.run(mode, &root, &mut store, lock.section(job.name)) {
            Ok(Outcome::Unchanged) => println!("{}: up to date", job.name),
            Ok(Outcome::Written) => {
                lock.write(&lock_path)?;
                println!("{}: written", job.name);
            }
            Ok(Outcome::NotRegenerated(why)) if args.allow_unserved => println!(
                "{}: SKIPPED regenerating; its files match the hashes in the lock, but {why}",
                job.name
            ),
            Ok(Outcome::NotRegenerated(why)) => {
                eprintln!("{}: {why}; --allow-unserved checks only the hashes", job.name);
                failed.push(job.name);
            }
            Err(error) => {
                eprintln!("{}: {error:#}", job.name);
                failed.push(job.name);
            }
        }
    }
    ensure!(failed.is_empty(), "these jobs failed: {}", failed.join(", "));
    Ok(())
}
