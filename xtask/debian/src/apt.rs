//! apt, with a source list and indexes of our own, so that the machine's stay as they are.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Error, Result};

use crate::{NotServed, Package, cache_dir, lock, output};

/// Indexes younger than this are not fetched again.
const INDEX_LIFETIME: Duration = Duration::from_secs(3600);

pub(crate) struct Apt<'a> {
    package: &'a Package<'a>,
    state: PathBuf,
    _lock: fs::File,
}

impl<'a> Apt<'a> {
    /// Fetches the index that lists `package`. apt checks its signature.
    pub(crate) fn for_package(package: &'a Package<'a>) -> Result<Self> {
        let kind = if package.is_source { "deb-src" } else { "deb" };
        let Package { suite, component, .. } = package;
        let state = cache_dir()?.join("debian").join(suite).join(format!("apt-{kind}-{component}"));
        let apt = Self { package, _lock: lock(&state)?, state };
        let stamp = apt.state.join("updated");
        let age = fs::metadata(&stamp).and_then(|stamp| stamp.modified()).map(|at| at.elapsed());
        if matches!(age, Ok(Ok(age)) if age < INDEX_LIFETIME) {
            return Ok(apt);
        }
        for folder in ["lists/partial", "cache", "empty"] {
            fs::create_dir_all(apt.state.join(folder))?;
        }
        let line = format!("{kind} {} {suite} {component}\n", apt.mirror()?);
        fs::write(apt.state.join("sources.list"), line)?;
        fs::write(apt.state.join("status"), "")?;
        // The machine's hooks would work on its own indexes.
        let hooks = ["Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"];
        let config = hooks.map(|hook| format!("#clear APT::Update::{hook};\n")).concat();
        fs::write(apt.state.join("apt.conf"), config)?;
        apt.run(apt.command("apt-get").args(["update", "--error-on=any"]))?;
        fs::write(stamp, "")?;
        Ok(apt)
    }

    /// The highest version in the index.
    pub(crate) fn version(&self) -> Result<String> {
        let show: &[_] =
            if self.package.is_source { &["showsrc", "--only-source"] } else { &["show"] };
        let shown = self.run(self.command("apt-cache").args(show).arg(self.package.name))?;
        let higher = |a: &str, b: &str| {
            output(Command::new("dpkg").args(["--compare-versions", a, "gt", b])).is_ok()
        };
        let versions = shown.lines().filter_map(|line| line.strip_prefix("Version: "));
        let highest = versions.reduce(|best, next| if higher(next, best) { next } else { best });
        highest.map(str::to_owned).ok_or_else(|| self.not_served("the suite does not list it"))
    }

    pub(crate) fn fetch(&self, version: &str, folder: &Path) -> Result<()> {
        let verb: &[_] = if self.package.is_source {
            &["source", "--only-source", "--download-only", "--tar-only"]
        } else {
            &["download"]
        };
        let wanted = format!("{}={version}", self.package.name);
        self.run(self.command("apt-get").args(verb).arg(wanted).current_dir(folder)).map(drop)
    }

    fn mirror(&self) -> Result<String> {
        let format = ["indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"];
        let sources = output(Command::new("apt-get").args(format))
            .map_err(|error| self.not_served(format!("this machine has no apt ({error})")))?;
        choose_mirror(&sources, self.package.suite)
            .map(str::to_owned)
            .ok_or_else(|| self.not_served("this machine's apt sources name no Debian mirror"))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.arg("--config-file").arg(self.state.join("apt.conf"));
        for (option, name) in [
            ("Dir::Etc::sourcelist", "sources.list"),
            ("Dir::Etc::sourceparts", "empty"),
            ("Dir::Etc::preferencesparts", "empty"),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::status", "status"),
            ("Dir::Cache", "cache"),
        ] {
            command.arg(format!("-o{option}={}", self.state.join(name).display()));
        }
        command.args([
            "-oAcquire::Languages=none",
            "-oAcquire::Retries=2",
            "-oAcquire::IndexTargets::deb::DEP-11::DefaultEnabled=false",
        ]);
        command
    }

    fn run(&self, command: &mut Command) -> Result<String> {
        output(command).map_err(|error| match refusal(&error.to_string()) {
            Some(line) => self.not_served(line),
            None => error.context(format!("cannot download {}", self.package)),
        })
    }

    fn not_served(&self, why: impl Into<String>) -> Error {
        NotServed { what: self.package.to_string(), why: why.into() }.into()
    }
}

/// Picks, from lines of "URI suite", the machine's own archive of the kind that holds `suite`.
fn choose_mirror<'a>(sources: &'a str, suite: &str) -> Option<&'a str> {
    const RELEASES: &[&str] = &[
        "bullseye",
        "bookworm",
        "trixie",
        "forky",
        "duke",
        "sid",
        "oldstable",
        "stable",
        "testing",
        "unstable",
    ];
    let security = if suite.ends_with("-security") { "-security" } else { "" };
    let candidates =
        sources.lines().filter_map(|line| line.split_once(' ')).filter(|(_, theirs)| {
            theirs.strip_suffix(security).is_some_and(|release| RELEASES.contains(&release))
        });
    // Vendors' repositories borrow Debian's suite names, but rarely have their "-updates" twin.
    let has_updates = |uri: &str| {
        sources
            .lines()
            .any(|line| line.starts_with(&format!("{uri} ")) && line.ends_with("-updates"))
    };
    candidates.map(|(uri, _)| uri).min_by_key(|uri| !has_updates(uri))
}

/// The line of apt's messages which shows that the mirror answered, and does not have the thing.
fn refusal(messages: &str) -> Option<&str> {
    const SIGNS: &[&str] = &[
        "  403 ",
        "  404 ",
        "  410 ",
        "does not have a Release file",
        "No packages found",
        "Unable to locate package",
    ];
    messages.lines().find(|line| SIGNS.iter().any(|sign| line.contains(sign)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_is_the_machines_debian_archive_and_no_vendors() {
        let sources = "http://vendor.example/ bookworm\nhttp://m.example/debian/ bookworm\n\
                       http://m.example/debian/ bookworm-updates\nhttp://s.example/ bookworm-security";
        assert_eq!(choose_mirror(sources, "trixie-backports"), Some("http://m.example/debian/"));
        assert_eq!(choose_mirror(sources, "trixie-security"), Some("http://s.example/"));
        assert_eq!(choose_mirror("http://u.example/ubuntu/ noble", "trixie"), None);
    }

    #[test]
    fn a_missing_file_is_a_refusal_but_a_broken_download_is_not() {
        let fetch = "E: Failed to fetch http://m.example/a_404_all.deb";
        assert!(refusal(&format!("{fetch}  404  Not Found")).is_some());
        assert_eq!(refusal(&format!("{fetch}  Hash Sum mismatch")), None);
        assert_eq!(refusal(&format!("{fetch}  503  Service Unavailable")), None);
    }
}
