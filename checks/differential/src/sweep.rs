//! Compiles sources afresh for many targets and flags, and holds each build against the host.

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::{Context, Result};

use crate::gpu::{Choice, Output, run_cases};
use crate::host::Program;
use crate::inputs::inputs;
use crate::tools::compile_for_gpu;

/// One way to compile a source, and the GPU that runs it.
#[derive(Clone, Debug)]
pub struct Build<'a> {
    /// Clang's `-mcpu`.
    pub target: &'a str,
    /// Clang's other flags.
    pub flags: String,
    /// Where it runs.
    pub gpu: Choice<'a>,
}

/// A source and all that is to be tried with it.
#[derive(Debug)]
pub struct Sweep<'a> {
    /// The C file.
    pub source: PathBuf,
    /// The ways to compile it.
    pub builds: Vec<Build<'a>>,
    /// Each build runs on the inputs of each of these seeds.
    pub input_seeds: std::ops::Range<u64>,
    /// Only kernels whose name contains this run.
    pub only: &'a str,
}

/// A kernel that went wrong, or a build that did not compile or load.
#[derive(Debug)]
pub struct Failure<'a> {
    /// The build.
    pub build: &'a Build<'a>,
    /// The kernel, if it came to running one.
    pub kernel: Option<String>,
    /// What happened.
    pub error: anyhow::Error,
}

impl Sweep<'_> {
    /// Runs on all cores, reports failures as they come, and returns the number of launches.
    pub fn run(&self, report: impl Fn(Failure) + Sync) -> Result<usize> {
        let program = Program::build(std::slice::from_ref(&self.source))?;
        let round = |seed| {
            let inputs = inputs(seed);
            Ok((seed, program.run(&inputs, 32)?, program.run(&inputs, 64)?, inputs))
        };
        let rounds = self.input_seeds.clone().map(round).collect::<Result<Vec<_>>>()?;
        let launches = AtomicUsize::new(0);
        let try_build = |build: &Build| -> Result<()> {
            let object =
                compile_for_gpu(&self.source, build.target, build.flags.split_whitespace())?;
            for (seed, narrow, wide, inputs) in &rounds {
                let judge = |name: &str, output: &Output| {
                    let references = if output.wave_size == 32 { narrow } else { wide };
                    let reference = references.get(name).context("the host has no such kernel")?;
                    reference.check(&output.words, inputs).context(format!("with inputs {seed}"))
                };
                let wanted = |name: &str| name.contains(self.only);
                let verdicts = run_cases(build.gpu, &object, inputs, wanted, judge)?;
                launches.fetch_add(verdicts.len(), Relaxed);
                let failed =
                    verdicts.into_iter().filter_map(|(name, end)| Some((name, end.err()?)));
                let failed: Vec<_> = failed.collect();
                let all_passed = failed.is_empty();
                for (name, error) in failed {
                    report(Failure { build, kernel: Some(name), error });
                }
                if !all_passed {
                    break;
                }
            }
            Ok(())
        };
        in_parallel(&self.builds, |build| {
            if let Err(error) = try_build(build) {
                report(Failure { build, kernel: None, error });
            }
        });
        Ok(launches.into_inner())
    }
}

/// Calls `work` on every item, with a thread for each core.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let pending = Mutex::new(items.iter());
    let next = || pending.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(&work));
        }
    });
}
