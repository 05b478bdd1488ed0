//! `cargo xtask bench`: the project's figures.

mod hip;
mod run_command;
mod simulator;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use debian_packages::NotServed;

/// The function inside which callgrind counts.
const MEASURED: &str = "kfd_bench_measured";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print one flat JSON object
    #[arg(long)]
    json: bool,
    /// Only compare our HIP library with AMD's
    #[arg(long)]
    hip: bool,
    /// Only compare the software GPU with native code
    #[arg(long, conflicts_with = "hip")]
    simulator: bool,
}

type Figures = Vec<(String, f64)>;

pub(crate) fn run(args: &Args) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let target =
        std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root.join("target"), PathBuf::from);
    output(Command::new(env!("CARGO")).current_dir(&root).args([
        "build",
        "--release",
        "-p",
        "kfd-bench",
        "-p",
        "kfd-cli",
    ]))?;
    let bench = target.join("release/kfd-bench");

    let mut figures = Figures::new();
    if !args.simulator {
        match hip::measure(&target.join("release/kfd")) {
            Err(error) if error.is::<NotServed>() => {
                eprintln!("SKIPPED the figures of HIP: {error}")
            }
            hip => figures = hip?,
        }
    }
    if !args.hip {
        figures.extend(simulator::measure(&root, &bench)?);
    }
    if !args.hip && !args.simulator {
        figures.extend(parse(&output(&mut Command::new(&bench))?)?);
        figures.extend(
            instructions(&bench).context("cannot count instructions; is valgrind installed?")?,
        );
        figures.extend(run_command::measure(&target.join("release/kfd"))?);
        if cfg!(target_arch = "x86_64") {
            figures.push(("static_saxpy_bytes".into(), static_saxpy_bytes(&root, &target)?));
        }
    }
    figures.sort_by(|(a, _), (b, _)| a.cmp(b));
    if args.json {
        let members: Vec<_> =
            figures.iter().map(|(key, value)| format!("  \"{key}\": {value}")).collect();
        println!("{{\n{}\n}}", members.join(",\n"));
    } else {
        println!(
            "Host costs and software GPU speeds; no hardware was measured. See docs/reference/performance.md.\n"
        );
        figures.iter().for_each(|(key, value)| println!("{key:<48}{value:>12}"));
    }
    Ok(())
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program:?}"))?;
    ensure!(output.status.success(), "{program:?} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

fn parse(lines: &str) -> Result<Figures> {
    let figure = |line: &str| {
        let (key, value) = line.split_once(' ')?;
        Some((key.to_owned(), value.parse().ok().filter(|value: &f64| value.is_finite())?))
    };
    lines
        .lines()
        .map(|line| figure(line).with_context(|| format!("not a figure: {line:?}")))
        .collect()
}

/// The runtime, without its default features, in a stripped static program with no `std` and no libc.
fn static_saxpy_bytes(root: &Path, target: &Path) -> Result<f64> {
    const NAME: &str = "kfd-freestanding-saxpy";
    const SHRINK: &str =
        "--icf=all,-O2,--no-eh-frame-hdr,--build-id=none,-T,checks/freestanding/small.ld";
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root).args([
        "rustc",
        "--profile=small",
        "-pkfd-freestanding",
        "-Fkfd",
        "--bin",
        NAME,
    ]);
    cargo.args(["--", "--cfg=freestanding", "-Crelocation-model=static"]);
    output(cargo.arg(format!("-Clink-args=-nostartfiles -nostdlib -static -Wl,{SHRINK}")))?;
    Ok(target.join("small").join(NAME).metadata()?.len() as f64)
}

/// Callgrind writes one numbered file after each measurement, and the program says how many calls
/// each held.
fn instructions(bench: &Path) -> Result<Figures> {
    let folder = tempfile::tempdir()?;
    let mut valgrind = Command::new("valgrind");
    valgrind.current_dir(&folder).args([
        "--quiet",
        "--tool=callgrind",
        "--callgrind-out-file=counts",
    ]);
    valgrind.args([format!("--toggle-collect={MEASURED}"), format!("--dump-after={MEASURED}")]);
    let mut figures = parse(&output(valgrind.arg(bench.canonicalize()?).arg("instructions"))?)?;
    for (index, (key, calls)) in figures.iter_mut().enumerate() {
        let total = callgrind_total(&folder.path().join(format!("counts.{}", index + 1)));
        *calls = (total.with_context(|| format!("no count for {key}"))? / *calls).round();
    }
    Ok(figures)
}

fn callgrind_total(dump: &Path) -> Result<f64> {
    let dump = std::fs::read_to_string(dump)?;
    let total = dump.lines().find_map(|line| line.strip_prefix("totals: ")?.parse::<f64>().ok());
    total.filter(|&total| total > 0.0).context("callgrind counted nothing")
}
