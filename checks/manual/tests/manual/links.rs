//! Links within the repository.

use std::path::PathBuf;

use crate::page::Page;
use crate::{assert_none, pages, root};

/// The file or folder that `link` names, if it exists.
fn destination(page: &Page, link: &str) -> Option<PathBuf> {
    match link.split('#').next()? {
        "" => Some(page.path.clone()),
        path => page.path.parent()?.join(path).canonicalize().ok(),
    }
}

fn resolves(page: &Page, link: &str, pages: &[Page]) -> bool {
    let Some(path) = destination(page, link) else { return false };
    link.split_once('#').is_none_or(|(_, anchor)| {
        pages.iter().any(|it| it.path == path && it.anchors.iter().any(|it| it == anchor))
    })
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let (pages, mut broken) = (pages(), Vec::new());
    for page in &pages {
        for (offset, link) in &page.links {
            if !link.contains("://") && !resolves(page, link, &pages) {
                broken.push(format!("{}: {link} leads nowhere", page.place(*offset)));
            }
        }
    }
    assert_none(broken);
}

#[test]
fn every_page_of_the_manual_is_in_its_index() {
    let (docs, index) = (root().join("docs"), Page::read(root().join("docs/README.md")));
    let listed: Vec<_> = index.links.iter().filter_map(|it| destination(&index, &it.1)).collect();
    let others =
        pages().into_iter().filter(|it| it.path.starts_with(&docs) && it.path != index.path);
    let missing = others.filter(|page| !listed.contains(&page.path));
    assert_none(missing.map(|page| format!("docs/README.md does not list {}", page.name())));
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let pages = [Page::parse(root().join("README.md"), "## `kfd saxpy [N]`, in short".into())];
    let resolves = |link| resolves(&pages[0], link, &pages);
    assert!(
        ["#kfd-saxpy-n-in-short", "README.md#kfd-saxpy-n-in-short", "docs"]
            .into_iter()
            .all(resolves)
    );
    assert!(!["#kfd-saxpy", "docs/nothing.md", "Cargo.toml#L3"].into_iter().any(resolves));
}
