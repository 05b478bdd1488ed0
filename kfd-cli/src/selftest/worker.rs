//! The process that touches the GPU. It answers in JSON.
//!
//! Each line of its input is a [`Request`].

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Args;
use super::checks::{self, Check};
use super::report::Status;
use super::rig::{Rig, Unsupported};
use super::simulated::{self, Injection};
use crate::device::{Choice, Gpu, Needs};

#[derive(Serialize, Deserialize)]
pub(super) struct Request<'a> {
    pub(super) check: &'a str,
    /// The check that the report has reached.
    pub(super) stage: &'a str,
    /// Whether code and data reach VRAM by SDMA, and not by a compute queue.
    pub(super) by_sdma: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// What the check does next. It goes first, so that it is known even if the process dies.
    Step(String),
    /// For the end of the report.
    Note(String),
    Done(Status, Option<String>),
}

fn send(message: &Message) {
    let sent = serde_json::to_string(message).map(|line| writeln!(io::stdout(), "{line}"));
    if !matches!(sent, Ok(Ok(()))) {
        // The supervisor is gone.
        std::process::exit(1);
    }
}

/// Says what a check is about to do, in words that follow "while".
pub(super) fn step(doing: impl Into<String>) {
    send(&Message::Step(doing.into()));
}

fn open(args: &Args, choice: Choice) -> Result<Rig> {
    step("opening the GPU");
    let gpu = match choice {
        Choice::Sim(target) => {
            let sim = simulated::build(target, args)?;
            simulated::inject(&sim, args.inject.iter().filter(|fault| fault.is_from_start()))?;
            Gpu { device: kfd::Context::with_os(sim.clone())?.device(0)?, sim: Some(sim) }
        }
        _ => choice.open(Needs { no_fallback: true, ..Needs::default() })?,
    };
    gpu.device.set_prefer_aql(args.aql);
    Ok(Rig::new(gpu, args.timeout))
}

fn attempt(rig: &Rig, faults: &[&Injection], check: &Check) -> Result<()> {
    step("setting up");
    if let Some(sim) = &rig.gpu.sim {
        simulated::inject(sim, faults.iter().copied())?;
    }
    (check.run)(rig).map_err(|error| rig.gpu.explain(error))
}

fn verdict(outcome: Result<()>) -> Message {
    match outcome {
        Ok(()) => Message::Done(Status::Passed, None),
        Err(error) => {
            let lacking = error.is::<Unsupported>()
                || error.downcast_ref().map(kfd::Error::kind) == Some(kfd::ErrorKind::Unsupported);
            let status = if lacking { Status::Skipped } else { Status::Failed };
            Message::Done(status, Some(format!("{error:#}")))
        }
    }
}

pub(super) fn run(args: &Args, choice: Choice) -> Result<ExitCode> {
    let mut kept = None;
    for line in io::stdin().lines() {
        let line = line?;
        let Request { check, stage, by_sdma } = serde_json::from_str(&line)?;
        let (check, stage) = (checks::named(check)?, checks::named(stage)?);
        let faults: Vec<_> =
            args.inject.iter().filter(|fault| fault.strikes(check, stage)).collect();
        let outcome = kept.take().map_or_else(|| open(args, choice), Ok).and_then(|rig| {
            rig.device().set_sdma_transfers(by_sdma);
            let outcome = attempt(&rig, &faults, check);
            if rig.device().uses_fallback_save_area() {
                let note = "the driver insists on too small a wave-save area, so the fallback was \
                            used; a failure of preemption may come from that";
                send(&Message::Note(note.into()));
            }
            // A fault for one check ends with it: the next gets a new software GPU.
            kept = Some(rig).filter(|_| faults.is_empty());
            outcome
        });
        send(&verdict(outcome));
    }
    Ok(ExitCode::SUCCESS)
}
