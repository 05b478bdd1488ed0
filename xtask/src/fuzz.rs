//! Builds the fuzz targets and runs each for a while, with stable Rust and without cargo-fuzz.

use std::fs::{self, File};
use std::num::NonZero;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, bail, ensure};

/// The coverage that libFuzzer steers by.
const INSTRUMENTATION: &str = "--cfg fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

/// The targets bound their own CPU time. This catches one that sleeps for good.
const HANG_SECONDS: u32 = 120;

/// Lines of a failed target's log that are shown: the message, a backtrace and the input's file.
const SHOWN_LINES: usize = 80;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How long each target runs
    #[arg(long, default_value = "60", value_name = "N")]
    seconds: NonZero<u16>,
    /// How many targets run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Builds with clippy, and fails on a warning
    #[arg(long)]
    lint: bool,
    /// Builds the targets, and runs none
    #[arg(long)]
    no_run: bool,
    /// The targets to run [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("fuzz");
    let targets = chosen_targets(&folder, &args.targets)?;
    let programs = build(&folder, &targets, args.lint)?;
    if args.no_run {
        return Ok(());
    }

    println!("{:<14}{:>8}{:>8}{:>12}  result", "target", "wall s", "CPU s", "executions");
    let waiting = Mutex::new(targets.iter());
    let next = || waiting.lock().ok()?.next();
    let work = || -> Vec<_> {
        let run = |target: &String| fuzz(&folder, &programs.join(target), target, args.seconds);
        std::iter::from_fn(next).filter_map(|target| run(target).err()).collect()
    };
    let jobs = args.jobs.map_or_else(thread::available_parallelism, Ok)?.get().min(targets.len());
    let failures: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a worker panicked")).collect()
    });
    failures.iter().for_each(|failure| eprintln!("\n{failure:#}"));
    ensure!(failures.is_empty(), "{} of {} targets failed", failures.len(), targets.len());
    Ok(())
}

fn chosen_targets(folder: &Path, wanted: &[String]) -> Result<Vec<String>> {
    let mut targets = Vec::new();
    for entry in fs::read_dir(folder.join("fuzz_targets"))? {
        let name = entry?.file_name();
        targets.extend(name.to_string_lossy().strip_suffix(".rs").map(String::from));
    }
    targets.sort();
    if let Some(unknown) = wanted.iter().find(|name| !targets.contains(name)) {
        bail!("there is no fuzz target {unknown:?}; there are {}", targets.join(", "));
    }
    targets.retain(|target| wanted.is_empty() || wanted.contains(target));
    Ok(targets)
}

/// Returns the folder of the programs.
fn build(folder: &Path, targets: &[String], lint: bool) -> Result<PathBuf> {
    let host = Command::new("rustc").args(["--print", "host-tuple"]).output();
    let host = String::from_utf8(host.context("cannot run rustc")?.stdout)?;
    // What `cargo clippy` sets. Running that too would check every dependency a second time.
    let clippy = [("RUSTC_WORKSPACE_WRAPPER", "clippy-driver"), ("CLIPPY_ARGS", "-Dwarnings")];
    // Naming the target keeps the flags from build scripts and macros.
    let status = Command::new(env!("CARGO"))
        .current_dir(folder)
        .args(["build", "--release", "--target-dir", "target", "--target", host.trim()])
        .args(targets.iter().flat_map(|target| ["--bin", target]))
        .env("RUSTFLAGS", INSTRUMENTATION)
        .envs(clippy.into_iter().filter(|_| lint))
        .status()?;
    ensure!(status.success(), "the fuzz targets did not build; see cargo's messages above");
    Ok(folder.join("target").join(host.trim()).join("release"))
}

fn fuzz(folder: &Path, program: &Path, target: &str, seconds: NonZero<u16>) -> Result<()> {
    let [corpus, artifacts] = ["corpus", "artifacts"].map(|kind| folder.join(kind).join(target));
    fs::create_dir_all(&corpus)?;
    fs::create_dir_all(&artifacts)?;
    let (log_path, started) = (artifacts.join("log"), Instant::now());
    let child = Command::new(program)
        .arg(format!("-max_total_time={seconds}"))
        .arg(format!("-timeout={HANG_SECONDS}"))
        .arg(format!("-artifact_prefix={}/", artifacts.display()))
        .arg("-print_final_stats=1")
        .arg(corpus)
        .stderr(File::create(&log_path)?)
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))?;
    let (status, cpu) = wait_with_cpu_time(child)?;

    let log = String::from_utf8_lossy(&fs::read(&log_path)?).into_owned();
    let lines: Vec<_> = log.lines().collect();
    let executions = lines.iter().find_map(|it| it.strip_prefix("stat::number_of_executed_units:"));
    let is_clean = status.success() && executions.is_some();
    println!(
        "{target:<14}{:>8.1}{:>8.1}{:>12}  {}",
        started.elapsed().as_secs_f64(),
        cpu.as_secs_f64(),
        executions.map_or("?", str::trim),
        if is_clean { "clean" } else { "FAILED" }
    );
    ensure!(
        is_clean,
        "{}\n{target} failed ({status}); its log is {}\nto run an input again: {} FILE",
        lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"),
        log_path.display(),
        program.display()
    );
    Ok(())
}

fn wait_with_cpu_time(child: Child) -> io::Result<(ExitStatus, Duration)> {
    // SAFETY: `rusage` is plain numbers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to locals, and nothing else waits for this child.
    if unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok((ExitStatus::from_raw(status), time(usage.ru_utime) + time(usage.ru_stime)))
}
