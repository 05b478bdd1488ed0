//! `cargo xtask differential`: compiles C afresh, and holds the GPU's results against the host's.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};
use differential::gpu::{Choice, Gpu};
use differential::sweep::{Build, Failure, Sweep};
use differential::tools::{TARGETS, sources};
use differential::{expected, random};

/// Starting clang costs as much as compiling a few programs.
const PROGRAMS_PER_FILE: usize = 20;
const WAVE64: &str = "-mwavefrontsize64";

/// Compiles C afresh, and holds the GPU's results against the host's.
#[derive(Parser)]
#[command(bin_name = "cargo xtask differential", args_conflicts_with_subcommands = true)]
struct Command {
    #[command(subcommand)]
    task: Option<Task>,
    /// How many random programs to try.
    #[arg(long, default_value_t = 200)]
    programs: u32,
    /// The seed of the first; the others follow on.
    #[arg(long, default_value_t = 0)]
    seed: u32,
    #[command(flatten)]
    matrix: Matrix,
}

#[derive(Subcommand)]
enum Task {
    /// Runs the hand-written cases, or a file of your own that includes harness.h.
    Cases {
        /// The C file [default: the hand-written cases].
        file: Option<PathBuf>,
        /// Runs only the kernels whose name contains this.
        #[arg(long, default_value = "", hide_default_value = true)]
        only: String,
        #[command(flatten)]
        matrix: Matrix,
    },
    /// Prints a random program.
    Show { seed: u32 },
    /// Writes the digests of the host's outputs, which `cargo test` compares with.
    Expected,
}

#[derive(Args)]
struct Matrix {
    /// A GPU to compile for; may repeat [default: the 13 tested ones].
    #[arg(long = "target", value_name = "TARGET")]
    targets: Vec<String>,
    /// One build's flags for clang; may repeat [default: several levels, in both wave sizes].
    #[arg(long, allow_hyphen_values = true)]
    flags: Vec<String>,
    /// How many sets of inputs each kernel gets.
    #[arg(long, default_value_t = 1)]
    rounds: u64,
    /// Runs on this real GPU, not on the software GPU.
    #[arg(long, value_name = "INDEX", conflicts_with = "targets")]
    device: Option<usize>,
    /// Turns on all of the software GPU's checks, of which none may find anything.
    #[arg(long, conflicts_with = "device")]
    check: bool,
}

impl Matrix {
    fn resolved(mut self) -> Result<Self> {
        if let Some(index) = self.device {
            self.targets = vec![Gpu::open(Choice::Real(index))?.device.target().to_string()];
        } else if self.targets.is_empty() {
            self.targets = TARGETS.map(String::from).into();
        }
        for target in &self.targets {
            target.parse::<kfd::Target>()?;
        }
        Ok(self)
    }

    /// Each target with the user's flags, or else with `usual`.
    fn builds(&self, usual: &[&str]) -> Vec<Build<'_>> {
        let given: Vec<_> = self.flags.iter().map(String::as_str).collect();
        let mut builds = Vec::new();
        for target in &self.targets {
            let software =
                if self.check { Choice::Checked(target) } else { Choice::Software(target) };
            let gpu = self.device.map_or(software, Choice::Real);
            // GFX9 has no other wave size.
            let adds_nothing = |flags: &str| target.starts_with("gfx9") && flags.contains(WAVE64);
            let usual = usual.iter().filter(|flags| !adds_nothing(flags));
            for flags in usual.filter(|_| given.is_empty()).chain(&given) {
                builds.push(Build { target, flags: (*flags).to_owned(), gpu });
            }
        }
        builds
    }
}

/// Counts launches and failures, and prints the failures.
#[derive(Default)]
struct Tally {
    launches: usize,
    failures: AtomicUsize,
}

