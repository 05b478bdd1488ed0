//! The lock file: what each job read and wrote.

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};
use std::fs;
use std::io::Write as _;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};
use sha2::{Digest, Sha256};

pub(crate) const PATH: &str = "codegen/codegen.lock";

const PREAMBLE: &str = "\
# Written by `cargo xtask codegen`, with a section for each job.
#   input  SHA-256 SOURCE:PATH ORIGIN LICENCE
#   output SHA-256 PATH
";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Lock(BTreeMap<String, Section>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Section {
    /// By `source:path`.
    pub(crate) inputs: BTreeMap<String, LockedInput>,
    /// The SHA-256 of each file, by its path from the repository's root.
    pub(crate) outputs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LockedInput {
    pub(crate) sha256: String,
    /// Where these bytes were first found.
    pub(crate) origin: String,
    pub(crate) licence: String,
}

impl Lock {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let parsed = fs::read_to_string(path).map_err(Error::from).and_then(|text| text.parse());
        parsed.with_context(|| format!("cannot read {}", path.display()))
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        write_whole(path, self.to_string().as_bytes())
    }

    pub(crate) fn section(&mut self, job: &str) -> &mut Section {
        self.0.entry(job.to_owned()).or_default()
    }
}

impl FromStr for Lock {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut lock = Self::default();
        let mut job = None;
        for (number, line) in (1..).zip(text.lines()) {
            let words: Vec<_> = line.split_whitespace().collect();
            match (&words[..], job) {
                ([] | ["#", ..], _) => {}
                ([word], _) if word.starts_with('[') => {
                    lock.section(job.insert(word.trim_matches(['[', ']'])));
                }
                (["input", sha256, name, origin, licence @ ..], Some(job)) if is_sha256(sha256) => {
                    let (sha256, origin) = (sha256.to_string(), origin.to_string());
                    let input = LockedInput { sha256, origin, licence: licence.join(" ") };
                    lock.section(job).inputs.insert(name.to_string(), input);
                }
                (["output", sha256, path], Some(job))
                    if is_sha256(sha256) && is_generated(path) =>
                {
                    lock.section(job).outputs.insert(path.to_string(), sha256.to_string());
                }
                _ => bail!("line {number} is no section, input or generated file: {line:?}"),
            }
        }
        Ok(lock)
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREAMBLE)?;
        for (job, section) in &self.0 {
            writeln!(f, "\n[{job}]")?;
            for (name, LockedInput { sha256, origin, licence }) in &section.inputs {
                writeln!(f, "input  {sha256} {name} {origin} {licence}")?;
            }
            for (path, sha256) in &section.outputs {
                writeln!(f, "output {sha256} {path}")?;
            }
        }
        Ok(())
    }
}

fn is_sha256(word: &str) -> bool {
    word.len() == 64 && word.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Outputs get overwritten and removed, so they must lie in one of the repository's `generated`
/// folders, or be the manual's generated page.
pub(crate) fn is_generated(path: &str) -> bool {
    (path.contains("/generated/") || path == "docs/reference/hip-functions.md")
        && path.split('/').all(|part| !["", ".."].contains(&part))
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// Replaces a file in one step, so that an interrupted run leaves no half of it.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let readable = fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
