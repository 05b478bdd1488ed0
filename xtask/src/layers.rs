//! `cargo xtask layers`: no crate has a cycle between its top-level modules, and the runtime's
//! import only from those declared before them.

mod imports;

use std::collections::{BTreeMap, VecDeque};
use std::fs;

use anyhow::{Result, ensure};

use self::imports::Module;
use crate::workspace::Workspace;

/// Crates that only one layer of the runtime may name, apart from the root's re-exports.
const CONFINED: [(&str, &str); 3] =
    [("kfd_aql", "engine"), ("kfd_pm4", "engine"), ("kfd_sdma", "engine")];

pub(crate) fn run() -> Result<()> {
    let (mut problems, mut checked) = (Vec::new(), 0);
    for package in Workspace::read()?.packages {
        let roots =
            ["src/lib.rs", "src/main.rs"].map(|it| package.manifest_path.with_file_name(it));
        for root in roots.iter().filter(|root| root.exists()) {
            let modules = imports::modules(root, &|file| fs::read_to_string(file))?;
            let mut found = cycles(&modules);
            if package.name == "kfd" {
                found.extend(broken_layers(&modules));
            }
            problems.extend(found.into_iter().map(|it| format!("{}: {it}", package.name)));
            checked += modules.len();
        }
    }
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    println!("{checked} top-level modules import only downward");
    Ok(())
}

/// The shortest cycle, if any, from each module through those declared after it.
fn cycles(modules: &[Module]) -> Vec<String> {
    let hidden = modules.iter().filter(|module| module.globs_the_root());
    let hidden = hidden.map(|module| format!("{} imports crate::*", module.name));
    hidden.chain((0..modules.len()).filter_map(|at| cycle_from_first(&modules[at..]))).collect()
}

fn cycle_from_first(modules: &[Module]) -> Option<String> {
    let first = &modules[0];
    let mut unseen: BTreeMap<_, _> = modules.iter().map(|module| (&module.name, module)).collect();
    let mut paths = VecDeque::from([(first, first.name.clone())]);
    while let Some((module, path)) = paths.pop_front() {
        for (next, name) in &module.imports {
            let path = format!(
                "{path} -> {next}{}",
                if name == next { String::new() } else { format!(" ({name})") }
            );
            if *next == first.name {
                return Some(path);
            }
            paths.extend(unseen.remove(next).map(|next| (next, path)));
        }
    }
    None
}

fn broken_layers(layers: &[Module]) -> Vec<String> {
    let mut problems = Vec::new();
    for (rank, Module { name, imports, identifiers, .. }) in layers.iter().enumerate() {
        for above in layers[rank..].iter().filter_map(|layer| imports.get(&layer.name)) {
            problems.push(format!("{name} imports crate::{above}"));
        }
        for (other, layer) in CONFINED {
            if layer != name && identifiers.contains(other) {
                problems.push(format!("{name} names {other}, which is for {layer}"));
            }
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::path::Path;

    use super::*;

    /// A crate whose module `sync::uses` holds `text`, and whose higher layers use `sync`.
    fn with(text: &str) -> Vec<Module> {
        let root =
            "mod error; mod sync; mod engine { use crate::sync; pub struct Encoder; } mod api;
            pub use {api::{Gpu as Device}, engine::*};";
        let files = [
            ("lib.rs", root),
            ("error.rs", ""),
            ("sync/mod.rs", "#[path = \"elsewhere.rs\"] mod uses;"),
            ("sync/elsewhere.rs", text),
            ("api.rs", "use super::engine;"),
        ];
        let read = |path: &Path| {
            let file = files.iter().find(|(name, _)| Path::new(name) == path);
            Ok(file.ok_or(ErrorKind::NotFound)?.1.into())
        };
        imports::modules(Path::new("lib.rs"), &read).unwrap()
    }

    #[test]
    fn every_way_of_naming_a_higher_layer_is_found() {
        for (text, name, cycle) in [
            ("use crate::api::Gpu;", "api", "sync -> api -> engine -> sync"),
            ("use crate::{error::E, engine::{self, E}};", "engine", "sync -> engine -> sync"),
            ("fn f() { m!(crate::Device); }", "Device", "sync -> api (Device) -> engine -> sync"),
            ("use crate::Encoder;", "Encoder", "sync -> engine (Encoder) -> sync"),
            ("mod a { use super::super::super::engine; }", "engine", "sync -> engine -> sync"),
        ] {
            assert_eq!(broken_layers(&with(text)), [format!("sync imports crate::{name}")]);
            assert_eq!(cycles(&with(text)), [cycle]);
        }
        assert_eq!(cycles(&with("use crate::*;")), ["sync imports crate::*"]);
        let named = broken_layers(&with("use kfd_pm4::Nop;"));
        assert_eq!(named, ["sync names kfd_pm4, which is for engine"]);
    }

    #[test]
    fn lower_layers_siblings_comments_and_tests_pass() {
        let modules = with(
            "/// See [`crate::Device`].\npub(crate) use crate::error::Error; use super::api;
            #[cfg(test)] mod tests { use crate::api; }",
        );
        assert_eq!([cycles(&modules), broken_layers(&modules)].concat(), [""; 0]);
    }
}
