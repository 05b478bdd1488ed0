//! Each kind of memory.

use std::ptr::NonNull;

use anyhow::{Result, ensure};
use kfd::{Memory, SvmAccess, SvmLocation};
use memmap2::MmapMut;
use zerocopy::IntoBytes;

use crate::selftest::rig::{
    Rig, UNWRITTEN, WORDS, as_words, expect, require, run, usual_grid, word, words,
};
use crate::selftest::worker::step;

pub(super) fn open(rig: &Rig) -> Result<()> {
    step("asking the render node about the GPU");
    let (drm, kfd) =
        (rig.device().info()?.raw.device_id, rig.device().node().properties().device_id);
    ensure!(drm == kfd, "the render node is of device {drm:#x}, but KFD's node of {kfd:#x}");
    Ok(())
}

pub(super) fn gtt(rig: &Rig) -> Result<()> {
    step("allocating GTT");
    let buffer = rig.device().upload_in(&words(1, WORDS), Memory::gtt().dedicated())?;
    expect(&buffer.to_vec()?, |index| word(1, index))
}

pub(super) fn vram(rig: &Rig) -> Result<()> {
    for bytes in [4 << 10, 16 << 20] {
        step(format!("allocating {bytes} bytes of VRAM"));
        let buffer = rig.device().alloc_in::<u8>(bytes, Memory::vram().dedicated())?;
        step("freeing it");
        drop(buffer);
        rig.device().context().trim()?;
    }
    Ok(())
}

pub(super) fn transfer<const SDMA: bool>(rig: &Rig) -> Result<()> {
    rig.device().set_sdma_transfers(SDMA);
    step("uploading");
    // More than one half of the staging memory.
    let data = words(2, (1 << 19) + 3);
    let buffer = rig.device().upload(&data)?;
    step("downloading");
    let back = buffer.to_vec()?;
    if back == data { Ok(()) } else { expect(&back, |index| data[index as usize]) }
}

pub(super) fn pinned(rig: &Rig) -> Result<()> {
    let (add, mut queue) = (rig.kernel("add")?, rig.queue()?);
    step("pinning pages");
    let input = rig.device().upload_in(&words(3, WORDS), Memory::pinned())?;
    let mut out = rig.device().upload_in(&[UNWRITTEN; WORDS as usize], Memory::pinned())?;
    // SAFETY: both buffers have a word for each thread.
    unsafe { run(&mut queue, &add, usual_grid(), (&mut out, &input, 1u32)) }?;
    expect(&out.to_vec()?, |index| word(3, index).wrapping_add(1))
}

pub(super) fn dma_buf(rig: &Rig) -> Result<()> {
    let (add, mut queue) = (rig.kernel("add")?, rig.queue()?);
    let mut original = rig.device().upload_in(&words(4, WORDS), Memory::vram().dedicated())?;
    step("exporting a buffer");
    let descriptor = original.export()?;
    step("importing it");
    let imported = rig.device().import(descriptor)?.cast::<u32>()?;
    // A write after the import shows that the two are one memory.
    original.write(0, &words(5, WORDS))?;
    expect(&rig.map(&mut queue, &add, &imported, 0)?, |index| word(5, index))
}

pub(super) fn svm(rig: &Rig) -> Result<()> {
    add_in_svm(rig, false)
}

pub(super) fn svm_migration(rig: &Rig) -> Result<()> {
    require(!rig.device().node().is_apu(), "an APU has no memory of its own to move pages to")?;
    add_in_svm(rig, true)
}

fn add_in_svm(rig: &Rig, migrate: bool) -> Result<()> {
    let gpu = rig.device();
    require(gpu.node().has_svm(), "the driver offers no SVM for this GPU")?;
    // Declared before the queue, so that the pages outlive its work.
    let mut pages = MmapMut::map_anon(WORDS as usize * size_of::<u32>())?;
    let (add, mut queue) = (rig.kernel("add")?, rig.queue()?);
    pages.copy_from_slice(words(6, WORDS).as_bytes());
    step("giving the GPU access to a range");
    // SAFETY: the mapping holds nothing else, and outlives the range and the queue.
    let range = unsafe { gpu.context().svm_range(NonNull::from(&mut pages[..])) }?;
    range.set_access(gpu, if migrate { SvmAccess::Migrate } else { SvmAccess::InPlace })?;
    if migrate {
        step("moving the pages to VRAM");
        let there = SvmLocation::Device(gpu.index());
        range.prefetch(there)?;
        let place = range.prefetch_location()?;
        ensure!(place == Some(there), "the driver says that they are at {place:?}");
    }
    // SAFETY: the range has a word for each thread, and the host leaves it alone meanwhile.
    unsafe { run(&mut queue, &add, usual_grid(), (range.address(), range.address(), 9u32)) }?;
    step("reading the pages on the host");
    expect(&as_words(&pages), |index| word(6, index).wrapping_add(9))
}
