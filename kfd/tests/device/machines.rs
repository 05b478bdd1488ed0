//! Machines that lack something, or have several of it.

use kfd::{
    Atomic, Compute, Condition, ContextOptions, Grid, Memory, QueueOptions, SignalUpdate, Target,
};
use kfd_sim::{Builder, Driver, GpuOptions, Sim};

use crate::foreign::Pages;
use crate::harness::*;
use crate::memory;

const CHIPLETS: &[Target] = &[Target::GFX942, Target::GFX950];
const LINKED: &[Target] = &[Target::GFX908, Target::GFX90A, Target::GFX942];

fn one(gpu: GpuOptions) -> Builder {
    Sim::builder().gpu(gpu)
}

fn pair(gpu: GpuOptions) -> Builder {
    Sim::builder().gpu(gpu.clone()).gpu(gpu)
}

fn three_kinds(target: Target) -> Builder {
    Sim::builder().gpu(target).gpu(Target::GFX906).gpu(Target::GFX1012)
}

pub(crate) const CASES: &[Case] = &[
    case!(a_small_bar_is_enough).on(FEW).machine(|it| one(GpuOptions::new(it).small_bar(true))),
    case!(an_apu_is_enough).on(FEW).machine(|it| one(GpuOptions::new(it).apu(true))),
    case!(svm_is_not_needed).on(FEW).machine(|it| one(GpuOptions::new(it).svm(false))),
    case!(a_kernel_without_svm_is_enough).once().machine(|it| one(it.into()).without_svm()),
    case!(pcie_atomics_are_not_needed)
        .on(FEW)
        .machine(|it| one(GpuOptions::new(it).pcie_atomics(false))),
    case!(an_sdma_slot_is_not_needed).on(FEW).simulated(),
    case!(the_gfx1013_does_without_sdma).on(&[Target::GFX1013]).simulated(),
    case!(linux_6_7_is_enough)
        .on(Target::PROCESSORS)
        .machine(|it| one(it.into()).driver(Driver::Linux6_7)),
    case!(linux_6_12_is_enough)
        .on(Target::PROCESSORS)
        .machine(|it| one(it.into()).driver(Driver::Linux6_12)),
    case!(a_hidden_gpu_is_skipped)
        .once()
        .machine(|it| one(GpuOptions::new(Target::GFX906).hidden(true)).gpu(it)),
    case!(rocr_visible_devices_picks_and_orders_gpus)
        .once()
        .machine(three_kinds)
        .with_variable("ROCR_VISIBLE_DEVICES", "2,1"),
    case!(gpus_of_different_kinds_work_in_turn).on(FEW).machine(three_kinds),
    case!(a_peer_behind_a_small_bar_is_reached_through_gtt)
        .once()
        .machine(|it| pair(GpuOptions::new(it).small_bar(true))),
    case!(xgmi_reaches_a_peer_whatever_the_bar)
        .on(LINKED)
        .machine(|it| pair(GpuOptions::new(it).small_bar(true).xgmi_hive(1))),
    case!(each_xcc_runs_its_part_of_a_grid).on(CHIPLETS),
    case!(xnack_changes_only_while_there_is_no_queue).on(LINKED).simulated(),
    case!(handles_of_another_system_are_refused).once().machine(|it| pair(it.into())),
];

fn everyday_work(rig: &Rig) -> Outcome {
    memory::every_kind_of_memory_serves_a_kernel(rig)?;
    memory::copies_of_any_size_and_offset_change_only_their_bytes(rig)?;
    launch_and_signal(rig)
}

fn launch_and_signal(rig: &Rig) -> Outcome {
    let (mut queue, mut out) = (rig.queue::<Compute>()?, rig.gpu.alloc(64)?);
    let done = rig.context.signal(0)?;
    rig.basics()?.stack(&mut queue, 16, &mut out, 2)?;
    queue.signal(&done, SignalUpdate::Set(1))?;
    done.wait(Condition::Equal(1))?;
    assert_eq!(out.to_vec()?, stacked(64, 2));
    Ok(())
}

fn a_small_bar_is_enough(rig: &Rig) -> Outcome {
    assert!(!rig.gpu.node().has_large_bar());
    everyday_work(rig)
}

fn an_apu_is_enough(rig: &Rig) -> Outcome {
    assert!(rig.gpu.info()?.is_apu());
    everyday_work(rig)
}

fn a_kernel_without_svm_is_enough(rig: &Rig) -> Outcome {
    svm_is_not_needed(rig)
}

fn svm_is_not_needed(rig: &Rig) -> Outcome {
    assert_refused!(Pages::new().svm(rig), Unsupported, "Device::register");
    launch_and_signal(rig)
}

