//! The formats against Linux's source. The ignored tests need downloads: `cargo xtask kmd`.

mod am;
mod discovery;
mod firmware;
mod queues;
mod real_files;
mod small_formats;
mod table;
mod vm;

use std::path::PathBuf;

/// The folder that an environment variable names.
fn named_by(variable: &str) -> PathBuf {
    let folder = std::env::var_os(variable);
    folder.unwrap_or_else(|| panic!("{variable} is not set; run `cargo xtask kmd`")).into()
}

fn to_bytes(dwords: &[u32]) -> Vec<u8> {
    dwords.iter().flat_map(|dword| dword.to_le_bytes()).collect()
}

fn to_dwords(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword)).collect()
}
