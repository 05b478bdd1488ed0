//! A temporary folder that goes even if this process is killed.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub(crate) struct Folder {
    // The fields drop in this order, so the sweeper is only dismissed once the folder has gone.
    directory: TempDir,
    _sweeper: Option<Sweeper>,
}

impl Folder {
    pub(crate) fn create() -> Result<Self> {
        // The library knows its files by this prefix, in paths that have been resolved.
        let create = || {
            tempfile::Builder::new().prefix("kfd-sim-").tempdir_in(env::temp_dir().canonicalize()?)
        };
        let directory = create().with_context(|| {
            format!("cannot make a folder in {:?}; set TMPDIR", env::temp_dir())
        })?;
        Ok(Self { _sweeper: Sweeper::start(directory.path()), directory })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }
}

/// A shell that removes the folder when its input ends, as it does however this process dies.
struct Sweeper(Child);

impl Sweeper {
    /// A machine with no shell does without.
    fn start(folder: &Path) -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r _; command -p rm -rf -- "$0""#]).arg(folder).env_clear();
        // Its own group spares it when a test runner kills ours.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        shell.spawn().ok().map(Self)
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