fn pcie_atomics_are_not_needed(rig: &Rig) -> Outcome {
    need(!rig.gpu.node().is_apu(), "a GPU behind PCIe")?;
    let (mut queue, signal) = (rig.queue::<Compute>()?, rig.context.signal(0)?);
    assert_refused!(queue.signal(&signal, SignalUpdate::Add(1)), Unsupported, "PCIe atomics");
    let (mut batch, mut local) = (queue.batch(), rig.gpu.upload(&[1u64])?);
    assert_refused!(batch.atomic(&mut rig.gpu.shared(1)?, 0, Atomic::Add(1)), Unsupported);
    batch.atomic(&mut local, 0, Atomic::Add(1))?;
    queue.submit(&mut batch)?;
    assert_eq!(local.to_vec()?, [2]);
    everyday_work(rig)
}

fn an_sdma_slot_is_not_needed(rig: &Rig) -> Outcome {
    need(rig.gpu.target() != Target::GFX1013, "an SDMA engine")?;
    rig.sim().take_sdma_slots(0, u32::MAX)?;
    assert_refused!(rig.gpu.sdma_queue(), NoQueue, "a compute queue can copy too");
    everyday_work(rig)
}

fn the_gfx1013_does_without_sdma(rig: &Rig) -> Outcome {
    need(rig.gpu.target() == Target::GFX1013, "a gfx1013")?;
    assert_refused!(rig.gpu.sdma_queue(), Unsupported, "gfx1013");
    launch_and_signal(rig)?;
    assert_eq!(rig.sim().statistics().sdma_bytes, 0);
    Ok(())
}

fn linux_6_7_is_enough(rig: &Rig) -> Outcome {
    assert_eq!(rig.context.driver_version().minor, 14);
    launch_and_signal(rig)
}

fn linux_6_12_is_enough(rig: &Rig) -> Outcome {
    assert_eq!(rig.context.driver_version().minor, 17);
    launch_and_signal(rig)
}

fn a_hidden_gpu_is_skipped(rig: &Rig) -> Outcome {
    assert_eq!((rig.context.device_count(), rig.context.skipped().len()), (1, 1));
    assert_refused!(rig.context.device(1), NoDevice, "node 1 is skipped");
    launch_and_signal(rig)
}

fn rocr_visible_devices_picks_and_orders_gpus(rig: &Rig) -> Outcome {
    let targets = rig.context.devices().map(|gpu| gpu.map(|gpu| gpu.target()));
    assert_eq!(targets.collect::<Result<Vec<_>, _>>()?, [Target::GFX1012, Target::GFX906]);
    launch_and_signal(rig)
}

fn gpus_of_different_kinds_work_in_turn(rig: &Rig) -> Outcome {
    let gpus = rig.context.devices().collect::<Result<Vec<_>, _>>()?;
    let mut queues = gpus.iter().map(|gpu| gpu.compute_queue()).collect::<Result<Vec<_>, _>>()?;
    let kernels = gpus.iter().map(|gpu| Basics::load(gpu, BASICS)).collect::<Outcome<Vec<_>>>()?;
    assert_refused!(kernels[1].nothing(&mut queues[0], Grid::new(1, 1)), Invalid, "GPU 1", "GPU 0");
    assert_refused!(kernels[1].nothing(&mut queues[0].batch(), Grid::new(1, 1)), Invalid, "GPU 1");
    for memory in [Memory::gtt(), Memory::vram(), Memory::pinned()] {
        let (data, baton) = (gpus[1].upload_in(&counting(70), memory)?, rig.context.signal(0)?);
        queues[0].wait_signal(&baton, Condition::Equal(2))?;
        for add in 0..6 {
            kernels[add % 3].bump(&mut queues[add % 3], &data, add as u32)?;
            if add == 0 {
                queues[2].wait_signal(&baton, Condition::AtLeast(1))?;
                queues[2].signal(&baton, SignalUpdate::Set(2))?;
            }
        }
        baton.store(1)?;
        assert_eq!(data.to_vec()?, stepped(&counting(70), 0..6), "{memory:?}");
    }

    let mut data = gpus[0].upload_in(&[1], Memory::gtt().dedicated())?;
    assert_refused!(data.unmap_from(&gpus[0]), Invalid, "only from a peer");
    for add in 0..2 {
        kernels[2].bump(&mut queues[2], &data, add)?;
        let mappings = rig.sim().census().gpu_mappings;
        data.unmap_from(&gpus[2])?;
        assert_eq!(rig.sim().census().gpu_mappings, mappings - 1);
    }
    assert_eq!(data.to_vec()?, stepped(&[1], 0..2));
    Ok(())
}

