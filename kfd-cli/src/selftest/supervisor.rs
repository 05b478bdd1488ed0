//! Hands checks to a worker process, and deals with one that fails, crashes or hangs.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Args;
use super::checks::{self, Check};
use super::report::{Report, Status};
use super::worker::{Message, Request};

/// A worker that is silent for this many time-outs is stuck outside any wait of the runtime's.
const SILENT_TIMEOUTS: u32 = 3;
/// How often a real GPU is probed after a failure, a time-out apart. A reset takes seconds.
const PROBES: u32 = 3;
/// How long a process may take to die. The driver tears its queues down first.
const DYING: Duration = Duration::from_secs(20);

struct Worker {
    process: Child,
    messages: Receiver<Message>,
}

impl Worker {
    fn start() -> Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .args(std::env::args_os().skip(1).filter(|argument| argument != "--"))
            .arg("--worker")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let lines = BufReader::new(process.stdout.take().context("it has no pipe")?).lines();
        let (sender, messages) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let lines = lines.map_while(Result::ok);
            lines
                .filter_map(|line| serde_json::from_str(&line).ok())
                .try_for_each(|it| sender.send(it))
        })?;
        Ok(Self { process, messages })
    }

    fn ask(
        &mut self,
        request: &str,
        timeout: Duration,
        notes: &mut Vec<String>,
    ) -> (Status, Option<String>) {
        // If the worker is gone, the missing answer says so.
        let _ = self.process.stdin.as_mut().map(|pipe| writeln!(pipe, "{request}"));
        let (patience, mut step) = (timeout * SILENT_TIMEOUTS, "starting".to_owned());
        let why = loop {
            match self.messages.recv_timeout(patience) {
                Ok(Message::Step(next)) => step = next,
                Ok(Message::Note(note)) => notes.push(note),
                Ok(Message::Done(Status::Failed, why)) => break why.unwrap_or_default(),
                Ok(Message::Done(status, why)) => return (status, why),
                Err(RecvTimeoutError::Timeout) => {
                    break format!("the process hung for {patience:?}, and was killed");
                }
                Err(RecvTimeoutError::Disconnected) => {
                    let status = self.wait().map(|status| format!(" ({status})"));
                    break format!("the process died{}", status.unwrap_or_default());
                }
            }
        };
        (Status::Failed, Some(format!("while {step}: {why}")))
    }

    /// `None` if it does not end, as when it sleeps in the driver and ignores signals.
    fn wait(&mut self) -> Option<ExitStatus> {
        let started = Instant::now();
        while started.elapsed() < DYING {
            if let Some(status) = self.process.try_wait().ok()? {
                return Some(status);
            }
            thread::sleep(Duration::from_millis(2));
        }
        None
    }

    /// Returns whether it is gone.
    fn stop(mut self) -> bool {
        let _ = self.process.kill();
        self.wait().is_some()
    }
}

struct Supervisor<'a> {
    args: &'a Args,
    worker: Option<Worker>,
    /// Checks that did not pass, with the reason to skip those that need them.
    blocked: HashMap<&'static str, String>,
    /// The reason to skip all that are left.
    given_up: Option<String>,
    /// Whether the GPU has done any work, so that probing it means something.
    has_responded: bool,
    /// A compute queue failed to move data and SDMA did not, so later checks use that.
    by_sdma: bool,
    /// From workers, and not yet in the report.
    notes: Vec<String>,
}

impl Supervisor<'_> {
    fn ask(&mut self, check: &str, stage: &str) -> Result<(Status, Option<String>)> {
        let request = serde_json::to_string(&Request { check, stage, by_sdma: self.by_sdma })?;
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => Worker::start().context("cannot start a process for the checks")?,
        };
        let answer = worker.ask(&request, self.args.timeout, &mut self.notes);
        if answer.0 != Status::Failed {
            self.worker = Some(worker);
        } else if !worker.stop() {
            self.given_up =
                Some("an earlier check is stuck in the driver, and cannot be killed".into());
        }
        Ok(answer)
    }

    /// Makes sure that the GPU works for a new process, so that one hang is not blamed on all.
    fn recover(&mut self, culprit: &Check, probes: u32) -> Result<()> {
        for probe in 0..probes {
            if probe != 0 {
                thread::sleep(self.args.timeout);
            }
            if self.given_up.is_some() || self.ask(checks::PROBE, culprit.name)?.0 == Status::Passed
            {
                return Ok(());
            }
        }
        self.given_up = Some(format!("the GPU has not responded since {} failed", culprit.name));
        Ok(())
    }

    /// Called once SDMA has moved data. Returns whether it now stands in for a compute queue.
    fn fall_back_to_sdma(&mut self) -> bool {
        self.by_sdma = checks::COMPUTE_MOVES.iter().any(|name| self.blocked.contains_key(name));
        self.blocked.remove(checks::TRANSFER);
        self.by_sdma
    }

    fn reason_to_skip(&self, check: &Check) -> Option<String> {
        let blocked = || check.needs.iter().find_map(|need| self.blocked.get(need));
        self.given_up.as_ref().or_else(blocked).cloned()
    }
}

pub(super) fn run(args: &Args, report: &mut Report) -> Result<()> {
    let mut supervisor = Supervisor {
        args,
        worker: None,
        blocked: HashMap::new(),
        given_up: None,
        has_responded: false,
        by_sdma: false,
        notes: Vec::new(),
    };
    let among = |list: &[&Check], check: &Check| list.iter().any(|it| it.name == check.name);
    let mut culprit = None;
    for check in checks::all().filter(|check| args.only.is_empty() || among(&args.only, check)) {
        report.announce(check)?;
        if among(&args.skip, check) {
            report.record(
                check,
                Status::Skipped,
                Some("left out by --skip".into()),
                Duration::ZERO,
            )?;
            continue;
        }
        if let Some(culprit) = culprit.take().filter(|_| supervisor.has_responded) {
            supervisor.recover(culprit, if report.is_hardware() { PROBES } else { 1 })?;
        }
        let started = Instant::now();
        let (status, reason) = match supervisor.reason_to_skip(check) {
            Some(reason) => (Status::Skipped, Some(reason)),
            None => supervisor.ask(check.name, check.name)?,
        };
        match status {
            Status::Passed => supervisor.has_responded |= check.name == checks::PROBE,
            Status::Failed => {
                supervisor
                    .blocked
                    .insert(check.name, format!("needs {}, which failed", check.name));
                culprit = Some(check);
            }
            Status::Skipped => {
                supervisor.blocked.insert(check.name, reason.clone().unwrap_or_default());
            }
        }
        report.record(check, status, reason, started.elapsed())?;
        supervisor.notes.drain(..).for_each(|note| report.note(&note));
        if (check.name, status) == (checks::SDMA_TRANSFER, Status::Passed)
            && supervisor.fall_back_to_sdma()
        {
            report
                .note("a compute queue failed to fill or copy, so later checks moved data by SDMA");
        }
    }
    supervisor.worker.map(Worker::stop);
    Ok(())
}
