//! `kfd selftest`: checks a GPU feature by feature.
//!
//! A fault takes a GPU from its process for good, and a driver call can hang. So the checks run in
//! a [`worker`] process, which the [`supervisor`] replaces after each failure.

mod checks;
mod machine;
mod report;
mod rig;
mod simulated;
mod supervisor;
mod worker;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::CommandFactory;
use clap::error::ErrorKind;

use self::checks::Check;
use self::report::Report;
use self::simulated::{Injection, Profile};
use crate::device::Choice;
use crate::{number, output};

#[derive(clap::Args)]
#[command(after_help = simulated::HELP)]
pub(crate) struct Args {
    /// Print one JSON object; progress goes to standard error
    #[arg(long)]
    json: bool,
    /// List the checks, and run none
    #[arg(long, conflicts_with = "json")]
    list: bool,
    /// Run only these checks
    #[arg(long, value_name = "CHECK,…", value_delimiter = ',', value_parser = checks::named)]
    only: Vec<&'static Check>,
    /// Leave these checks out
    #[arg(long, value_name = "CHECK,…", value_delimiter = ',', value_parser = checks::named)]
    skip: Vec<&'static Check>,
    /// How long to wait for the GPU at each step of a check
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = timeout)]
    timeout: Duration,
    /// Make compute queues take AQL, as they do anyway on a GPU with several XCCs
    #[arg(long)]
    aql: bool,
    /// Break the software GPU, to see a report of a failure
    #[arg(long, value_name = "FAULT[@CHECK[..]]")]
    inject: Vec<Injection>,
    /// Make the software GPU another kind of machine
    #[arg(long, value_name = "PROFILE,…", value_delimiter = ',', ignore_case = true)]
    profile: Vec<Profile>,
    /// Have the software GPU look for bugs in the kernels too: init, races, waits or all
    #[arg(long = "check", value_name = "LIST", value_delimiter = ',')]
    kernel_checks: Vec<kfd_sim::Check>,
    /// Be the worker: run the checks named on standard input
    #[arg(long, hide = true)]
    worker: bool,
}

fn timeout(text: &str) -> Result<Duration> {
    let timeout = number::seconds(text)?;
    ensure!((0.1..=3600.0).contains(&timeout.as_secs_f64()), "write from 0.1 to 3600 seconds");
    Ok(timeout)
}

pub(crate) fn run(args: &Args, choice: Choice) -> Result<ExitCode> {
    if args.list {
        let lines = checks::all().map(|check| format!("{:18} {}\n", check.name, check.about));
        return output::print(&lines.collect::<String>()).map(|()| ExitCode::SUCCESS);
    }
    if !matches!(choice, Choice::Sim(_))
        && args.inject.len() + args.profile.len() + args.kernel_checks.len() != 0
    {
        let message = "--inject, --profile and --check change the software GPU; add --device sim";
        crate::Cli::command().error(ErrorKind::ArgumentConflict, message).exit();
    }
    if args.worker {
        return worker::run(args, choice);
    }
    let mut report = Report::begin(machine::describe(args, choice)?, args.json)?;
    supervisor::run(args, &mut report)?;
    report.end()
}