fn a_peer_behind_a_small_bar_is_reached_through_gtt(rig: &Rig) -> Outcome {
    need(!rig.gpu.node().is_apu(), "a GPU behind PCIe")?;
    let peer = rig.context.device(1)?;
    let (mut here, mut there) = (rig.queue::<Compute>()?, peer.compute_queue()?);
    let (from, mut to) = (rig.gpu.upload(&counting(9))?, peer.alloc::<u32>(9)?);
    assert_refused!(there.copy(&mut to, &from), Unsupported, "XGMI", "Memory::gtt");
    assert_refused!(peer.sdma_queue_with(QueueOptions::new().xgmi()), Unsupported);
    let mut between = rig.gpu.alloc_in::<u32>(9, Memory::gtt())?;
    here.copy(&mut between, &from)?;
    there.copy(&mut to, &between)?;
    assert_eq!(to.to_vec()?, counting(9));
    Ok(())
}

fn xgmi_reaches_a_peer_whatever_the_bar(rig: &Rig) -> Outcome {
    need(LINKED.contains(&rig.gpu.target()), "XGMI")?;
    let (kernels, peer) = (rig.basics()?, rig.context.device(1)?);
    let (mut link, mut queue) =
        (rig.gpu.sdma_queue_with(QueueOptions::new().xgmi())?, rig.queue::<Compute>()?);
    let (from, mut to) = (rig.gpu.upload(&counting(99))?, peer.alloc::<u32>(99)?);
    link.copy(&mut to, &from)?;
    kernels.bump(&mut queue, &to, 1)?;
    assert_eq!(to.to_vec()?, stepped(&counting(99), [1]));
    Ok(())
}

fn each_xcc_runs_its_part_of_a_grid(rig: &Rig) -> Outcome {
    let (kernels, xccs) = (rig.basics()?, rig.gpu.node().xccs());
    need(xccs > 1, "several XCCs")?;
    let grid = Grid::new(3 * xccs, 16);
    let (out, mut queues) = (rig.gpu.zeroed::<u32>(ids_of(grid).len())?, Vec::new());
    for xcc in 0..xccs {
        let mut queue = rig.gpu.compute_queue_with(QueueOptions::new().xcc(xcc))?;
        assert_refused!(queue.set_cu_mask(&[1 << ((xcc + 1) % xccs)]), Invalid, "none of");
        queue.set_cu_mask(&[1 << xcc])?;
        kernels.ids(&mut queue, grid.with_part([3 * xcc, 0, 0], 3), &mut out.unordered())?;
        queues.push(queue);
    }
    assert_eq!(out.to_vec()?, ids_of(grid));
    let mut out = rig.gpu.alloc(128)?;
    kernels.stack(&mut queues[xccs as usize - 1], 200, &mut out, 1)?;
    assert_eq!(out.to_vec()?, stacked(128, 1));
    Ok(())
}

fn xnack_changes_only_while_there_is_no_queue(rig: &Rig) -> Outcome {
    need(LINKED.contains(&rig.gpu.target()), "a GPU whose XNACK is off by default")?;
    let set = |enabled| ContextOptions::new().os(rig.context.os().clone()).xnack(enabled).open();
    if rig.gpu.target() == Target::GFX908 {
        assert_refused!(set(true), Unsupported, "XNACK cannot be turned on");
        return Ok(());
    }
    assert!(!rig.context.xnack() && set(true)?.xnack() && rig.context.xnack());
    launch_and_signal(rig)?;
    let _queue = rig.queue::<Compute>()?;
    assert_refused!(set(false), Invalid, "has a queue");
    Ok(())
}

fn handles_of_another_system_are_refused(rig: &Rig) -> Outcome {
    Rig::simulate(pair(rig.gpu.target().into()), &[], false, |other| {
        let (mut queue, signal) = (rig.queue::<Compute>()?, other.context.signal(0)?);
        let mut theirs = other.gpu.upload_in(&[1u32], Memory::vram().dedicated())?;
        assert_refused!(queue.fill(&mut theirs, 0), Invalid, "another `Os`");
        assert_refused!(queue.batch().fill(&mut theirs, 0), Invalid, "another `Os`");
        assert_refused!(queue.signal(&signal, SignalUpdate::Set(1)), Invalid, "another `Os`");
        assert_refused!(queue.wait_fence(&other.queue::<Compute>()?.fence()), Invalid);
        assert_refused!(theirs.map_on(&rig.gpu), Invalid, "another `Os`");
        assert_refused!(theirs.unmap_from(&rig.gpu), Invalid);
        let ours = rig.context.signal(0)?;
        let waits = [&signal, &ours].map(|it| (it, Condition::Equal(0)));
        assert_refused!(kfd::Signal::wait_all(&waits, None), Invalid, "different");
        assert_eq!(theirs.to_vec()?, [1]);
        Ok(())
    })
}
