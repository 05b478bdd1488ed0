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
#[ignore = "needs the device tests built with kfd-hal/use-libc"]
fn passes_on_the_linux_back_end() {
    passes_on("--gpu gfx1100");
}
