//! The check that the API of the last release still stands, by cargo-semver-checks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use debian_packages::cached;

use crate::workspace::{Package, Workspace, cargo, output};

const LAST_RELEASE: &str = "d369ddb";
const ACCEPTED: &str = "xtask/accepted-breaks.toml";
const UPGRADE_HEADING: &str = "### Changes that may need an upgrade step";
/// All of these may change in any release.
const UNSTABLE: [&str; 2] = ["kfd-cli-tools", "kfd-sim-isa"];

/// It must know the format of this toolchain's rustdoc JSON, and says so if it does not.
const TOOL_VERSION: &str = "0.51.0";
/// The tool's status when it has found a break, and has not itself failed.
const FOUND_STATUS: i32 = 100;

/// For each crate, each accepted break and the item that it concerns.
type Accepted = BTreeMap<String, BTreeMap<String, String>>;
/// Each break, with its crate.
type Found = BTreeSet<(String, String)>;

pub(super) fn check(workspace: &Workspace) -> Result<()> {
    let read = |path| fs::read_to_string(workspace.root.join(path));
    let accepted = toml::from_str(&read(ACCEPTED)?)?;
    let faults = faults(&breaks(workspace)?, &accepted, &read("CHANGELOG.md")?);
    ensure!(faults.is_empty(), "against {LAST_RELEASE}:\n{}", faults.join("\n"));
    Ok(())
}

fn breaks(workspace: &Workspace) -> Result<Found> {
    let (tool, folder) = (tool()?, workspace.target_directory.join("semver"));
    let released = released(workspace, &folder.join(LAST_RELEASE))?;
    let old_docs = rustdoc(&released, &released.root.join("target"))?;
    let new_docs = rustdoc(workspace, &folder.join("target"))?;

    let mut found = Found::new();
    for Package { name, features, .. } in libraries(&released) {
        let mut add = |what: String| found.insert((name.clone(), what));
        // Given rustdoc's files, the tool sees no manifests.
        let Some(now) = libraries(workspace).find(|package| package.name == *name) else {
            add(format!("crate_missing: {name}"));
            continue;
        };
        for feature in features.keys().filter(|&feature| !now.features.contains_key(feature)) {
            add(format!("feature_missing: {feature}"));
        }

        let file = format!("{}.json", name.replace('-', "_"));
        let mut compare = Command::new(&tool);
        // Versions alone would allow anything while they are equal.
        compare.args(["semver-checks", "--color=never", "--release-type=minor"]);
        compare.arg("--baseline-rustdoc").arg(old_docs.join(&file));
        let ended = compare.arg("--current-rustdoc").arg(new_docs.join(&file)).output()?;
        let reported = reported(&String::from_utf8_lossy(&ended.stdout));
        ensure!(
            ended.status.code() == Some(if reported.is_empty() { 0 } else { FOUND_STATUS }),
            "{}{compare:?} ended with {}",
            String::from_utf8_lossy(&ended.stderr),
            ended.status
        );
        eprintln!("{name}: {} breaks", reported.len());
        reported.into_iter().for_each(|what| _ = add(what));
    }
    Ok(found)
}

fn tool() -> Result<PathBuf> {
    let root = cached(&format!("cargo-semver-checks-{TOOL_VERSION}"), |root| {
        let mut install = cargo();
        install.args(["install", "--locked", &format!("cargo-semver-checks@{TOOL_VERSION}")]);
        // Optimising it takes far longer than its runs here.
        let quick = ["opt-level=0", "lto=false", "codegen-units=16"];
        install.args(quick.map(|setting| format!("--config=profile.release.{setting}")));
        output(install.arg("--root").arg(root)).map(drop)
    })?;
    Ok(root.join("bin/cargo-semver-checks"))
}

/// Unpacks the last release into `folder`.
fn released(workspace: &Workspace, folder: &Path) -> Result<Workspace> {
    fs::create_dir_all(folder)?;
    let archive = folder.with_extension("tar");
    let mut git = Command::new("git");
    git.current_dir(&workspace.root);
    output(git.args(["archive", LAST_RELEASE, "--output"]).arg(&archive))?;
    output(Command::new("tar").current_dir(folder).arg("-xf").arg(archive))?;
    Workspace::at(cargo().current_dir(folder))
}

fn libraries(workspace: &Workspace) -> impl Iterator<Item = &Package> {
    workspace
        .published()
        .filter(|package| package.has_library() && !UNSTABLE.contains(&&*package.name))
}

