//! The committed digests of the host's outputs, which let the tests run with no C compiler.

use std::fmt::Write;

use anyhow::Result;

use crate::host::Program;
use crate::inputs::inputs;
use crate::tools::sources;

/// The file. Each line has a kernel's name and its digests for waves of 32 and of 64 lanes.
pub const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/generated/expected.txt");
/// The seed of the inputs that the digests are for.
pub const SEED: u64 = 0;

/// A digest in which any change to one word shows.
pub fn digest(words: &[u64]) -> String {
    let mut hash = 0u64;
    for word in words {
        hash = (hash ^ hash >> 32 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
    }
    format!("{hash:016x}")
}

/// What the file must hold, from a fresh run on the host.
pub fn from_host() -> Result<String> {
    let program = Program::build(&["suite.c", "flushed.c"].map(|file| sources().join(file)))?;
    let (narrow, wide) = (program.run(&inputs(SEED), 32)?, program.run(&inputs(SEED), 64)?);
    let mut text = "# Written by `cargo xtask differential expected`.\n".to_owned();
    for ((name, narrow), wide) in narrow.iter().zip(wide.values()) {
        writeln!(text, "{name} {} {}", digest(&narrow.words), digest(&wide.words))?;
    }
    Ok(text)
}
