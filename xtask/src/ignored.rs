//! `cargo xtask ignored`: runs the tests that are marked `#[ignore]`, with what they need.
//!
//! It asks the test binaries for their ignored tests, and fails unless [`table`] has a row for each
//! and a test for each row. So no test can be left with nothing to run it.

mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use self::table::ROWS;
use crate::needs::{Need, Places, is_skipped};
use crate::workspace::{Program, built, output};

#[derive(clap::Args, Default)]
pub(crate) struct Args {
    /// The suites to run [default: those that CI runs].
    #[arg(value_parser = PossibleValuesParser::new(suites(|_| true)))]
    suites: Vec<String>,
    /// Also runs the tests that are too slow or too large for CI. That takes minutes.
    #[arg(long)]
    thorough: bool,
    /// How long each program of rocRAND and rocPRIM, and each operator of ggml, may run.
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    limit: u32,
    /// Of those programs and operators, runs only the ones with any of these in their names.
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// Only fetches what the tests need, and prints where it is.
    #[arg(long)]
    fetch: bool,
    /// Only prints each test with its suite, when it runs, and what it needs.
    #[arg(long, conflicts_with = "fetch")]
    list: bool,
    /// More variables for the tests.
    #[arg(skip)]
    environment: Vec<(&'static str, String)>,
}

impl Args {
    pub(crate) fn of(suite: &str) -> Self {
        Self { suites: vec![suite.into()], ..Self::default() }
    }

    pub(crate) fn thorough(self, thorough: bool) -> Self {
        Self { thorough, ..self }
    }

