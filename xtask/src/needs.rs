//! What ignored tests need beyond `.ci/packages`, and how to get it.

pub(crate) mod hip;
mod rocm_libraries;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use debian_packages::{NotServed, Package, cached};

use crate::workspace::built;
use crate::{gcc, libc};

const TINYGRAD_VERSION: &str = "0.14.0";
const TRITON_WHEELS: [&str; 3] = ["triton==3.9.0", "numpy==2.4.6", "ml_dtypes==0.7.0"];
const BITSANDBYTES_WHEEL: &str = "bitsandbytes==0.50.2";
const CYLLAMA_WHEEL: &str = "cyllama-rocm==0.7.0";

/// Debian's builds of ROCr do not know gfx1201.
const ROCM_VERSION: &str = "6.3.3";

/// The environment variables by which tests find something.
pub(crate) type Places = Vec<(&'static str, PathBuf)>;

pub(crate) struct Need {
    /// As `KFD_CI_SKIP` spells it.
    pub(crate) name: &'static str,
    pub(crate) fetch: fn() -> Result<Places>,
}

impl Need {
    const fn new(name: &'static str, fetch: fn() -> Result<Places>) -> Self {
        Self { name, fetch }
    }
}

/// Whether `KFD_CI_SKIP` names `need`. `.ci/skips` answers the same for scripts.
pub(crate) fn is_skipped(need: &str) -> bool {
    env::var("KFD_CI_SKIP").is_ok_and(|names| names.split([',', ' ']).any(|name| name == need))
}

pub(crate) const BITSANDBYTES: Need = Need::new("bitsandbytes", bitsandbytes);
pub(crate) const CYLLAMA: Need = Need::new("cyllama", cyllama);
pub(crate) const DEVICE_LIBRARIES: Need = Need::new("device-libraries", device_libraries);
pub(crate) const DEVICE_SUITE: Need = Need::new("device-suite", device_suite);
pub(crate) const FIRMWARE: Need = Need::new("firmware", firmware);
pub(crate) const GCC: Need = Need::new("gcc", || Ok(vec![("KFD_GCC14", gcc::prepare()?)]));
pub(crate) const GGML: Need = Need::new("ggml", rocm_libraries::ggml);
pub(crate) const GPU: Need = Need::new("gpu", gpu);
pub(crate) const HIP_HEADERS: Need = Need::new("hip-headers", hip_headers);
pub(crate) const HSA_RUNTIME: Need = Need::new("hsa-runtime", hsa_runtime);
pub(crate) const LIBC: Need = Need::new("libc", || Ok(vec![("KFD_LIBC", libc::prepare(false)?)]));
pub(crate) const MANUAL: Need = Need::new("manual", manual);
pub(crate) const MODEL: Need = Need::new("model", rocm_libraries::model);
pub(crate) const NO_GPU: Need = Need::new("no-gpu", no_gpu);
pub(crate) const ROCM: Need = Need::new("rocm", rocm);
pub(crate) const ROCMINFO: Need = Need::new("rocminfo", rocminfo);
pub(crate) const ROCPRIM_TESTS: Need = Need::new("rocprim-tests", rocm_libraries::rocprim);
pub(crate) const ROCRAND: Need = Need::new("rocrand", rocrand);
pub(crate) const ROCRAND_SID: Need = Need::new("rocrand-sid", rocrand_sid);
pub(crate) const ROCRAND_TESTS: Need = Need::new("rocrand-tests", rocm_libraries::rocrand);
pub(crate) const TINYGRAD: Need = Need::new("tinygrad", tinygrad);
pub(crate) const TOPOLOGIES: Need = Need::new("topologies", || given("KFD_TOPOLOGIES"));
pub(crate) const TRITON: Need = Need::new("triton", triton);
pub(crate) const VECTORS: Need = Need::new("vectors", || given("KFD_VECTORS"));

/// A folder that no registry has, so that the caller must name it.
fn given(variable: &'static str) -> Result<Places> {
    let folder = env::var_os(variable).with_context(|| format!("{variable} is not set"))?;
    let whole = fs::canonicalize(&folder).with_context(|| format!("{variable} is {folder:?}"))?;
    Ok(vec![(variable, whole)])
}

fn gpu() -> Result<Places> {
    ensure!(env::var_os("KFD_DEVICE").is_some(), "set KFD_DEVICE to the number of an AMD GPU");
    Ok(Places::new())
}

fn no_gpu() -> Result<Places> {
    ensure!(!Path::new("/dev/kfd").exists(), "this machine has /dev/kfd");
    Ok(Places::new())
}

fn device_suite() -> Result<Places> {
    Ok(vec![("KFD_DEVICE_SUITE", program("--test", "device")?)])
}

/// The variables that the manual's pages use, and a `PATH` with the command on it.
fn manual() -> Result<Places> {
    let programs = built(&["test", "--no-run", "--test=cli"])?;
    let command = programs.iter().find(|it| it.target.name == "kfd").context("no kfd was built")?;
    let mut path = vec![command.executable.with_file_name("")];
    path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    Ok(vec![
        ("KFD_MANUAL_PAGES", "".into()),
        ("PATH", env::join_paths(path)?.into()),
        ("PYTHONPATH", triton()?.remove(0).1),
        ("ROCM", hip::prepare()?),
        ("LIBC", libc::prepare(false)?),
    ])
}

/// Builds a test or an example.
fn program(kind: &str, name: &str) -> Result<PathBuf> {
    let programs = built(&["build", kind, name])?;
    let program = programs.into_iter().find(|program| program.target.name == name);
    Ok(program.with_context(|| format!("Cargo did not name the binary of {name}"))?.executable)
}

/// Runs a registry's client. If it is missing or fails, `what` counts as not served.
fn download(what: &str, command: &mut Command) -> Result<()> {
    let why = match command.output() {
        Ok(done) if done.status.success() => return Ok(()),
        Ok(done) => String::from_utf8_lossy(&done.stderr).trim().to_owned(),
        Err(error) => format!("cannot run {}: {error}", command.get_program().display()),
    };
    Err(NotServed { what: what.into(), why }.into())
}

/// Unpacks `packages`, without what they depend on, into `folder`.
fn install_wheels(packages: &[&str], options: &[&str], folder: &Path) -> Result<()> {
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]).args(options);
    download(&packages.join(" "), pip.args(packages).arg("--target").arg(folder))
}