/// The folder with each library's JSON. The tool would build each one's dependencies anew.
fn rustdoc(workspace: &Workspace, builds: &Path) -> Result<PathBuf> {
    let flags = "-Zunstable-options --output-format=json --cap-lints=allow \
                 --document-private-items --document-hidden-items";
    let mut doc = cargo();
    doc.current_dir(&workspace.root).env("RUSTC_BOOTSTRAP", "1").env("RUSTDOCFLAGS", flags);
    doc.args(["doc", "--quiet", "--locked", "--lib", "--no-deps", "--all-features"]);
    doc.args(libraries(workspace).flat_map(|package| ["--package", &package.name]));
    output(doc.arg("--target-dir").arg(builds))?;
    Ok(builds.join("doc"))
}

/// Each failure in the tool's report as `lint: message`, without its place in the source.
fn reported(report: &str) -> Vec<String> {
    let mut found = Vec::new();
    for section in report.split("--- failure ").skip(1) {
        let lint = section.split(':').next().unwrap_or_default();
        let lines = section.lines().skip_while(|line| *line != "Failed in:").skip(1);
        for message in lines.map_while(|line| line.strip_prefix("  ")) {
            let mut words: Vec<_> =
                message.split(' ').take_while(|it| !it.contains(".rs:")).collect();
            while words.pop_if(|word| ["previously", "in", "at", "file"].contains(word)).is_some() {
            }
            found.push(format!("{lint}: {}", words.join(" ").trim_end_matches(',')));
        }
    }
    found
}

fn faults(found: &Found, accepted: &Accepted, changelog: &str) -> Vec<String> {
    let unreleased = changelog.split("\n## ").nth(1).unwrap_or_default();
    let table = unreleased.split(UPGRADE_HEADING).nth(1).unwrap_or_default();
    let rows = table.lines().take_while(|line| !line.starts_with('#'));
    let code_of_rows: Vec<BTreeSet<_>> =
        rows.map(|row| row.split('`').skip(1).step_by(2).flat_map(names).collect()).collect();

    let mut faults = Vec::new();
    for (name, what) in found {
        if !accepted.get(name).is_some_and(|breaks| breaks.contains_key(what)) {
            faults.push(format!("{name}: {what:?} is not in {ACCEPTED}"));
        }
    }
    for (name, breaks) in accepted {
        for (what, item) in breaks {
            let wanted = names(item);
            if !found.contains(&(name.clone(), what.clone())) {
                faults.push(format!("{name}: {what:?} is accepted, but no longer occurs"));
            } else if wanted.is_empty() || !wanted.is_subset(&names(what)) {
                faults.push(format!("{name}: {what:?} is not about `{item}`"));
            } else if !code_of_rows.iter().any(|code| wanted.is_subset(code)) {
                faults.push(format!("{name}: no upgrade step in CHANGELOG.md names `{item}`"));
            }
        }
    }
    faults
}

/// The identifiers in `text`.
fn names(text: &str) -> BTreeSet<&str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BREAK: &str = "inherent_method_missing: Queue::wait";

    fn faults_of(found: &[&str], accepted: &[(&str, &str)], row: &str) -> String {
        let found = found.iter().map(|&what| ("kfd".into(), what.into())).collect();
        let accepted = accepted.iter().map(|&(what, item)| (what.into(), item.into())).collect();
        let elsewhere = "| `Queue::wait` | Wait |";
        let changelog = format!(
            "# Changelog\n## Unreleased\n{UPGRADE_HEADING}\n{row}\n### Added\n{elsewhere}\n\
             ## 0.1.0\n{UPGRADE_HEADING}\n{elsewhere}\n"
        );
        faults(&found, &[("kfd".into(), accepted)].into(), &changelog).join("\n")
    }

    #[test]
    fn a_break_must_occur_be_accepted_and_have_its_upgrade_step() {
        let (accepted, row) = ([(BREAK, "Queue::wait")], "| `Queue` has no `wait()` | Poll |");
        assert_eq!(faults_of(&[BREAK], &accepted, row), "");
        assert!(faults_of(&[BREAK], &[], row).contains("is not in"));
        assert!(faults_of(&[], &accepted, row).contains("no longer occurs"));
        assert!(faults_of(&[BREAK], &[(BREAK, "Fence")], "| `Fence` |").contains("not about"));
        for row in ["", "| `Queue` does not wait |", "| `Queue::wait_all` |", "`Queue`\n`wait`"] {
            assert!(faults_of(&[BREAK], &accepted, row).contains("no upgrade step"), "{row}");
        }
    }
}
