//! Programs linked with LLVM's real libc. `KFD_LIBC` is the folder that `cargo xtask libc` prints.

use std::path::PathBuf;
use std::process::Command;

use super::oracle::{Built, assert_endings, assert_equals_host, source};
use super::{Outcome, TARGETS, assert_copies, kfd_run};

fn libc() -> PathBuf {
    std::env::var_os("KFD_LIBC").expect("KFD_LIBC is what `cargo xtask libc` prints").into()
}

fn clang(target: &str) -> Command {
    let mut clang = Command::new("clang-22");
    clang.arg("--config").arg(libc().join("clang.cfg")).args(["-O2", &format!("-mcpu={target}")]);
    clang
}

fn build(name: &str, target: &str) -> Built {
    Built::by(clang(target).arg(source(name)))
}

fn assert_equals_host_everywhere(name: &str, option_sets: &[&str]) {
    for target in TARGETS {
        assert_equals_host(name, &build(name, target), target, option_sets);
    }
}

#[test]
#[ignore = "needs clang-22 and KFD_LIBC"]
fn printf_malloc_arguments_environment_and_stdin_equal_the_hosts() {
    assert_equals_host_everywhere("basics", &[""]);
}

#[test]
#[ignore = "needs clang-22 and KFD_LIBC"]
fn files_equal_the_hosts_under_both_file_systems() {
    assert_equals_host_everywhere("streams", &["", "--memfs"]);
}

#[test]
#[ignore = "needs clang-22 and KFD_LIBC"]
fn the_lines_of_256_threads_equal_the_hosts() {
    assert_equals_host_everywhere("threads", &["--threads 128 --blocks 2"]);
}

#[test]
#[ignore = "needs clang-22 and KFD_LIBC"]
fn each_way_to_end_gives_its_status() {
    assert_endings(&build("endings", "gfx1100"), "gfx1100", "");
}

#[test]
#[ignore = "needs clang-22 and KFD_LIBC"]
fn ten_megabytes_are_copied_unchanged() {
    let program = build("copy", "gfx942");
    assert_copies(10 << 20, |directory| {
        kfd_run("gfx942", directory, "--threads 64", program.path())
    });
}

#[test]
#[ignore = "needs clang-22"]
fn other_versions_of_the_protocol_are_refused_by_name() {
    let cases = [
        ("-DCLIENT=__llvm_libc_rpc_client[8] -DEND=int", "LLVM 19"),
        ("-DCLIENT=__llvm_rpc_client[552] -DEND=int", "LLVM 20 or 21"),
        ("-DCLIENT=__llvm_rpc_client[600] -DEND=void", "600 bytes"),
        ("-DCLIENT=another[1] -DEND=void", "no `__llvm_rpc_client`"),
    ];
    for (macros, message) in cases {
        let mut clang = Command::new("clang-22");
        clang.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-std=c23"]);
        let program = Built::by(clang.args(macros.split(' ')).arg(source("foreign")));
        program.run("gfx1100", "", &[]).expect(125, "", &[message]);
    }
}

/// With the arguments, environment and grids of their CMakeLists.txt, but fewer blocks for malloc.
#[test]
#[ignore = "needs clang-22 and KFD_LIBC"]
fn llvms_own_integration_tests_pass() {
    let cube = "--blocks-x 2 --blocks-y 2 --blocks-z 2 --threads-x 4 --threads-y 4 --threads-z 4";
    let tests = [
        ("startup/gpu/args_test", "", ""),
        ("startup/gpu/init_fini_array_test", "", ""),
        ("startup/gpu/rpc_test", "", cube),
        ("startup/gpu/rpc_interface_test", "", ""),
        ("startup/gpu/rpc_stream_test", "", "--threads 32 --blocks 8"),
        ("startup/gpu/rpc_lane_test", "-mno-wavefrontsize64", "--threads 32"),
        ("startup/gpu/rpc_lane_test", "-mwavefrontsize64", "--threads 64"),
        ("src/stdio/gpu/printf_test", "", "--threads 32 --blocks 4"),
        ("src/stdlib/gpu/malloc", "", "--threads 256 --blocks 4"),
    ];
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir(directory.path().join("testdata")).unwrap();
    let source = libc().join("source");
    for (test, flags, options) in tests {
        let mut compiler = clang("gfx1100");
        // The tests call the library's internals.
        compiler.args([
            "-w",
            "-fno-exceptions",
            "-DLIBC_FULL_BUILD",
            "-DLIBC_NAMESPACE=__llvm_libc",
        ]);
        compiler.args(flags.split_whitespace()).arg("-I").arg(&source);
        let program = Built::by(compiler.arg(source.join(format!("test/integration/{test}.cpp"))));
        let mut command = kfd_run("gfx1100", directory.path(), options, program.path());
        command.args(["1", "2", "3"]).envs([("FRANCE", "Paris"), ("GERMANY", "Berlin")]);
        let passed = Outcome { status: Some(0), stdout: "".into(), stderr: "".into() };
        assert_eq!(Outcome::of(&mut command), passed, "{test} {flags}");
    }
}
