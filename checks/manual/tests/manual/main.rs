//! Holds the manual to what it says. CONTRIBUTING.md tells how to write a page for this.

mod commands;
mod links;
mod page;
mod steps;

use std::path::{Path, PathBuf};

use page::Page;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The manual, the pages at the root, and the README of each crate.
fn pages() -> Vec<Page> {
    let root = glob::Pattern::escape(root().to_str().unwrap());
    let patterns = ["*.md", "docs/*/*.md", "*/README.md", "*/*/README.md"];
    let paths = patterns.iter().flat_map(|it| glob::glob(&format!("{root}/{it}")).unwrap());
    paths.map(|path| Page::read(path.unwrap())).collect()
}

#[track_caller]
fn assert_none(problems: impl IntoIterator<Item = String>) {
    let problems: Vec<_> = problems.into_iter().collect();
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}
