//! The figures of `kfd run`, on the software GPU.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};

const PROGRAM: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../kfd-cli/generated/run/exercise.hsaco");
const CALLS: u32 = 50_000;
const COPIED_BYTES: u32 = 10 << 20;

pub(super) struct Cost {
    pub(super) seconds: f64,
    pub(super) peak_bytes: f64,
}

/// Measures whole runs of the command `kfd`, which should be a release build.
pub(super) fn measure(kfd: &Path) -> Result<Vec<(String, f64)>> {
    let kfd = kfd.canonicalize()?;
    let folder = tempfile::tempdir()?;
    let median = |runs: usize, options: &[&str], arguments: &[&str]| -> Result<Cost> {
        let mut command = Command::new(&kfd);
        command.current_dir(&folder).args(["--device", "sim:gfx1100", "run"]).args(options);
        command.arg(PROGRAM).args(arguments).stdout(Stdio::null()).stderr(Stdio::null());
        median_cost(&mut command, runs)
    };
    let hello = median(21, &[], &[])?;
    let calls = median(3, &[], &["calls", &CALLS.to_string()])?;

    let data: Vec<u8> = (0..COPIED_BYTES / 4).flat_map(u32::to_le_bytes).collect();
    std::fs::write(folder.path().join("from"), &data)?;
    let copy = median(3, &["--threads", "32"], &["copy", "from", "to"])?;
    ensure!(std::fs::read(folder.path().join("to"))? == data, "the copy through the GPU differs");

    let figures = [
        ("run_hello_ms", (hello.seconds * 1e4).round() / 10.0),
        ("run_hello_peak_bytes", hello.peak_bytes),
        ("host_calls_per_second", (f64::from(CALLS) / calls.seconds).round()),
        ("host_call_copied_bytes_per_second", (f64::from(COPIED_BYTES) / copy.seconds).round()),
    ];
    Ok(figures.map(|(key, value)| (key.to_owned(), value)).into())
}

pub(super) fn median_cost(command: &mut Command, runs: usize) -> Result<Cost> {
    let mut costs = (0..runs).map(|_| cost_of(command)).collect::<Result<Vec<_>>>()?;
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(costs.swap_remove(runs / 2))
}

fn cost_of(command: &mut Command) -> Result<Cost> {
    let started = Instant::now();
    let child = command.spawn()?.id() as ::libc::pid_t;
    let (mut status, mut usage) = (0, std::mem::MaybeUninit::zeroed());
    // SAFETY: both pointers are to live variables of the right types.
    let waited = unsafe { ::libc::wait4(child, &mut status, 0, usage.as_mut_ptr()) };
    ensure!(waited == child && status == 0, "{command:?} failed with wait status {status:#x}");
    // SAFETY: `rusage` is plain integers, zeroed above.
    let peak_kib = unsafe { usage.assume_init() }.ru_maxrss;
    Ok(Cost { seconds: started.elapsed().as_secs_f64(), peak_bytes: peak_kib as f64 * 1024.0 })
}
