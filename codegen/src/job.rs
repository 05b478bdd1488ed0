//! Runs one job, and writes or checks what it made.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use debian_packages::NotServed;

use crate::context::Context;
use crate::lock::{self, Section};
use crate::source::Store;

/// The generator of one crate's files.
pub(crate) struct Job {
    pub(crate) name: &'static str,
    pub(crate) generate: fn(&mut Context) -> Result<()>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// Writes from the locked inputs, and locks any that are new.
    Write,
    /// Writes from the inputs as they are now.
    Update,
    Check,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Unchanged,
    Written,
    /// The locked inputs could not be had, so only the files' hashes were checked.
    NotRegenerated(String),
}

impl Job {
    pub(crate) fn run(
        &self,
        mode: Mode,
        root: &Path,
        store: &mut Store,
        locked: &mut Section,
    ) -> Result<Outcome> {
        let on_disk = |path: &str| fs::read(root.join(path)).ok();
        if mode == Mode::Check {
            for (path, sha256) in &locked.outputs {
                let untouched = on_disk(path).is_some_and(|bytes| lock::sha256(&bytes) == *sha256);
                ensure!(untouched, "{path} was edited or removed; change the generator instead");
            }
        }

        let mut context = Context::new(root, store, locked, mode == Mode::Update);
        match (self.generate)(&mut context) {
            Err(error) if mode == Mode::Check && !locked.outputs.is_empty() => {
                return Ok(Outcome::NotRegenerated(error.downcast::<NotServed>()?.to_string()));
            }
            result => result?,
        }
        let Context { section, mut files, .. } = context;
        files.retain(|path, bytes| on_disk(path).as_ref() != Some(bytes));
        if files.is_empty() && section == *locked {
            return Ok(Outcome::Unchanged);
        }

        let stale: Vec<_> = files.keys().map(String::as_str).chain([lock::PATH]).collect();
        ensure!(
            mode != Mode::Check,
            "out of date: {}; run `cargo xtask codegen`",
            stale.join(", ")
        );
        for (path, bytes) in &files {
            lock::write_whole(&root.join(path), bytes)?;
        }
        let dropped = locked.outputs.keys().filter(|path| !section.outputs.contains_key(*path));
        for path in dropped.map(|path| root.join(path)).filter(|path| path.exists()) {
            fs::remove_file(path)?;
        }
        *locked = section;
        Ok(Outcome::Written)
    }
}

#[cfg(test)]
mod tests;
