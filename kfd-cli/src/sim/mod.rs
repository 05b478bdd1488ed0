//! `kfd sim`: runs any KFD client on the software GPU.

mod folder;
pub(crate) mod library;
mod supervise;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result};
use kfd_sim::__private::session::{self, Mark, Session, Settings, parse_hazard};
use kfd_sim::{Driver, GpuOptions};

use crate::checking::Checking;
use crate::number;
pub(crate) use folder::Folder;
pub(crate) use supervise::Signals;

pub(crate) const TIMED_OUT: u8 = 124;
pub(crate) const LAUNCHER_FAILED: u8 = 125;

/// How many of the last refused calls are explained when the program fails.
const REFUSALS_SHOWN: usize = 10;

/// Runs any KFD client on the software GPU.
///
/// The program must reach the driver through a dynamically linked glibc. Static programs, and those
/// that make raw system calls, see the real machine.
///
/// The exit status is the program's, except 124 after a time-out, 125 for a failure to launch or for
/// something not modelled, and 139 for a hazard under --strict or --check, or a failure after a GPU fault.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A GPU of the machine; may repeat. Options: small-bar, apu, no-svm, no-atomics, vram=BYTES,
    /// hive=N, xccs=N.
    #[arg(long = "gpu", value_name = "TARGET[,OPTION]...", default_value = "gfx1100")]
    #[arg(value_parser = |text: &str| text.parse::<GpuOptions>().map(|_| text.to_owned()))]
    gpus: Vec<String>,
    /// Stops at the first hazard, which is otherwise only reported.
    #[arg(long)]
    strict: bool,
    /// Ignores one kind of hazard, named as in its report; may repeat.
    #[arg(long, value_name = "HAZARD", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| parse_hazard(text).map(|_| text.to_owned()))]
    allow: Vec<String>,
    /// Prints each ioctl, packet and interrupt, decoded, to stderr.
    #[arg(long)]
    trace: bool,
    /// The Linux release whose driver is modelled: 6.7, 6.12 or latest.
    #[arg(long, value_name = "RELEASE", default_value = "latest")]
    #[arg(value_parser = |text: &str| text.parse::<Driver>().map(|_| text.to_owned()))]
    driver: String,
    /// How many threads run workgroups, at most 256 [default: one for each core].
    #[arg(long, value_name = "N", value_parser = number::parse::<u16>)]
    threads: Option<u16>,
    /// Kills the program after this long.
    #[arg(long, value_name = "SECONDS", value_parser = number::seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    timeline: crate::timeline::Args,
    /// The program and its arguments.
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    checking: Checking,
}

impl Args {
    /// One strict GPU, as the other commands have it.
    pub(crate) fn strict(
        target: kfd::Target,
        allowed: &[kfd_sim::Cause],
        timeout: Option<Duration>,
        (timeline, checking): (&crate::timeline::Args, &Checking),
        command: &[OsString],
    ) -> Self {
        Self {
            gpus: vec![target.to_string()],
            strict: true,
            allow: allowed.iter().map(|cause| cause.name().to_owned()).collect(),
            trace: false,
            driver: "latest".into(),
            threads: None,
            timeout,
            timeline: timeline.clone(),
            checking: checking.clone(),
            command: command.to_vec(),
        }
    }
}

/// Returns the exit status.
pub(crate) fn run(args: &Args) -> u8 {
    launch(args, &Signals::hold(), &[]).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        LAUNCHER_FAILED
    })
}

fn say(message: fmt::Arguments<'_>) {
    eprintln!("kfd sim: {message}");
}

/// `variables` are for the program.
pub(crate) fn launch(args: &Args, signals: &Signals, variables: &[(&str, OsString)]) -> Result<u8> {
    let library = library::find()?;
    library::check(&library)?;
    let folder = Folder::create()?;
    let session = Session(folder.path().to_owned());
    let settings = Settings {
        gpus: args.gpus.clone(),
        driver: args.driver.clone(),
        allowed: args.allow.clone(),
        threads: args.threads.unwrap_or(0).into(),
        checks: args.checking.checks.iter().map(ToString::to_string).collect(),
        stats: args.checking.stats,
        strict: args.strict || !args.checking.checks.is_empty(),
        trace: args.trace,
    };
    let findings = args.checking.begin()?;
    let json = serde_json::to_vec(&settings)?;
    let prepared =
        session.prepare(&settings).and_then(|()| std::fs::write(session.settings_file(), json));
    prepared.context("cannot set up the machine")?;
    let recording = args.timeline.record_session(&session)?;
    let library = library::spell(library, folder.path())?;

    let program = &args.command[0];
    let mut command = Command::new(program);
    command
        .args(&args.command[1..])
        .envs(variables.iter().cloned())
        .env(OsStr::from_bytes(session::VARIABLE.to_bytes()), folder.path());
    let mut preloads = env::var_os("LD_PRELOAD").unwrap_or_default();
    preloads.extend([OsStr::new(if preloads.is_empty() { "" } else { ":" }), library.as_os_str()]);
    // tinygrad takes `mmap` from the library that this names, and so would pass the hooks by.
    command.env("LD_PRELOAD", preloads).env("LIBC_PATH", &library);

    let ended = signals
        .supervise(command, args.timeout)
        .with_context(|| format!("cannot run {program:?}"))?;
    recording.write()?;
    let status = ended.map(status_of);
    findings.write(session.findings().lines())?;
    if status != Some(0) {
        explain_failure(&session, program);
    }
    let Some(status) = status else {
        say(format_args!("{program:?} was killed after {:?}", args.timeout.unwrap_or_default()));
        return Ok(TIMED_OUT);
    };
    Ok(verdict(&session, status, settings.strict))
}

/// As a shell gives it.
pub(crate) fn status_of(ended: ExitStatus) -> u8 {
    ended.code().or(ended.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

fn explain_failure(session: &Session, program: &OsStr) {
    if !session.has(Mark::Opened) {
        say(format_args!(
            "{program:?} failed without opening the software GPU, which programs that are static \
             or make raw system calls do not see"
        ));
    }
    let refusals = session.refusals();
    let earlier = refusals.lines().count().saturating_sub(REFUSALS_SHOWN);
    if earlier > 0 {
        say(format_args!("{earlier} earlier refusals are left out; --trace shows all"));
    }
    refusals.lines().skip(earlier).for_each(|why| say(format_args!("refused: {why}")));
}

/// A program may provoke a fault or probe for a call on purpose. If it then succeeds, that stands.
fn verdict(session: &Session, status: u8, strict: bool) -> u8 {
    let failed = status != 0;
    let counts = [
        (Mark::NotModelled, true),
        (Mark::Hazard, true),
        (Mark::Fault, failed),
        (Mark::CallNotModelled, failed || strict),
    ];
    let found = counts.into_iter().find(|&(mark, counts)| counts && session.has(mark));
    found.map_or(status, |(mark, _)| mark.status())
}
