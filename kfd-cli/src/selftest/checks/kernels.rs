//! What a dispatch sets up: arguments, ids, wave width, LDS and scratch.

use anyhow::{Result, ensure};
use kfd::{Grid, Kernel};

use crate::selftest::rig::{
    BLOCK, Rig, WORDS, expect, expect_values, finish, require, run, usual_grid, word,
};

const WAVE64_CODE: &[u8] = include_bytes!("../../../generated/selftest-wave64.hsaco");
const PRELOAD_CODE: &[u8] = include_bytes!("../../../generated/selftest-preload.hsaco");

/// Runs a kernel of the usual form on `word(0, _)`.
fn map(rig: &Rig, kernel: &Kernel, seed: u32) -> Result<Vec<u32>> {
    rig.map(&mut rig.queue()?, kernel, &rig.input(0)?, seed)
}

pub(super) fn dispatch(rig: &Rig) -> Result<()> {
    expect(&map(rig, &rig.kernel("pattern")?, 7)?, |index| word(7, index))
}

pub(super) fn arguments(rig: &Rig) -> Result<()> {
    pass_each_size(rig, &rig.kernel("arguments")?)
}

pub(super) fn preload(rig: &Rig) -> Result<()> {
    let has_preload = rig.device().node().target_properties().kernarg_preload;
    require(has_preload, "only gfx90a, gfx942 and gfx950 preload arguments")?;
    let kernel = rig.load(PRELOAD_CODE)?.kernel("arguments")?;
    ensure!(kernel.descriptor().preload().length() != 0, "the kernel was built without preload");
    pass_each_size(rig, &kernel)
}

fn pass_each_size(rig: &Rig, kernel: &Kernel) -> Result<()> {
    let mut out = rig.results(5)?;
    let arguments = (&mut out, 0x12u8, 0x3456_789a_bcde_f012u64, 0x3456u16, 0x789a_bcdeu32);
    // SAFETY: each of the five threads writes its own word.
    unsafe { run(&mut rig.queue()?, kernel, Grid::new(1, 5), arguments) }?;
    expect_values(&out.to_vec()?, &[0x12, 0xbcde_f012, 0x3456_789a, 0x3456, 0x789a_bcde])
}

fn grid_3d() -> Grid {
    Grid::new((2, 3, 4), (8, 4, 2))
}

pub(super) fn ids(rig: &Rig) -> Result<()> {
    let (kernel, mut out) = (rig.kernel("ids")?, rig.results(24 * 64)?);
    // SAFETY: the kernel is written for this grid, and there is a word for each thread.
    unsafe { run(&mut rig.queue()?, &kernel, grid_3d(), (&mut out,)) }?;
    expect(&out.to_vec()?, |index| {
        let (thread, group) = (index % 64, index / 64);
        let ids = [thread % 8, thread / 8 % 4, thread / 32, group % 2, group / 2 % 3, group / 6];
        ids.iter().rfold(0, |nibbles, id| nibbles << 4 | id)
    })
}

pub(super) fn sizes(rig: &Rig) -> Result<()> {
    let (kernel, mut out) = (rig.kernel("sizes")?, rig.results(7)?);
    // SAFETY: every thread writes the same seven words.
    unsafe { run(&mut rig.queue()?, &kernel, grid_3d(), (&mut out,)) }?;
    expect_values(&out.to_vec()?, &[8, 4, 2, 2 * 8, 3 * 4, 4 * 2, 4 << 16 | 8])
}

pub(super) fn globals(rig: &Rig) -> Result<()> {
    expect(&map(rig, &rig.kernel("globals")?, 0)?, |index| 11 * (index % 4 + 1) + 33 * 256)
}

pub(super) fn unaligned(rig: &Rig) -> Result<()> {
    expect(&map(rig, &rig.kernel("unaligned")?, 0)?, |index| {
        let pair = u64::from(word(0, index + 1)) << 32 | u64::from(word(0, index));
        (pair >> (8 * (3 - index % 4))) as u32
    })
}

