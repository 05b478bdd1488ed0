//! Other people's programs on the software GPU. `cargo xtask clients` fetches them and runs these.

mod device_suite;
mod rocminfo;
mod tinygrad;

use std::env;
use std::path::PathBuf;

fn named_by(variable: &str) -> PathBuf {
    env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable}, or run `cargo xtask clients`"))
        .into()
}
