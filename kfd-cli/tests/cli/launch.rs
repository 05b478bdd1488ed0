//! `kfd launch`, `kfd saxpy` and `--device`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

/// A folder with the test kernels, built for gfx1030, and SAXPY for every GPU.
struct Folder(TempDir);

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn succeeds(&self) -> &Self {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self
    }

    #[track_caller]
    fn fails(&self, status: i32, words: &[&str]) {
        assert_eq!((self.status, &*self.stdout), (status, ""), "{}", self.stderr);
        assert!(
            words.iter().all(|word| self.stderr.contains(word)),
            "{words:?} not in: {}",
            self.stderr
        );
    }
}

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("k", include_bytes!("../generated/launch.hsaco"));
        folder.write("saxpy", kfd_cli_tools::saxpy::CODE);
        folder.write("data", &[1, 0, 0, 0]);
        folder
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn run(&self, command: &mut Command) -> Outcome {
        let output = command.current_dir(self.0.path()).output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Outcome {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    fn kfd(&self, words: &str) -> Outcome {
        self.run(
            Command::new(env!("CARGO_BIN_EXE_kfd")).args(words.split(' ')).env("KFD_DEVICE", "sim"),
        )
    }
}

fn bytes(values: impl IntoIterator<Item = i32>) -> Vec<u8> {
    values.into_iter().flat_map(i32::to_le_bytes).collect()
}

#[test]
fn saxpy_verifies_any_count_on_the_gpu_that_is_named() {
    let folder = Folder::new();
    assert_eq!(
        folder.kfd("saxpy").succeeds().stdout,
        "saxpy: verified 1048576 elements on gfx1100 (software GPU)\n"
    );
    for (target, count, decimal) in
        [("gfx900", "0", 0), ("GFX942", "1", 1), ("gfx1013", "0x101", 257)]
    {
        let expected = format!(
            "saxpy: verified {decimal} elements on {} (software GPU)\n",
            target.to_lowercase()
        );
        assert_eq!(
            folder.kfd(&format!("--device sim:{target} saxpy {count}")).succeeds().stdout,
            expected
        );
    }
    folder.kfd("saxpy 4294967296").fails(2, &["does not fit 32 bits"]);
    folder.kfd("--device sim:gfx1 saxpy").fails(2, &["unknown GPU target", "gfx1201"]);
    folder.kfd("--device sim:gfx803 saxpy").fails(1, &["gfx803"]);
    folder.kfd("--device gpu saxpy").fails(2, &["sim:TARGET"]);
}

#[test]
#[ignore = "needs a machine without /dev/kfd"]
fn only_the_default_device_falls_back_to_the_software_gpu_and_says_so() {
    assert!(!Path::new("/dev/kfd").exists());
    let folder = Folder::new();
    let kfd = |words: &[&str]| {
        folder.run(Command::new(env!("CARGO_BIN_EXE_kfd")).args(words).env_remove("KFD_DEVICE"))
    };
    let notice = kfd(&["saxpy", "10"]).succeeds().stderr.clone();
    assert!(notice.contains("software GPU") && notice.lines().count() == 1, "{notice}");
    kfd(&["--device", "0", "saxpy"]).fails(1, &["/dev/kfd", "--device sim"]);
}

#[test]
fn files_values_structs_lds_and_null_reach_the_kernel() {
    let folder = Folder::new();
    folder.write("in", &bytes(0..100));
    let launch = "launch k reverse --strict --grid 1 --block 100 --lds 400 out:a:b:0x190 in:in bytes:feff0300";
    assert_eq!(folder.kfd(&format!("{launch} null")).succeeds().stderr, "");
    assert_eq!(folder.read("a:b"), bytes((0..100).rev().map(|value| (value - 2) << 3)));
    folder.kfd(&format!("{launch} in:data")).succeeds();
    assert_eq!(folder.read("a:b"), bytes((0..100).rev().map(|value| (value - 2) << 3 | 1)));
}

#[test]
fn a_rewritten_file_keeps_its_link_and_its_permissions() {
    let folder = Folder::new();
    let [link, real] = ["link", "y"].map(|name| folder.0.path().join(name));
    folder.write("y", &3.0f32.to_le_bytes());
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("y", &link).unwrap();
    folder
        .kfd("launch saxpy saxpy.kd --grid 1 --block 64 inout:link in:y f32:-0.5 u32:1")
        .succeeds();
    assert_eq!(folder.read("y"), 1.5f32.to_le_bytes());
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(real).unwrap().permissions().mode() & 0o777, 0o640);
    let piped =
        folder.kfd("launch saxpy saxpy --grid 1 --block 1 out:/dev/stdout:4 in:y f32:0 u32:1");
    assert_eq!(piped.succeeds().stdout, "\0\0\0\0");
}

