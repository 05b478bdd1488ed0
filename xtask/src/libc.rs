//! `cargo xtask libc`: builds LLVM's libc for AMD GPUs, which no package ships, from Debian's source.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use debian_packages::{Package, cache_dir, cached};

const TRIPLE: &str = "amdgcn-amd-amdhsa";
const TOOLS: &str =
    "it needs Debian's clang-22, lld-22, llvm-22, cmake, ninja-build and python3-yaml";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also build the maths library, which takes several times as long.
    #[arg(long)]
    pub(crate) libm: bool,
}

pub(crate) fn prepare(libm: bool) -> Result<PathBuf> {
    let download = Package::source("trixie", "llvm-toolchain-22").download()?;
    let source = download.unpack(&["libc", "runtimes", "cmake", "llvm/cmake", "llvm/utils"])?;
    let name = format!("libc{}-{}", if libm { "-libm" } else { "" }, download.version);
    cached(&name.replace(':', "_"), |prefix| build(&source, prefix, libm))
}

fn build(source: &Path, prefix: &Path, libm: bool) -> Result<()> {
    eprintln!("building LLVM's libc for the GPU; this happens once");
    let build = tempfile::tempdir_in(cache_dir()?)?;
    let build = build.path();

    let mut configure = Command::new("cmake");
    configure.args(["-G", "Ninja", "-S"]).arg(source.join("runtimes")).arg("-B").arg(build);
    configure.arg(format!("-DCMAKE_INSTALL_PREFIX={}", prefix.display()));
    configure.args(["-DCMAKE_BUILD_TYPE=Release", "-DLLVM_ENABLE_RUNTIMES=libc"]);
    configure.args(["-DLLVM_LIBC_FULL_BUILD=ON", "-DLLVM_INCLUDE_TESTS=OFF"]);
    // By default it holds the version, which code that calls the internals would have to know.
    configure.arg("-DLIBC_NAMESPACE=__llvm_libc");
    configure.args(
        ["RUNTIMES_TARGET", "DEFAULT_TARGET_TRIPLE"].map(|it| format!("-DLLVM_{it}={TRIPLE}")),
    );
    for (language, compiler) in [("C", "clang-22"), ("CXX", "clang++-22")] {
        // CMake's own test of a compiler links against a libc.
        let settings = [("", compiler), ("_TARGET", TRIPLE), ("_WORKS", "ON")];
        configure.args(settings.map(|(key, to)| format!("-DCMAKE_{language}_COMPILER{key}={to}")));
    }
    quietly(&mut configure)?;

    // The install target would build libm in any case, so the pieces are picked one by one.
    let libraries = if libm { &["libc.a", "libm.a"][..] } else { &["libc.a"] };
    let targets = ["libc-startup", "install-libc-headers"];
    quietly(Command::new("ninja").arg("-C").arg(build).args(libraries).args(targets))?;
    quietly(Command::new("cmake").arg("--install").arg(build.join("libc/startup/gpu")))?;
    for library in libraries {
        fs::copy(build.join("libc/lib").join(library), prefix.join("lib").join(library))?;
    }
    symlink(source.join("libc"), prefix.join("source"))?;

    // clang passes the options marked `$` only when it links, after the program's own files.
    let mut options = format!("--target={TRIPLE} -flto -nogpulib -nostdlibinc\n");
    options += "-isystem <CFGDIR>/include\n-L <CFGDIR>/lib\n$-l:crt1.o\n$-lc\n";
    Ok(fs::write(prefix.join("clang.cfg"), options)?)
}

/// Runs a build step, and shows the end of its output only if it fails.
fn quietly(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}; {TOOLS}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    let end = lines[lines.len().saturating_sub(40)..].join("\n");
    ensure!(output.status.success(), "{end}\n{program} failed; {TOOLS}");
    Ok(())
}
