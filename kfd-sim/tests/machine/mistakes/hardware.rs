//! Rules of single chips and drivers, each from the source that its test names.

use super::*;

/// Linux's `kfd_device_queue_manager_v10.c`. `update_qpd_v9` and GFX11's start-up set the same.
#[test]
fn a_gfx10_dispatch_without_set_memory_policy() {
    let dispatch = |target, prepare: fn(&Client)| {
        let client = Client::without_memory_policy(Sim::new(target).unwrap());
        let (mut queue, data) = (client.compute(), client.buffer(4096, UNCACHED).address);
        prepare(&client);
        queue.run(&write_data(data, 1));
        queue.submit_and_signal(&Program::new(&client).launch("scale", data, data, 2).packets());
        client
    };
    for target in [Target::GFX1010, Target::GFX1036] {
        dispatch(target, |_| {}).stops_with(Cause::NoMemoryPolicy);
        // The scheduler hears of a late call only when the queues next change.
        dispatch(target, Client::set_memory_policy).stops_with(Cause::NoMemoryPolicy);
        let in_time = |client: &Client| {
            client.set_memory_policy();
            client.sdma();
        };
        dispatch(target, in_time).succeeds();
    }
    for target in [Target::GFX90A, Target::GFX1100, Target::GFX1201] {
        dispatch(target, |_| {}).succeeds();
    }
}

/// ROCr's `DmaCopyOnEngine`, and its commit 280a458d.
#[test]
fn any_copy_but_an_upload_on_the_first_engine_of_a_gfx90a() {
    const HOST: usize = 0;
    const OWN: usize = 1;
    const PEER: usize = 2;
    let copy = |target, engine, from: usize, to: usize| {
        let client = Client::on(Sim::builder().gpu(target).gpu(target));
        let remote = client.peer().buffer(4096, VRAM);
        client.map(remote.handle).unwrap();
        let places = [client.buffer(4096, UNCACHED), client.buffer(4096, VRAM), remote];
        let packet = sdma_copy(places[to].address, places[from].address + 256, 256);
        client.sdma_on(engine).submit_and_signal(&packet);
        client
    };
    copy(Target::GFX90A, 0, HOST, OWN).succeeds();
    for (from, to) in [(OWN, HOST), (OWN, OWN), (OWN, PEER), (PEER, OWN), (HOST, PEER)] {
        copy(Target::GFX90A, 0, from, to).stops_with(Cause::WrongSdmaEngine);
        copy(Target::GFX90A, 1, from, to).succeeds();
        copy(Target::GFX942, 0, from, to).succeeds();
    }
}

/// Linux's `allocate_sdma_queue`: the lowest free slot, and slots go round the engines.
#[test]
fn a_plain_sdma_queue_is_on_the_engine_of_the_lowest_free_slot() {
    for (foreign, earlier, engine) in [(0, 0, 0), (0, 1, 1), (0, 2, 0), (1, 0, 1), (3, 1, 0)] {
        let client = Client::on(Sim::builder().gpu(Target::GFX90A).driver(Driver::Linux6_7));
        client.sim.take_sdma_slots(0, foreign).unwrap();
        let plain = || client.queue_with(client.queue_args(KFD_IOC_QUEUE_TYPE_SDMA, 4096)).unwrap();
        (0..earlier).for_each(|_| drop(plain()));
        let (host, vram) = (client.buffer(4096, UNCACHED), client.buffer(4096, VRAM));
        plain().submit_and_signal(&sdma_copy(host.address, vram.address, 256));
        assert_eq!(client.outcome().is_ok(), engine == 1, "after {foreign} and {earlier}");
    }
}

/// Mesa's `has_cp_dma`; ROCr's `PcSamplingFlushHostTrapDeviceBuffers` copies.
#[test]
fn a_fill_but_not_a_copy_by_the_command_processor_of_a_gfx942() {
    for target in [Target::GFX90A, Target::GFX942, Target::GFX950] {
        let mut bench = Bench::new(target, UNCACHED);
        bench.queue.run(&dma_copy(bench.output.address, bench.input.address, 256));
        let fill = dma_fill(bench.output.address, 7, 64);
        if target == Target::GFX90A {
            bench.queue.run(&fill);
            assert_eq!(bench.client.sim.statistics().cp_dma_bytes, 256 + 64);
        } else {
            bench.queue.fails(&fill, Cause::CpDmaFill);
        }
    }
}

