//! Each kind of packet, the ring, and signals.

use super::*;

#[test]
fn a_grid_counts_threads_and_lds_comes_from_the_packet() {
    for target in TARGETS {
        let bench = Bench::new(target, UNCACHED);
        bench.buffers[0].write(0..256);
        bench.queue.run(&[
            Packet::dispatch(AGENT, &bench.launch("scale", 1, 0, 3), 150),
            Packet::dispatch(AGENT, &bench.launch("reverse", 2, 1, 0), 64),
        ]);
        let expected: Vec<_> = (0..192).map(|x| if x < 150 { 3 * x + 1 } else { 0 }).collect();
        assert_eq!(bench.buffers[1].read(192), expected, "on {target}");
        assert!(bench.buffers[2].read(64).iter().rev().eq(&expected[..64]));
        assert_eq!((bench.queue.read_index(), peek::<u16>(bench.queue.slot(1))), (3, 1));
    }
}

#[test]
fn packets_without_the_barrier_bit_overlap() {
    let bench = Bench::new(Target::GFX1100, UNCACHED);
    let meet = Packet::dispatch(0, &bench.launch("meet", 1, 0, 2), 64);
    bench.queue.run(&[meet, meet]);
    let dependent = [bench.scale(AGENT, 1, 0), bench.scale(AGENT - BARRIER, 2, 1)];
    bench.queue.fails(&dependent, Cause::MissingBarrier);
}

#[test]
fn a_slot_is_kept_until_its_kernel_ends_though_a_later_packet_completes() {
    let bench = Bench::new(Target::GFX1100, UNCACHED);
    let early = Signal::new(&bench.client, 1);
    let linger = Packet::dispatch(0, &bench.launch("linger", 1, 0, 9), 64);
    bench.queue.submit_and_signal(&[linger, Packet::marker(0).signals(early)]);
    until("the marker completes", || early.value() == 0);
    assert_eq!((bench.queue.read_index(), peek::<u8>(bench.queue.slot(0))), (0, 2));
    bench.buffers[0].write([1]);
    bench.client.succeeds();
    assert_eq!((bench.queue.read_index(), bench.buffers[1].read(1)), (3, vec![9]));
}

#[test]
fn barriers_hold_the_queue_until_their_signals_allow() {
    let bench = Bench::new(Target::GFX90A, UNCACHED);
    let [a, b] = [1, 1].map(|value| Signal::new(&bench.client, value));
    let cases = [
        (Packet::barrier(3, 0, &[a, Signal::NULL, b]), [0, 1], [0, 0]),
        (Packet::barrier(5, 0, &[a, Signal::NULL, b]), [-1, 1], [1, 0]),
        (Packet::barrier_value(a, 0, 0x20, 0xf0), [0x12, 0], [0x121, 0]),
        (Packet::barrier_value(a, 1, 5, !0), [5, 0], [6, 0]),
        (Packet::barrier_value(a, 2, 1, !0), [1, 0], [-3, 0]),
        (Packet::barrier_value(a, 3, 0, !0), [-1, 0], [0, 0]),
    ];
    for (barrier, closed, open) in cases {
        let set = |[first, second]: [i64; 2]| (a.set(first), b.set(second));
        let after = Signal::new(&bench.client, 1);
        set(closed);
        bench.queue.submit_and_signal(&[barrier, Packet::marker(0).signals(after)]);
        bench.settle();
        assert_eq!(after.value(), 1, "{:x?} passed at {closed:?}", barrier.0);
        set(open);
        bench.client.succeeds();
        assert_eq!(after.value(), 0);
    }
    bench.queue.run(&[Packet::barrier_value(Signal::NULL, 0, 1, !0)]);
}

