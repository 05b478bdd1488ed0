//! What goes into a program and how it can end, with our own small client.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{EXERCISE, Outcome, TARGETS, exercise, kfd_run, names_in};

const DOORBELL: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/generated/run/exercise-doorbell.hsaco");

fn anywhere() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

#[test]
fn arguments_environment_stdin_and_status_pass_and_constructors_run_once() {
    let programs = TARGETS.map(|target| (target, EXERCISE)).into_iter();
    for (target, program) in programs.chain([("gfx1100", DOORBELL)]) {
        let mut command = kfd_run(target, anywhere(), "", program);
        command.args(["echo", "--threads", "", "zwei Wörter"]).env("GREETING", "a=b");
        let expected = Outcome {
            status: Some(7),
            stdout:
                "constructed 1 time\nargument '--threads'\nargument ''\nargument 'zwei Wörter'\n\
                     GREETING=a=b\n5 bytes: input\n"
                    .into(),
            stderr: "the end\n".into(),
        };
        assert_eq!(Outcome::fed(&mut command, "input"), expected, "{target} {program}");
    }
}

#[test]
fn every_thread_prints_and_the_status_is_the_or_of_theirs() {
    let line = |thread: u32| format!("block {}, thread {}\n", thread / 70, thread % 70);
    let mut lines: Vec<_> = (0..3 * 70).map(line).collect();
    lines.sort();
    for target in ["gfx900", "gfx1100"] {
        let mut command = kfd_run(target, anywhere(), "--threads 70 --blocks-x 0x3", EXERCISE);
        Outcome::of(command.arg("threads")).sorted().expect(7, &lines.concat(), &[]);
    }
}

#[test]
fn device_malloc_gets_aligned_memory_or_null() {
    exercise(anywhere(), "", &["heap", "3000000"]).expect(0, "0 past a 2 MiB boundary, 42\n", &[]);
    for too_much in ["1000000000000000", "18446744073709551615"] {
        exercise(anywhere(), "", &["heap", too_much]).expect(1, "", &[]);
    }
}

#[test]
fn the_stack_is_as_large_as_asked() {
    exercise(anywhere(), "--stack 40000", &["recurse", "100"]).expect(0, "", &[]);
    exercise(anywhere(), "", &["recurse", "100"]).expect(125, "", &["descend+0x", "--stack"]);
}

#[test]
fn exit_abort_and_faults_keep_the_output_and_give_their_status() {
    let exited = exercise(anywhere(), "", &["exit"]);
    assert_eq!(exited, Outcome { status: Some(42), stdout: "exit\n".into(), stderr: "".into() });
    exercise(anywhere(), "", &["abort"]).expect(134, "abort\n", &["abort"]);
    exercise(anywhere(), "", &["trap"]).expect(134, "trap\n", &["+0x"]);
    exercise(anywhere(), "", &["fault", "4096"]).expect(139, "fault\n", &["store_to+0x", "0x1000"]);
}

#[test]
fn a_time_out_stops_a_program_that_spins_or_waits_for_input() {
    // A busy machine may not get as far as the output within the shorter limits.
    let spin = |limit| exercise(anywhere(), &format!("--timeout {limit}"), &["spin"]);
    let printed = [0.3, 3.0, 30.0].into_iter().map(spin).find(|it| !it.stdout.is_empty());
    printed.unwrap().expect(124, "spin\n", &["timed out after"]);

    let mut command = kfd_run("gfx1100", anywhere(), "--timeout 0.2", EXERCISE);
    let mut child = command
        .arg("echo")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let _silent = child.stdin.take();
    assert_eq!(child.wait().unwrap().code(), Some(124));
}

#[test]
fn a_time_out_also_stops_a_launcher_that_is_stuck_on_a_pipe() {
    let directory = tempfile::tempdir().unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, directory.path().join("pipe"), 0o600.into()).unwrap();
    exercise(directory.path(), "--timeout 0.3", &["copy", "pipe", "copy"]).expect(124, "", &[]);
}

/// Starts the program, and waits for it to print `what`.
fn start(command: &mut Command, what: &str) -> (Child, impl Read + use<>) {
    let mut child = command.arg(what).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    output.read_line(&mut line).unwrap();
    assert_eq!(line.trim(), what);
    (child, output)
}

#[test]
fn ctrl_c_keeps_the_output_and_the_files_so_far() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("in"), "kept").unwrap();
    let options = "--memfs --copy-in in:file --copy-out file:out";
    let (mut child, _output) =
        start(&mut kfd_run("gfx1100", directory.path(), options, EXERCISE), "spin");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert_eq!(std::fs::read(directory.path().join("out")).unwrap(), b"kept");
}

#[test]
fn files_are_copied_out_though_nobody_reads_the_output() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("in"), "kept").unwrap();
    let options = "--memfs --copy-in in:file --copy-out file:out";
    let (mut child, mut output) = start(
        &mut kfd_run("gfx1100", directory.path(), options, EXERCISE),
        &format!("yes{}", "s".repeat(100_000)),
    );
    // With that, the next line is under way, and no pipe holds it whole.
    output.read_exact(&mut [0; 10_000]).unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert_eq!(std::fs::read(directory.path().join("out")).unwrap(), b"kept");
}

#[test]
fn a_closed_pipe_ends_a_program_that_would_print_for_ever() {
    let (mut child, output) = start(&mut kfd_run("gfx1100", anywhere(), "", EXERCISE), "yes");
    drop(output);
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn system_needs_its_flag() {
    let command = ["system", "echo from the shell; exit 5"];
    exercise(anywhere(), "", &command).expect(125, "", &["--allow-system", "echo from the shell"]);
    exercise(anywhere(), "--allow-system", &command).expect(5, "from the shell\n", &[]);
    exercise(anywhere(), "--allow-system --memfs", &command).expect(2, "", &["--memfs"]);
}

#[test]
fn what_is_no_program_or_cannot_be_launched_is_explained() {
    let kernel = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/generated/saxpy.hsaco");
    let run =
        |target, options, program| Outcome::of(&mut kfd_run(target, anywhere(), options, program));
    run("gfx1100", "", kernel).expect(125, "", &["_start", "main", "kfd launch"]);
    run("gfx1100", "", "absent\x1b").expect(125, "", &["absent\\", "No such file"]);
    run("gfx1030", "", DOORBELL).expect(125, "", &["gfx1030", "gfx1100"]);
    run("gfx1100", "--threads 64 --threads-y 17", EXERCISE).expect(125, "", &["64x17x1", "1024"]);
    for options in
        ["--threads 0", "--timeout -1", "--timeout nan", "--copy-in x", "--memfs --dir ."]
    {
        run("gfx1100", options, EXERCISE).expect(2, "", &[]);
    }
}

#[test]
fn sixteen_at_once_leave_no_files_behind() {
    let directory = tempfile::tempdir().unwrap();
    let hello = || {
        let mut command = kfd_run("gfx1100", directory.path(), "", EXERCISE);
        let places = ["HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"];
        Outcome::of(command.envs(places.map(|name| (name, directory.path())))).expect(
            0,
            "hello\n",
            &[],
        );
    };
    std::thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(hello))));
    assert_eq!(names_in(directory.path()), [""; 0]);
}
