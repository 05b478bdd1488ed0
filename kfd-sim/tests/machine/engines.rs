//! Correct streams do what they say, and raise no report.

use std::sync::{Arc, Mutex};

use kfd_abi::Target;
use kfd_abi::ioctl::*;
use kfd_sim::{Cause, Driver, GpuOptions, Sim};

use crate::client::packets::*;
use crate::client::*;

/// Those that a KFD can report: gfx909 calls itself gfx902.
fn every_target() -> impl Iterator<Item = Target> {
    Target::PROCESSORS.iter().copied().filter(|target| target.gfx_target_version().is_some())
}

#[test]
fn kernels_with_lds_and_scratch_run_between_two_copies_on_every_target() {
    for target in every_target() {
        let client = Client::new(target);
        let (program, mut compute, mut sdma) =
            (Program::new(&client), client.compute(), client.sdma());
        let (host, [a, b]) =
            (client.buffer(4096, UNCACHED), [(); 2].map(|()| client.buffer(4096, VRAM).address));
        host.write(0..256);
        sdma.run(&sdma_copy(a, host.address, 1024));
        let steps = [("scale", b, a, 3), ("reverse", a, b, 0), ("multiply", b, a, 7)].map(
            |(name, out, input, value)| {
                let launch = program.launch(name, out, input, value).groups(4);
                [acquire(&client, ALL_CACHES), launch.packets(), partial_flush()].concat()
            },
        );
        compute.run(&steps.concat());
        sdma.run(&sdma_copy(host.address, b, 1024));
        let expected: Vec<_> = (0..256).map(|index| ((index ^ 63) * 3 + 1) * 7).collect();
        assert_eq!(host.read(256), expected, "on {target}");
        let done = client.sim.statistics();
        assert_eq!(
            (done.dispatches, done.workgroups, done.sdma_bytes, done.interrupts),
            (3, 12, 2048, 3)
        );
    }
}

#[test]
fn every_driver_runs_a_kernel() {
    for driver in [Driver::Linux6_7, Driver::Linux6_12, Driver::Latest] {
        let client = Client::on(Sim::builder().gpu(Target::GFX1100).driver(driver));
        let data = client.buffer(4096, UNCACHED);
        data.write([20]);
        client
            .compute()
            .run(&Program::new(&client).launch("scale", data.address, data.address, 2).packets());
        assert_eq!(data.read(2), [41, 1]);
    }
}

#[test]
fn a_grid_may_start_late_and_end_in_a_partial_workgroup() {
    let client = Client::new(Target::GFX1030);
    let data = client.buffer(4096, UNCACHED);
    let mut launch =
        Program::new(&client).launch("scale", data.address, data.address, 0).groups(150);
    launch.initiator |= 1 << 5;
    client.compute().run(&launch.change(Launch::START_X, |_| 1).packets());
    let expected: Vec<_> = (0..256).map(|index| u32::from((64..150).contains(&index))).collect();
    assert_eq!(data.read(256), expected);
}

#[test]
fn workgroups_that_wait_for_each_other_all_finish() {
    for threads in [1, 3] {
        let client = Client::on(Sim::builder().gpu(Target::GFX1100).threads(threads));
        let (tickets, counter) = (client.buffer(4096, UNCACHED), client.buffer(4096, UNCACHED));
        client.compute().run(
            &Program::new(&client)
                .launch("meet", tickets.address, counter.address, 200)
                .groups(200)
                .packets(),
        );
        let mut tickets = tickets.read(200);
        tickets.sort_unstable();
        assert!(tickets.into_iter().eq(0..200));
    }
}

#[test]
fn one_thread_interleaves_workgroups_the_same_way_every_time() {
    let order = || {
        let client = Client::on(Sim::builder().gpu(Target::GFX1100).threads(1));
        let (tickets, counter) = (client.buffer(4096, UNCACHED), client.buffer(4096, UNCACHED));
        client.compute().run(
            &Program::new(&client)
                .launch("draw", tickets.address, counter.address, 6000)
                .groups(12)
                .packets(),
        );
        (tickets.read(12 * 64), client.sim.statistics().wave_instructions)
    };
    let first = order();
    assert!(!first.0.is_sorted(), "the workgroups ran one after the other");
    assert_eq!(first, order());
}