#[test]
fn each_mistake_names_both_sides_and_changes_no_file() {
    let folder = Folder::new();
    let before = folder.names();
    let one = "--grid 1 --block 1";
    let cases: [(&str, &[&str]); 15] = [
        (&format!("k fail {one} inout:data"), &["fail takes 2 arguments", "1 was given"]),
        (&format!("k fail {one} inout:data u64:0"), &["argument 1", "4 bytes", "8 bytes"]),
        (&format!("k fail {one} u64:0 i32:0"), &["argument 0", "a pointer", "8 bytes"]),
        (&format!("k fail {one} inout:data out:new:4"), &["argument 1", "4 bytes", "a buffer"]),
        ("k fail --grid 1 --block 33,32 inout:data i32:0", &["33x32x1", "1024"]),
        (&format!("k fail {one} --lds 65537 inout:data i32:0"), &["65537", "65536"]),
        (&format!("k fail {one} --device sim:gfx1100 inout:data i32:0"), &["gfx1030", "gfx1100"]),
        (&format!("k fial {one}"), &["fial", "fail"]),
        (&format!("data fail {one}"), &["cannot load data"]),
        (&format!("k fail {one} in:missing i32:0"), &["cannot read missing"]),
        (&format!("k fail {one} out:no/folder:4 i32:0"), &["cannot write no/folder"]),
        (&format!("saxpy saxpy {one} inout:data out:./data:4 f32:1 u32:1"), &["both be written"]),
        (&format!("k fail {one} inout:data i32:0"), &["aborted at fail+0x"]),
        (&format!("k fail {one} out:new:4 i32:1"), &["memory fault", "0x12345000", "kernel fail"]),
        (&format!("k fail {one} --timeout 0.2 inout:data i32:2"), &["timed out after 200 ms"]),
    ];
    for (words, expected) in cases {
        folder.kfd(&format!("launch {words}")).fails(1, expected);
        assert_eq!(
            (folder.names(), folder.read("data")),
            (before.clone(), vec![1, 0, 0, 0]),
            "{words}"
        );
    }
    folder.kfd("launch k fail --grid 1,1,1,1 --block 1").fails(2, &["X,Y,Z"]);
    folder.kfd(&format!("launch k fail {one} 7")).fails(2, &["u32:7"]);
}

#[test]
fn a_hazard_fails_the_launch_unless_it_is_allowed() {
    let folder = Folder::new();
    let no_lds = "launch k reverse --grid 1 --block 1 out:data:4 in:data bytes:01000000 null";
    for strict in ["", " --strict"] {
        folder.kfd(&format!("{no_lds}{strict}")).fails(1, &["lds-beyond-size", "--lds"]);
        assert_eq!(folder.read("data"), [1, 0, 0, 0]);
    }
    assert_eq!(folder.kfd(&format!("{no_lds} --allow lds-beyond-size")).succeeds().stderr, "");
    folder.kfd(&format!("{no_lds} --allow lds")).fails(2, &["lds-beyond-size"]);
}

#[test]
fn a_stack_overflow_changes_no_file_and_names_the_option() {
    let folder = Folder::new();
    let launch = "launch k recurse --grid 1 --block 1 out:data:4 i32:40";
    folder.kfd(launch).fails(1, &["stack overflowed", "--stack"]);
    assert_eq!(folder.read("data"), [1, 0, 0, 0]);
    folder.kfd(&format!("{launch} --stack 16384")).succeeds();
    assert_eq!(folder.read("data"), bytes([40]));
}

#[test]
fn a_grid_that_runs_nothing_or_reads_as_one_number_is_refused() {
    let folder = Folder::new();
    for (shape, reason) in [
        ("--grid 0 --block 1", "run nothing"),
        ("--grid 2,2,0 --block 1", "run nothing"),
        ("--grid 1 --block 4,0x0", "run nothing"),
        ("--grid 1,000 --block 1", "1_000"),
        ("--grid 1,048,576 --block 1", "1_000"),
        ("--grid 1 --block 1,024", "1_000"),
    ] {
        folder.kfd(&format!("launch k recurse {shape} out:data:4 i32:2")).fails(2, &[reason]);
        assert_eq!(folder.read("data"), [1, 0, 0, 0]);
    }
    folder.kfd("launch k recurse --grid 1,100 --block 1,0x2 out:data:4 i32:2").succeeds();
}

/// The README's own compiler command builds a kernel, and the host's compiler the same C.
#[test]
fn a_kernels_text_is_printed_and_a_full_disk_is_a_failure() {
    let folder = Folder::new();
    folder.write("say", include_bytes!("../../../kfd/tests/generated/services.hsaco"));
    let words = "launch say say --grid 1 --block 1 u32:7";
    assert_eq!(folder.kfd(words).succeeds().stdout, "n=7\n");
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfd"));
    command.args(words.split(' ')).env("KFD_DEVICE", "sim");
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    folder.run(command.stdout(full)).fails(1, &["cannot write to standard output"]);
}
