//! Waves may store one value together, and each may then read it. That excuses no other byte.

use kfd::{Grid, Target};
use kfd_sim::{Cause, Check, Sim};

use crate::Bench;

/// Words of `scripted.c`, for consecutive elements.
const fn read(index: u32) -> u32 {
    1 << 8 | index << 16
}

const fn store_ones(elements: u32) -> u32 {
    1 | 1 << 3 | elements << 8 | 1 << 24
}

/// Three waves store element 0, and the first the next seven too. The third then reads `index`.
fn causes(index: u32) -> kfd::Result<Vec<Cause>> {
    let code = include_bytes!("../generated/scripted.hsaco");
    let mut bench = Bench::new(Sim::builder().check(Check::Races), Target::GFX90A, code)?;
    let (kernel, mut out) = (bench.code.kernel("scripted")?, bench.gpu.zeroed::<u32>(257)?);
    let script = [[store_ones(8), 0], [store_ones(1), 0], [store_ones(1), read(index)]];
    let script = bench.gpu.upload(script.as_flattened())?;
    // SAFETY: the kernel stays within these buffers, whatever the script says.
    unsafe { bench.queue.launch(&kernel, Grid::new(1, 192), (&mut out, &script, 2u32)) }?.wait()?;
    Ok(bench.sim.problems().iter().map(|report| report.cause).collect())
}

#[test]
fn a_read_beside_a_value_that_three_waves_stored_still_races() -> kfd::Result<()> {
    assert_eq!(causes(0)?, []);
    assert_eq!(causes(5)?, [Cause::Race]);
    Ok(())
}