/// Linux's `update_mqd` in `kfd_mqd_manager_v9.c`.
#[test]
fn force_simd_dist_cleared_on_a_queue_with_gws() {
    let dispatch = |target, num_gws, limits: Option<u32>, groups| {
        let mut bench = Bench::new(target, UNCACHED);
        let (queue_id, one_unit) = (bench.queue.args.queue_id, 1u32);
        let cu_mask_ptr = (&raw const one_unit).expose_provenance() as u64;
        let client = bench.client.clone();
        client.call(kfd_ioctl_set_cu_mask_args { queue_id, num_cu_mask: 32, cu_mask_ptr }).unwrap();
        if num_gws != 0 {
            let args = kfd_ioctl_alloc_queue_gws_args { queue_id, num_gws, ..Default::default() };
            client.call(args).unwrap();
        }
        assert_eq!(client.sim.census().gws_queues, num_gws as usize);
        let data = client.buffer(1 << 16, VRAM).address;
        let mut launch = bench.program.launch("scale", data, data, 2).groups(groups);
        launch.registers.extend(limits.map(|limits| (Launch::RESOURCE_LIMITS, limits)));
        bench.queue.submit_and_signal(&launch.packets());
        client
    };
    for target in [Target::GFX90A, Target::GFX942, Target::GFX950] {
        dispatch(target, 1, Some(0), 32).stops_with(Cause::UnevenWaves);
        dispatch(target, 1, Some(1 << 23), 32).succeeds();
        dispatch(target, 1, None, 32).succeeds();
        dispatch(target, 0, Some(0), 32).succeeds();
        // A unit has 32 wave slots. kfdtest's GWS test clears the bit under a larger grid.
        dispatch(target, 1, Some(0), 33).succeeds();
    }
    dispatch(Target::GFX908, 1, Some(0), 32).succeeds();
}

/// Linux's `kfd_get_vgpr_size_per_cu`, before and after it learnt of gfx1151's 0x60000.
#[test]
fn a_gfx1151_save_area_of_the_size_that_linux_6_12_insists_on() {
    const SHORT: u64 = 0x4000 + 40 * 0x5_5000;
    const ALLOCATED: u64 = SHORT + 40 * 32 * 32;
    const REST: u64 = 40 * 0x2_0000;
    let create = |behind: Option<u64>, is_ring: bool| {
        let client = Client::on(Sim::builder().gpu(Target::GFX1151).driver(Driver::Linux6_12));
        let area = client.host_memory(ALLOCATED + (8 << 20));
        let place = |address, bytes, flags| {
            let buffer = client.allocate_at(address, bytes, flags).unwrap();
            client.map(buffer.handle).map(|()| buffer).unwrap()
        };
        place(area, ALLOCATED, CACHED);
        let second = behind.map(|bytes| place(area + ALLOCATED, bytes, UNCACHED));
        let mut args = client.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE, 4096);
        (args.ctx_save_restore_address, args.ctx_save_restore_size) = (area, SHORT as u32);
        args.ctl_stack_size = 0x4000;
        if is_ring {
            (args.ring_base_address, args.ring_size) = (area + ALLOCATED, 8 << 20);
        }
        let queue = client.queue_with(args).unwrap();
        (client, queue, second)
    };
    for (behind, is_ring, problem) in [
        (None, false, "not all of that is mapped"),
        (Some(REST / 2), false, "other memory follows"),
        (Some(8 << 20), true, "other memory follows"),
    ] {
        let report = create(behind, is_ring).0.stops_with(Cause::UnfitQueueBuffer);
        assert!(report.message.contains(problem), "{report}");
    }
    let (client, mut queue, second) = create(Some(REST), false);
    queue.run(&[]);
    client.unmap(second.unwrap().handle).unwrap();
    assert!(client.stops_with(Cause::UnfitQueueBuffer).message.contains("unmapped"));
}

/// Linux's `amdgpu_vm_verify_parameters` checks the page table's 48 bits, and not `gpuvm_limit`.
#[test]
fn memory_above_the_last_gpu_address_is_mapped_and_faults() {
    // Above all that x86-64 Linux hands out, so that the client's other buffers work.
    const END: u64 = (1 << 47) - 4096;
    for (builder, end) in [(Sim::builder(), 1 << 47), (Sim::builder().address_limit(END + 7), END)]
    {
        let client = Client::on(builder.gpu(Target::GFX1100));
        let apertures = client.call(kfd_ioctl_get_process_apertures_args::default()).unwrap();
        assert_eq!(apertures.process_apertures[0].gpuvm_limit, end - 1);
        let map = |address| client.map(client.allocate_at(address, 8192, VRAM).unwrap().handle);
        assert_eq!([map(end - 4096), map((1 << 48) - 4096)], [Ok(()), Err(Errno::EINVAL)]);
        let mut queue = client.sdma();
        queue.run(&sdma_fill(end - 256, 1, 252));
        let report = queue.fails(&sdma_fill(end - 256, 1, 256), Cause::PageFault);
        assert!(report.address == Some(end) && report.message.contains("gpuvm_limit"), "{report}");
    }
}

/// Linux's `kfd_pm4_headers_ai.h` defines the policies 0 and 1. libkfd's commit 7b356ab met the
/// lost fence, and uses 3.
#[test]
fn a_gfx9_fence_in_cached_memory() {
    let fence = |flags, policy: u32| {
        let mut bench = Bench::new(Target::GFX90A, flags);
        let client = bench.client.clone();
        let mut packet = release(&client, true, bench.output.address, 1, Some(client.signal));
        packet[1] |= policy << 25;
        poke(client.signal_slot(), 1u64);
        bench.queue.submit(&packet);
        client
    };
    fence(UNCACHED, 0).succeeds();
    fence(CACHED, 3).succeeds();
    fence(CACHED, 0).stops_with(Cause::MissingRelease);
}