pub(super) fn wave(rig: &Rig) -> Result<()> {
    let lanes = if rig.device().node().target_properties().wave32 { 32 } else { 64 };
    vote(rig, &rig.kernel("vote")?, lanes)
}

pub(super) fn wave64(rig: &Rig) -> Result<()> {
    let has_two_widths = rig.device().node().target_properties().wave32;
    require(has_two_widths, "GFX9 has no other width, so `wave` has checked it")?;
    vote(rig, &rig.load(WAVE64_CODE)?.kernel("vote")?, 64)
}

fn vote(rig: &Rig, kernel: &Kernel, lanes: u32) -> Result<()> {
    // Every other word of the input is odd.
    expect(&map(rig, kernel, 100)?, |_| 100 + lanes / 2)
}

fn reversed_in_group(index: u32) -> u32 {
    word(0, index ^ (BLOCK - 1))
}

pub(super) fn lds(rig: &Rig) -> Result<()> {
    expect(&map(rig, &rig.kernel("lds")?, 8192)?, reversed_in_group)
}

pub(super) fn dynamic_lds(rig: &Rig) -> Result<()> {
    const BYTES: u32 = 64 << 10;
    let (kernel, input, mut out) = (rig.kernel("dynamic_lds")?, rig.input(0)?, rig.results(WORDS)?);
    // SAFETY: both buffers have a word for each thread, and the LDS has the words that we name.
    unsafe {
        run(
            &mut rig.queue()?,
            &kernel,
            usual_grid().with_lds_bytes(BYTES),
            (&mut out, &input, BYTES / 4),
        )
    }?;
    expect(&out.to_vec()?, reversed_in_group)
}

pub(super) fn lds_pointer(rig: &Rig) -> Result<()> {
    let got = map(rig, &rig.kernel("lds_pointer")?, 3)?;
    expect(&got, |index| reversed_in_group(index).wrapping_add(3))
}

pub(super) fn atomics(rig: &Rig) -> Result<()> {
    let (kernel, mut counter) = (rig.kernel("count")?, rig.device().upload(&[0u32])?);
    // SAFETY: every thread adds to the one word.
    unsafe { run(&mut rig.queue()?, &kernel, usual_grid(), (&mut counter,)) }?;
    expect_values(&counter.to_vec()?, &[(0..WORDS).sum()])
}

/// What `spill` reads back from its stack.
fn spilled(seed: u32) -> impl Fn(u32) -> u32 {
    move |index| word(seed + (word(0, index) >> 28), index * 16)
}

pub(super) fn scratch(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("small_stack")?;
    ensure!(
        kernel.descriptor().private_segment_fixed_size != 0,
        "the kernel was built with no stack"
    );
    expect(&map(rig, &kernel, 5)?, spilled(5))
}

pub(super) fn stack_pointer(rig: &Rig) -> Result<()> {
    expect(&map(rig, &rig.kernel("stack_pointer")?, 3)?, |index| word(0, index).wrapping_add(3))
}

pub(super) fn scratch_growth(rig: &Rig) -> Result<()> {
    let (small, large) = (rig.kernel("small_stack")?, rig.kernel("large_stack")?);
    let (input, mut queue, mut outs) = (rig.input(0)?, rig.queue()?, Vec::new());
    for (seed, kernel) in (0u32..).zip([&small, &large, &small]) {
        let mut out = rig.results(WORDS)?;
        // SAFETY: both buffers have a word for each thread.
        unsafe { queue.overlap().launch(kernel, usual_grid(), (&mut out, &input, seed)) }?;
        outs.push((out, seed));
    }
    finish(&mut queue)?;
    outs.iter().try_for_each(|(out, seed)| expect(&out.to_vec()?, spilled(*seed)))
}

pub(super) fn dynamic_stack(rig: &Rig) -> Result<()> {
    const DEPTH: u32 = 6;
    fn descend(value: u32, depth: u32) -> u32 {
        let below = || descend(value.wrapping_add(1), depth - 1);
        if depth == 0 { value } else { below().wrapping_mul(3).wrapping_add(value) }
    }
    expect(&map(rig, &rig.kernel("recurse")?, DEPTH)?, |index| descend(word(0, index), DEPTH))
}
