//! Which of HIP's functions `kfd-hip` has written: those of its `api` folder with one of HIP's names.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

#[derive(Clone)]
pub(super) struct Function {
    /// From the `api` module.
    pub(super) path: String,
    /// Its first parameter is the runtime, and its result becomes the thread's last error.
    pub(super) takes_runtime: bool,
    /// How many of the C function's parameters it takes.
    pub(super) parameters: usize,
}

pub(super) struct Served(BTreeMap<String, Function>);

/// The suffix of the form of a function for which the null stream is the thread's own.
pub(super) const PER_THREAD: &str = "_spt";

impl Served {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let mut functions = BTreeMap::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let module = path.file_stem().unwrap_or_default().display();
            let file = syn::parse_file(&fs::read_to_string(&path)?);
            for item in file.with_context(|| format!("cannot parse {}", path.display()))?.items {
                match item {
                    Item::Fn(item) if is_of_hip(&item.sig.ident.to_string()) => {
                        let (name, inputs) = (item.sig.ident.to_string(), &item.sig.inputs);
                        let first = inputs.first().to_token_stream().to_string();
                        let takes_runtime = first.ends_with("Runtime");
                        let parameters = inputs.len() - usize::from(takes_runtime);
                        let path = format!("{module}::{name}");
                        functions.insert(name, Function { path, takes_runtime, parameters });
                    }
                    // `pub(crate) use first as second;` gives an earlier function another name.
                    Item::Use(item) if !matches!(item.vis, Visibility::Inherited) => {
                        if let UseTree::Rename(alias) = item.tree {
                            let first = functions.get(&alias.ident.to_string()).cloned();
                            let first = first.with_context(|| format!("no {}", alias.ident))?;
                            let path = format!("{module}::{}", alias.rename);
                            functions.insert(alias.rename.to_string(), Function { path, ..first });
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(Self(functions))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The name and the function behind a symbol, which may be a per-thread form or a C++ name.
    pub(super) fn find<'a>(&self, symbol: &'a str) -> Option<(&'a str, &Function)> {
        let name = match symbol.strip_prefix("_Z") {
            Some(mangled) => {
                let (length, rest) = mangled.split_at(mangled.find("hip")?);
                rest.get(..length.parse().ok()?)?
            }
            None => symbol.trim_end_matches(PER_THREAD),
        };
        self.0.get(name).map(|function| (name, function))
    }
}

fn is_of_hip(name: &str) -> bool {
    ["hip", "__hip", "__gnu_"].iter().any(|prefix| name.starts_with(prefix))
}
