//! `kfd hip`: runs a HIP program on our `libamdhip64`.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use kfd::Target;
use kfd_hal::Kfd;

use crate::checking::Checking;
use crate::device::{Choice, DEFAULT_TARGET, Hazards, processor, target_of};
use crate::object_file::ObjectFile;
use crate::replacement::Replacement;
use crate::sim::{self, library};
use crate::{number, timeline};

/// Each library's name where the command was installed, and its name for programs.
const LIBRARIES: [(&str, &str); 2] =
    [("libkfd-hip6", "libamdhip64.so.6"), ("libkfd-hip7", "libamdhip64.so.7")];
/// For linkers, and for programs that name no version.
const UNVERSIONED: &str = "libamdhip64.so";

/// Runs a HIP program on kfd's own libamdhip64, with no ROCm runtime.
///
/// The program and its libraries get ours wherever they would have found AMD's. The exit status is
/// the program's, except as for `kfd sim`.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    hazards: Hazards,
    #[command(flatten)]
    timeline: timeline::Args,
    /// Kills the program after this long.
    #[arg(long, value_name = "SECONDS", value_parser = number::seconds)]
    timeout: Option<Duration>,
    /// Runs nothing, and copies the libraries into this folder, for LD_LIBRARY_PATH or a linker.
    #[arg(long, value_name = "FOLDER", conflicts_with = "command")]
    write_libraries: Option<PathBuf>,
    /// The program and its arguments.
    #[arg(required_unless_present = "write_libraries", trailing_var_arg = true)]
    #[arg(value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    checking: Checking,
}

/// Returns the exit status.
pub(crate) fn run(args: &Args, device: Choice) -> u8 {
    let ended = match &args.write_libraries {
        Some(folder) => write_libraries(folder).map(|()| 0),
        None => launch(args, device),
    };
    ended.unwrap_or_else(|error| {
        eprintln!("kfd hip: {error:#}");
        sim::LAUNCHER_FAILED
    })
}

fn find(installed: &str, name: &str) -> Result<PathBuf> {
    let found = library::near_command(&[installed, &format!("../lib/kfd/hip/{name}")])?;
    found.with_context(|| {
        format!("{installed} is not beside the kfd command; install kfd-cli again")
    })
}

fn write_libraries(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {folder:?}"))?;
    for (installed, name) in LIBRARIES {
        let (bytes, mut copy) =
            (fs::read(find(installed, name)?)?, Replacement::begin(&folder.join(name))?);
        copy.write(&|mut file| file.write_all(&bytes))?;
        copy.commit()?;
    }
    match symlink(LIBRARIES[0].1, folder.join(UNVERSIONED)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        linked => Ok(linked?),
    }
}

fn launch(args: &Args, device: Choice) -> Result<u8> {
    let (signals, folder) = (sim::Signals::hold(), sim::Folder::create()?);
    let folder = folder.path();
    ensure!(library::fits(folder), "the loader cannot be told of {folder:?}; set TMPDIR");
    for (installed, name) in LIBRARIES {
        symlink(find(installed, name)?, folder.join(name))?;
    }
    symlink(LIBRARIES[0].1, folder.join(UNVERSIONED))?;
    let first_in = |variable, path: &Path| {
        let mut list = path.as_os_str().to_owned();
        if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
            list.extend([":".into(), rest]);
        }
        (variable, list)
    };
    let auditor = folder.join(LIBRARIES[0].1);
    let mut variables = vec![first_in("LD_LIBRARY_PATH", folder), first_in("LD_AUDIT", &auditor)];

    let program = &args.command[0];
    let target = match device {
        Choice::Sim(target) => Some(sim_target(target, program)),
        Choice::Any if args.checking.is_wanted() => Some(sim_target(None, program)),
        Choice::Real(_) if args.checking.is_wanted() => bail!(Checking::NEEDS_SOFTWARE_GPU),
        Choice::Any if !Path::new(Kfd::PATH).exists() => {
            let target = sim_target(None, program);
            eprintln!("note: there is no /dev/kfd, so this runs on the software GPU ({target})");
            Some(target)
        }
        Choice::Any => None,
        Choice::Real(index) => {
            variables.push(("HIP_VISIBLE_DEVICES", index.to_string().into()));
            None
        }
    };
    if let Some(target) = target {
        let machine = sim::Args::strict(
            target,
            &args.hazards.allow,
            args.timeout,
            (&args.timeline, &args.checking),
            &args.command,
        );
        return sim::launch(&machine, &signals, &variables);
    }
    let (timeline, timelines) = (args.timeline.file()?, folder.join("timelines"));
    if timeline.is_some() {
        fs::create_dir(&timelines)?;
        variables.push(("KFD_HIP_TIMELINES", timelines.clone().into()));
    }
    let mut command = Command::new(program);
    command.args(&args.command[1..]).envs(variables);
    let ended = signals.supervise(command, args.timeout);
    let status = ended.with_context(|| format!("cannot run {program:?}"))?.map(sim::status_of);
    timeline.map(|file| keep_timeline(&timelines, file)).transpose()?;
    Ok(status.unwrap_or_else(|| {
        eprintln!("kfd hip: {program:?} was killed after {:?}", args.timeout.unwrap_or_default());
        sim::TIMED_OUT
    }))
}

/// Each process that used HIP has left one in `folder` at its exit.
fn keep_timeline(folder: &Path, mut file: Replacement) -> Result<()> {
    let all = fs::read_dir(folder)?.map(|entry| fs::read(entry?.path()));
    let all = all.collect::<io::Result<Vec<_>>>()?;
    let Some(longest) = all.iter().max_by_key(|timeline| timeline.len()) else {
        eprintln!("note: there is no timeline, as no process used HIP and then called exit");
        return Ok(());
    };
    if all.len() > 1 {
        eprintln!("note: {} processes used HIP, and the timeline is the busiest one's", all.len());
    }
    file.write(&|mut file| file.write_all(longest))?;
    file.commit()
}

/// The one that was asked for, or else one that the program has code for.
fn sim_target(asked: Option<Target>, program: &OsStr) -> Target {
    let built_for = || {
        let file = ObjectFile::open(Path::new(program)).ok()?;
        target_of(&file).map(|id| id.target).filter(|&it| !DEFAULT_TARGET.runs(it))
    };
    asked.or_else(built_for).map_or(DEFAULT_TARGET, processor)
}