#[test]
fn many_threads_share_a_large_grid_without_a_false_alarm() {
    let client = Client::on(Sim::builder().gpu(Target::GFX1201).threads(4));
    let (program, mut queue, data) =
        (Program::new(&client), client.compute(), client.buffer(1 << 20, CACHED));
    let twice = program.launch("scale", data.address, data.address, 3).groups(4096);
    let once = [acquire(&client, SCALAR | VECTOR), twice.packets(), partial_flush()].concat();
    queue.run(&once.repeat(3));
    assert!(data.read(1 << 18).iter().all(|&word| word == 13));
}

#[test]
fn independent_dispatches_may_overlap_even_within_a_cache_line() {
    let client = Client::new(Target::GFX1100);
    let (program, data) = (Program::new(&client), client.buffer(4096, CACHED));
    let launch = |index: u64| {
        let place = data.address + index * 4;
        program.launch("scale", place, place, 5).change(Launch::NUM_THREAD_X, |_| 1).packets()
    };
    client.compute().run(&(0..16).flat_map(launch).collect::<Vec<_>>());
    assert_eq!(data.read(17), [&[1; 16][..], &[0]].concat());
}

#[test]
fn later_packets_do_not_wait_for_a_dispatch_but_a_release_does() {
    let client = Client::new(Target::GFX90A);
    let (flags, out) = (client.buffer(4096, UNCACHED), client.buffer(4096, UNCACHED));
    let launch = Program::new(&client).launch("linger", out.address, flags.address, 9).packets();
    let stream = [
        launch,
        release(&client, true, flags.address + 8, 1, None),
        write_data(flags.address + 16, 1),
    ];
    client.compute().submit_and_signal(&stream.concat());
    until("the kernel runs and the write lands", || flags.read(5) == [0, 1, 0, 0, 1]);
    flags.write([1]);
    client.succeeds();
    assert_eq!((flags.read(3), out.read(1)), (vec![1, 1, 1], vec![9]));
}

#[test]
fn the_command_processor_moves_data() {
    let client = Client::new(Target::GFX1030);
    let data = client.buffer(4096, UNCACHED);
    let at = |word: u64| data.address + word * 4;
    let stream = [
        pm4(0x37, &[5 << 8, lo(at(0)), hi(at(0)), 10, 11, 12]),
        dma_copy(at(3), at(1), 8),
        pm4(0x50, &[1 << 31 | 2 << 29 | 3 << 20, 77, 0, lo(at(5)), hi(at(5)), 8]),
        pm4(0x40, &[2 | 2 << 8, lo(at(0)), hi(at(0)), lo(at(7)), hi(at(7))]),
        pm4(0x40, &[5 | 5 << 8 | 1 << 16, 3, 4, lo(at(8)), hi(at(8))]),
        atomic(0x2f, at(8), u64::from(u32::MAX), 0),
        atomic(0x08, at(0), 50, 10),
        atomic(0x08, at(1), 50, 10),
        // A condition that holds, one that does not, and then a packet that each would skip.
        pm4(
            0x45,
            &[EQUAL | 1 << 4 | 1 << 8, lo(at(2)), hi(at(2)), 12, !0, lo(at(10)), hi(at(10)), 1],
        ),
        pm4(
            0x45,
            &[EQUAL | 1 << 4 | 1 << 8, lo(at(2)), hi(at(2)), 13, !0, lo(at(11)), hi(at(11)), 1],
        ),
        pm4(0x22, &[lo(at(10)), hi(at(10)), 0, 5]),
        write_data(at(12), 1),
        pm4(0x22, &[lo(at(11)), hi(at(11)), 0, 5]),
        write_data(at(13), 1),
        pm4(0x93, &[EQUAL | 1 << 4, lo(at(8)), hi(at(8)), 2, 5, !0, !0, 4]),
        vec![0xffff_1002],
    ];
    client.compute().run(&stream.concat());
    assert_eq!(data.read(14), [50, 11, 12, 11, 12, 77, 77, 10, 2, 5, 1, 0, 1, 0]);
}