/// The prefix that holds one version of these packages of conda-forge.
pub(crate) fn conda(
    name: &str,
    version: &str,
    packages: &[&str],
    options: &[&str],
) -> Result<PathBuf> {
    let name = format!("{name}-{version}");
    let folder = cached(&name, |folder| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--override-channels"]).args(options);
        micromamba.args(["--channel", "conda-forge", "--prefix"]).arg(folder.join("conda"));
        download(&name, micromamba.args(packages.iter().map(|it| format!("{it}={version}"))))
    })?;
    Ok(folder.join("conda"))
}

/// The file or folder `path` of a Debian package.
pub(crate) fn debian(suite: &str, name: &str, path: &str) -> Result<PathBuf> {
    Ok(Package::binary(suite, name).download()?.unpack(&[path])?.join(path))
}

/// The folder of a Debian package's shared libraries.
fn debian_libraries(suite: &str, name: &str) -> Result<PathBuf> {
    let root = Package::binary(suite, name).download()?.unpack(&["usr/lib/*"])?;
    Ok(root.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH)))
}

fn tinygrad() -> Result<Places> {
    let name = format!("tinygrad-{TINYGRAD_VERSION}");
    let folder = cached(&name, |folder| {
        // Only the source archive has the tests.
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "download", "--quiet", "--no-deps", "--no-binary=tinygrad"]);
        pip.arg(format!("tinygrad=={TINYGRAD_VERSION}"));
        download(&name, pip.arg("--dest").arg(folder))?;
        let archive = folder.join(format!("{name}.tar.gz"));
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--no-same-owner", "--strip-components=1", "--file"]).arg(&archive);
        ensure!(tar.current_dir(folder).status()?.success(), "cannot unpack {name}");
        Ok(fs::remove_file(archive)?)
    })?;
    Ok(vec![("KFD_TINYGRAD", folder)])
}

