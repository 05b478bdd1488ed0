//! The runtime's device tests, through the code that opens, controls and maps a real GPU.

use std::collections::BTreeSet;

use super::named_by;
use crate::sim::{Ended, sim};

const SKIPPED: &str = include_str!("device_suite_skipped.txt");

/// The lines of [`SKIPPED`] under the headings that name `gpu`.
fn listed_for(gpu: &str) -> BTreeSet<String> {
    let sections = SKIPPED.split("\n[").skip(1).map(|it| it.split_once("]\n").unwrap());
    let sections = sections.filter(|(gpus, _)| gpus.split(' ').any(|it| it == gpu));
    sections.flat_map(|(_, lines)| lines.lines().map(String::from)).collect()
}

/// The case and its reason, from a line such as `test case::gpu0 ... ignored (reason)`.
fn skipped_case(line: &str) -> Option<String> {
    let (case, rest) = line.strip_prefix("test ")?.split_once("::gpu0 ")?;
    let (_, reason) = rest.split_once("... ignored")?;
    Some(format!("{case}{reason}"))
}

fn passes_on(gpu: &str, machine: &str) {
    let mut command = sim(&format!("--strict --timeout 600 {machine}"));
    command.arg(named_by("KFD_DEVICE_SUITE")).env("KFD_DEVICE", "0");
    let ended = Ended::of(&mut command).expect(0, &[]);
    let summary = ended.stdout.lines().rfind(|line| line.starts_with("test result")).unwrap();
    println!("{machine}: {summary}");
    assert!(!summary.contains(" 0 passed"));

    let skipped: BTreeSet<_> = ended.stdout.lines().filter_map(skipped_case).collect();
    assert!(summary.contains(&format!(" {} ignored", skipped.len())), "{}", ended.stdout);
    let listed = listed_for(gpu);
    let (new, gone) = (&skipped - &listed, &listed - &skipped);
    assert!(
        new.is_empty() && gone.is_empty(),
        "for {gpu}, device_suite_skipped.txt lacks {new:#?} and should not have {gone:#?}"
    );
}

#[test]
#[ignore = "needs the device tests' binary"]
fn passes_on_two_gfx1100s() {
    passes_on("gfx1100", "--gpu gfx1100 --gpu gfx1100");
}

#[test]
#[ignore = "needs the device tests' binary"]
fn passes_on_two_gfx942s_under_linux_6_12() {
    passes_on("gfx942", "--gpu gfx942 --gpu gfx942 --driver 6.12");
}

#[test]
#[ignore = "needs the device tests' binary"]
fn passes_on_a_gfx1201_with_a_small_bar_under_linux_6_7() {
    passes_on("gfx1201", "--gpu gfx1201,small-bar --driver 6.7");
}
