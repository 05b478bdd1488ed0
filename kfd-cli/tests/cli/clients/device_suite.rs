//! The runtime's device tests, through the code that opens, controls and maps a real GPU.

use super::named_by;
use crate::sim::{Ended, sim};

fn passes_on(machine: &str) {
    let mut command = sim(&format!("--strict --timeout 600 {machine}"));
    command.arg(named_by("KFD_DEVICE_SUITE")).env("KFD_DEVICE", "0");
    let ended = Ended::of(&mut command).expect(0, &[]);
    let summary = ended.stdout.lines().rfind(|line| line.starts_with("test result")).unwrap();
    println!("{machine}: {summary}");
    assert!(!summary.contains(" 0 passed"));
}

#[test]
#[ignore = "needs the device tests' binary"]
fn passes_on_two_gfx1100s() {
    passes_on("--gpu gfx1100 --gpu gfx1100");
}

#[test]
#[ignore = "needs the device tests' binary"]
fn passes_on_two_gfx942s_under_linux_6_12() {
    passes_on("--gpu gfx942 --gpu gfx942 --driver 6.12");
}

#[test]
#[ignore = "needs the device tests' binary"]
fn passes_on_a_gfx1201_with_a_small_bar_under_linux_6_7() {
    passes_on("--gpu gfx1201,small-bar --driver 6.7");
}
