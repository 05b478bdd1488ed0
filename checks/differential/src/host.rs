//! The reference: the same C, built by the host's compiler and run on its processor.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::{self, File};
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use zerocopy::IntoBytes;

use crate::layout::{Input, SLOTS, THREADS, WORDS};
use crate::tools::{LANGUAGE_FLAGS, output_of, sources};

/// A host program with the kernels of some sources.
#[derive(Debug)]
pub struct Program(TempDir);

/// What the host computes for each kernel, by its name.
pub type References = BTreeMap<String, Reference>;

/// What the host computes for one kernel.
#[derive(Debug)]
pub struct Reference {
    /// The output.
    pub words: Vec<u64>,
    file: String,
    lines: Vec<u32>,
}

impl Program {
    /// Builds with GCC, which shares no code with clang. Undefined behaviour ends the program.
    pub fn build(files: &[PathBuf]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut gcc = Command::new("gcc");
        gcc.args(["-O0", "-w", "-fsanitize=undefined,float-cast-overflow"]);
        gcc.arg("-fno-sanitize-recover=all").args(LANGUAGE_FLAGS);
        gcc.arg("-I").arg(sources()).args(["-x", "c"]).args(files).arg(sources().join("host.c"));
        output_of(gcc.args(["-lm", "-o"]).arg(folder.path().join("program")))?;
        Ok(Self(folder))
    }

    /// Runs every kernel, modelling waves of `wave_size` lanes.
    pub fn run(&self, inputs: &[Input], wave_size: u32) -> Result<References> {
        let input_file = tempfile::NamedTempFile::new()?;
        fs::write(&input_file, inputs.as_bytes())?;
        let mut program = Command::new(self.0.path().join("program"));
        let output = output_of(program.arg(wave_size.to_string()).stdin(File::open(&input_file)?))?;
        let (mut rest, mut references) = (&output[..], References::new());
        while !rest.is_empty() {
            let mut title = String::new();
            rest.read_line(&mut title)?;
            let (name, file) = title.trim_end().split_once(' ').context("a kernel has no title")?;
            let file = Path::new(file).file_name().unwrap_or_default().display().to_string();
            let mut reference = Reference { words: vec![0; WORDS], file, lines: vec![0; WORDS] };
            rest.read_exact(reference.words.as_mut_bytes())?;
            rest.read_exact(reference.lines.as_mut_bytes())?;
            references.insert(name.to_owned(), reference);
        }
        Ok(references)
    }
}

impl Reference {
    /// Fails if the GPU's `words` differ, with the source line and operands of the first few.
    pub fn check(&self, words: &[u64], inputs: &[Input]) -> Result<()> {
        if words == self.words {
            return Ok(());
        }
        let mut report = String::new();
        let wrong_rows = (0..=SLOTS).filter_map(|slot| {
            let row = slot * THREADS..(slot + 1) * THREADS;
            let mut wrong = row.filter(|&at| words[at] != self.words[at]);
            Some((slot, wrong.next()?, 1 + wrong.count()))
        });
        for (slot, at, count) in wrong_rows.take(3) {
            let (thread, ours, theirs) = (at % THREADS, words[at], self.words[at]);
            let values = format!("is {ours:#x}, the host's {theirs:#x} ({count} differ)");
            if slot == SLOTS {
                write!(report, "\n    common[{thread}] {values}")?;
            } else {
                let (file, line, input) = (&self.file, self.lines[at], inputs[thread]);
                write!(report, "\n    {file}:{line}: value {slot} of thread {thread} {values}")?;
                write!(report, "\n      {input:x?}")?;
            }
        }
        bail!("differs from the host{report}")
    }
}
