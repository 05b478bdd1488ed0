//! The file system that the program gets, and the copies into and out of `--memfs`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use kfd_hostcall::Host;
use kfd_hostcall::fs::{Errno, FileSystem, HostFs, MemFs};

use crate::number;
use crate::output::printable;
use crate::replacement::Replacement;

#[derive(clap::Args)]
#[group(id = "files")]
#[command(next_help_heading = "Files")]
pub(super) struct Args {
    /// Confine the program to this directory, which is also its working directory
    #[arg(long, conflicts_with = "memfs")]
    dir: Option<PathBuf>,
    /// Give the program files in memory, and none of the host's
    #[arg(long)]
    memfs: bool,
    /// The most that the files in memory may hold
    #[arg(long, value_name = "BYTES", requires = "memfs", default_value_t = 256 << 20, value_parser = number::parse::<u64>)]
    memfs_size: u64,
    /// Copy a host file into memory before the run
    #[arg(long, value_name = "FILE[:NAME]", requires = "memfs")]
    copy_in: Vec<OsString>,
    /// Copy a file out of memory after the run, however that ended
    #[arg(long, value_name = "NAME[:FILE]", requires = "memfs")]
    copy_out: Vec<OsString>,
}

impl Args {
    /// The host for the program, and its files if they are in memory.
    pub(super) fn open(&self) -> Result<(Host, Option<MemoryFiles>)> {
        if let Some(directory) = &self.dir {
            let files = HostFs::confined(directory).with_context(|| {
                format!("cannot confine the program to {}", printable(directory))
            })?;
            return Ok((Host::inherit(files), None));
        }
        if !self.memfs {
            return Ok((Host::inherit(HostFs::unconfined()), None));
        }
        // A result that has nowhere to go is better found before the run.
        let mut results = Vec::<(_, Replacement)>::new();
        for (from, to) in self.copy_out.iter().map(|copy| source_and_destination(copy)) {
            let replacement = Replacement::begin(to)?;
            let twice = results.iter().any(|(_, other)| other.replaces_same_file(&replacement));
            ensure!(!twice, "two files would both be copied out to {}", printable(to));
            results.push((from.to_owned(), replacement));
        }
        let mut files = MemFs::new(self.memfs_size);
        files.mkdir(b"/tmp", 0o777).map_err(|errno| self.explain(errno))?;
        for (from, to) in self.copy_in.iter().map(|copy| source_and_destination(copy)) {
            self.copy_file_in(&files, from, to)
                .with_context(|| format!("cannot copy {} in", printable(from)))?;
        }
        Ok((Host::inherit(files.clone()), Some(MemoryFiles { files, results })))
    }

    fn copy_file_in(&self, files: &MemFs, from: &Path, to: &Path) -> Result<()> {
        let (file, room) = (File::open(from)?, self.memfs_size - files.used_bytes());
        let (stated, mut bytes) = (file.metadata()?.len(), Vec::new());
        // A pipe states no size, so one byte more than the room shows that it does not fit.
        if stated > room || file.take(room + 1).read_to_end(&mut bytes)? as u64 > room {
            return Err(self.explain(Errno::ENOSPC));
        }
        files.insert(to.as_os_str().as_bytes(), &bytes).map_err(|errno| self.explain(errno))
    }

    fn explain(&self, errno: Errno) -> anyhow::Error {
        match errno {
            Errno::ENOSPC => anyhow!("{} bytes are too few; raise --memfs-size", self.memfs_size),
            other => other.into(),
        }
    }
}

/// The program's files, and the places that some of them go to.
pub(super) struct MemoryFiles {
    files: MemFs,
    results: Vec<(PathBuf, Replacement)>,
}

impl MemoryFiles {
    /// Copies out all that can be, and returns why the rest could not.
    pub(super) fn copy_out(self) -> Vec<anyhow::Error> {
        let copy = |(from, mut replacement): (PathBuf, Replacement)| {
            let bytes = (self.files.contents(from.as_os_str().as_bytes()))
                .with_context(|| format!("cannot copy {} out", printable(&from)))?;
            replacement.write(&|mut file| file.write_all(&bytes))?;
            replacement.commit()
        };
        self.results.into_iter().filter_map(|result| copy(result).err()).collect()
    }
}

/// Splits `FROM:TO` at its last colon. A lone name is both.
fn source_and_destination(copy: &OsStr) -> (&Path, &Path) {
    let bytes = copy.as_bytes();
    let (from, to) = match bytes.iter().rposition(|&byte| byte == b':') {
        Some(colon) => (&bytes[..colon], &bytes[colon + 1..]),
        None => (bytes, bytes),
    };
    (OsStr::from_bytes(from).as_ref(), OsStr::from_bytes(to).as_ref())
}
