//! What `kfd sim` and its preloaded library share: a folder, named in the environment.
//!
//! The folder holds the settings, the machine's files, and a mark for each kind of thing that
//! happened in any of the program's processes. This is not a stable interface.

mod files;
mod settings;
mod timeline;

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;

pub use files::{DeviceNumber, FILES, is_shown};
pub use settings::{Settings, parse_hazard};
pub use timeline::Activity;

pub use crate::config::Host;
use crate::{Builder, Sim, driver};

/// The environment variable that names the folder.
pub const VARIABLE: &std::ffi::CStr = c"KFD_SIM_SESSION";

/// Its name keeps a library from reading what a command of another version wrote.
const SETTINGS: &str = concat!("settings-", env!("CARGO_PKG_VERSION"), ".json");
const REFUSALS: &str = "refusals";
const FINDINGS: &str = "findings";

/// Something that happened in one of the program's processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A device node was opened.
    Opened,
    /// A GPU stopped as a real one would have.
    Fault,
    /// A GPU stopped at a hazard, in strict mode.
    Hazard,
    /// A call failed because the model lacks it.
    CallNotModelled,
    /// A GPU stopped at something that the model lacks, or the model could not start.
    NotModelled,
}

impl Mark {
    /// The exit status that stands for it.
    pub const fn status(self) -> u8 {
        match self {
            Self::Opened => 0,
            Self::Fault | Self::Hazard => 139,
            Self::CallNotModelled | Self::NotModelled => 125,
        }
    }
}

/// The folder.
#[derive(Clone, Debug)]
pub struct Session(pub PathBuf);

impl Session {
    /// Writes the machine's files in the empty folder.
    pub fn prepare(&self, settings: &Settings) -> io::Result<()> {
        let sim = settings.builder()?.build().map_err(io::Error::other)?;
        files::write(&sim, &self.0.join(FILES))
    }

    /// Where the command puts the [`Settings`], as JSON.
    pub fn settings_file(&self) -> PathBuf {
        self.0.join(SETTINGS)
    }

    /// Leaves a mark. A process that has changed its user cannot, and then only prints its report.
    pub fn mark(&self, mark: Mark) {
        let _ = File::create(self.0.join(format!("{mark:?}")));
    }

    /// Keeps the reason why the driver refused a call.
    pub fn note_refusal(&self, why: &str) {
        self.append(REFUSALS, &format!("{why}\n"));
    }

    /// The program may close any descriptor, so none is kept.
    fn append(&self, name: &str, text: &str) {
        let log = File::options().append(true).create(true).open(self.0.join(name));
        let _ = log.and_then(|mut log| log.write_all(text.as_bytes()));
    }

    /// Keeps a report, which is one line of JSON.
    pub fn note_finding(&self, json: &str) {
        self.append(FINDINGS, &format!("{json}\n"));
    }

    /// Those reports, one a line, oldest first.
    pub fn findings(&self) -> String {
        fs::read_to_string(self.0.join(FINDINGS)).unwrap_or_default()
    }

    /// The reasons for refusals, one a line, oldest first.
    pub fn refusals(&self) -> String {
        fs::read_to_string(self.0.join(REFUSALS)).unwrap_or_default()
    }

    /// Whether any process has left `mark`.
    pub fn has(&self, mark: Mark) -> bool {
        self.0.join(format!("{mark:?}")).exists()
    }
}

impl Host {
    /// Has the machine call on this host.
    pub fn serve(self, mut builder: Builder) -> Builder {
        builder.options.host = Some(self);
        builder
    }
}

/// Runs `call`, which unmaps or replaces `pages` without the machine's help and says whether it did.
pub fn unmapping(sim: &Sim, pages: Range<u64>, call: impl FnOnce() -> bool) {
    match sim.machine() {
        Ok(machine) if !pages.is_empty() => driver::unmapping(machine, pages, call),
        _ => drop(call()),
    }
}

/// Lets go of the dma-bufs that were closed without the machine's help. Says whether any is left.
pub fn sweep_exports(sim: &Sim) -> bool {
    sim.machine().is_ok_and(|machine| {
        machine.files.sweep();
        machine.files.has_dma_bufs()
    })
}
