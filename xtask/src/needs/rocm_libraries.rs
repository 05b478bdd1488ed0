//! Debian sid's builds of ROCm's libraries and of llama.cpp. They need a newer C library than most
//! machines have, so sid's own comes with them.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use debian_packages::{Package, cached};

use super::{Places, download, program};

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The root of what is unpacked.
fn sid(name: &str, patterns: &[&str]) -> Result<PathBuf> {
    Package::binary("sid", name).download()?.unpack(patterns)
}

/// `variable` names one folder with links to these packages' libraries and the C library. A search
/// path could not hold the colons of Debian's versions.
fn libraries(variable: &'static str, roots: &[PathBuf]) -> Result<Places> {
    let base = ["libc6", "libgcc-s1", "libstdc++6", "libgomp1"].map(|name| sid(name, &[]));
    let base = base.into_iter().collect::<Result<Vec<_>>>()?;
    let roots = [&base, roots].concat();
    let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(&roots);
    let folder = cached(&format!("sid-libraries-{key:016x}"), |folder| {
        for root in &roots {
            for entry in fs::read_dir(root.join(LIBRARIES))? {
                let entry = entry?;
                symlink(entry.path(), folder.join(entry.file_name()))?;
            }
        }
        Ok(())
    })?;
    Ok(vec![(variable, folder)])
}

pub(super) fn rocrand() -> Result<Places> {
    let mut places = libraries("KFD_ROCRAND_LIBRARIES", &[sid("librocrand1", &[])?])?;
    let tests = sid("librocrand1-tests", &[])?.join("usr/libexec/rocm/librocrand1-tests");
    let example = program("--example", "rocrand")?;
    places.extend([("KFD_ROCRAND_TESTS", tests), ("KFD_ROCRAND_EXAMPLE", example)]);
    Ok(places)
}

pub(super) fn rocprim() -> Result<Places> {
    let tests = sid("librocprim-tests", &["*/test_warp_*", "*/test_block_*"])?;
    let mut places = libraries("KFD_ROCPRIM_LIBRARIES", &[])?;
    places.push(("KFD_ROCPRIM_TESTS", tests.join("usr/libexec/rocm/librocprim-tests")));
    Ok(places)
}

/// ggml with its HIP back end, rocBLAS for gfx1100, and llama.cpp.
pub(super) fn ggml() -> Result<Places> {
    let whole = |name| sid(name, &[]);
    let (ggml, backend) = (whole("libggml0")?, whole("libggml0-backend-hip")?);
    let rocblas = sid("librocblas4", &["*librocblas.so*", "*gfx1100*", "*fallback.dat"])?;
    let llama = whole("llama.cpp-tools")?;
    let mut roots = vec![ggml.clone(), rocblas, llama.clone()];
    for name in ["libhipblas2", "libroctx64-4", "libllama0", "libssl3t64", "zlib1g", "libzstd1"] {
        roots.push(whole(name)?);
    }
    let mut places = libraries("KFD_GGML_LIBRARIES", &roots)?;
    places.extend([("KFD_GGML", ggml), ("KFD_GGML_HIP", backend), ("KFD_LLAMA", llama)]);
    Ok(places)
}

/// A small Llama model, written as GGUF.
pub(super) fn model() -> Result<Places> {
    let tools = cached("gguf-tools", |folder| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-compile", "--target"]).arg(folder);
        download("gguf", pip.args(["gguf", "huggingface_hub"]))
    })?;
    let model = cached("smollm2-135m-instruct", |folder| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/needs/to_gguf.py");
        let mut python = Command::new("python3");
        let weights = folder.join("weights");
        python.env("PYTHONPATH", &tools).args([script, MODEL]).arg(&weights);
        download(MODEL, python.arg(folder.join("model.gguf")))?;
        Ok(fs::remove_dir_all(weights)?)
    })?;
    Ok(vec![("KFD_LLAMA_MODEL", model.join("model.gguf"))])
}
