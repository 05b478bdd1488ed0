//! Runs LLVM's tools for one job.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::manifest::{Job, Kind};

const CLANG: &str = "clang-22";
const BUNDLER: &str = "clang-offload-bundler-22";
const OBJCOPY: &str = "llvm-objcopy-22";

/// The contents of the job's output file.
pub(super) fn build(job: &Job) -> Result<Vec<u8>> {
    if !job.kind.holds_every_target() {
        return compile(job, &job.targets[0]);
    }
    let objects = job.targets.iter().map(|target| Ok((target.as_str(), compile(job, target)?)));
    let objects = objects.collect::<Result<Vec<_>>>()?;
    if job.kind == Kind::Compressed { compressed_bundle(&objects) } else { Ok(bundle(&objects)) }
}

fn compile(job: &Job, target: &str) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join("output");

    // Relative source paths keep the checkout's location out of the result.
    let mut clang = Command::new(CLANG);
    clang.current_dir(&job.folder).envs(&job.env);
    if job.kind != Kind::Verbatim {
        clang.args(default_flags(&job.sources[0]).split(' ').map(|flag| with_target(flag, target)));
    }
    clang.args(job.flags.iter().map(|flag| with_target(flag, target)));
    run(clang.args(&job.sources).arg("-o").arg(&output))?;

    let edit: &[&str] = match job.kind {
        Kind::Text => &["--output-target=binary", "--only-section=.text"],
        // The linker signs `.comment` with its distribution's package version.
        Kind::Object | Kind::Bundle | Kind::Compressed => &["--remove-section=.comment"],
        Kind::Verbatim => return Ok(fs::read(output)?),
    };
    run(Command::new(OBJCOPY).args(edit).arg(&output))?;
    Ok(fs::read(output)?)
}

fn with_target(flag: &str, target: &str) -> String {
    flag.replace("{target}", target)
}

fn default_flags(source: &str) -> &'static str {
    match Path::new(source).extension().and_then(|extension| extension.to_str()) {
        Some("hip") => {
            "-x hip --offload-arch={target} --offload-device-only --no-gpu-bundle-output \
             -nogpulib -nogpuinc -fuse-cuid=none -fno-ident -O2"
        }
        Some("s") => "--target=amdgcn-amd-amdhsa -mcpu={target}",
        _ => "--target=amdgcn-amd-amdhsa -mcpu={target} -nogpulib -nostdlibinc -fno-ident -O2",
    }
}

fn run(command: &mut Command) -> Result<()> {
    let tool = command.get_program().to_string_lossy().into_owned();
    let result = command.output().with_context(|| {
        format!("cannot run {tool}; install Debian's clang-22, clang-tools-22, lld-22 and llvm-22")
    })?;
    let messages = String::from_utf8_lossy(&result.stderr);
    ensure!(result.status.success(), "{command:?} failed:\n{messages}");
    eprint!("{messages}");
    Ok(())
}

fn compressed_bundle(objects: &[(&str, Vec<u8>)]) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    let mut bundler = Command::new(BUNDLER);
    bundler.current_dir(&scratch).args(["--type=o", "--compress", "--compression-level=17"]);
    bundler.args(["--output=bundle", "--targets=host-x86_64-unknown-linux-gnu", "--input=host"]);
    fs::write(scratch.path().join("host"), [])?;
    for (target, object) in objects {
        fs::write(scratch.path().join(target), object)?;
        bundler.arg(format!("--targets=hipv4-amdgcn-amd-amdhsa--{target}"));
        bundler.arg(format!("--input={target}"));
    }
    run(&mut bundler)?;
    Ok(fs::read(scratch.path().join("bundle"))?)
}

/// A clang offload bundle. Clang pads each entry to a page; ours are copied before they run.
fn bundle(objects: &[(&str, Vec<u8>)]) -> Vec<u8> {
    const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
    const WORD: usize = size_of::<u64>();

    let mut entries = vec![("host-x86_64-unknown-linux-gnu-".to_owned(), &[][..])];
    for (target, object) in objects {
        entries.push((format!("hipv4-amdgcn-amd-amdhsa--{target}"), object));
    }
    let table_size: usize = entries.iter().map(|(id, _)| 3 * WORD + id.len()).sum();
    let header_size = (MAGIC.len() + WORD + table_size).next_multiple_of(WORD);

    let word = |value: usize| (value as u64).to_le_bytes();
    let mut header = [MAGIC, &word(entries.len())].concat();
    let mut body = Vec::new();
    for (id, object) in entries {
        body.resize(body.len().next_multiple_of(WORD), 0);
        header.extend([header_size + body.len(), object.len(), id.len()].map(word).concat());
        header.extend(id.as_bytes());
        body.extend(object);
    }
    header.resize(header_size, 0);
    [header, body].concat()
}