    pub(crate) fn with(mut self, variable: &'static str, value: &str) -> Self {
        self.environment.push((variable, value.into()));
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum When {
    Ci,
    /// With `--thorough`.
    Thorough,
    /// If its suite is named.
    Named,
}

struct Row {
    suite: &'static str,
    when: When,
    binary: &'static str,
    prefix: &'static str,
    needs: &'static [Need],
}

impl Row {
    const fn new(
        suite: &'static str,
        when: When,
        binary: &'static str,
        prefix: &'static str,
        needs: &'static [Need],
    ) -> Self {
        Self { suite, when, binary, prefix, needs }
    }

    fn is_chosen(&self, args: &Args) -> bool {
        let is_named = args.suites.iter().any(|suite| suite == self.suite);
        (is_named || args.suites.is_empty() && self.when != When::Named)
            && (args.thorough || self.when != When::Thorough)
    }

    fn skipped_need(&self) -> Option<&'static str> {
        self.needs.iter().map(|need| need.name).find(|name| is_skipped(name))
    }
}

/// An ignored test, by its binary's option and its name.
type Test<'a> = (&'a str, &'a str);

fn suites(wanted: impl Fn(&Row) -> bool) -> BTreeSet<&'static str> {
    ROWS.iter().filter(|row| wanted(row)).map(|row| row.suite).collect()
}

pub(crate) fn run_clients(mut args: Args) -> Result<()> {
    if args.suites.is_empty() {
        let clients = suites(|row| row.when == When::Ci && row.prefix.starts_with("clients::"));
        args.suites.extend(clients.into_iter().map(String::from));
    }
    run(&args)
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let will_run = |row: &Row| row.is_chosen(args) && row.skipped_need().is_none();
    let needs = || ROWS.iter().filter(|row| will_run(row)).flat_map(|row| row.needs);
    if args.fetch {
        for (variable, place) in fetch(needs())?.values().flatten() {
            println!("{variable}={}", place.display());
        }
        return Ok(());
    }

    let binaries = binaries(args)?;
    if args.list {
        for (name, row) in binaries.iter().flat_map(|(_, tests)| tests) {
            let needs: Vec<_> = row.needs.iter().map(|need| need.name).collect();
            println!("{:<13}{:<9}{name} {needs:?}", row.suite, format!("{:?}", row.when));
        }
        return Ok(());
    }

    let places = fetch(needs())?;
    let mut failed = Vec::new();
    for (program, tests) in &binaries {
        let mut command = program.command();
        command.args(["--ignored", "--exact", "--show-output"]);
        command.env("KFD_LIMIT", args.limit.to_string()).env("KFD_ONLY", args.only.join(","));
        for (name, row) in tests {
            if will_run(row) {
                command.envs(row.needs.iter().flat_map(|need| places[need.name].clone()));
                continue;
            }
            command.args(["--skip", name]);
            if let Some(need) = row.skipped_need().filter(|_| row.is_chosen(args)) {
                println!("SKIPPED {name}, as KFD_CI_SKIP names {need}");
            }
        }
        command.envs(args.environment.clone());
        if tests.iter().any(|(_, row)| will_run(row) && row.when == When::Named) {
            command.args(["--test-threads=1", "--nocapture"]);
        }
        if tests.iter().any(|(_, row)| will_run(row)) {
            println!("running the ignored tests of {}", program.target.src_path.display());
            if !command.status()?.success() {
                failed.push(&program.target.src_path);
            }
        }
    }
    ensure!(failed.is_empty(), "tests failed in {failed:?}");
    Ok(())
}

/// Each test binary, with its ignored tests and their rows.
type Binaries = Vec<(Program, Vec<(String, &'static Row)>)>;

/// Builds the binaries of the named suites, or else all, and holds them against the table.
fn binaries(args: &Args) -> Result<Binaries> {
    let is_named = |row: &&Row| args.suites.iter().any(|suite| suite == row.suite);
    let options: BTreeSet<_> = ROWS.iter().filter(is_named).map(|row| row.binary).collect();
    let build: Vec<_> = ["test", "--no-run"].into_iter().chain(options.iter().copied()).collect();
    let mut listed = Vec::new();
    for program in built(&build)?.into_iter().filter(|program| program.profile.test) {
        let list = output(program.command().args(["--ignored", "--list"]))?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        listed.push((
            program.target.option(),
            names.map(String::from).collect::<Vec<_>>(),
            program,
        ));
    }

    let rows: Vec<_> =
        ROWS.iter().filter(|row| options.is_empty() || options.contains(row.binary)).collect();
    let tests =
        listed.iter().flat_map(|(binary, names, _)| names.iter().map(move |it| (&**binary, &**it)));
    let mut owners = owners(&rows, &tests.collect::<Vec<_>>())?.into_iter();
    let with_rows = |(_, names, program): (_, Vec<_>, _)| {
        (program, names.into_iter().zip(&mut owners).collect())
    };
    Ok(listed.into_iter().map(with_rows).collect())
}

/// The row of each test. Fails if a test has none, or if a row has no test.
fn owners<'a>(rows: &[&'a Row], tests: &[Test<'_>]) -> Result<Vec<&'a Row>> {
    let (mut owners, mut faults) = (Vec::new(), String::new());
    for &(binary, name) in tests {
        let fitting =
            rows.iter().filter(|row| row.binary == binary && name.starts_with(row.prefix));
        match fitting.max_by_key(|row| row.prefix.len()) {
            Some(&row) => owners.push(row),
            None => faults += &format!("\n  nothing runs {binary} {name}"),
        }
    }
    for &row in rows.iter().filter(|&&row| !owners.iter().any(|&it| std::ptr::eq(it, row))) {
        faults += &format!("\n  no ignored test is left for {} {:?}", row.binary, row.prefix);
    }
    ensure!(faults.is_empty(), "xtask/src/ignored/table.rs is out of date:{faults}");
    Ok(owners)
}

/// Fetches each need once, all at the same time.
fn fetch(needs: impl Iterator<Item = &'static Need>) -> Result<BTreeMap<&'static str, Places>> {
    let mut fetches = BTreeMap::new();
    for need in needs {
        fetches.entry(need.name).or_insert_with(|| thread::spawn(need.fetch));
    }
    let (mut places, mut missing) = (BTreeMap::new(), Vec::new());
    for (name, fetch) in fetches {
        match fetch.join().ok().context("a download panicked")? {
            Ok(found) => drop(places.insert(name, found)),
            Err(error) => {
                eprintln!("{name} is missing: {error:#}");
                missing.push(name);
            }
        }
    }
    ensure!(missing.is_empty(), "to run the rest, add {} to KFD_CI_SKIP", missing.join(","));
    Ok(places)
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDE: Row = Row::new("wide", When::Ci, "--test=a", "x::", &[]);
    const NARROW: Row = Row::new("narrow", When::Thorough, "--test=a", "x::slow::", &[]);

    fn suites_of(tests: &[Test<'_>]) -> Result<Vec<&'static str>, String> {
        let rows = owners(&[&NARROW, &WIDE], tests).map_err(|error| error.to_string())?;
        Ok(rows.iter().map(|row| row.suite).collect())
    }

    #[test]
    fn the_longest_prefix_owns_a_test() {
        let tests = [("--test=a", "x::slow::one"), ("--test=a", "x::two")];
        assert_eq!(suites_of(&tests), Ok(vec!["narrow", "wide"]));
    }

    #[test]
    fn tests_with_no_row_and_rows_with_no_test_are_named() {
        let tests = [("--test=a", "x::slow::one"), ("--test=b", "x::two"), ("--test=a", "y::x::")];
        let error = suites_of(&tests).unwrap_err();
        assert_eq!(
            error.lines().skip(1).map(str::trim).collect::<Vec<_>>(),
            [
                "nothing runs --test=b x::two",
                "nothing runs --test=a y::x::",
                "no ignored test is left for --test=a \"x::\""
            ]
        );
    }
}
