//! The test suites of ROCm's libraries, and llama.cpp, on our `libamdhip64`. They take hours in
//! full, so each program has a time limit. A case that fails must fail on AMD's library too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::hip_library::Library;
use super::named_by;
use crate::sim::Ended;

const TIMED_OUT: i32 = 124;

fn limit() -> u32 {
    env::var("KFD_LIMIT").map_or(20, |seconds| seconds.parse().unwrap())
}

/// What became of one program's cases.
#[derive(Default)]
struct Outcome {
    listed: usize,
    passed: usize,
    skipped: usize,
    failed: Vec<String>,
}

/// Runs each of `parts` on our library. `run` takes the one case to run, if not all.
fn run_suite(name: &str, parts: &[String], run: impl Fn(Library, &str, Option<&str>) -> Outcome) {
    let (mut totals, mut ours_alone) = ([0; 4], Vec::new());
    let filter = env::var("KFD_ONLY").unwrap_or_default();
    for part in parts.iter().filter(|part| filter.split(',').any(|it| part.contains(it))) {
        let Outcome { listed, passed, skipped, failed } = run(Library::Ours, part, None);
        let counts = [passed, skipped, failed.len(), listed - passed - skipped - failed.len()];
        println!("{part}: {counts:?} {failed:?}");
        totals = [0, 1, 2, 3].map(|index| totals[index] + counts[index]);
        let fails_there = |case: &String| !run(Library::Amds, part, Some(case)).failed.is_empty();
        ours_alone.extend(failed.into_iter().filter(|case| !fails_there(case)));
    }
    let [passed, skipped, failed, not_run] = totals;
    println!("{name}: {passed} passed, {skipped} skipped, {failed} failed, {not_run} not run");
    assert!(
        passed > 0 && ours_alone.is_empty(),
        "on our library alone, these fail: {ours_alone:#?}"
    );
}

fn programs_in(folder: &Path) -> Vec<String> {
    let names =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut programs: Vec<_> = names.filter(|name| name.starts_with("test_")).collect();
    programs.sort();
    programs
}

fn run_googletest(name: &str, libraries: &str, tests: &str) {
    let (libraries, tests) = (named_by(libraries), named_by(tests));
    run_suite(name, &programs_in(&tests), |library, program, case| {
        let run = |seconds, option: String| {
            library.run(
                library.on_sids_loader(&libraries, seconds).arg(tests.join(program)).arg(option),
            )
        };
        let listed = run(120, "--gtest_list_tests".into()).expect(0, &[]).stdout;
        let listed = listed.lines().filter(|line| line.starts_with("  ")).count();
        let ended = run(limit(), format!("--gtest_filter={}", case.unwrap_or("*")));
        let (mut outcome, mut running) = (Outcome { listed, ..Outcome::default() }, None);
        for (mark, rest) in ended.stdout.lines().filter_map(|line| line.split_once("] ")) {
            match mark.rsplit('[').next().unwrap().trim() {
                "RUN" => running = Some(rest.to_owned()),
                "OK" => outcome.passed += running.take().iter().count(),
                "SKIPPED" => outcome.skipped += running.take().iter().count(),
                "FAILED" => outcome.failed.extend(running.take()),
                _ => {}
            }
        }
        with_crash(outcome, &ended, running)
    });
}

/// A program that ends badly fails the case that was running, or else all of itself.
fn with_crash(mut outcome: Outcome, ended: &Ended, running: Option<String>) -> Outcome {
    if ![0, TIMED_OUT].contains(&ended.status) && (running.is_some() || outcome.failed.is_empty()) {
        println!("status {}: {}", ended.status, ended.stderr);
        outcome.listed += usize::from(running.is_none());
        outcome.failed.push(running.unwrap_or("*".into()));
    }
    outcome
}

fn only_file(folder: PathBuf) -> PathBuf {
    fs::read_dir(folder).unwrap().next().unwrap().unwrap().path()
}

/// A program of ggml's, and the folder that it must keep. ggml looks for its CPU back end there.
fn ggml_program(library: Library, program: PathBuf, seconds: u32) -> (Command, tempfile::TempDir) {
    let (libraries, folder) = (named_by("KFD_GGML_LIBRARIES"), tempfile::tempdir().unwrap());
    let cpu = "libggml-cpu-x64.so";
    std::os::unix::fs::symlink(libraries.join("ggml/backends0").join(cpu), folder.path().join(cpu))
        .unwrap();
    let backends = named_by("KFD_GGML_HIP").join("usr/lib/x86_64-linux-gnu/ggml/backends0");
    let mut command = library.on_sids_loader(&libraries, seconds);
    command.env("GGML_BACKEND_PATH", backends.join("libggml-hip.so"));
    command.env("ROCBLAS_TENSILE_LIBPATH", only_file(libraries.join("rocblas")).join("library"));
    command.arg(program).current_dir(&folder);
    (command, folder)
}

mod rocrand {
    use super::*;

    #[test]
    #[ignore = "needs Debian's rocRAND"]
    fn its_own_tests_pass() {
        run_googletest("rocRAND", "KFD_ROCRAND_LIBRARIES", "KFD_ROCRAND_TESTS");
    }