#[test]
fn indirect_buffers_chain_and_return_to_the_ring() {
    let client = Client::new(Target::GFX900);
    let [data, first, second] = [(); 3].map(|()| client.buffer(4096, UNCACHED));
    second.write(atomic(0x0f, data.address, 10, 0));
    let mut chain = indirect(second.address, 9);
    chain[3] |= 1 << 20;
    first.write([write_data(data.address, 1), chain].concat());
    client
        .compute()
        .run(&[indirect(first.address, 9), atomic(0x0f, data.address, 100, 0)].concat());
    assert_eq!(data.read(1), [111]);
}

#[test]
fn sdma_fills_writes_adds_and_waits_for_another_queue() {
    let client = Client::new(Target::GFX1100);
    let data = client.buffer(4096, UNCACHED);
    let at = |word: u64| data.address + word * 4;
    let stream = [
        sdma_poll(at(8), 6),
        sdma_fill(at(0), 7, 12 - 4),
        vec![11, lo(at(3) + 1), hi(at(3)), 0xab, 1],
        vec![2, lo(at(4)), hi(at(4)), 1, !0, 1],
        sdma_add(at(4), 1),
        vec![17 | 1 << 8, 0, 3 << 30, 0, 0],
        vec![13 | 2 << 8, lo(at(6)), hi(at(6))],
    ];
    client.sdma().submit_and_signal(&stream.concat());
    assert_eq!(client.wait(&[(client.signal, 0)], 20).unwrap().map(drop), None);
    client.compute().submit(&write_data(at(8), 6));
    client.succeeds();
    assert_eq!(data.read(6), [7, 7, 7, 0x00ab_ab00, 0, 2]);
    let now = client
        .call(kfd_ioctl_get_clock_counters_args { gpu_id: client.gpu_id, ..Default::default() })
        .unwrap();
    assert!((1..=now.gpu_clock_counter).contains(&peek(at(6))));
}

#[test]
fn read_pointers_wrap_for_pm4_and_count_bytes_for_sdma() {
    let client = Client::new(Target::GFX1100);
    let (mut compute, mut sdma) = (client.compute(), client.sdma());
    for _ in 0..5 {
        compute.run(&pm4(0x10, &[0; 991]));
        sdma.run(&[0; 250]);
    }
    assert_eq!(peek::<u64>(compute.args.read_pointer_address), 5000 - 4096);
    until("the padding is read", || peek::<u64>(sdma.args.read_pointer_address) == 5 * 1024);
}

#[test]
fn a_copy_crosses_4_gib_inside_a_20_gb_buffer() {
    let client = Client::new(Target::GFX1100);
    let (huge, host) = (client.buffer(20_000_000_000, VRAM), client.buffer(4 << 20, UNCACHED));
    let middle = (huge.address + (8 << 30)).next_multiple_of(4 << 30) - (1 << 20) - 3;
    host.write(0..1 << 19);
    client.sdma().run(
        &[
            sdma_copy(middle, host.address, 2 << 20),
            sdma_copy(host.address + (2 << 20), middle, 2 << 20),
        ]
        .concat(),
    );
    assert!(host.read(1 << 20).into_iter().eq((0..1 << 19).chain(0..1 << 19)));
}

