//! `cargo xtask clients`: runs other people's programs, and our device tests, under `kfd sim`.

mod rocm_libraries;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use debian_packages::{NotServed, Package};

use crate::toolchain::cached;

const TINYGRAD: &str = "0.14.0";
const TRITON: [&str; 3] = ["triton==3.9.0", "numpy==2.4.6", "ml_dtypes==0.7.0"];

/// Debian's builds of ROCr do not know gfx1201.
const ROCM: &str = "6.3.3";

/// The environment variables by which a client's tests find it.
pub(crate) type Places = Vec<(&'static str, PathBuf)>;
type Fetch = fn() -> Result<Places>;

#[derive(Clone, Copy, PartialEq, PartialOrd, clap::ValueEnum)]
enum Client {
    Tinygrad,
    Triton,
    Rocminfo,
    Hip,
    Rocr,
    DeviceSuite,
    // These run only when named. They need gigabytes, and take hours in full.
    Rocrand,
    Rocprim,
    Ggml,
    Llama,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The clients to run [default: all up to device-suite].
    clients: Vec<Client>,
    /// Also runs tinygrad on more GPUs, with AQL and on HIP, and all of Triton's kernels. That takes minutes.
    #[arg(long)]
    thorough: bool,
    /// How long each program of rocRAND and rocPRIM, and each operator of ggml, may run.
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    limit: u32,
    /// Of those programs and operators, runs only the ones with any of these in their names.
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// Only fetches the clients, and prints where they are.
    #[arg(long)]
    fetch: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let all: [(_, _, Fetch); 10] = [
        (Client::Tinygrad, "tinygrad", || Ok([tinygrad()?, vec![rocm()?]].concat())),
        (Client::Triton, "triton", triton),
        (Client::Rocminfo, "rocminfo", rocminfo),
        (Client::Hip, "hip", hip),
        (Client::Rocr, "rocr", || Ok(vec![rocm()?])),
        (Client::DeviceSuite, "device_suite", device_suite),
        (Client::Rocrand, "rocm_libraries::rocrand", rocm_libraries::rocrand),
        (Client::Rocprim, "rocm_libraries::rocprim", rocm_libraries::rocprim),
        (Client::Ggml, "rocm_libraries::ggml", rocm_libraries::ggml),
        (Client::Llama, "rocm_libraries::llama", rocm_libraries::llama),
    ];
    let chosen = all.iter().filter(|(client, ..)| match &args.clients[..] {
        [] => *client <= Client::DeviceSuite,
        named => named.contains(client),
    });
    let fetches: Vec<_> = chosen.map(|&(_, name, fetch)| (name, thread::spawn(fetch))).collect();

    let mut tests = cargo_test("cli");
    tests.args(["--", "--ignored", "--show-output"]).env("KFD_LIMIT", args.limit.to_string());
    tests.env("KFD_ONLY", args.only.join(","));
    if args.clients.iter().any(|&client| client > Client::DeviceSuite) {
        tests.args(["--test-threads=1", "--nocapture"]);
    }
    if !args.thorough {
        tests.args(["--skip", "::thorough::"]);
    }
    if args.thorough && fetches.iter().any(|(name, _)| *name == "tinygrad") {
        tests.envs([rocm()?]);
    }
    let mut has_any = false;
    for (name, fetch) in fetches {
        match fetch.join().ok().context("a download panicked")? {
            Ok(places) if args.fetch => {
                places.iter().for_each(|(name, place)| println!("{name}={}", place.display()));
            }
            Ok(places) => {
                tests.envs(places).arg(format!("clients::{name}::"));
                has_any = true;
            }
            Err(error) if error.is::<NotServed>() => println!("SKIPPED {name}: {error}"),
            Err(error) => return Err(error),
        }
    }
    ensure!(!has_any || tests.status()?.success(), "a client failed on the software GPU");
    Ok(())
}

/// Naming the workspace keeps the features, and so the build, of `cargo test --workspace`.
pub(crate) fn cargo_test(binary: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["test", "--workspace", "--test", binary]);
    cargo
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

pub(crate) fn tinygrad() -> Result<Places> {
    let name = format!("tinygrad-{TINYGRAD}");
    let folder = cached(&name, |folder| {
        // Only the source archive has the tests.
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "download", "--quiet", "--no-deps", "--no-binary=tinygrad"]);
        download(&name, pip.arg(format!("tinygrad=={TINYGRAD}")).arg("--dest").arg(folder))?;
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
    let name = format!("{}-{}", TRITON.join("-").replace("==", "-"), version.unwrap_or_default());
    Ok(vec![("KFD_TRITON", cached(&name, |folder| install_wheels(&TRITON, &[], folder))?)])
}

/// Unpacks `packages`, without what they depend on, into `folder`.
pub(crate) fn install_wheels(packages: &[&str], options: &[&str], folder: &Path) -> Result<()> {
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]).args(options);
    download(&packages.join(" "), pip.args(packages).arg("--target").arg(folder))
}

/// ROCr and HIP. Several clients ask at once, and one download serves them all.
fn rocm() -> Result<(&'static str, PathBuf)> {
    static DOWNLOAD: Mutex<()> = Mutex::new(());
    let _alone = DOWNLOAD.lock();
    let name = format!("rocm-{ROCM}");
    let folder = cached(&name, |folder| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--override-channels"]);
        micromamba.args(["--channel", "conda-forge", "--prefix"]).arg(folder.join("conda"));
        let packages = ["rocr-runtime", "hip-runtime-amd", "rocm-comgr"];
        download(&name, micromamba.args(packages.map(|package| format!("{package}={ROCM}"))))
    })?;
    Ok(("KFD_ROCM", folder.join("conda")))
}

/// The file or folder `path` of a Debian package.
fn debian(suite: &str, name: &str, path: &str) -> Result<PathBuf> {
    Ok(Package::binary(suite, name).download()?.unpack(&[path])?.join(path))
}

fn rocminfo() -> Result<Places> {
    Ok(vec![
        ("KFD_ROCMINFO", debian("bookworm", "rocminfo", "usr/bin")?.join("rocminfo")),
        ("KFD_LSMOD", debian("bookworm", "kmod", "bin")?.join("lsmod")),
        rocm()?,
    ])
}

pub(crate) fn hip() -> Result<Places> {
    Ok([hip_sources()?, vec![rocm()?]].concat())
}

/// conda-forge has neither HIP's headers nor device libraries that clang 22 can link.
pub(crate) fn hip_sources() -> Result<Places> {
    static DOWNLOAD: Mutex<()> = Mutex::new(());
    let _alone = DOWNLOAD.lock();
    let bitcode = "usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode";
    Ok(vec![
        ("KFD_HIP_HEADERS", debian("sid", "libamdhip64-dev", "usr")?),
        ("KFD_DEVICE_LIBRARIES", debian("sid", "rocm-device-libs-21", bitcode)?),
    ])
}

/// `kfd-hip` turns `use-libc` on for the whole workspace, so the usual build serves.
fn device_suite() -> Result<Places> {
    Ok(vec![("KFD_DEVICE_SUITE", built(cargo_test("device").arg("--no-run"), "device")?)])
}

/// Runs a build, and returns the program `name` of it.
pub(crate) fn built(cargo: &mut Command, name: &str) -> Result<PathBuf> {
    let built =
        cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "{name} does not build");
    let program = serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<serde_json::Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(|it| Path::new(it).to_owned()));
    program.with_context(|| format!("Cargo did not name the binary of {name}"))
}
