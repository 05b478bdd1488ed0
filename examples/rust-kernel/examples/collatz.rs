//! Runs this crate's kernel, and holds it against the same function on the host.
//!
//! Its arguments are the kernel's file, and `sim` for the software GPU.

use kfd::{Context, Grid, Target};
use kfd_rust_kernel::{BLOCK, steps};

const LEN: u32 = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let code = std::fs::read(arguments.next().ok_or("usage: collatz KERNEL.elf [sim]")?)?;
    let context = match arguments.next().as_deref() {
        Some("sim") => Context::with_os(kfd_sim::Sim::new(Target::GFX1100)?)?,
        _ => Context::open()?,
    };
    let gpu = context.device(0)?;
    let (kernel, mut queue) = (gpu.load(&code)?.kernel("collatz")?, gpu.compute_queue()?);
    let mut run = |first: u64| {
        let mut out = gpu.alloc::<u32>(LEN as usize)?;
        // SAFETY: `out` has `LEN` elements, and a workgroup `BLOCK` threads.
        unsafe { queue.launch(&kernel, Grid::covering(LEN, BLOCK), (&mut out, LEN, first)) }?;
        out.to_vec()
    };

    let found = run(1)?;
    assert!(found.iter().copied().eq((1..=LEN.into()).map(steps)));
    println!("27 takes {} steps", found[26]);
    // A panic on the GPU is an error on the host.
    println!("0: {}", run(0).expect_err("the assertion fails"));
    Ok(())
}