#[test]
fn kernels_reach_user_pointers_and_shared_virtual_memory() {
    let client = Client::new(Target::GFX1100);
    let (pinned, shared) = (client.buffer(4096, USERPTR), client.host_memory(4096));
    client
        .svm(KFD_IOCTL_SVM_OP_SET_ATTR, shared, 4096, [[KFD_IOCTL_SVM_ATTR_ACCESS, client.gpu_id]])
        .unwrap();
    pinned.write([6]);
    let launch = Program::new(&client).launch("scale", shared, pinned.address, 7).packets();
    client.compute().run(&[launch, partial_flush(), atomic(0x0f, shared, 100, 0)].concat());
    assert_eq!(peek::<u32>(shared), 143);
}

#[test]
fn with_xnack_any_host_memory_is_reachable() {
    let client = Client::new(Target::GFX90A);
    client.call(kfd_ioctl_set_xnack_mode_args { xnack_enabled: 1 }).unwrap();
    let memory = client.host_memory(4096);
    client.compute().run(&write_data(memory, 5));
    assert_eq!(peek::<u32>(memory), 5);
}

#[test]
fn a_gpu_copies_from_its_peers_vram_over_xgmi() {
    let gpu = GpuOptions::new(Target::GFX90A).xgmi_hive(1).small_bar(true);
    let first = Client::on(Sim::builder().gpu(gpu.clone()).gpu(gpu));
    let second = first.peer();
    let (vram, host) = (first.buffer(4096, VRAM), second.buffer(4096, UNCACHED));
    second.map(vram.handle).unwrap();
    first.compute().run(&write_data(vram.address, 31));
    let mut xgmi =
        second.queue_with(second.queue_args(KFD_IOC_QUEUE_TYPE_SDMA_XGMI, 4096)).unwrap();
    xgmi.run(&sdma_copy(host.address, vram.address, 4));
    assert_eq!(host.read(1), [31]);
}

#[test]
fn a_paused_queue_runs_when_it_is_updated() {
    let client = Client::new(Target::GFX1100);
    let args = kfd_ioctl_create_queue_args {
        queue_percentage: 0,
        ..client.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE, 4096)
    };
    let mut queue = client.queue_with(args).unwrap();
    queue.submit_and_signal(&[]);
    assert_eq!(client.wait(&[(client.signal, 0)], 20).unwrap().map(drop), None);
    let (ring_base_address, queue_id) = (args.ring_base_address, queue.args.queue_id);
    client
        .call(kfd_ioctl_update_queue_args {
            ring_base_address,
            queue_id,
            ring_size: 4096,
            queue_percentage: 100,
            queue_priority: 7,
        })
        .unwrap();
    client.succeeds();
}

#[test]
fn destroying_a_queue_discards_its_running_kernel() {
    let client = Client::new(Target::GFX1100);
    let (program, mut queue) = (Program::new(&client), client.compute());
    let (flags, out) = (client.buffer(4096, UNCACHED), client.buffer(4096, UNCACHED));
    queue.submit_and_signal(&program.launch("linger", out.address, flags.address, 9).packets());
    until("the kernel runs", || flags.read(2)[1] == 1);
    client.call(kfd_ioctl_destroy_queue_args { queue_id: queue.args.queue_id, pad: 0 }).unwrap();
    flags.write([1]);
    client.compute().run(&program.launch("scale", flags.address, out.address, 1).packets());
    assert_eq!(out.read(1), [0]);
}

#[test]
fn the_trace_shows_decoded_ioctls_and_packets() {
    let lines = Arc::new(Mutex::new(String::new()));
    let sink = lines.clone();
    let client = Client::on(
        Sim::builder()
            .gpu(Target::GFX1100)
            .trace(move |line| *sink.lock().unwrap() += &format!("{line}\n")),
    );
    client.compute().run(&[]);
    client.sdma().run(&[]);
    client.free(client.event_page.handle).unwrap_err();
    let lines = lines.lock().unwrap();
    for part in [
        "AMDKFD_IOC_CREATE_QUEUE",
        "ring_size: 4000",
        "queue 0: doorbell ",
        "queue 0: RELEASE_MEM",
        "queue 1: FENCE",
        "interrupt for event 1",
        "EPERM",
    ] {
        assert!(lines.contains(part), "no {part:?} in\n{lines}");
    }
}