#[test]
fn a_signal_counts_down_and_has_times_only_while_profiling() {
    let bench = Bench::new(Target::GFX1100, UNCACHED);
    let (client, signal) = (&bench.client, Signal::new(&bench.client, 5));
    bench.queue.run(&[bench.scale(SYSTEM, 1, 0).signals(signal)]);
    assert_eq!(
        (signal.value(), signal.times(), client.sim.statistics().interrupts),
        (4, [0, 0], 1)
    );

    poke(bench.queue.state + AqlQueue::PROPERTIES, 2_u32 | 8);
    let args = kfd_ioctl_get_clock_counters_args { gpu_id: client.gpu_id, ..Default::default() };
    let before = client.call(args).unwrap().gpu_clock_counter;
    bench.queue.run(&[bench.scale(SYSTEM, 1, 0).signals(signal)]);
    let ([start, end], after) = (signal.times(), client.call(args).unwrap().gpu_clock_counter);
    assert!(before <= start && start < end && end <= after, "{before} {start} {end} {after}");
}

#[test]
fn producers_may_ring_out_of_order() {
    let bench = Bench::new(Target::GFX1100, UNCACHED);
    let (queue, signal) = (&bench.queue, Signal::new(&bench.client, 2));
    let first = queue.claim(2);
    queue.fill(first + 1, Packet::marker(0).signals(signal));
    poke(queue.doorbell, first + 1);
    bench.settle();
    assert_eq!(signal.value(), 2, "the processor passed an empty slot");
    queue.fill(first, Packet::marker(0).signals(signal));
    poke(queue.doorbell, first);
    until("both have run", || signal.value() == 0);

    signal.set(4 * 100);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..100).for_each(|_| queue.submit(&[Packet::marker(0).signals(signal)]))
            });
        }
    });
    queue.run(&[]);
    assert_eq!(signal.value(), 0);
}

#[test]
fn nothing_runs_before_the_doorbell_and_it_must_name_a_packet() {
    let bench = Bench::new(Target::GFX1100, UNCACHED);
    bench.queue.fill(bench.queue.claim(1), Packet::marker(0));
    bench.settle();
    assert_eq!(bench.queue.read_index(), 0);
    poke(bench.queue.doorbell, 1_u64);
    bench.client.stops_with(Cause::WrongWritePointer);
}

#[test]
fn indexes_pass_32_bits() {
    let client = Client::new(Target::GFX1100);
    client.sim.start_rings_at(((1 << 32) - 4) * 64);
    let bench = Bench::of(client, UNCACHED);
    bench.queue.run(&[Packet::marker(0); 9]);
    assert_eq!(bench.queue.read_index(), (1 << 32) + 6);
}

#[test]
fn a_paused_queue_waits_until_it_is_updated_again() {
    let bench = Bench::new(Target::GFX942, UNCACHED);
    bench.queue.update(0);
    bench.queue.submit_and_signal(&[bench.scale(SYSTEM, 1, 0)]);
    bench.settle();
    assert_eq!(bench.buffers[1].read(1), [0]);
    bench.queue.update(100);
    bench.client.succeeds();
    assert_eq!(bench.buffers[1].read(1), [1]);
}

#[test]
fn global_wave_sync_joins_a_grid() {
    for target in [Target::GFX90A, Target::GFX942, Target::GFX1030] {
        let bench = Bench::new(target, UNCACHED);
        let queue_id = bench.queue.args.queue_id;
        let gws = kfd_ioctl_alloc_queue_gws_args { queue_id, num_gws: 1, ..Default::default() };
        bench.client.call(gws).unwrap();
        let waves = if bench.client.is_gfx9() { 20 } else { 40 };
        bench.queue.run(&[
            Packet::dispatch(AGENT, &bench.launch("arm", 1, 0, waves), 1),
            Packet::dispatch(AGENT, &bench.launch("gather", 1, 0, waves), 20 * 64),
        ]);
        assert_eq!(bench.buffers[1].read(20), [20; 20], "on {target}");
    }
}

