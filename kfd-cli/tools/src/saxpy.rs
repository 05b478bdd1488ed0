//! The whole path from upload to read-back, checked against the CPU.

use anyhow::{Result, bail};
use kfd::{Device, Grid};

/// The kernel, for every target.
pub const CODE: &[u8] = include_bytes!("../generated/saxpy.hsaco");
const BLOCK: u32 = 256;
const A: f32 = 2.5;
/// The host makes and checks this many elements at a time.
const PIECE: usize = 1 << 20;

// Every product and sum is exact, so a fused multiply-add gives the same bits.
fn x(index: usize) -> f32 {
    (index % 4093) as f32 - 2046.0
}

fn y(index: usize) -> f32 {
    (index % 65521) as f32 * 0.25
}

/// Computes `y = ax + y` over `n` elements, and fails at the first that is wrong.
pub fn verify(gpu: &Device, n: u32) -> Result<()> {
    let (saxpy, len) = (gpu.load(CODE)?.kernel("saxpy")?, n as usize);
    let pieces = || (0..len).step_by(PIECE).map(|start| start..len.min(start + PIECE));
    let (mut xs, mut ys) = (gpu.alloc(len)?, gpu.alloc(len)?);
    for piece in pieces() {
        xs.write(piece.start, &piece.clone().map(x).collect::<Vec<_>>())?;
        ys.write(piece.start, &piece.clone().map(y).collect::<Vec<_>>())?;
    }

    let mut queue = gpu.compute_queue()?;
    // SAFETY: the kernel touches the first `n` elements of both buffers, and nothing else.
    unsafe { queue.launch(&saxpy, Grid::covering(n, BLOCK), (&mut ys, &xs, A, n)) }?.wait()?;

    for piece in pieces() {
        for (index, got) in piece.clone().zip(ys.slice(piece)?.to_vec()?) {
            let expected = A * x(index) + y(index);
            if got.to_bits() != expected.to_bits() {
                bail!("element {index} is {got}, but the CPU computes {expected}");
            }
        }
    }
    Ok(())
}