#[test]
fn random_streams_end_in_a_report_or_a_wait_but_never_in_a_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..150 {
        let client = Client::open(
            Sim::builder().gpu([Target::GFX900, Target::GFX1201][round % 2]).build().unwrap(),
        );
        let (data, is_sdma) = (client.buffer(4096, CACHED).address, round % 3 == 0);
        let mut queue = if is_sdma { client.sdma() } else { client.compute() };
        let mut stream = Vec::new();
        for _ in 0..4 {
            let mut packet = random
                .choice(match is_sdma {
                    true => vec![
                        sdma_copy(data, data + 64, 64),
                        sdma_fill(data, 0, 60),
                        sdma_add(data, 1),
                        sdma_fence(data, 1),
                    ],
                    false => vec![
                        dma_copy(data, data + 64, 64),
                        atomic(0x2f, data, 1, 0),
                        write_data(data, 1),
                        acquire(&client, 15),
                        release(&client, true, data, 1, None),
                        indirect(data, 4),
                    ],
                })
                .unwrap();
            let index = random.usize(..packet.len());
            let values = [!0, 0, random.u32(..), packet[index] ^ 1 << random.u32(..32)];
            packet[index] = values[random.usize(..4)];
            stream.extend(packet);
        }
        queue.submit_and_signal(&stream);
        let is_over = || !client.sim.problems().is_empty() || client.sim.statistics().packets > 0;
        until("the stream is read", is_over);
        // A stall waits for the engine's turn to end.
        client.sim.stall();
        let panicked = |report: &kfd_sim::Report| {
            report.cause == Cause::NotModelled && report.message.contains("panicked")
        };
        assert!(!client.sim.problems().iter().any(panicked), "{stream:x?}");
    }
}

#[test]
fn a_cooperative_grid_larger_than_the_enabled_units_hold_never_ends() {
    let client = Client::new(Target::GFX1100);
    let (mut queue, tickets, counter) =
        (client.compute(), client.buffer(4096, UNCACHED), client.buffer(4096, UNCACHED));
    let (queue_id, two_units) = (queue.args.queue_id, 0b11_u32);
    client
        .call(kfd_ioctl_set_cu_mask_args {
            queue_id,
            num_cu_mask: 32,
            cu_mask_ptr: (&raw const two_units) as u64,
        })
        .unwrap();
    // Two units have 64 wave slots, and a workgroup takes two.
    queue.submit_and_signal(
        &Program::new(&client)
            .launch("meet", tickets.address, counter.address, 33)
            .groups(33)
            .packets(),
    );
    until("the units are full", || counter.read(1) == [32]);
    assert_eq!(
        (client.wait(&[(client.signal, 0)], 20).unwrap().map(drop), counter.read(1)),
        (None, vec![32])
    );
}

#[test]
fn global_wave_sync_holds_every_workgroup_until_the_last_arrives() {
    let client = Client::new(Target::GFX906);
    let (program, seen, counter) =
        (Program::new(&client), client.buffer(4096, UNCACHED), client.buffer(4096, UNCACHED));
    let launch = |name, groups| {
        program.launch(name, seen.address, counter.address, 20).groups(groups).packets()
    };
    let stream = [launch("arm", 1), partial_flush(), launch("gather", 20)].concat();
    let mut queue = client.compute();
    client
        .call(kfd_ioctl_alloc_queue_gws_args {
            queue_id: queue.args.queue_id,
            num_gws: 1,
            ..Default::default()
        })
        .unwrap();
    queue.run(&stream);
    assert_eq!(seen.read(20), [20; 20]);
    assert!(client.compute().fails(&stream, Cause::Deadlock).message.contains("ALLOC_QUEUE_GWS"));
}

