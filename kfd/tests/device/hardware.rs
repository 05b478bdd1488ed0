//! What the driver's source and AMD's own clients ask of a runtime. The strict software GPU reports
//! most departures, so a case has only to walk into each.

use kfd::abi::ioctl::AMDKFD_IOC_CREATE_QUEUE;
use kfd::hal::Errno;
use kfd::{
    Compute, Condition, FaultKind, GpuAddr, Grid, Memory, QueueOptions, Sdma, SignalUpdate, Target,
};
use kfd_sim::{Builder, Cause, Driver, Sim};

use crate::foreign::Pages;
use crate::harness::*;

const LIMIT: u64 = (1 << 40) - 1;

fn one(target: Target) -> Builder {
    Sim::builder().gpu(target)
}

pub(crate) const CASES: &[Case] = &[
    case!(large_transfers_and_all_on_gfx942_avoid_cp_dma).simulated(),
    case!(an_old_driver_gives_a_gfx90a_no_sdma_queue)
        .on(&[Target::GFX90A])
        .machine(|it| one(it).driver(Driver::Linux6_7)),
    case!(a_peers_writes_over_pcie_are_flushed::<Compute>).on(FEW).machine(|it| one(it).gpu(it)),
    case!(a_peers_writes_over_pcie_are_flushed::<Sdma>).on(FEW).machine(|it| one(it).gpu(it)),
    case!(the_fallback_save_area_is_made_whole)
        .on(&[Target::GFX1151])
        .machine(|it| one(it).driver(Driver::Linux6_12)),
    case!(addresses_stay_below_the_drivers_limit).once().machine(|it| one(it).address_limit(LIMIT)),
    case!(a_refused_queue_shows_its_sizes).once().simulated(),
    case!(a_cooperative_queue_has_gws).on(&[Target::GFX90A, Target::GFX1100]).simulated(),
    case!(scratch_is_sized_for_the_xccs_that_use_it).on(&[Target::GFX942]).simulated(),
    case!(an_sdma_fence_follows_a_write_back).on(&[Target::GFX1030]).simulated(),
    case!(the_page_after_a_mapping_is_never_another).once().provokes(&[Cause::PageFault]),
    case!(buffers_of_any_size_fill_most_of_vram).once().machine(unchecked),
];

fn large_transfers_and_all_on_gfx942_avoid_cp_dma(rig: &Rig) -> Outcome {
    let (mut queue, from) =
        (rig.queue::<Compute>()?, rig.gpu.upload_in(&[7u8; 4096], Memory::gtt())?);
    let mut to = rig.gpu.alloc_in::<u8>(4096, Memory::gtt())?;
    queue.fill(&mut to, 1)?;
    queue.copy(&mut to, &from)?;
    queue.fill(&mut to.slice(..8)?, 2)?;
    queue.copy(&mut to.slice(1..5)?, &from.slice(..4)?)?;
    assert_eq!(to.to_vec()?[..9], [2, 7, 7, 7, 7, 2, 2, 2, 7]);
    let avoids_it = [Target::GFX942, Target::GFX950].contains(&rig.gpu.target());
    assert_eq!(rig.sim().statistics().cp_dma_bytes, if avoids_it { 0 } else { 12 });
    Ok(())
}

fn an_old_driver_gives_a_gfx90a_no_sdma_queue(rig: &Rig) -> Outcome {
    need(rig.gpu.target() == Target::GFX90A, "a gfx90a")?;
    assert_refused!(rig.gpu.sdma_queue(), Unsupported, "Linux 6.12", "compute queue");
    assert_eq!(rig.gpu.upload(&counting(9))?.to_vec()?, counting(9));
    Ok(())
}

/// The owner reads after a fence, and then after a signal in the middle of a batch.
fn a_peers_writes_over_pcie_are_flushed<E: AnyEngine>(rig: &Rig) -> Outcome {
    need(!rig.gpu.node().is_apu(), "a GPU behind PCIe")?;
    let (owner, mut writer) = (rig.context.device(1)?, rig.small_queue::<E>()?);
    let (mut data, mut reader) = (owner.alloc::<u32>(64)?, owner.compute_queue()?);
    writer.fill(&mut data, 1)?;
    assert_eq!(data.to_vec()?, [1; 64]);

    let (written, read) = (rig.context.signal(0)?, rig.context.signal(0)?);
    let (mut writer, mut out) = (rig.queue::<E>()?, owner.alloc::<u32>(64)?);
    let mut batch = writer.batch();
    batch.fill(&mut data, 2)?;
    batch.signal(&written, SignalUpdate::Set(1))?;
    batch.wait_signal(&read, Condition::Equal(1))?;
    batch.fill(&mut data, 3)?;
    writer.submit(&mut batch)?;
    reader.wait_signal(&written, Condition::Equal(1))?;
    reader.copy(&mut out, &data.unordered())?;
    reader.signal(&read, SignalUpdate::Set(1))?;
    assert_eq!([out.to_vec()?, data.to_vec()?], [[2; 64], [3; 64]]);
    Ok(())
}

fn the_fallback_save_area_is_made_whole(rig: &Rig) -> Outcome {
    need(rig.gpu.target() == Target::GFX1151, "a gfx1151")?;
    assert!(!rig.gpu.uses_fallback_save_area());
    rig.basics()?.nothing(&mut rig.queue::<Compute>()?, Grid::new(1, 1))?.wait()?;
    assert!(rig.gpu.uses_fallback_save_area());
    Ok(())
}

