//! Random accesses give the same reports in batches as one at a time, which counting forces.

use fastrand::Rng;
use kfd::{Grid, Target};
use kfd_sim::{Cause, Check, Sim};

use crate::{Bench, TARGETS};

const SCRIPTED: &[u8] = include_bytes!("../generated/scripted.hsaco");
const GROUPS: usize = 6;
const TEAMS: usize = 3;
const STEPS: usize = 24;
/// The verbs of `scripted.c`.
const MEET: u32 = 4;
const MIXES: [&[u32]; 4] = [
    &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1],
    &[2, 2, 3, 3, 7],
    &[0, 0, 0, 1, 5, 6],
    &[0, 1, 2, 3, 5, 6, 7],
];

fn script(random: &mut Rng) -> Vec<u32> {
    let (verbs, reach) = (MIXES[random.usize(..MIXES.len())], 1 << random.u32(4..9));
    let meets = [(); STEPS].map(|()| random.u8(..3) == 0);
    let word = |index: usize| {
        let verb = if meets[index % STEPS] { MEET } else { verbs[random.usize(..verbs.len())] };
        let lanes = [1, 8, 32, 64][random.usize(..if verb % 2 == 1 { 3 } else { 4 })];
        verb | random.u32(..3) << 3 | lanes << 8 | random.u32(..reach) << 16 | random.u32(..2) << 24
    };
    (0..GROUPS * TEAMS * STEPS).map(word).collect()
}

fn findings(target: Target, seed: u64, counts: bool) -> kfd::Result<Vec<(Cause, u64, String)>> {
    let builder = Sim::builder().check(Check::All).stats(counts);
    let (mut bench, random) = (Bench::new(builder, target, SCRIPTED)?, &mut Rng::with_seed(seed));
    let (kernel, mut out) = (bench.code.kernel("scripted")?, bench.gpu.zeroed::<u32>(257)?);
    let scripts = [bench.gpu.upload(&script(random))?, bench.gpu.upload(&script(random))?];
    let (grid, mut batch) = (Grid::new(GROUPS as u32, 64 * TEAMS as u32), bench.queue.batch());
    for script in &scripts {
        // SAFETY: the kernel stays within these buffers, whatever the script says.
        unsafe { batch.launch(&kernel, grid, (&mut out, script, STEPS as u32)) }?;
    }
    bench.queue.submit(&mut batch)?.wait()?;
    // A report may name any of the bytes and accesses that race.
    let reports = bench.sim.problems().into_iter();
    Ok(reports
        .filter(|it| matches!(it.cause, Cause::Race | Cause::Uninitialised))
        .map(|it| (it.cause, it.count, format!("{:?}", (it.offset, it.workgroup, it.wave))))
        .collect())
}

#[test]
fn batches_find_what_single_steps_do() -> kfd::Result<()> {
    let mut causes = Vec::new();
    for (seed, target) in (0..48).zip(TARGETS.into_iter().cycle()) {
        let expected = findings(target, seed, true)?;
        assert_eq!(findings(target, seed, false)?, expected, "seed {seed} on {target}");
        causes.extend(expected.into_iter().map(|it| it.0));
    }
    assert!(causes.contains(&Cause::Race) && causes.contains(&Cause::Uninitialised));
    Ok(())
}
