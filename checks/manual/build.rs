//! Makes each page of the manual the documentation of a module, so that rustdoc tests its examples.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../docs");
    let mut pages = vec![PathBuf::from("../../README.md")];
    pages.extend(glob::glob("../../docs/**/*.md")?.collect::<Result<Vec<_>, _>>()?);
    let mut modules = String::new();
    for page in pages {
        let name = page.strip_prefix("../..")?.to_string_lossy().to_lowercase();
        let (name, path) = (name.replace(['/', '-', '.'], "_"), page.canonicalize()?);
        modules += &format!("#[doc = include_str!({path:?})] mod {name} {{}}\n");
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("pages.rs"), modules)?)
}
