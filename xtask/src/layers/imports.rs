//! Which of a crate's top-level modules use which, read from its source.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, ItemMod, UseTree};

/// A top-level module with all below it, but for its tests.
#[derive(Default)]
pub(super) struct Module {
    pub(super) name: String,
    /// The other top-level modules that it uses, each with a name that shows it.
    pub(super) imports: BTreeMap<String, String>,
    pub(super) identifiers: BTreeSet<String>,
    /// The names that its paths reach in the crate's root.
    from_root: BTreeSet<String>,
    /// The names of its own items, which a glob in the root would export.
    items: BTreeSet<String>,
}

pub(super) type Read<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

/// The modules that the file `root` declares, in order.
pub(super) fn modules(root: &Path, read: Read<'_>) -> Result<Vec<Module>> {
    let folder = root.parent().context("a crate's root is a file")?;
    let (mut modules, mut exports) = (Vec::new(), Vec::new());
    for item in parse(root, read)? {
        match item {
            // `__private` is a second root: it only exports.
            Item::Mod(declared) if !is_test(&declared) && declared.ident != "__private" => {
                let mut module = Module { name: declared.ident.to_string(), ..Module::default() };
                module.enter(declared, folder, folder, 1, read)?;
                modules.push(module);
            }
            Item::Use(item) => list_exports(&item.tree, None, &mut exports),
            _ => {}
        }
    }
    let owner = |name: &String| {
        let owns = |module: &&Module| {
            let mut exports = exports.iter().filter(|(from, _)| *from == module.name);
            let is_it =
                |it: &String| if it == "*" { module.items.contains(name) } else { it == name };
            module.name == *name || exports.any(|(_, it)| is_it(it))
        };
        Some((modules.iter().find(owns)?.name.clone(), name.clone()))
    };
    let imports: Vec<BTreeMap<_, _>> =
        modules.iter().map(|module| module.from_root.iter().filter_map(owner).collect()).collect();
    for (module, mut imports) in modules.iter_mut().zip(imports) {
        imports.remove(&module.name);
        module.imports = imports;
    }
    Ok(modules)
}

fn parse(file: &Path, read: Read<'_>) -> Result<Vec<Item>> {
    let parse = || anyhow::Ok(syn::parse_file(&read(file)?)?.items);
    parse().with_context(|| file.display().to_string())
}

fn is_test(module: &ItemMod) -> bool {
    module.attrs.iter().any(|it| it.meta.to_token_stream().to_string() == "cfg (test)")
}

/// The file of `#[path]`, or the first that a `cfg_attr` offers.
fn path_attribute(module: &ItemMod) -> Option<PathBuf> {
    module.attrs.iter().find_map(|attribute| {
        let text = attribute.meta.to_token_stream().to_string();
        Some(text.split_once("path = \"")?.1.split_once('"')?.0.into())
    })
}

/// Lists each name of a `use`, after the first segment of its path.
fn list_exports(tree: &UseTree, from: Option<&str>, out: &mut Vec<(String, String)>) {
    let name = match tree {
        UseTree::Path(path) => {
            let first = path.ident.to_string();
            let from = from.or((first != "crate" && first != "self").then_some(&first));
            return list_exports(&path.tree, from, out);
        }
        UseTree::Group(group) => {
            return group.items.iter().for_each(|tree| list_exports(tree, from, out));
        }
        UseTree::Name(name) => name.ident.to_string(),
        UseTree::Rename(name) => name.rename.to_string(),
        UseTree::Glob(_) => "*".into(),
    };
    out.extend(from.map(|from| (from.into(), name)));
}

impl Module {
    /// Reads a module that a file in `beside` declares, whose children are in `below`.
    /// `depth` is the number of `super`s that lead from it to the root.
    fn enter(
        &mut self,
        declared: ItemMod,
        beside: &Path,
        below: &Path,
        depth: usize,
        read: Read<'_>,
    ) -> Result<()> {
        let (path, mut below) = (path_attribute(&declared), below.join(declared.ident.to_string()));
        let (items, beside) = if let Some((_, items)) = declared.content {
            below = path.map_or(below, |path| beside.join(path));
            (items, below.clone())
        } else {
            let file = match path {
                Some(path) => beside.join(path),
                None if read(&below.join("mod.rs")).is_ok() => below.join("mod.rs"),
                None => below.with_extension("rs"),
            };
            (parse(&file, read)?, file.with_file_name(""))
        };
        for item in items {
            match item {
                Item::Mod(child) if is_test(&child) => {}
                Item::Mod(child) => self.enter(child, &beside, &below, depth + 1, read)?,
                item => {
                    self.items.extend(name_of(&item));
                    self.scan(item.into_token_stream(), depth);
                }
            }
        }
        Ok(())
    }

    /// Goes by tokens, to see into macros too.
    fn scan(&mut self, tokens: TokenStream, depth: usize) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut supers = 0;
        for (at, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => self.scan(group.stream(), depth),
                TokenTree::Ident(name) => {
                    self.identifiers.insert(name.to_string());
                    supers = if name == "super" { supers + 1 } else { 0 };
                    if let [_, TokenTree::Punct(colon), _, next, ..] = &tokens[at..]
                        && colon.as_char() == ':'
                        && (name == "crate" || supers == depth)
                    {
                        self.note_from_root(next);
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
            name => self.from_root.extend([name.to_string()]),
        }
    }

    /// Whether it has `use crate::*`, which hides what it needs.
    pub(super) fn globs_the_root(&self) -> bool {
        self.from_root.contains("*")
    }
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}
