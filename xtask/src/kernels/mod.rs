//! `cargo xtask kernels`: compiles the GPU sources in `kernels/` into the crates that embed them.

mod compile;
mod manifest;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};

use manifest::Job;

const WORKERS: usize = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Write nothing, and fail if a committed file differs from what its source gives.
    #[arg(long)]
    check: bool,
    /// Folders under kernels/ to build [default: all].
    folders: Vec<PathBuf>,
    /// Build only the outputs whose path contains this text.
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent")?;
    let jobs = select_jobs(&root.join("kernels"), args)?;
    let pending = Mutex::new(jobs.iter());
    let next_job = || pending.lock().ok()?.next();
    let failures = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                while let Some(job) = next_job() {
                    if let Err(error) = refresh(root, job, args.check) {
                        eprintln!("{}: {error:#}", job.output.display());
                        failures.lock().expect("nothing panics under this lock").push(job);
                    }
                }
            });
        }
    });
    let failed = failures.into_inner().expect("the workers have finished").len();
    ensure!(failed == 0, "{failed} of {} files failed", jobs.len());
    println!("{} files are up to date", jobs.len());
    Ok(())
}

fn select_jobs(kernels: &Path, args: &Args) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    if args.folders.is_empty() {
        jobs = manifest::jobs_under(kernels)?;
    }
    for folder in &args.folders {
        let folder = folder.strip_prefix("kernels").unwrap_or(folder);
        jobs.extend(manifest::jobs_under(&kernels.join(folder))?);
    }
    let mut outputs = BTreeSet::new();
    if let Some(job) = jobs.iter().find(|job| !outputs.insert(&job.output)) {
        let output = job.output.display();
        bail!("{output} is written twice; put {{source}}, {{target}} or {{variant}} in its name");
    }
    if let Some(text) = &args.only {
        jobs.retain(|job| job.output.to_string_lossy().contains(text));
    }
    ensure!(!jobs.is_empty(), "no kernels.toml there names such an output");
    Ok(jobs)
}

fn refresh(root: &Path, job: &Job, check: bool) -> Result<()> {
    let built = compile::build(job)?;
    let path = root.join(&job.output);
    if fs::read(&path).is_ok_and(|committed| committed == built) {
        return Ok(());
    }
    ensure!(!check, "missing, or not what its source gives; run `cargo xtask kernels`");
    fs::create_dir_all(path.parent().context("the output has no folder")?)?;
    let partial =
        path.with_file_name(format!(".{}", path.file_name().unwrap_or_default().display()));
    fs::write(&partial, built)?;
    fs::rename(partial, path)?;
    println!("wrote {}", job.output.display());
    Ok(())
}
