//! `--check`, `--stats` and `--findings`: what the software GPU says of a user's kernels.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use kfd_sim::{Builder, Check, Sim};

use crate::replacement::Replacement;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Checks, on the software GPU")]
pub(crate) struct Checking {
    /// Look for bugs in kernels, and fail at the first: memory, init, races, waits or all
    #[arg(long = "check", value_name = "LIST", value_delimiter = ',')]
    pub(crate) checks: Vec<Check>,
    /// Print counts for each kernel and its busiest source lines, to stderr
    #[arg(long)]
    pub(crate) stats: bool,
    /// Write all that was reported to this file, as JSON
    #[arg(long, value_name = "FILE.json")]
    findings: Option<PathBuf>,
}

/// The file of `--findings`, before it is written.
pub(crate) struct Findings(Option<Replacement>);

impl Checking {
    pub(crate) const NEEDS_SOFTWARE_GPU: &str =
        "--check, --stats and --findings need the software GPU; use --device sim";

    /// Whether anything is asked that only the software GPU can give.
    pub(crate) fn is_wanted(&self) -> bool {
        !self.checks.is_empty() || self.stats || self.findings.is_some()
    }

    pub(crate) fn apply(&self, builder: Builder) -> Builder {
        self.checks.iter().copied().fold(builder.stats(self.stats), Builder::check)
    }

    /// Comes before the work, so that a path that cannot be written does not waste it.
    pub(crate) fn begin(&self) -> Result<Findings> {
        self.findings.as_deref().map(Replacement::begin).transpose().map(Findings)
    }

    /// Gives out what was asked of `sim`, whether or not the work has failed.
    pub(crate) fn conclude(&self, findings: Findings, sim: Option<&Sim>) -> Result<()> {
        let Some(sim) = sim else { return Ok(()) };
        if self.stats {
            eprintln!("{}", sim.profile());
        }
        let reports: Result<Vec<_>, _> = sim.problems().iter().map(serde_json::to_string).collect();
        findings.write(reports?.iter().map(String::as_str))
    }
}

impl Findings {
    /// Each report is JSON already.
    pub(crate) fn write<'a>(self, reports: impl Iterator<Item = &'a str>) -> Result<()> {
        let Some(mut file) = self.0 else { return Ok(()) };
        let reports: Vec<serde_json::Value> =
            reports.map(serde_json::from_str).collect::<Result<_, _>>()?;
        let text = serde_json::to_string_pretty(&reports)?;
        file.write(&|mut file| writeln!(file, "{text}"))?;
        file.commit()
    }
}