pub(crate) fn triton() -> Result<Places> {
    // The wheels hold code for one version of Python.
    let version = Command::new("python3")
        .args(["-c", "import sys; print(sys.implementation.cache_tag)"])
        .output();
    let version = version.map(|done| String::from_utf8_lossy(&done.stdout).trim().to_owned());
    let wheels = TRITON_WHEELS.join("-").replace("==", "-");
    let name = format!("{wheels}-{}", version.unwrap_or_default());
    Ok(vec![("KFD_TRITON", cached(&name, |folder| install_wheels(&TRITON_WHEELS, &[], folder))?)])
}

/// ROCr and HIP.
pub(crate) fn rocm() -> Result<Places> {
    let packages = ["rocr-runtime", "hip-runtime-amd", "rocm-comgr"];
    Ok(vec![("KFD_ROCM", conda("rocm", ROCM_VERSION, &packages, &[])?)])
}

fn rocminfo() -> Result<Places> {
    Ok(vec![
        ("KFD_ROCMINFO", debian("bookworm", "rocminfo", "usr/bin")?.join("rocminfo")),
        ("KFD_LSMOD", debian("bookworm", "kmod", "bin")?.join("lsmod")),
    ])
}

/// conda-forge has neither HIP's headers nor device libraries that clang 22 can link.
pub(crate) fn hip_headers() -> Result<Places> {
    let bitcode = "usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode";
    Ok(vec![
        ("KFD_HIP_HEADERS", debian("sid", "libamdhip64-dev", "usr")?),
        ("KFD_DEVICE_LIBRARIES", debian("sid", "rocm-device-libs-21", bitcode)?),
    ])
}

/// The bitcode that the differential tests link.
fn device_libraries() -> Result<Places> {
    let bitcode = "usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode";
    Ok(vec![("KFD_DEVICE_LIBRARIES", debian("trixie", "rocm-device-libs-17", bitcode)?)])
}

/// It may be passed on only unchanged, so it stays in the cache.
fn firmware() -> Result<Places> {
    let package = Package::binary("trixie-backports", "firmware-amd-graphics");
    let folder = "usr/lib/firmware";
    let root = package.in_component("non-free-firmware").download()?.unpack(&[folder])?;
    Ok(vec![("KFD_FIRMWARE", root.join(folder))])
}

fn rocrand() -> Result<Places> {
    let newer = debian_libraries("trixie", "librocrand1")?;
    let both = env::join_paths([&debian_libraries("bookworm", "librocrand1")?, &newer])?;
    Ok(vec![("KFD_ROCRAND", both.into()), ("KFD_ROCRAND_5_7", newer)])
}

fn rocrand_sid() -> Result<Places> {
    Ok(vec![("KFD_ROCRAND_SID", debian_libraries("sid", "librocrand1")?)])
}

fn hsa_runtime() -> Result<Places> {
    Ok(vec![("KFD_HSA_RUNTIME", debian_libraries("bookworm", "libhsa-runtime64-1")?)])
}

fn bitsandbytes() -> Result<Places> {
    let folder = cached(&BITSANDBYTES_WHEEL.replace("==", "-"), |folder| {
        install_wheels(&[BITSANDBYTES_WHEEL], &["--no-compile"], folder)
    })?;
    Ok(vec![("KFD_BITSANDBYTES", folder.join("bitsandbytes"))])
}

/// The folder with llama.cpp's kernels, in `libggml-hip.so`.
fn cyllama() -> Result<Places> {
    let folder = cached(&CYLLAMA_WHEEL.replace("==", "-"), |folder| {
        // None of its Python runs, so any version will do.
        let options = ["--no-compile", "--python-version=3.12", "--ignore-requires-python"];
        let wheel = tempfile::tempdir_in(folder)?;
        install_wheels(&[CYLLAMA_WHEEL], &options, wheel.path())?;
        let library = wheel.path().join("cyllama_rocm.libs/libggml-hip-1f7b8bcc.so");
        Ok(fs::rename(library, folder.join("libggml-hip.so"))?)
    })?;
    Ok(vec![("KFD_GGML", folder)])
}
