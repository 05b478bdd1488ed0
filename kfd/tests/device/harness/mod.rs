//! Turns cases into trials, and runs them.

mod case;
mod kernels;
mod rig;
mod threads;

use std::process::{Command, ExitCode};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use kfd::Target;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

pub(crate) use self::case::{Case, FEW, Outcome, Stop, assert_refused, case, need};
pub(crate) use self::kernels::{
    BASICS, BASICS_WAVE64, Basics, Enqueue, Gate, Launcher, counting, ids_of, recursed, stacked,
    stepped,
};
pub(crate) use self::rig::{AnyEngine, BRIEF, PATIENCE, Rig, unchecked};
pub(crate) use self::threads::{await_word, fixed_addresses, load, on_threads};

/// Set in the child process that runs one case.
const IS_CHILD: &str = "KFD_SUITE_CHILD";
/// How a child says that its case does not apply; the reason follows.
const SKIP_MARK: &str = "the case was skipped: ";
/// The trials of a plain run that lack something, each with its reason.
const SKIPPED: &str = include_str!("../skipped.txt");
const HANG: Duration = Duration::from_secs(900);

#[derive(Clone, Copy)]
enum Place {
    Real(usize),
    Simulated(Target),
}

fn chosen_place() -> Option<Place> {
    let text = std::env::var("KFD_DEVICE").unwrap_or_default();
    match text.strip_prefix("sim:") {
        Some(target) => Some(Place::Simulated(target.parse().expect("KFD_DEVICE names a target"))),
        None if text.is_empty() || text == "sim" => None,
        None => Some(Place::Real(text.parse().expect("KFD_DEVICE is a number, sim or sim:TARGET"))),
    }
}

pub(crate) fn main(modules: &[&'static [Case]]) -> ExitCode {
    let (mut arguments, chosen) = (Arguments::from_args(), chosen_place());
    if matches!(chosen, Some(Place::Real(_))) {
        // Cases would otherwise compete for queues, and see each other's traps.
        arguments.test_threads = Some(1);
    }
    let aql = std::env::var_os("KFD_AQL").is_some();
    let is_plain = chosen.is_none() && !aql;
    let mut trials = Vec::new();
    for case in modules.iter().copied().flatten() {
        let places = match chosen {
            Some(place) => vec![place],
            None => case.targets.iter().copied().map(Place::Simulated).collect(),
        };
        let again = places.last().filter(|_| is_plain);
        trials.extend(places.iter().map(|&place| trial(case, place, aql, is_plain)));
        trials.extend(again.map(|&place| trial(case, place, true, is_plain)));
    }
    for (name, _) in listed_skips().filter(|_| is_plain) {
        assert!(trials.iter().any(|it| it.name() == name), "skipped.txt has {name}, which is gone");
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn listed_skips() -> impl Iterator<Item = (&'static str, &'static str)> {
    SKIPPED.lines().map(|line| line.split_once(' ').expect("a line is a trial and its reason"))
}

/// Fails a trial that was skipped and is not listed so, or the other way round.
fn as_listed(name: &str, outcome: Outcome) -> Outcome {
    let listed = listed_skips().find(|&(listed, _)| listed == name).map(|(_, reason)| reason);
    match &outcome {
        Ok(()) if listed.is_some() => Err(Stop::Failed("it ran; take it off skipped.txt".into())),
        Err(Stop::Skipped(reason)) if listed != Some(reason) => {
            Err(Stop::Failed(format!("it was skipped, and skipped.txt lacks: {name} {reason}")))
        }
        _ => outcome,
    }
}

fn trial(case: &'static Case, place: Place, aql: bool, is_plain: bool) -> Trial {
    let path = case.name.trim_start_matches("device::");
    let name = match place {
        Place::Real(index) => format!("{path}::gpu{index}"),
        Place::Simulated(target) => format!("{path}::{target}"),
    } + if aql { "::aql" } else { "" };
    Trial::ignorable_test(name.clone(), move || {
        let _watchdog = watchdog(name.clone());
        let outcome = run(case, place, aql, &name);
        match if is_plain { as_listed(&name, outcome) } else { outcome } {
            Ok(()) => Ok(Completion::Completed),
            Err(Stop::Skipped(reason)) => {
                if std::env::var_os(IS_CHILD).is_some() {
                    eprintln!("{SKIP_MARK}{reason}");
                }
                Ok(Completion::ignored_with(reason))
            }
            Err(Stop::Failed(message)) => Err(Failed::from(message)),
        }
    })
    .with_ignored_flag(case.is_ignored)
}

/// Ends the process unless the result is dropped in time, since a hung thread cannot be stopped.
fn watchdog(name: String) -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        if receiver.recv_timeout(HANG) == Err(RecvTimeoutError::Timeout) {
            eprintln!("\n{name} has hung for {HANG:?}");
            std::process::abort();
        }
    });
    sender
}

fn run(case: &Case, place: Place, aql: bool, name: &str) -> Outcome {
    let is_real = matches!(place, Place::Real(_));
    need(!is_real || case.machine.is_none(), "the software GPU")?;
    // A real driver keeps its state, and its faults, for as long as the process lives.
    let alone = case.needs_process || is_real && !case.provokes.is_empty();
    if alone && std::env::var_os(IS_CHILD).is_none() {
        return run_in_child(case, name);
    }
    let run = |rig: &Rig| {
        rig.gpu.set_prefer_aql(aql);
        (case.run)(rig)
    };
    match place {
        Place::Real(index) => run(&Rig::real(index)?),
        Place::Simulated(target) => {
            let builder = case.machine.unwrap_or(case::typical)(target);
            Rig::simulate(builder, case.provokes, case.leaks, run)
        }
    }
}

fn run_in_child(case: &Case, name: &str) -> Outcome {
    let output = Command::new(std::env::current_exe()?)
        .args([name, "--exact", "--include-ignored", "--test-threads=1"])
        .env(IS_CHILD, "1")
        .envs(case.environment)
        .output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    match text.split_once(SKIP_MARK) {
        Some((_, reason)) => Err(Stop::Skipped(reason.trim().to_owned())),
        None if output.status.success() && text.contains(" 1 passed") => Ok(()),
        None => Err(Stop::Failed(format!("its process ended with {}:\n{text}", output.status))),
    }
}
