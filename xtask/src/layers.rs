//! `cargo xtask layers`: no module of the runtime imports from a layer above it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Crates that only one layer may name, apart from the root's re-exports.
const CONFINED: [(&str, &str); 3] =
    [("kfd_aql", "engine"), ("kfd_pm4", "engine"), ("kfd_sdma", "engine")];

pub(crate) fn run() -> Result<()> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../kfd/src");
    let root = fs::read_to_string(source.join("lib.rs"))?;
    let layers: Vec<_> =
        root.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let (mut problems, mut checked) = (Vec::new(), 0);
    for file in rust_files(&source)? {
        let path = file.strip_prefix(&source)?.with_extension("");
        let module: Vec<_> =
            path.iter().filter_map(|part| part.to_str()).filter(|part| *part != "mod").collect();
        if module != ["lib"] {
            let found = check(&layers, &module, &fs::read_to_string(&file)?)?;
            problems
                .extend(found.into_iter().map(|it| format!("kfd/src/{}.rs {it}", path.display())));
            checked += 1;
        }
    }
    ensure!(problems.is_empty(), "the order of layers is {layers:?}, but\n{}", problems.join("\n"));
    println!("{checked} files in {} layers import only downward", layers.len());
    Ok(())
}

fn rust_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(rust_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(files)
}

/// What is wrong with `text`, the source of `module`.
fn check(layers: &[&str], module: &[&str], text: &str) -> Result<Vec<String>> {
    let rank = |name: &str| layers.iter().position(|layer| *layer == name);
    let Some(own) = rank(module[0]) else { return Ok(vec!["is in no layer".into()]) };
    let tokens = text.parse().map_err(|error| anyhow::anyhow!("{}: {error}", module.join("::")))?;
    let mut names = Names::default();
    names.collect(tokens, module.len());
    // What the root re-exports counts as the top layer's.
    let upward = names.from_root.iter().filter(|name| rank(name).unwrap_or(layers.len() - 1) > own);
    let confined = CONFINED
        .iter()
        .filter(|(name, layer)| *layer != module[0] && names.all.iter().any(|it| it == name));
    let upward = upward.map(|name| format!("imports crate::{name}"));
    Ok(upward
        .chain(confined.map(|(name, layer)| format!("names {name}, which is for {layer}")))
        .collect())
}

#[derive(Default)]
struct Names {
    all: Vec<String>,
    /// Those that a path reaches in the crate's root.
    from_root: Vec<String>,
}

impl Names {
    /// `depth` is the number of `super`s that lead to the root.
    fn collect(&mut self, tokens: TokenStream, depth: usize) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is = |at: usize, text: &str| tokens.get(at).is_some_and(|it| it.to_string() == text);
        let mut supers = 0;
        for (at, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => {
                    let is_module = at >= 2 && is(at - 2, "mod");
                    self.collect(group.stream(), depth + usize::from(is_module));
                }
                TokenTree::Ident(name) => {
                    self.all.push(name.to_string());
                    supers = if name == "super" { supers + 1 } else { 0 };
                    if (name == "crate" || supers == depth) && is(at + 1, ":") {
                        self.note_from_root(&tokens[at + 3]);
                    }
                }
                _ => {}
            }
        }
    }

    fn note_from_root(&mut self, next: &TokenTree) {
        match next {
            TokenTree::Group(list) if list.delimiter() == Delimiter::Brace => {
                let list: Vec<_> = list.stream().into_iter().collect();
                let paths = list.split(|it| it.to_string() == ",").filter_map(<[_]>::first);
                self.from_root.extend(paths.map(ToString::to_string));
            }
            name => self.from_root.push(name.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    fn problems(module: &[&str], text: &str) -> Vec<String> {
        super::check(&["error", "sync", "engine", "api"], module, text).unwrap()
    }

    #[test]
    fn every_way_of_naming_a_higher_layer_is_found() {
        for (text, name) in [
            ("use crate::api::Device;", "api"),
            ("use crate::{error::Error, engine::{self, Encoder}};", "engine"),
            ("fn f() { crate::Device::open(); }", "Device"),
            ("use crate::*;", "*"),
            ("use super::super::engine::Encoder;", "engine"),
            ("mod tests { use super::super::super::api; }", "api"),
        ] {
            assert_eq!(problems(&["sync", "uses"], text), [format!("imports crate::{name}")]);
        }
        assert_eq!(problems(&["api"], "use kfd_pm4::Nop;"), ["names kfd_pm4, which is for engine"]);
        assert_eq!(problems(&["stray"], ""), ["is in no layer"]);
    }

    #[test]
    fn lower_layers_siblings_and_comments_pass() {
        let text =
            "/// See [`crate::Device`].\npub(crate) use crate::error::Error; use super::waits;
            mod tests { use super::super::waits::Waits; }";
        assert_eq!(problems(&["sync", "uses"], text), [""; 0]);
        assert_eq!(problems(&["api", "queue"], "use crate::{Device, engine};"), [""; 0]);
    }
}
