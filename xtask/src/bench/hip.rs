//! Our `libamdhip64` beside AMD's, on one software GPU.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::run_command::median_cost;
use super::{Figures, callgrind_total, output};
use crate::needs::{hip_headers, rocm};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../checks/bench/costs.hip");
/// Few enough for either library's ring, since the GPU takes none of them meanwhile.
const LAUNCHES: u32 = 500;

/// `kfd` should be a release build.
pub(super) fn measure(kfd: &Path) -> Result<Figures> {
    let places: HashMap<_, _> = hip_headers()?.into_iter().chain(rocm()?).collect();
    let (kfd, folder, amds) =
        (kfd.canonicalize()?, tempfile::tempdir()?, places["KFD_ROCM"].join("lib"));
    let (ours, program) = (folder.path().join("lib"), folder.path().join("costs"));
    output(Command::new(&kfd).args(["hip", "--write-libraries"]).arg(&ours))?;
    let mut clang = Command::new("clang++-22");
    clang.args(["-O2", "-no-hip-rt", "--offload-arch=gfx1100", SOURCE, "-o"]).arg(&program);
    clang.arg(format!("--rocm-path={}", places["KFD_HIP_HEADERS"].display()));
    clang.arg(format!("--rocm-device-lib-path={}", places["KFD_DEVICE_LIBRARIES"].display()));
    output(clang.arg("-L").arg(&ours).arg("-lamdhip64"))?;

    let size = ours.join("libamdhip64.so.6").metadata()?.len();
    let mut figures = vec![("hip_library_bytes".into(), size as f64)];
    for (whose, libraries) in [("hip", &ours), ("hip_amd", &amds)] {
        let sim = || {
            let mut sim = Command::new(&kfd);
            sim.args(["sim", "--timeout=900", "--"]).env("LD_LIBRARY_PATH", libraries);
            sim.current_dir(&folder).stderr(Stdio::null());
            sim
        };
        let add = median_cost(sim().arg(&program), 5)?;
        let mut counted = sim();
        counted.args(["valgrind", "--quiet", "--tool=callgrind", "--fair-sched=yes"]);
        counted.args(["--instr-atstart=no", "--collect-atstart=no"]);
        counted.arg(format!("--callgrind-out-file={whose}"));
        output(counted.arg(&program).arg(LAUNCHES.to_string()))?;
        let instructions = callgrind_total(&folder.path().join(format!("{whose}.1")))?;
        figures.extend([
            (format!("{whose}_launch_instructions"), (instructions / f64::from(LAUNCHES)).round()),
            (format!("{whose}_vector_add_ms"), (add.seconds * 1e3).round()),
            (format!("{whose}_vector_add_peak_bytes"), add.peak_bytes),
        ]);
    }
    Ok(figures)
}
