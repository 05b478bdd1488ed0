//! Other people's programs on the software GPU. `cargo xtask clients` fetches them and runs these.

mod device_suite;
mod hip;
mod hip_library;
mod rocm_libraries;
mod rocminfo;
mod rocr;
mod tinygrad;
mod triton;

use std::env;
use std::path::PathBuf;

/// One of each generation that ROCm 6.3 supports, and of both kinds of CDNA.
const TARGETS: [&str; 5] = ["gfx1030", "gfx1100", "gfx1201", "gfx90a", "gfx942"];

fn named_by(variable: &str) -> PathBuf {
    env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable}, or run `cargo xtask clients`"))
        .into()
}
