//! Programs from Debian's GCC 12, which is installed, and from GCC 14, whose commands are in the
//! folder `KFD_GCC14` that `cargo xtask gcc` prints. The headers are Debian's libnewlib-dev.

use std::path::PathBuf;
use std::process::Command;

use super::oracle::{Built, assert_endings, assert_equals_host, compile, source};
use super::{Outcome, assert_copies, kfd_run};

#[derive(Clone, Copy)]
struct Gcc {
    version: u32,
    target: &'static str,
}

const GCC_12: Gcc = Gcc { version: 12, target: "gfx900" };
const GCC_14: Gcc = Gcc { version: 14, target: "gfx1100" };

fn shim() -> Outcome {
    Outcome::of(Command::new(env!("CARGO_BIN_EXE_kfd")).args(["run", "--print-shim"]))
}

impl Gcc {
    fn command(self, name: &str) -> Command {
        let folder = match self.version {
            12 => "/usr/bin".into(),
            _ => std::env::var_os("KFD_GCC14").expect("KFD_GCC14 is what `cargo xtask gcc` prints"),
        };
        Command::new(PathBuf::from(folder).join(format!("{name}-{}", self.version)))
    }

    fn build(self, name: &str, with_shim: bool) -> Built {
        let directory = tempfile::tempdir().unwrap();
        let program = format!(
            "#include <errno.h>\n#pragma omp declare target\n#include {:?}\n\
             #pragma omp end declare target\n",
            source(name)
        );
        let mut linker = self.command("x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc");
        linker.env("GCC_OFFLOAD_OMP_REQUIRES_FILE", directory.path().join("requires"));
        linker.args(["-O2", &format!("-march={}", self.target), "-xlto"]);
        for (index, text) in
            [program].into_iter().chain(with_shim.then(|| shim().stdout)).enumerate()
        {
            let [file, object] =
                ["c", "o"].map(|it| directory.path().join(format!("{index}.{it}")));
            std::fs::write(&file, text).unwrap();
            let mut front_end = self.command("gcc");
            front_end.args([
                "-O2",
                "-fopenmp",
                "-foffload=amdgcn-amdhsa",
                "-D__AMDGCN__",
                "-nostdinc",
            ]);
            front_end.args(["-isystem", "/usr/include/newlib", "-isystem"]);
            front_end.arg("/usr/lib/gcc/x86_64-linux-gnu/12/accel/amdgcn-amdhsa/include");
            compile(front_end.arg("-c").arg(file).arg("-o").arg(&object));
            linker.arg(object);
        }
        Built::by(&mut linker)
    }

    fn assert_equals_host(self, name: &str, with_shim: bool, option_sets: &[&str]) {
        assert_equals_host(name, &self.build(name, with_shim), self.target, option_sets);
    }

    fn check_plain_programs(self) {
        self.assert_equals_host("output", false, &[""]);
        let program = self.build("endings", false);
        assert_endings(&program, self.target, "GCN Kernel Aborted\n");
        program.run(self.target, "--threads 2", &["exit"]).expect(125, "", &["one thread"]);
    }

    fn check_the_shim(self) {
        self.assert_equals_host("basics", true, &[""]);
        self.assert_equals_host("streams", true, &["", "--memfs"]);
        self.assert_equals_host("descriptors", true, &["", "--memfs --copy-out unclosed"]);
        let program = self.build("copy", true);
        assert_copies(100_001, |directory| kfd_run(self.target, directory, "", program.path()));
    }
}

#[test]
fn the_shim_is_printed_with_no_program_or_gpu() {
    shim().expect(0, kfd_hostcall::gcc::SHIM_SOURCE, &[]);
}

#[test]
#[ignore = "needs gcc-12-offload-amdgcn and libnewlib-dev"]
fn version_12_programs_run_as_under_gcn_run() {
    GCC_12.check_plain_programs();
}

#[test]
#[ignore = "needs gcc-12-offload-amdgcn and libnewlib-dev"]
fn version_12_programs_with_the_shim_equal_the_hosts_under_both_file_systems() {
    GCC_12.check_the_shim();
}

#[test]
#[ignore = "needs KFD_GCC14, gcc-12-offload-amdgcn and libnewlib-dev"]
fn version_14_programs_run_as_under_gcn_run() {
    GCC_14.check_plain_programs();
    let program = GCC_14.build("endings", false);
    let descend = |options| program.run(GCC_14.target, options, &["descend"]);
    descend("").expect(0, "so far\n", &[]);
    descend("--stack 16384").expect(139, "so far\n", &["stack overflow", "--stack"]);
}

#[test]
#[ignore = "needs KFD_GCC14, gcc-12-offload-amdgcn and libnewlib-dev"]
fn version_14_programs_with_the_shim_equal_the_hosts_under_both_file_systems() {
    GCC_14.check_the_shim();
}
