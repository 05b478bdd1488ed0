//! Each cache is filled, made stale by one kind of writer, and read again.

use anyhow::{Context, Result, ensure};
use kfd::{Buffer, ComputeQueue, Memory, Sdma};

use crate::selftest::rig::{
    BLOCK, CODE, Rig, UNWRITTEN, WORDS, expect, finish, require, run, usual_grid, word, words,
};
use crate::selftest::worker::step;

/// A workgroup may land on a unit whose cache is cold, so one round proves little.
const ROUNDS: u32 = 6;

/// Has `write` put `word(round, _)` in `buffer`, and `reader` read it, several times.
fn reread(
    rig: &Rig,
    memory: Memory,
    reader: &str,
    mut write: impl FnMut(&mut ComputeQueue, &mut Buffer<u32>, u32) -> Result<()>,
) -> Result<()> {
    let (kernel, mut queue) = (rig.kernel(reader)?, rig.queue()?);
    let mut buffer = rig.device().alloc_in(WORDS as usize, memory)?;
    let threads_per_word = if reader == "broadcast" { BLOCK } else { 1 };
    for round in 0..ROUNDS {
        step("changing the memory");
        write(&mut queue, &mut buffer, round)?;
        let got = rig.map(&mut queue, &kernel, &buffer, 0)?;
        expect(&got, |index| word(round, index / threads_per_word))
            .with_context(|| format!("after {round} changes"))?;
    }
    Ok(())
}

/// A kernel writes through L2, so only the caches above that go stale.
fn reread_after_kernel(rig: &Rig, reader: &str) -> Result<()> {
    let (pattern, unused) = (rig.kernel("pattern")?, rig.input(0)?);
    reread(rig, Memory::vram(), reader, |queue, buffer, round| {
        // SAFETY: the buffer has a word for each thread.
        unsafe { run(queue, &pattern, usual_grid(), (buffer, &unused, round)) }
    })
}

fn reread_after_host(rig: &Rig, memory: Memory) -> Result<()> {
    reread(rig, memory, "add", |_, buffer, round| Ok(buffer.write(0, &words(round, WORDS))?))
}

pub(super) fn scalar(rig: &Rig) -> Result<()> {
    reread_after_kernel(rig, "broadcast")
}

pub(super) fn vector(rig: &Rig) -> Result<()> {
    reread_after_kernel(rig, "add")
}

pub(super) fn l2_after_host(rig: &Rig) -> Result<()> {
    reread_after_host(rig, Memory::gtt())
}

pub(super) fn l2_after_sdma(rig: &Rig) -> Result<()> {
    let mut sdma = rig.queue::<Sdma>()?;
    reread(rig, Memory::vram(), "add", |_, buffer, round| {
        sdma.copy(buffer, &rig.input(round)?)?;
        finish(&mut sdma)
    })
}

pub(super) fn host_data_path(rig: &Rig) -> Result<()> {
    require(
        rig.device().node().has_large_bar(),
        "the host cannot reach VRAM: there is no large BAR",
    )?;
    reread_after_host(rig, Memory::vram().host_visible())
}

/// Over PCIe, a peer's writes wait in the host data path as the host's do.
pub(super) fn after_peer(rig: &Rig) -> Result<()> {
    let gpu = rig.device();
    require(gpu.context().device_count() > 1, "there is no other GPU")?;
    step("opening another GPU");
    let peer = gpu.context().device(usize::from(gpu.index() == 0))?;
    peer.set_timeout(Some(rig.timeout));
    let (pattern, unused) = (peer.load(CODE)?.kernel("pattern")?, rig.input(0)?);
    let mut queue = peer.compute_queue()?;
    reread(rig, Memory::vram(), "add", |_, buffer, round| {
        // No wait on the host, which would give the writes time to drain.
        // SAFETY: the buffer has a word for each thread.
        unsafe { queue.launch(&pattern, usual_grid(), (buffer, &unused, round)) }?;
        Ok(())
    })
}

pub(super) fn write_back(rig: &Rig) -> Result<()> {
    let (pattern, unused, mut queue) = (rig.kernel("pattern")?, rig.input(0)?, rig.queue()?);
    let mut out = rig.device().upload_in(&[UNWRITTEN; WORDS as usize], Memory::gtt())?;
    for round in 0..ROUNDS {
        // SAFETY: the buffer has a word for each thread.
        unsafe { run(&mut queue, &pattern, usual_grid(), (&mut out, &unused, round)) }?;
        expect(&out.to_vec()?, |index| word(round, index))?;
    }
    Ok(())
}

/// The checks' code, with `value` in place of the literal that the kernel `stamp` stores.
fn stamped(value: u32) -> Result<Vec<u8>> {
    const LITERAL: [u8; 4] = 0x5eed_c0de_u32.to_le_bytes();
    let mut code = CODE.to_vec();
    let (dwords, _) = code.as_chunks_mut::<4>();
    let literals = dwords.iter_mut().filter(|dword| **dword == LITERAL);
    let changed = literals.map(|dword| *dword = value.to_le_bytes()).count();
    ensure!(changed != 0, "the kernel was built without its literal");
    Ok(code)
}

pub(super) fn instructions(rig: &Rig) -> Result<()> {
    let (unused, mut queue, mut places) = (rig.input(0)?, rig.queue()?, Vec::new());
    let mut reuses = 0;
    for round in 0..ROUNDS {
        let kernel = rig.load(&stamped(word(round, 1))?)?.kernel("stamp")?;
        reuses += u32::from(places.contains(&kernel.descriptor_address()));
        places.push(kernel.descriptor_address());
        expect(&rig.map(&mut queue, &kernel, &unused, 0)?, |_| word(round, 1))
            .with_context(|| format!("after {round} loads, {reuses} of them at an old address"))?;
    }
    require(reuses != 0, "no code was loaded at an old address, so nothing could be stale")
}