#[test]
fn a_bad_packet_has_firmwares_code_in_the_inactive_signal_or_as_an_exception() {
    type Spoil = fn(Packet) -> Packet;
    let cases: [(Spoil, u32, i64); 7] = [
        (|it| it.with(0, 2), 16, 2),
        (|it| it.with(7, 65537), 17, 4),
        (|it| it.with(8, 0).with(9, 0), 18, 8),
        (|it| it.with(0, 4), 20, 32),
        (|it| it.with(1, 1025 | 1 << 16), 21, 64),
        (|it| it.with(0, 9 << 16), 23, 256),
        (|it| it.with(0, 1 << 16), 23, 256),
    ];
    for (spoil, exception, value) in cases {
        let bench = Bench::new(Target::GFX1100, UNCACHED);
        let inactive = Signal::waking(&bench.client, 0);
        poke(bench.queue.state + AqlQueue::INACTIVE_SIGNAL, inactive.0);
        bench.queue.submit(&[spoil(bench.scale(AGENT, 1, 0))]);
        assert_eq!((bench.client.outcome(), inactive.value()), (Ok(()), value));
        assert_eq!(bench.client.sim.problems().len(), 1);

        let client = Client::new(Target::GFX1100);
        client.call(kfd_ioctl_runtime_enable_args { mode_mask: 1, ..Default::default() }).unwrap();
        let (bench, error_word) = (Bench::of(client.clone(), UNCACHED), client.host_memory(4096));
        poke(bench.queue.args.ctx_save_restore_address + 24, error_word);
        poke(bench.queue.args.ctx_save_restore_address + 32, client.signal);
        bench.queue.submit(&[spoil(bench.scale(AGENT, 1, 0))]);
        assert_eq!((client.outcome(), peek::<u64>(error_word)), (Ok(()), 1 << (exception - 1)));
    }
}

#[test]
fn a_dispatch_packet_overwrites_the_registers_that_pm4_set() {
    let bench = Bench::new(Target::GFX1100, UNCACHED);
    let stream = bench.launch("scale", 1, 0, 2).packets();
    let (whole, bare) =
        (bench.once(AGENT, &stream), bench.once(AGENT, &stream[stream.len() - 5..]));
    bench.queue.run(&[whole, bare]);
    bench.queue.fails(&[bench.scale(AGENT, 1, 0), bare], Cause::BadDispatch);
}

/// Launches are dispatch packets, and all else is PM4. A PM4 queue shares the timeline.
#[test]
fn a_timeline_in_pm4_orders_an_aql_queue_and_a_pm4_queue() {
    for target in TARGETS {
        let bench = Bench::new(target, VRAM);
        let (client, host) = (&bench.client, bench.client.buffer(0x2000, UNCACHED));
        let (timeline, sleepers) = (host.address + 0x1000, host.address + 0x1100);
        let wake = release(client, false, client.signal_slot(), 1, Some(client.signal));
        let if_asleep = pm4(0x22, &[lo(sleepers), hi(sleepers), 0, wake.len() as u32]);
        let fence = |value| {
            let landed = wait(timeline, EQUAL, value as u32);
            let stream = [
                release(client, false, timeline, value, None),
                landed,
                if_asleep.clone(),
                wake.clone(),
            ];
            [Packet::marker(BARRIER | RELEASE_SYSTEM), bench.once(BARRIER, &stream.concat())]
        };
        host.write(0..1024);
        let patched = bench.launch("scale", 1, 0, 0);
        let upload = [
            dma_copy(bench.buffers[0].address, host.address, 4096),
            write_data(patched.arguments.address + 16, 3),
        ];
        bench.queue.submit(&[
            bench.once(SYSTEM, &upload.concat()),
            Packet::dispatch(AGENT, &patched, 1024),
        ]);
        bench.queue.submit(&fence(1));
        let middle = bench.launch("scale", 2, 1, 2).groups(16).packets();
        let done = release(client, true, timeline, 2, None);
        client
            .compute()
            .submit(&[wait(timeline, 5, 1), acquire(client, ALL_CACHES), middle, done].concat());
        until("the PM4 queue is done", || peek::<u64>(timeline) == 2);
        assert_eq!(client.sim.statistics().interrupts, 0);

        poke(sleepers, 1_u32);
        let download = bench.program.launch("scale", host.address, bench.buffers[2].address, 1);
        let download = Packet::pm4(client, SYSTEM, &download.groups(16).packets());
        bench.queue.submit(&[bench.once(BARRIER, &wait(timeline, 5, 2)), download]);
        bench.queue.submit(&fence(3));
        client.succeeds();
        assert!(host.read(1024).into_iter().eq((0..1024).map(|x| 6 * x + 4)), "on {target}");
    }
}
