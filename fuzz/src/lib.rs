//! The fuzz targets, a module each. A module's `run` checks one input, and its `seeds` are the
//! inputs to start from.

pub mod containers;
pub mod elf;
pub mod hostcall;
pub mod instructions;
pub mod metadata;
pub mod packets;
pub mod rings;
pub mod topology;

#[path = "../../elf-loader/tests/loader/compressor.rs"]
mod compressor;
#[allow(dead_code, reason = "the loader's tests use the rest")]
#[path = "../../elf-loader/tests/loader/files.rs"]
mod files;
mod kernels;
mod limits;
mod text;

use std::path::PathBuf;

pub use limits::bounded;

/// The `main` of the target in `$module`.
#[macro_export]
macro_rules! target {
    ($module:ident) => {
        libfuzzer_sys::fuzz_target!(init: $crate::plant($crate::$module::seeds), |input: &[u8]| {
            $crate::bounded(|| $crate::$module::run(input));
        });
    };
}

/// Writes the seeds to the corpus folder on the command line, before libFuzzer reads it.
pub fn plant(seeds: fn() -> Vec<Vec<u8>>) {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let Some(corpus) = arguments.find(|path| path.is_dir()) else { return };
    for (index, seed) in seeds().iter().enumerate() {
        let path = corpus.join(format!("seed-{index}"));
        std::fs::write(&path, seed).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
}
