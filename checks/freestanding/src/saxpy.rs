//! SAXPY on the first GPU, with no `std`, no libc and no services for kernels. `cargo xtask bench`
//! builds it with `--cfg freestanding` and prints its size.

#![cfg_attr(freestanding, no_std, no_main)]

#[cfg(freestanding)]
mod arena;
#[cfg(freestanding)]
mod bare;

use core::fmt::{self, Write};

use kfd::{Context, Grid};

/// Prints the message, where `Debug` would link a second description of every error.
struct Failure(kfd::Error);

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

fn saxpy() -> kfd::Result<bool> {
    let gpu = Context::open()?.device(0)?;
    let saxpy = gpu.load(include_bytes!("../generated/saxpy.hsaco"))?.kernel("saxpy")?;
    let (x, mut y) = (gpu.upload(&[1.0f32, 2.0, 3.0])?, gpu.upload(&[10.0f32, 20.0, 30.0])?);
    let mut queue = gpu.compute_queue()?;
    // SAFETY: the kernel touches the first three elements of `x` and `y`, and nothing else.
    unsafe { queue.launch(&saxpy, Grid::covering(3, 64), (&mut y, &x, 2.0f32, 3u32)) }?.wait()?;
    Ok(y.to_vec()? == [12.0, 24.0, 36.0])
}

fn run(out: &mut dyn Write) -> Result<(), Failure> {
    let right = saxpy().map_err(Failure)?;
    assert!(right, "the GPU's result is wrong");
    let _ = out.write_str("verified\n");
    Ok(())
}

#[cfg(not(freestanding))]
fn main() -> Result<(), Failure> {
    let mut text = String::new();
    run(&mut text).map(|()| print!("{text}"))
}
