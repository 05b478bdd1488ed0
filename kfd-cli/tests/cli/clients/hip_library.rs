//! Running a program on AMD's `libamdhip64` or on ours.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::named_by;
use crate::sim::{Ended, sim};

pub(super) const KFD: &str = env!("CARGO_BIN_EXE_kfd");

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Library {
    Amds,
    Ours,
}

impl Library {
    /// A strict machine with these GPUs, which still needs its program. AMD's libraries are on the
    /// search path either way.
    pub(super) fn on(self, gpus: &[&str], seconds: u32) -> Command {
        self.checking("memory", gpus, seconds)
    }

    /// The same with other checks.
    pub(super) fn checking(self, checks: &str, gpus: &[&str], seconds: u32) -> Command {
        let machine: String = gpus.iter().map(|gpu| format!("--gpu {gpu} ")).collect();
        let mut command = sim(&format!("{machine} --check {checks} --timeout {seconds}"));
        match (self, gpus) {
            (Self::Amds, _) => {}
            (Self::Ours, [gpu]) => {
                command = Command::new(KFD);
                command.args([
                    format!("--device=sim:{gpu}"),
                    "hip".into(),
                    format!("--check={checks}"),
                ]);
                command.args([format!("--timeout={seconds}"), "--".into()]);
            }
            // To the inner command, these are real GPUs.
            (Self::Ours, _) => _ = command.args([KFD, "hip", "--"]),
        }
        command.env("LD_LIBRARY_PATH", named_by("KFD_ROCM").join("lib"));
        for variable in ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] {
            command.env_remove(variable);
        }
        // A program that aborts may leave a core file.
        command.env_remove("KFD_DEVICE").current_dir(env!("CARGO_TARGET_TMPDIR"));
        command
    }

    /// Runs the command, and checks from the maps of its processes whose runtime they had.
    pub(super) fn run(self, command: &mut Command) -> Ended {
        static RECORDER: LazyLock<PathBuf> = LazyLock::new(|| {
            let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libmaps.so");
            let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/clients/maps.c");
            let mut cc = Command::new("cc");
            Ended::of(cc.args(["-shared", "-fPIC", source, "-o"]).arg(&library)).expect(0, &[]);
            library
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        let ended = Ended::of(command.env("LD_PRELOAD", &*RECORDER).env("KFD_MAPS", file.path()));
        let maps = fs::read_to_string(&file).unwrap();
        let found = ["libkfd-hip", "libamdhip64", "libhsa-runtime"].map(|name| maps.contains(name));
        match self {
            Self::Ours => assert_eq!(found, [true, false, false], "{ended:?}"),
            // One that is killed has not shown what it loaded later.
            Self::Amds => assert!(!found[0] && (found[2] || ended.status == 124), "{ended:?}"),
        }
        ended
    }

    /// The start of a command for a program of Debian sid, with the libraries in that folder.
    pub(super) fn on_sids_loader(self, libraries: &Path, seconds: u32) -> Command {
        let mut command = self.on(&["gfx1100"], seconds);
        let folders = [libraries.into(), libraries.join("llama"), named_by("KFD_ROCM").join("lib")];
        command.arg(libraries.join("ld-linux-x86-64.so.2")).arg(OsStr::new("--library-path"));
        command.arg(std::env::join_paths(folders).unwrap());
        command
    }
}
