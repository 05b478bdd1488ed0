//! The results, shown as they come.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::checks::Check;
use super::machine::Machine;
use crate::output::{self, escaped};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    about: &'static str,
    status: Status,
    /// Why it failed or was skipped.
    reason: Option<String>,
    milliseconds: u128,
}

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    machine: Machine,
    checks: Vec<Row>,
    /// What a reader must know about how the checks ran.
    notes: Vec<String>,
    #[serde(skip)]
    json: bool,
}

impl Report {
    pub(super) fn begin(machine: Machine, json: bool) -> Result<Self> {
        let report = Self { machine, checks: Vec::new(), notes: Vec::new(), json };
        report.show(&report.machine.text()).map(|()| report)
    }

    pub(super) fn is_hardware(&self) -> bool {
        self.machine.hardware
    }

    fn show(&self, text: &str) -> Result<()> {
        if self.json {
            // Progress that cannot be shown is no reason to lose the results.
            let _ = std::io::stderr().write_all(text.as_bytes());
            return Ok(());
        }
        output::print(text)?;
        let _ = std::io::stdout().flush();
        Ok(())
    }

    /// Shows the name before the check runs: if the machine freezes, it is the last thing on screen.
    pub(super) fn announce(&self, check: &Check) -> Result<()> {
        self.show(&format!("{:18} ", check.name))
    }

    /// Completes the line that [`Self::announce`] began.
    pub(super) fn record(
        &mut self,
        check: &Check,
        status: Status,
        reason: Option<String>,
        took: Duration,
    ) -> Result<()> {
        let (name, about, why) = (check.name, check.about, reason.as_deref().unwrap_or_default());
        self.show(&match status {
            Status::Passed => format!("passed   {about}\n"),
            Status::Skipped => format!("skipped  {}\n", escaped(why)),
            Status::Failed => {
                let lines = why.lines().map(|line| format!("    {}\n", escaped(line)));
                format!("FAILED   {about}\n{}", lines.collect::<String>())
            }
        })?;
        self.checks.push(Row { name, about, status, reason, milliseconds: took.as_millis() });
        Ok(())
    }

    pub(super) fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.to_owned());
        }
    }

    fn names(&self, status: Status) -> Vec<&'static str> {
        self.checks.iter().filter(|row| row.status == status).map(|row| row.name).collect()
    }

    pub(super) fn end(self) -> Result<ExitCode> {
        let [passed, failed, skipped] =
            [Status::Passed, Status::Failed, Status::Skipped].map(|status| self.names(status));
        let mut text = format!(
            "\n{} passed, {} failed, {} skipped\n",
            passed.len(),
            failed.len(),
            skipped.len()
        );
        if !failed.is_empty() {
            text += &format!("Broken: {}\n", failed.join(", "));
        }
        text.extend(self.notes.iter().map(|note| format!("Note: {}\n", escaped(note))));
        text += match (self.is_hardware(), failed.is_empty()) {
            (false, _) => "No hardware ran: these results are of the software GPU.\n",
            (true, true) => "Please send us this report: it is evidence that the GPU works.\n",
            (true, false) => {
                "Please paste this report into a bug, with the output of\n\
                 sudo dmesg | grep -iE 'amdgpu|kfd' | tail -100\n"
            }
        };
        self.show(&text)?;
        if self.json {
            let mut object = serde_json::to_value(&self)?;
            for (key, names) in [("passed", &passed), ("failed", &failed), ("skipped", &skipped)] {
                object[key] = names.len().into();
            }
            output::print(&format!("{object:#}\n"))?;
        }
        Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
