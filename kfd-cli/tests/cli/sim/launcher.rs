//! Exit statuses, signals, messages, and what is left behind.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::{Ended, shell, sim};

const KFD: &str = env!("CARGO_BIN_EXE_kfd");
const LIBRARY: &str = env!("CARGO_BIN_EXE_libkfd-sim");

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

/// Starts a script, and waits for its first line.
fn start(command: &mut Command, script: &str) -> Child {
    command.args(["sh", "-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

/// The command and, if asked, the library, in a folder that anyone may enter.
fn install(folder: &Path, with_library: bool) -> PathBuf {
    fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    // Were this process to write the copy, another test's child could hold it open, and so busy.
    let mut copy = Command::new("cp");
    copy.arg(KFD).args(with_library.then_some(LIBRARY)).arg(folder);
    assert!(copy.status().unwrap().success());
    folder.join("kfd")
}

#[test]
fn the_programs_streams_and_status_are_passed_on() {
    let ended = shell("", ": </dev/kfd; echo out; echo err >&2; exit 7").expect(7, &[]);
    assert_eq!((&*ended.stdout, &*ended.stderr), ("out\n", "err\n"));
    shell("", "kill -ABRT $$").expect(134, &[]);
}

#[test]
fn options_after_the_program_are_its_own() {
    let ended = Ended::of(Command::new(KFD).args(["sim", "echo", "--strict", "--device", "x"]));
    assert_eq!(ended.expect(0, &[]).stdout, "--strict --device x\n");
}

#[test]
fn a_program_that_fails_without_the_gpu_gets_a_hint() {
    shell("", "exit 1").expect(1, &["without opening", "raw system calls"]);
}

#[test]
fn the_launchers_own_failures_have_their_own_statuses() {
    Ended::of(sim("").arg("no\x1bsuch")).expect(125, &["cannot run \"no\\u{1b}such\"", "No such"]);
    Ended::of(sim("--timeout 0.05").args(["sleep", "600"])).expect(124, &["killed after 50ms"]);
    Ended::of(sim("").arg("true").env("TMPDIR", "/no/such")).expect(125, &["/no/such", "TMPDIR"]);
    shell("--gpu gfx1100,xccs=2", "").expect(125, &["gfx1100 cannot have 2 XCCs"]);
    shell("--gpu gfx803", "").expect(125, &["does not model gfx803"]);
    shell(&"--gpu gfx1100 ".repeat(65), "").expect(125, &["at most 64 GPUs"]);
}

#[test]
fn wrong_usage_names_the_choices() {
    Ended::of(&mut sim("")).expect(2, &["PROGRAM"]);
    shell("--gpu gfx11", "").expect(2, &["gfx11"]);
    shell("--gpu gfx1100,tiny", "").expect(2, &["\"tiny\"", "small-bar"]);
    shell("--gpu gfx1100,hive=0x100000000", "").expect(2, &["at most 32 bits"]);
    shell("--allow page-fault", "").expect(2, &["no hazard \"page-fault\"", "stale-l2"]);
    shell("--driver 5.4", "").expect(2, &["6.7, 6.12 or latest"]);
}

#[test]
fn a_command_without_its_library_says_how_to_get_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(install(folder.path(), false));
    command.args(["sim", "test", "-c", "/dev/kfd"]).env_remove("KFD_SIM_LIBRARY");
    Ended::of(&mut command).expect(125, &["libkfd-sim", "install kfd-cli"]);
    Ended::of(command.env("KFD_SIM_LIBRARY", "/no/such")).expect(125, &["/no/such"]);
    Ended::of(command.env("KFD_SIM_LIBRARY", "/etc/passwd")).expect(125, &["not a shared library"]);
    let built = Path::new(KFD).with_file_name("deps").join("libkfd_sim_preload.so");
    Ended::of(command.env("KFD_SIM_LIBRARY", built)).expect(0, &[]);
}

#[test]
fn an_ordinary_user_can_run_it_from_a_folder_with_a_space() {
    let folder = tempfile::Builder::new().prefix("my tools").tempdir_in("/tmp").unwrap();
    let mut command = Command::new(install(folder.path(), true));
    // SAFETY: it only reads the id.
    if unsafe { libc::geteuid() } == 0 {
        command.uid(65534).gid(65534);
    }
    let script =
        "exec 3<>/dev/kfd 4<>/dev/dri/renderD128; test $(id -u) != 0 && echo $KFD_SIM_SESSION";
    command.args(["sim", "sh", "-c", script]).env_clear().current_dir("/");
    let ended = Ended::of(&mut command).expect(0, &[]);
    assert!(ended.stdout.starts_with("/tmp/") && !Path::new(ended.stdout.trim()).exists());
}

#[test]
fn other_preloaded_libraries_stay() {
    let ended = Ended::of(sim("").args(["printenv", "LD_PRELOAD"]).env("LD_PRELOAD", "libm.so.6"));
    let preloads = ended.expect(0, &[]).stdout;
    assert!(preloads.starts_with("libm.so.6:/") && preloads.trim().ends_with("libkfd-sim"));
}

#[test]
fn a_signal_reaches_the_program_and_no_file_is_left() {
    let temporary = tempfile::tempdir().unwrap();
    let script = ": </dev/kfd; trap 'exit 42' TERM; echo; while :; do sleep 0.01; done";
    let mut child = start(sim("--timeout 60").env("TMPDIR", temporary.path()), script);
    assert!(!is_empty(temporary.path()));
    // SAFETY: it is our own child.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    assert_eq!(child.wait().unwrap().code(), Some(42));
    assert!(is_empty(temporary.path()));
}

#[test]
fn a_killed_launcher_takes_its_program_and_its_files_along() {
    let temporary = tempfile::tempdir().unwrap();
    let mut child = start(sim("").env("TMPDIR", temporary.path()), "echo; read line; echo alive");
    let input = child.stdin.take();
    child.kill().unwrap();
    child.wait().unwrap();
    drop(input);
    let mut rest = String::new();
    child.stdout.unwrap().read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "");
    let is_swept = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        is_empty(temporary.path())
    });
    assert!(is_swept);
}

#[test]
fn our_own_reports_do_not_take_the_software_gpu_for_hardware() {
    let under_sim = |line: &str| {
        let mut command = sim("");
        Ended::of(command.arg(KFD).args(["--device", "0"]).args(line.split(' ')))
            .expect(0, &[])
            .stdout
    };
    for line in ["selftest --json --only fence", "bench --json --time 0 --bytes 4096"] {
        let report: serde_json::Value = serde_json::from_str(&under_sim(line)).unwrap();
        assert_eq!(report["hardware"], false, "{line}");
    }
    assert!(under_sim("saxpy 64").ends_with("(software GPU)\n"));
}
