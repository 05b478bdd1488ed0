//! One job through ROCr and through our runtime. Each difference between them needs a reason.

mod differences;
mod facts;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use kfd::{Context, Grid, QueueOptions};
use kfd_sim::Sim;

use super::{TARGETS, named_by};
use crate::sim::{Ended, sim};
use differences::{ABSENT, DIFFERENCES};
use facts::Facts;

fn compile(
    source: &str,
    output: &Path,
    options: impl FnOnce(&mut Command) -> &mut Command,
) -> PathBuf {
    let mut clang = Command::new("clang-22");
    clang.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/clients/rocr").join(source));
    Ended::of(options(clang.args(["-O2", "-o"]).arg(output))).expect(0, &[]);
    output.into()
}

fn check(words: &[u32]) {
    assert!(words.iter().copied().eq((0..256).map(|index| (index ^ 1) * 7)), "{words:?}");
}

fn on_rocr(job: &Path, code: &Path, target: &str) -> Facts {
    let mut command = sim(&format!("--gpu {target} --strict --trace --timeout 120"));
    command.arg(job).arg(code).env("LD_LIBRARY_PATH", named_by("KFD_ROCM").join("lib"));
    let Ended { stdout, stderr, .. } =
        Ended::of(command.env_remove("ROCR_VISIBLE_DEVICES")).expect(0, &[]);
    check(&stdout.lines().map(|word| word.parse().unwrap()).collect::<Vec<_>>());
    facts::of(&stderr.lines().filter_map(|line| line.strip_prefix("kfd sim: ")).collect::<Vec<_>>())
}

fn on_our_runtime(code: &Path, target: &str, options: QueueOptions) -> kfd::Result<Facts> {
    let trace = Arc::new(Mutex::new(String::new()));
    let sink = trace.clone();
    let machine = Sim::builder().gpu(target.parse::<kfd::Target>().unwrap()).strict(true);
    let machine =
        machine.trace(move |line| sink.lock().unwrap().extend([line, "\n"])).build().unwrap();
    {
        let gpu = Context::with_os(machine.clone())?.device(0)?;
        let mut words = gpu.upload(&Vec::from_iter(0..256_u32))?;
        let job = gpu.load(&fs::read(code).unwrap())?.kernel("job")?;
        let mut queue = gpu.compute_queue_with(options)?;
        // SAFETY: the kernel touches one word for each thread.
        unsafe { queue.launch(&job, Grid::covering(256, 64), (&mut words, 7_u32)) }?.wait()?;
        check(&words.to_vec()?);
    }
    assert_eq!(machine.problems(), []);
    Ok(facts::of(&trace.lock().unwrap().lines().collect::<Vec<_>>()))
}

#[test]
#[ignore = "needs ROCr and clang 22"]
fn every_difference_from_rocr_is_listed_and_every_listed_one_is_there() {
    let (folder, rocm) = (tempfile::tempdir().unwrap(), named_by("KFD_ROCM"));
    let job = compile("job.c", &folder.path().join("job"), |clang| {
        clang
            .arg("-I")
            .arg(rocm.join("include"))
            .arg(rocm.join("lib/libhsa-runtime64.so.1"))
            .arg("-Wl,--allow-shlib-undefined")
    });
    let (mut unlisted, mut met) = (BTreeSet::new(), BTreeSet::new());
    for target in TARGETS {
        let code = compile("kernel.cl", &folder.path().join(target), |clang| {
            clang
                .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-mcode-object-version=5"])
                .arg(format!("-mcpu={target}"))
        });
        let theirs = on_rocr(&job, &code, target);
        for (queue, options) in
            [("pm4", QueueOptions::new().xcc(0)), ("aql", QueueOptions::new().aql())]
        {
            let ours = on_our_runtime(&code, target, options).unwrap();
            for name in theirs.keys().chain(ours.keys()) {
                let [theirs, ours] =
                    [&theirs, &ours].map(|facts| facts.get(name).map_or(ABSENT, String::as_str));
                match DIFFERENCES
                    .iter()
                    .position(|it| it.covers([target, queue], name, theirs, ours))
                {
                    _ if theirs == ours => {}
                    Some(index) => drop(met.insert(index)),
                    None => drop(unlisted.insert(format!(
                        "{name}: ROCr has {theirs:?}, and we {ours:?} ({target}, {queue})"
                    ))),
                }
            }
        }
    }
    assert!(
        unlisted.is_empty(),
        "do as ROCr does, or list with a reason:\n{}",
        Vec::from_iter(unlisted).join("\n")
    );
    let gone = DIFFERENCES.iter().enumerate().filter(|(index, _)| !met.contains(index));
    let gone: Vec<_> = gone.map(|(_, difference)| (difference.names, difference.reason)).collect();
    assert!(gone.is_empty(), "these differences are gone: {gone:#?}");
}
