//! `cargo xtask clients`: runs other people's programs, and our device tests, under `kfd sim`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use debian_packages::{NotServed, Package};

use crate::toolchain::cached;

const TINYGRAD: &str = "0.14.0";

/// Debian's builds of ROCr do not know gfx1201. It goes without the dependencies that it never loads.
const ROCR: [&str; 5] = ["rocr-runtime=6.3.3", "libdrm", "libnuma", "libstdcxx", "elfutils"];

/// The environment variables by which a client's tests find it.
pub(crate) type Places = Vec<(&'static str, PathBuf)>;
type Fetch = fn() -> Result<Places>;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Client {
    Tinygrad,
    Rocminfo,
    DeviceSuite,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The clients to run [default: all].
    clients: Vec<Client>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let all: [(_, _, Fetch); 3] = [
        (Client::Tinygrad, "tinygrad", tinygrad),
        (Client::Rocminfo, "rocminfo", rocminfo),
        (Client::DeviceSuite, "device_suite", device_suite),
    ];
    let chosen =
        all.iter().filter(|(client, ..)| args.clients.is_empty() || args.clients.contains(client));
    let fetches: Vec<_> = chosen.map(|&(_, name, fetch)| (name, thread::spawn(fetch))).collect();

    let mut tests = cargo_test("cli");
    tests.args(["--", "--ignored", "--show-output"]);
    let mut has_any = false;
    for (name, fetch) in fetches {
        match fetch.join().ok().context("a download panicked")? {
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
fn cargo_test(binary: &str) -> Command {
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

fn rocminfo() -> Result<Places> {
    let debian = |name, files| Package::binary("bookworm", name).download()?.unpack(files);
    let rocr = cached(&ROCR[0].replace('=', "-"), |folder| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels"]);
        micromamba.args(["--channel", "conda-forge", "--prefix"]).arg(folder.join("conda"));
        download(ROCR[0], micromamba.args(ROCR))
    })?;
    Ok(vec![
        ("KFD_ROCMINFO", debian("rocminfo", &["usr/bin"])?.join("usr/bin/rocminfo")),
        ("KFD_LSMOD", debian("kmod", &["bin"])?.join("bin/lsmod")),
        ("KFD_ROCR", rocr.join("conda/lib")),
    ])
}

/// Cargo unifies features, so this is a build of its own. It holds neither `kfd sim` nor its library.
fn device_suite() -> Result<Places> {
    let mut cargo = cargo_test("device");
    cargo.args([
        "--features=kfd-hal/use-libc",
        // The tests use the preloaded software GPU, so their own copy need not be fast.
        "--config=profile.dev.package.kfd-sim.opt-level=0",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ]);
    let built = cargo.stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "the device tests do not build with use-libc");
    let suite = serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<serde_json::Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "device")
        .find_map(|message| message["executable"].as_str().map(|it| Path::new(it).to_owned()));
    Ok(vec![("KFD_DEVICE_SUITE", suite.context("Cargo did not name the device tests' binary")?)])
}