    #[test]
    #[ignore = "needs Debian's rocRAND"]
    fn it_fills_a_buffer_of_rust_code() {
        let (libraries, library) = (named_by("KFD_ROCRAND_LIBRARIES"), Library::Amds);
        // Without `kfd hip`, and with AMD's library on the search path.
        let mut command = library.on_sids_loader(&libraries, 300);
        let ended = Ended::of(command.arg(named_by("KFD_ROCRAND_EXAMPLE"))).expect(0, &[]);
        assert!(ended.stdout.starts_with("4096 of 4096 numbers"), "{ended:?}");
    }
}

mod rocprim {
    #[test]
    #[ignore = "needs Debian's rocPRIM"]
    fn its_warp_and_block_tests_pass() {
        super::run_googletest("rocPRIM", "KFD_ROCPRIM_LIBRARIES", "KFD_ROCPRIM_TESTS");
    }
}

mod ggml {
    use super::*;

    const WITH_ROCBLAS: &str = "MUL_MAT type_a=f32,type_b=f32,m=16,n=(9|16),";

    /// Each with a pattern for its parameters.
    const OPERATORS: [&str; 13] = [
        "ADD .",
        "MUL .",
        "SILU .",
        "SWIGLU .",
        "RMS_NORM .",
        "ROPE mode=0,",
        "SOFT_MAX .",
        "GET_ROWS n=256,m=5,",
        "SET_ROWS .",
        "CPY .",
        WITH_ROCBLAS,
        "MUL_MAT type_a=(f16|q4_0|q8_0|q4_K|q6_K),type_b=f32,m=16,n=(1|8|16),",
        "FLASH_ATTN_EXT hsk=64,.*kv=(113|512),nb=(1|3),.*type_K=f16",
    ];

    #[test]
    #[ignore = "needs Debian's ggml and rocBLAS"]
    fn the_operators_of_a_llama_model_give_what_the_cpu_does() {
        let program =
            named_by("KFD_GGML").join("usr/libexec/x86_64-linux-gnu/ggml/test-backend-ops");
        run_suite("ggml", &OPERATORS.map(String::from), |library, part, case| {
            let (operator, pattern) = part.split_once(' ').unwrap();
            let run = |mode, seconds| {
                let (mut command, _folder) = ggml_program(library, program.clone(), seconds);
                let cases = case.filter(|case| *case != "*").unwrap_or(operator);
                // rocBLAS then names each of its calls.
                command.env("ROCBLAS_LAYER", "1");
                library.run(command.args([mode, "-b", "ROCm0", "-o", cases, "-p", pattern]))
            };
            let cases = |ended: &Ended| -> Vec<(String, String)> {
                let lines = ended.stdout.lines().filter_map(|line| line.trim().split_once("): "));
                let cases = lines.filter(|(name, _)| name.contains(&format!("{operator}(")));
                let name = |text: &str| {
                    format!("{})", &text[text.find(&format!("{operator}(")).unwrap()..])
                };
                cases.map(|(start, verdict)| (name(start), verdict.into())).collect()
            };
            let (listed, ended) =
                (cases(&run("support", 300).expect(0, &[])), run("test", limit()));
            assert!(part != WITH_ROCBLAS || ended.stderr.contains("rocblas_sgemm"), "{ended:?}");
            // The list leaves out fused operators, so those count only once they have run.
            let run = cases(&ended);
            let left = listed.iter().filter(|(name, _)| run.iter().all(|(it, _)| it != name));
            let mut outcome = Outcome { listed: run.len() + left.count(), ..Outcome::default() };
            for (name, verdict) in run {
                match verdict {
                    _ if verdict.contains("FAIL") => outcome.failed.push(name),
                    _ if verdict.contains("not supported") => outcome.skipped += 1,
                    _ => outcome.passed += usize::from(verdict.contains("OK")),
                }
            }
            with_crash(outcome, &ended, None)
        });
    }
}

mod llama {
    use super::*;

    #[test]
    #[ignore = "needs Debian's llama.cpp and a model"]
    fn the_gpu_generates_the_tokens_that_the_cpu_does() {
        let generate = |options: &[&str]| {
            let program = named_by("KFD_LLAMA").join("usr/bin/llama-completion");
            let (mut command, _folder) = ggml_program(Library::Ours, program, 3600);
            command.args(options).arg("--model").arg(named_by("KFD_LLAMA_MODEL"));
            command.args([
                "--prompt",
                "The capital of France is",
                "--predict",
                "12",
                "--temp",
                "0",
            ]);
            command.args(["--ctx-size", "256", "--no-warmup", "--no-conversation", "--verbose"]);
            Library::Ours.run(&mut command).expect(0, &[])
        };
        let (cpu, gpu) = (generate(&["--device", "none"]), generate(&["--gpu-layers", "99"]));
        let gpu = gpu.expect(0, &["offloaded 31/31 layers to GPU"]);
        println!("{}", gpu.stdout);
        assert!(cpu.stdout.contains("Paris") && !cpu.stderr.contains("ROCm0 model buffer"));
        assert_eq!(gpu.stdout, cpu.stdout);
    }
}