/// The layout is that of Mesa's `WAIT_REG_MEM64`: address, reference and mask, each in two dwords.
#[test]
fn a_wide_wait_compares_all_64_bits_without_sign() {
    const REFERENCE: u64 = 5 << 32 | 7;
    // The function, a mask, a value that holds the queue back, and one that lets it go.
    let cases = [
        (1, !0, 6 << 32, 4 << 32 | 9),
        (2, !0, 1 << 63, REFERENCE),
        (3, !0, 7, REFERENCE),
        (3, 0xf_0000_000f, 0xf4_0000_00f7, 0xf5_0000_00f7),
        (4, !0, REFERENCE, 7),
        (5, !0, 4 << 32 | 9, 6 << 32),
        (6, !0, REFERENCE, 1 << 63),
    ];
    for target in [Target::GFX1010, Target::GFX1100, Target::GFX1201] {
        let client = Client::new(target);
        let (mut queue, words) = (client.compute(), client.buffer(4096, UNCACHED).address);
        for (round, (function, mask, closed, open)) in (1..).zip(cases) {
            poke::<u64>(words, closed);
            let [address, reference, mask] = [words, REFERENCE, mask].map(|it| [lo(it), hi(it)]);
            let wait =
                pm4(0x93, &[&[1 << 4 | function], &address[..], &reference, &mask, &[4]].concat());
            let mark = |offset| write_data(words + offset, round);
            queue.submit_and_signal(&[mark(8), wait, mark(12)].concat());
            until("the queue is at the wait", || peek::<u32>(words + 8) == round);
            // A stall waits for the engine's turn to end.
            client.sim.stall();
            assert_ne!(peek::<u32>(words + 12), round, "{closed:#x} passed on {target}");
            client.sim.resume();
            poke::<u64>(words, open);
            client.succeeds();
        }
    }
}

#[test]
fn the_actions_on_l2_are_counted_for_both_engines() {
    let client = Client::new(Target::GFX1100);
    let word = client.buffer(4096, UNCACHED).address;
    let counts = || {
        let done = client.sim.statistics();
        (done.l2_write_backs, done.l2_invalidations)
    };
    let upper = [acquire(&client, SCALAR | VECTOR), release(&client, false, word, 1, None)];
    client.compute().run(&upper.concat());
    assert_eq!(counts(), (1, 0));
    client.compute().run(&acquire(&client, L2));
    assert_eq!(counts(), (3, 1));
    // ROCr's `BuildGCRCommand` after a copy: GL2_WB is bit 15 of the control, which starts at 16.
    client.sdma().run(&[17 | 1 << 8, 0, 1 << 31, 0, 0]);
    assert_eq!(counts(), (4, 1));
}

/// The two layouts are those of ROCr's `sdma_registers.h`.
#[test]
fn sdma_copies_a_box_between_pitched_arrays() {
    for (target, pitch_shift) in
        [(Target::GFX906, 13), (Target::GFX1100, 13), (Target::GFX1201, 16)]
    {
        let client = Client::new(target);
        let [from, to] = [(); 2].map(|()| client.buffer(4096, UNCACHED));
        from.write(0..1024);
        // Dwords: 3 by 2 by 2, from (1, 2, 1) of slices of 10 by 8, to (2, 0, 0) of slices of 6 by 3.
        let source = [lo(from.address), hi(from.address), 1 | 2 << 16, 1 | 9 << pitch_shift, 79];
        let destination = [lo(to.address), hi(to.address), 2, 5 << pitch_shift, 17];
        client
            .sdma()
            .run(&[&[1 | 4 << 8 | 2 << 29], &source[..], &destination, &[2 | 1 << 16, 1]].concat());
        let mut expected = vec![0; 64];
        for (x, y, z) in (0..12).map(|n| (n % 3, n / 3 % 2, n / 6)) {
            expected[2 + x + 6 * y + 18 * z] = (1 + x + 10 * (2 + y) + 80 * (1 + z)) as u32;
        }
        assert_eq!(to.read(64), expected, "on {target}");
    }
}
