//! A profile's counts equal those that follow from the source.

use kfd::{Grid, Target};
use kfd_sim::{Counts, KernelProfile, Limit};

use crate::{Bench, marked_lines, strict};

fn profile(target: Target, name: &str, threads: u32, n: u32) -> kfd::Result<KernelProfile> {
    let mut bench =
        Bench::new(strict().stats(true), target, include_bytes!("../generated/counted.hsaco"))?;
    let (mut out, input) = (bench.gpu.zeroed::<u32>(64)?, bench.gpu.zeroed::<u32>(4096)?);
    let kernel = bench.code.kernel(name)?;
    // SAFETY: the buffers are large enough for any stride here.
    unsafe { bench.queue.launch(&kernel, Grid::new(3, threads), (&mut out, &input, n)) }?.wait()?;
    let profile = bench.sim.profile().kernels.into_iter().find(|it| it.name == name).unwrap();
    assert_eq!(profile.total.instructions, bench.sim.statistics().wave_instructions);
    Ok(profile)
}

fn line(profile: &KernelProfile, comment: &str) -> Counts {
    let place = format!("counted.c:{}", marked_lines("counted.c", comment)[0]);
    profile.lines.iter().find(|line| line.0 == place).unwrap_or_else(|| panic!("{profile}")).1
}

#[test]
fn a_stride_spreads_a_load_over_cache_lines() -> kfd::Result<()> {
    for (target, line_bytes) in [(Target::GFX90A, 64), (Target::GFX1100, 128)] {
        for stride in [1, 2, 32] {
            let profile = profile(target, "strided", 32, stride)?;
            let (load, store) = (line(&profile, "strided load"), line(&profile, "partial store"));
            let lines = (32 * 4 * u64::from(stride) / line_bytes).min(32);
            assert_eq!(
                (load.accesses, load.cache_lines, load.fewest_cache_lines),
                (3, 3 * lines, 3 * 128 / line_bytes)
            );
            assert_eq!((load.bytes_read, store.bytes_written, store.memory), (3 * 128, 3 * 64, 3));
        }
    }
    Ok(())
}

#[test]
fn a_stride_that_shares_a_factor_with_32_meets_in_banks() -> kfd::Result<()> {
    for (stride, passes) in [(0, 1), (1, 1), (2, 2), (3, 1), (8, 8), (32, 32)] {
        for (target, halves) in [(Target::GFX1201, 1), (Target::GFX942, 2)] {
            let store = line(&profile(target, "banked", 32 * halves, stride)?, "banked store");
            let halves = u64::from(halves);
            assert_eq!(
                (store.lds, store.lds_bytes, store.bank_conflicts),
                (3, 3 * 128 * halves, 3 * halves * (passes - 1))
            );
        }
    }
    Ok(())
}

#[test]
fn scratch_and_idle_lanes_are_counted() -> kfd::Result<()> {
    for target in [Target::GFX900, Target::GFX1100] {
        let profile = profile(target, "stacked", 8, 1)?;
        assert_eq!(line(&profile, "stack store").scratch_bytes, 3 * 8 * 4);
        let width = if target == Target::GFX900 { 64 } else { 32 };
        assert_eq!(profile.total.active_lanes * width, profile.total.lanes * 8);
    }
    Ok(())
}

/// The figures are those of `clang -Rpass-analysis=kernel-resource-usage`, with workgroups of 256.
#[test]
fn occupancy_equals_llvms() -> kfd::Result<()> {
    let expected = [
        (Target::GFX900, [10, 2, 1]),
        (Target::GFX90A, [8, 2, 3]),
        (Target::GFX1030, [16, 8, 6]),
        (Target::GFX1100, [16, 8, 9]),
    ];
    for (target, waves) in expected {
        let kernels = [
            ("strided", Limit::WaveSlots),
            ("large_lds", Limit::Lds),
            ("many_registers", Limit::Registers),
        ];
        for ((name, limit), waves) in kernels.into_iter().zip(waves) {
            let occupancy = profile(target, name, 256, 0)?.occupancy;
            assert_eq!((occupancy.waves, occupancy.limit), (waves, limit), "{name} on {target}");
        }
    }
    Ok(())
}