impl Tally {
    /// `rerun` gives the arguments that select a kernel, or the whole file.
    fn add(&mut self, sweep: &Sweep, rerun: impl Fn(Option<&str>) -> String + Sync) -> Result<()> {
        self.launches += sweep.run(|Failure { build, kernel, error }| {
            self.failures.fetch_add(1, Relaxed);
            let (Build { target, flags, .. }, rounds) = (build, sweep.input_seeds.end);
            let (kernel, which) = (kernel.as_deref(), rerun(kernel.as_deref()));
            let what = kernel.unwrap_or("the build");
            let place = match build.gpu {
                Choice::Software(_) => format!("--target {target}"),
                Choice::Checked(_) => format!("--target {target} --check"),
                Choice::Real(index) => format!("--device {index}"),
            };
            let again = format!("{which} {place} --flags '{flags}' --rounds {rounds}");
            let failure = format!("{what} on {target} with {flags}: {error:#}");
            eprintln!("{failure}\n    again: cargo xtask differential {again}");
        })?;
        Ok(())
    }

    fn verdict(self) -> Result<()> {
        let (launches, failures) = (self.launches, self.failures.into_inner());
        ensure!(failures == 0, "{failures} failures in {launches} launches");
        ensure!(launches > 0, "no kernel was selected");
        println!("all {launches} launches equal the host");
        Ok(())
    }
}

fn random_programs(first: u32, count: u32, matrix: &Matrix) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut tally = Tally::default();
    let end = u64::from(first) + u64::from(count);
    for start in (u64::from(first)..end).step_by(PROGRAMS_PER_FILE) {
        let seeds = start..end.min(start + PROGRAMS_PER_FILE as u64);
        // Each program numbers its lines as `show` prints them.
        let numbered = |seed| format!("#line 2 \"program_{seed}.c\"\n{}", random::program(seed));
        let text: String = seeds.clone().map(numbered).collect();
        let source = folder.path().join("programs.c");
        fs::write(&source, random::PREAMBLE.to_owned() + &text)?;
        let builds = matrix.builds(&["-O0", "-O2", &format!("-O2 {WAVE64}")]);
        let sweep = Sweep { source, builds, input_seeds: 0..matrix.rounds, only: "" };
        tally.add(&sweep, |kernel| {
            match kernel.and_then(|name| name.strip_prefix("program_")) {
                Some(seed) => format!("--seed {seed} --programs 1"),
                None => format!("--seed {start} --programs {}", seeds.end - start),
            }
        })?;
        eprintln!("seeds {start} to {} done", seeds.end - 1);
    }
    tally.verdict()
}

fn cases(file: Option<PathBuf>, only: &str, matrix: &Matrix) -> Result<()> {
    let selection =
        file.as_ref().map_or("cases".into(), |file| format!("cases {}", file.display()));
    let wide = ["-O0", "-O2"].map(|level| format!("{level} {WAVE64}"));
    let usual = ["-O0", "-O1", "-O2", "-O3", "-Os", "-O3 -ffast-math", &wide[0], &wide[1]];
    let mut files =
        vec![(file.clone().unwrap_or(sources().join("suite.c")), matrix.builds(&usual))];
    if file.is_none() {
        let mut builds = matrix.builds(&["-O0", "-O2"]);
        builds.retain(|build| !build.flags.contains("-ffast-math"));
        builds.iter_mut().for_each(|build| build.flags += " -fdenormal-fp-math=preserve-sign");
        files.push((sources().join("flushed.c"), builds));
    }
    let mut tally = Tally::default();
    for (source, builds) in files {
        let sweep = Sweep { source, builds, input_seeds: 0..matrix.rounds, only };
        tally.add(&sweep, |kernel| match kernel {
            Some(kernel) => format!("{selection} --only {kernel}"),
            None => selection.clone(),
        })?;
    }
    tally.verdict()
}

fn main() -> Result<()> {
    let command = Command::parse();
    match command.task {
        None => random_programs(command.seed, command.programs, &command.matrix.resolved()?)?,
        Some(Task::Cases { file, only, matrix }) => cases(file, &only, &matrix.resolved()?)?,
        Some(Task::Show { seed }) => print!("{}{}", random::PREAMBLE, random::program(seed.into())),
        Some(Task::Expected) => fs::write(expected::PATH, expected::from_host()?)?,
    }
    Ok(())
}
