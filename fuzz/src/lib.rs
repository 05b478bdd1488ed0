//! What the fuzz targets share. Each target is a program in `fuzz_targets`, and links only the
//! crates that it names, so nothing here may use the software GPU.

#[path = "../../elf-loader/tests/loader/compressor.rs"]
pub mod compressor;
#[path = "../../elf-loader/tests/loader/files.rs"]
pub mod files;
pub mod kernels;
pub mod limits;
pub mod streams;
pub mod text;

use std::path::PathBuf;

/// The `main` of a target: `$run` checks one input, and `$seeds` gives the inputs to start from.
#[macro_export]
macro_rules! target {
    ($run:path, $seeds:path) => {
        libfuzzer_sys::fuzz_target!(init: $crate::plant($seeds), |input: &[u8]| {
            $crate::limits::bounded(|| $run(input));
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
