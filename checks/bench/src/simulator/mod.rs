//! How fast the software GPU runs kernels.

mod problems;
pub(crate) mod suite;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use kfd::{Context, Device, Fence, Grid, Target};
use kfd_sim::Sim;

use crate::{SAXPY, meter};

const MATMUL: &[u8] = include_bytes!("../../generated/matmul.hsaco");

fn open() -> Result<(Arc<Sim>, Device)> {
    let sim = Sim::builder().gpu(Target::GFX1100).strict(true).threads(1).build()?;
    Ok((sim.clone(), Context::with_os(sim)?.device(0)?))
}

/// The best of `runs` after one to warm up, in millions of lane-instructions a second.
fn best(sim: &Sim, runs: usize, mut launch: impl FnMut() -> kfd::Result<Fence>) -> Result<f64> {
    launch()?.wait()?;
    let (before, mut seconds) = (sim.statistics().lane_instructions, f64::INFINITY);
    for _ in 0..runs {
        let started = Instant::now();
        launch()?.wait()?;
        seconds = seconds.min(started.elapsed().as_secs_f64());
    }
    Ok((sim.statistics().lane_instructions - before) as f64 / runs as f64 / seconds / 1e6)
}

fn saxpy(n: u32, runs: usize) -> Result<f64> {
    let (sim, gpu) = open()?;
    let (saxpy, mut queue) = (gpu.load(SAXPY)?.kernel("saxpy")?, gpu.compute_queue()?);
    let (x, mut y) = (gpu.upload(&vec![1.0f32; n as usize])?, gpu.zeroed::<f32>(n as usize)?);
    // SAFETY: SAXPY touches `n` elements of each buffer.
    let rate = best(&sim, runs, || unsafe {
        queue.launch(&saxpy, Grid::covering(n, 256), (&mut y, &x, 2.0f32, n))
    })?;
    ensure!(y.to_vec()?.iter().all(|&y| y == 2.0 * (runs + 1) as f32), "SAXPY gave a wrong result");
    Ok(rate)
}

fn matmul(n: u32) -> Result<f64> {
    let (sim, gpu) = open()?;
    let (matmul, mut queue) = (gpu.load(MATMUL)?.kernel("matmul")?, gpu.compute_queue()?);
    let elements = (n * n) as usize;
    let (a, b) = (gpu.upload(&vec![2.0f32; elements])?, gpu.upload(&vec![3.0f32; elements])?);
    let (mut c, grid) = (gpu.alloc::<f32>(elements)?, Grid::covering((n, n), (32, 8)));
    // SAFETY: the kernel touches `n * n` elements of each buffer.
    let rate = best(&sim, 9, || unsafe { queue.launch(&matmul, grid, (&mut c, &a, &b, n)) })?;
    ensure!(c.to_vec()?.iter().all(|&c| c == 6.0 * n as f32), "the matmul gave a wrong result");
    Ok(rate)
}

pub(crate) fn all() -> Result<()> {
    let (before, (_sim, gpu)) = (meter::resident_bytes()?, open()?);
    let mut huge = gpu.alloc::<u8>(20 << 30)?;
    huge.write(10 << 30, &[1; 4096])?;
    println!(
        "sim_20_gb_buffer_resident_mb {:.1}",
        meter::resident_bytes()?.saturating_sub(before) as f64 / 1e6
    );

    println!("sim_saxpy_million_lane_instructions_per_s {:.0}", saxpy(1 << 16, 19)?);
    println!("sim_matmul_million_lane_instructions_per_s {:.0}", matmul(64)?);
    Ok(())
}
