//! Builds the fuzz targets and runs each for a while, with stable Rust and without cargo-fuzz.

use std::fs::{self, File};
use std::num::NonZero;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

/// The coverage that libFuzzer steers by.
const INSTRUMENTATION: &str = "--cfg fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

/// The targets bound their own CPU time. This catches one that sleeps for good.
const HANG_SECONDS: u32 = 120;

const PROGRESS_PERIOD: Duration = Duration::from_secs(15);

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

/// A `[[bin]]` of the fuzz package.
#[derive(Deserialize)]
struct Target {
    name: String,
    #[serde(default, rename = "required-features")]
    features: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let package = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("fuzz");
    // Holds `target`, `corpus` and `artifacts`.
    let folder = match env::var_os("CARGO_TARGET_DIR") {
        Some(builds) => std::path::absolute(builds)?.join("fuzz"),
        None => package.clone(),
    };
    let targets = chosen_targets(&package, &args.targets)?;
    eprintln!("building in {}; the first time takes some minutes", folder.display());
    let programs = build(&package, &folder.join("target"), &targets, args.lint)?;
    if args.no_run {
        return Ok(());
    }

    println!("{:<14}{:>8}{:>8}{:>12}  result", "target", "wall s", "CPU s", "executions");
    let waiting = Mutex::new(targets.iter());
    let next = || waiting.lock().ok()?.next();
    let work = || -> Vec<_> {
        let run =
            |Target { name, .. }: &Target| fuzz(&folder, &programs.join(name), name, args.seconds);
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

fn chosen_targets(package: &Path, wanted: &[String]) -> Result<Vec<Target>> {
    #[derive(Deserialize)]
    struct Manifest {
        bin: Vec<Target>,
    }
    let Manifest { bin: mut targets } =
        toml::from_str(&fs::read_to_string(package.join("Cargo.toml"))?)?;
    let names: Vec<_> = targets.iter().map(|target| target.name.as_str()).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no fuzz target {unknown:?}; there are {}", names.join(", "));
    }
    targets.retain(|target| wanted.is_empty() || wanted.contains(&target.name));
    Ok(targets)
}

/// Returns the folder of the programs.
fn build(package: &Path, builds: &Path, targets: &[Target], lint: bool) -> Result<PathBuf> {
    let host = Command::new("rustc").args(["--print", "host-tuple"]).output();
    let host = String::from_utf8(host.context("cannot run rustc")?.stdout)?;
    // What `cargo clippy` sets. Running that too would check every dependency a second time.
    let clippy = [("RUSTC_WORKSPACE_WRAPPER", "clippy-driver"), ("CLIPPY_ARGS", "-Dwarnings")];
    // Naming the target keeps the flags from build scripts and macros.
    let status = Command::new(env!("CARGO"))
        .current_dir(package)
        .args(["build", "--release", "--no-default-features", "--target", host.trim()])
        .args(targets.iter().flat_map(|target| &target.features).flat_map(|it| ["--features", it]))
        .args(targets.iter().flat_map(|target| ["--bin", &target.name]))
        .env("CARGO_TARGET_DIR", builds)
        .env("RUSTFLAGS", INSTRUMENTATION)
        .envs(clippy.into_iter().filter(|_| lint))
        .status()?;
    ensure!(status.success(), "the fuzz targets did not build; see cargo's messages above");
    Ok(builds.join(host.trim()).join("release"))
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
    let (running, ended) = mpsc::channel::<()>();
    let (status, cpu) = thread::scope(|scope| {
        let log_path = &log_path;
        scope.spawn(move || {
            while ended.recv_timeout(PROGRESS_PERIOD) == Err(RecvTimeoutError::Timeout) {
                let (spent, found) = (started.elapsed().as_secs(), progress(log_path));
                eprintln!("{target}: {spent} of {seconds} s, {found}");
            }
        });
        let _running = running;
        wait_with_cpu_time(child)
    })?;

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

/// From libFuzzer's last line of the form `#512 NEW cov: 90 ft: 120 ...`.
fn progress(log: &Path) -> String {
    let log = fs::read(log).unwrap_or_default();
    let figures = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [count, _, "cov:", edges, ..] => {
            Some(format!("{} executions, {edges} edges", count.strip_prefix('#')?))
        }
        _ => None,
    };
    String::from_utf8_lossy(&log).lines().rev().find_map(figures).unwrap_or("starting".into())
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
