//! tinygrad's own tests, and a network that must train as it does on tinygrad's CPU back end.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use super::hip_library::Library;
use super::named_by;
use crate::sim::{Ended, sim};

const TRAIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/clients/train.py");

/// Without `KFD+`, a failure would send tinygrad on to its PCI and USB drivers.
const GPU: &str = "KFD+AMD:LLVM";

/// The back ends order their sums differently, and approximate `exp` and `log` differently.
const TOLERANCE: f64 = 1e-5;

fn on_gpu(target: &str) -> Command {
    let mut command = sim(&format!("--gpu {target} --strict --timeout 600"));
    command.arg("python3");
    command
}

fn prepare(mut python: Command, device: &str, script: &Path) -> Command {
    let llvm = Ended::of(Command::new("llvm-config-22").arg("--libfiles")).expect(0, &[]).stdout;
    python.arg(script).env("PYTHONPATH", named_by("KFD_TINYGRAD")).env("DEV", device);
    // Its cache of compiled kernels would go in the user's home.
    python.env("CC", "clang-22").env("LLVM_PATH", llvm.trim()).env("CACHELEVEL", "0");
    python
}

fn run(python: Command, device: &str, script: &Path) -> Ended {
    run_by(Ended::of, python, device, script)
}

fn run_by(by: fn(&mut Command) -> Ended, python: Command, device: &str, script: &Path) -> Ended {
    let ended = by(&mut prepare(python, device, script)).expect(0, &[]);
    assert!(!ended.stderr.contains("kfd sim:"), "{}", ended.stderr);
    ended
}

fn passes_test_tiny(by: fn(&mut Command) -> Ended, python: Command, device: &str) {
    let tests = named_by("KFD_TINYGRAD").join("test/test_tiny.py");
    // It skips two tests of OpenCL images.
    run_by(by, python, device, &tests).expect(0, &["Ran 21 tests", "OK (skipped=2)"]);
}

fn passes_test_tiny_with_aql(target: &str) {
    let mut python = on_gpu(target);
    python.env("AMD_AQL", "1");
    passes_test_tiny(Ended::of, python, GPU);
}

fn passes_test_tiny_on_hip(target: &str) {
    let mut python = on_gpu(target);
    python.env("ROCM_PATH", named_by("KFD_ROCM"));
    passes_test_tiny(Ended::of, python, "HIP");
}

/// tinygrad opens AMD's library by its path, and compiles with AMD's comgr.
fn passes_test_tiny_on_our_hip(target: &str) {
    let mut python = Library::Ours.on(&[target], 600);
    python.arg("python3").env("ROCM_PATH", named_by("KFD_ROCM")).env_remove("LD_LIBRARY_PATH");
    passes_test_tiny(|python| Library::Ours.run(python), python, "HIP");
}

fn passes_test_tiny_as_it_is(target: &str) {
    passes_test_tiny(Ended::of, on_gpu(target), GPU);
}

/// Two of its tests compute on buffers that nothing has written, for the time and the shapes alone.
fn is_clean_under_all_checks(target: &str) {
    const ON_EMPTY_BUFFERS: [&str; 2] = ["test_beam", "test_mnist_backward"];
    let checked = |tests: &[&str]| {
        let mut command = sim(&format!("--gpu {target} --check all --timeout 600"));
        // The script comes last, and the names must follow it.
        command.args(["sh", "-c", r#"exec python3 "$1" $0"#]);
        command.arg(tests.iter().map(|name| format!("TestTiny.{name} ")).collect::<String>());
        command
    };
    let script = named_by("KFD_TINYGRAD").join("test/test_tiny.py");
    let source = std::fs::read_to_string(&script).unwrap();
    let names = source.split("def ").filter_map(|rest| rest.split('(').next());
    let others: Vec<_> =
        names.filter(|it| it.starts_with("test_") && !ON_EMPTY_BUFFERS.contains(it)).collect();
    run(checked(&others), GPU, &script).expect(0, &["Ran 19 tests", "OK (skipped=2)"]);
    for test in ON_EMPTY_BUFFERS {
        Ended::of(&mut prepare(checked(&[test]), GPU, &script))
            .expect(139, &["hazard (uninitialised)"]);
    }
}

fn train(python: Command, device: &str) -> Value {
    serde_json::from_str(&run(python, device, Path::new(TRAIN)).stdout).unwrap()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

fn trains_as_the_cpu_does(target: &str) {
    static CPU: LazyLock<Value> = LazyLock::new(|| train(Command::new("python3"), "CPU:LLVM"));
    let (gpu, cpu) = (train(on_gpu(target), GPU), &*CPU);
    assert_eq!([&gpu["device"], &cpu["device"]], ["AMD", "CPU"]);
    let losses = numbers(&cpu["losses"]);
    assert!(losses[losses.len() - 1] < 0.6 * losses[0], "nothing was learnt: {losses:?}");
    for (what, count) in [("losses", 6), ("weights", 640)] {
        let (found, expected) = (numbers(&gpu[what]), numbers(&cpu[what]));
        assert_eq!([found.len(), expected.len()], [count; 2]);
        let errors = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
        let worst = errors.fold(0.0, f64::max);
        println!("{target}: the {what} differ by at most {worst:.1e}");
        assert!(worst <= TOLERANCE);
    }
}

macro_rules! on_each {
    ($($check:ident: $($target:ident)*;)*) => {$(
        mod $check {$(
            #[test]
            #[ignore = "needs tinygrad, Python and LLVM 22"]
            fn $target() {
                crate::clients::tinygrad::$check(stringify!($target));
            }
        )*}
    )*};
}

on_each! {
    passes_test_tiny_as_it_is: gfx1100 gfx942;
    passes_test_tiny_on_our_hip: gfx1100;
    trains_as_the_cpu_does: gfx1100 gfx1201;
}

/// Too slow for CI.
mod thorough {
    on_each! {
        passes_test_tiny_as_it_is: gfx950 gfx1151 gfx1201;
        is_clean_under_all_checks: gfx1100 gfx1201 gfx942;
        passes_test_tiny_with_aql: gfx1100 gfx1201;
        passes_test_tiny_on_hip: gfx1100 gfx1201;
        passes_test_tiny_on_our_hip: gfx1201;
        trains_as_the_cpu_does: gfx942;
    }
}