/// The system's own choice of addresses lies far above this limit.
fn addresses_stay_below_the_drivers_limit(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    for memory in [Memory::vram(), Memory::gtt().dedicated(), Memory::pinned()] {
        let data = rig.gpu.upload_in(&counting(9), memory)?;
        assert!(data.address().get() < LIMIT);
        kernels.bump(&mut queue, &data, 1)?;
        assert_eq!(data.to_vec()?, stepped(&counting(9), [1]));
    }
    let _alone = fixed_addresses();
    let at = |address, len| rig.gpu.alloc_in::<u8>(len, Memory::vram().at(GpuAddr::new(address)));
    assert_refused!(at(LIMIT + 1 - 4096, 4097), Invalid, "0xffffffffff");
    assert_refused!(at(4096, 1), Invalid, "not within");
    at(LIMIT + 1 - 4096, 4096)?;
    assert_refused!(Pages::new().svm(rig), Invalid, "not within");
    Ok(())
}

fn a_refused_queue_shows_its_sizes(rig: &Rig) -> Outcome {
    let given = rig.gpu.node().properties();
    rig.sim().fail_ioctl(AMDKFD_IOC_CREATE_QUEUE, 1, Errno::EINVAL);
    let refused = rig.gpu.compute_queue_with(QueueOptions::new().ring_bytes(8192));
    assert_eq!(refused.as_ref().unwrap_err().errno(), Some(Errno::EINVAL));
    let (save, stack) =
        (format!("save area of {}", given.cwsr_size), format!("stack of {}", given.ctl_stack_size));
    assert_refused!(refused, Driver, "ring of 8192", "buffer of 4096", &save, &stack, "from sysfs");
    Ok(())
}

fn a_cooperative_queue_has_gws(rig: &Rig) -> Outcome {
    need(rig.gpu.node().properties().num_gws != 0, "GWS")?;
    let _plain = rig.queue::<Compute>()?;
    assert_eq!(rig.sim().census().gws_queues, 0);
    let _queue = rig.gpu.compute_queue_with(QueueOptions::new().cooperative())?;
    assert_eq!(rig.sim().census().gws_queues, 1);
    Ok(())
}

/// ROCr gives an XCC 32 slots for each of its units, rounded up to whole shader engines, and a slot
/// whole kilobytes (`HandleInsufficientScratch`).
fn scratch_is_sized_for_the_xccs_that_use_it(rig: &Rig) -> Outcome {
    let (kernels, node) = (rig.basics()?, rig.gpu.node());
    need(node.xccs() > 1, "several XCCs")?;
    let lane_bytes = kernels.code.kernel("stack_200")?.descriptor().private_segment_fixed_size;
    let slots = 32 * node.compute_units_per_xcc().next_multiple_of(node.engines_per_xcc());
    let share = u64::from(slots) * u64::from(64 * lane_bytes).next_multiple_of(1024);
    for (options, shares) in [(QueueOptions::new().xcc(1), 1), (QueueOptions::new(), node.xccs())] {
        let mut queue = rig.gpu.compute_queue_with(options)?;
        let (mut out, before) = (rig.gpu.alloc(64)?, rig.sim().census().vram_bytes);
        kernels.stack(&mut queue, 200, &mut out, 1)?.wait()?;
        assert_eq!(rig.sim().census().vram_bytes - before, share * u64::from(shares));
    }
    Ok(())
}

/// As ROCr's copies do. The driver sets the engines to write past L2, so no data would show it.
fn an_sdma_fence_follows_a_write_back(rig: &Rig) -> Outcome {
    need(!rig.gpu.target().name().starts_with("gfx9"), "an SDMA engine behind L2")?;
    let (mut queue, mut data) = (rig.queue::<Sdma>()?, rig.gpu.alloc::<u32>(1)?);
    queue.fill(&mut data, 1)?.wait()?;
    let counts = rig.sim().statistics();
    assert_eq!((counts.l2_invalidations, counts.l2_write_backs), (1, 2));
    Ok(())
}

/// Linux would place these next to each other.
fn the_page_after_a_mapping_is_never_another(rig: &Rig) -> Outcome {
    let (step, mut queue) = (rig.basics()?.step, rig.queue::<Compute>()?);
    let kinds = [Memory::vram(), Memory::gtt(), Memory::pinned()].into_iter().cycle().take(30);
    let pages = kinds.map(|kind| rig.gpu.alloc_in::<u32>(1024, kind.dedicated()));
    let mut pages = pages.collect::<Result<Vec<_>, _>>()?;
    pages.sort_by_key(kfd::Buffer::address);
    assert!(pages.windows(2).all(|pair| pair[1].address().get() - pair[0].address().get() > 4096));
    let past = pages[10].address().wrapping_add(4096);
    // SAFETY: it writes one word, where nothing is mapped.
    let done = unsafe { queue.launch(&step, Grid::new(1, 1), (past, &pages[0], 0u32, 1u32)) }?;
    let kind = done.wait().unwrap_err().fault().map(|fault| fault.kind);
    assert!(matches!(kind, Some(FaultKind::Memory { address, .. }) if address == past), "{kind:?}");
    Ok(())
}

/// One byte over each size of block is the worst case. Below 1.5 KiB, the alignment of 256 decides.
fn buffers_of_any_size_fill_most_of_vram(rig: &Rig) -> Outcome {
    const FREE: usize = 64 << 20;
    rig.sim().leave_vram(0, FREE as u64)?;
    for bytes in [1537, 2049, 4097, 36_865, 131_073, 260 << 10, 393_217, 426_000, 491_521, 524_289]
    {
        let all: Vec<_> = std::iter::from_fn(|| rig.gpu.alloc::<u8>(bytes).ok()).collect();
        assert!(all.len() * bytes * 100 >= FREE * 85, "{} of {bytes} bytes", all.len());
    }
    Ok(())
}
