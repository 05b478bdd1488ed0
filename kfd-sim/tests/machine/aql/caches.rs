//! Fence scopes, and the caches of each XCC. Each test runs the cheapest right form first.

use super::*;

fn pm4_queue_on(client: &Client, xcc: u32) -> Queue {
    let mut args = client.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE, 0x1000);
    args.queue_percentage |= xcc << 8;
    client.queue_with(args).unwrap()
}

/// Runs `packets` to their end, with no release but their own.
fn finish(bench: &Bench, packets: &[Packet]) {
    let end = Packet::marker(BARRIER).signals(Signal::waking(&bench.client, 1));
    bench.queue.submit(&[packets, &[end]].concat());
    bench.client.succeeds();
}

#[test]
fn agent_scope_is_enough_between_dispatches_and_touches_no_l2() {
    for target in TARGETS {
        let bench = Bench::new(target, VRAM);
        let (there, back) = (bench.scale(AGENT, 1, 0), bench.scale(AGENT, 0, 1));
        let host = bench.client.buffer(4096, UNCACHED);
        let download = bench.program.launch("scale", host.address, bench.buffers[0].address, 1);
        bench.queue.run(&[there, back, there, back, Packet::dispatch(AGENT, &download, 1024)]);
        let counts = bench.client.sim.statistics();
        assert_eq!((counts.l2_write_backs, counts.l2_invalidations, counts.interrupts), (1, 0, 1));
        assert_eq!(host.read(1024), [16; 1024]);
        bench.queue.run(&[Packet::marker(SYSTEM)]);
        let counts = bench.client.sim.statistics();
        assert_eq!((counts.l2_write_backs, counts.l2_invalidations), (3, 1));
    }
}

#[test]
fn a_dispatch_without_an_acquire() {
    let bench = Bench::new(Target::GFX1100, VRAM);
    let packets = [bench.scale(AGENT, 1, 0), bench.scale(AGENT, 0, 1), bench.scale(BARRIER, 1, 0)];
    bench.queue.run(&packets[..2]);
    bench
        .queue
        .fails(&[packets[0], bench.scale(BARRIER, 0, 1), packets[2]], Cause::StaleVectorCache);
}

#[test]
fn only_several_xccs_need_a_release_between_dispatches() {
    let chain = |target| {
        let bench = Bench::new(target, VRAM);
        bench.queue.submit_and_signal(&[
            bench.scale(AGENT - RELEASE_AGENT, 1, 0),
            bench.scale(AGENT, 2, 1),
        ]);
        bench.client
    };
    chain(Target::GFX90A).succeeds();
    assert!(
        chain(Target::GFX942).stops_with(Cause::MissingRelease).message.contains("another XCC")
    );
}

#[test]
fn agent_scope_does_not_reach_sdma_or_another_xccs_pm4() {
    for by_sdma in [true, false] {
        let bench = Bench::new(Target::GFX942, VRAM);
        let (client, host) = (&bench.client, bench.client.buffer(4096, UNCACHED).address);
        let (mut reader, stream) = match by_sdma {
            true => (client.sdma(), sdma_copy(host, bench.buffers[1].address, 256)),
            false => (
                pm4_queue_on(client, 3),
                [acquire(client, ALL_CACHES), bench.launch("scale", 2, 1, 2).packets()].concat(),
            ),
        };
        finish(&bench, &[bench.scale(SYSTEM, 1, 0)]);
        reader.run(&stream);
        finish(&bench, &[bench.scale(BARRIER | ACQUIRE_SYSTEM | RELEASE_AGENT, 1, 0)]);
        reader.fails(&stream, Cause::MissingRelease);
    }
}

/// By then the dispatch stores through a window, and the checks hear of whole runs at a time.
#[test]
fn the_last_store_of_a_long_dispatch_needs_its_release_too() {
    let bench = Bench::new(Target::GFX942, VRAM);
    let (host, last) = (bench.client.buffer(4096, UNCACHED), bench.buffers[1].address + 0xfffc);
    let (mut reader, copy) = (bench.client.sdma(), sdma_copy(host.address, last, 4));
    let launch = bench.launch("scale", 1, 0, 2);
    finish(&bench, &[Packet::dispatch(SYSTEM, &launch, 0x4000)]);
    reader.run(&copy);
    finish(&bench, &[Packet::dispatch(AGENT, &launch, 0x4000)]);
    assert_eq!(reader.fails(&copy, Cause::MissingRelease).address, Some(last));
}

#[test]
fn agent_scope_does_not_reach_a_peer() {
    let bench = Bench::of(Client::on(Sim::builder().gpu(Target::GFX942).gpu(Target::GFX942)), VRAM);
    let peer = bench.client.peer();
    peer.map(bench.buffers[1].handle).unwrap();
    let copy = dma_copy(peer.buffer(4096, UNCACHED).address, bench.buffers[1].address, 256);
    let mut reader = peer.compute();
    finish(&bench, &[bench.scale(SYSTEM, 1, 0)]);
    reader.run(&copy);
    finish(&bench, &[bench.scale(AGENT, 1, 0)]);
    reader.fails(&copy, Cause::MissingRelease);
}

#[test]
fn a_fence_on_one_xcc_does_not_write_back_the_others() {
    let bench = Bench::new(Target::GFX942, PUBLIC_VRAM);
    let client = &bench.client;
    let fence = release(client, true, client.signal_slot(), 1, Some(client.signal));
    let fence = bench.once(SYSTEM, &fence);
    bench.queue.submit(&[bench.scale(BARRIER | RELEASE_SYSTEM, 1, 0), fence]);
    client.succeeds();
    bench.queue.submit(&[bench.scale(AGENT, 1, 0), fence]);
    assert!(client.stops_with(Cause::MissingRelease).message.contains("system scope"));
}

#[test]
fn what_sdma_wrote_needs_system_scope_on_every_xcc() {
    for on_first_xcc in [false, true] {
        let bench = Bench::new(Target::GFX942, VRAM);
        let (client, mut sdma) = (&bench.client, bench.client.sdma());
        for value in [1, 2] {
            sdma.run(&sdma_fill(bench.buffers[0].address, value, 252));
            bench.queue.run(&[bench.scale(SYSTEM, 1, 0)]);
        }
        sdma.run(&sdma_fill(bench.buffers[0].address, 3, 252));
        let caches = if on_first_xcc { ALL_CACHES } else { 0 };
        let packets = [bench.once(BARRIER, &acquire(client, caches)), bench.scale(AGENT, 1, 0)];
        bench.queue.fails(&packets, Cause::StaleL2);
    }
}

#[test]
fn pm4_queues_on_two_xccs_have_two_l2s() {
    let bench = Bench::new(Target::GFX942, VRAM);
    let client = &bench.client;
    let (mut writer, mut reader) = (pm4_queue_on(client, 0), pm4_queue_on(client, 1));
    let (write, read) =
        (bench.launch("scale", 0, 0, 2).packets(), bench.launch("scale", 1, 0, 2).packets());
    let after = |caches, stream: &[u32]| [&acquire(client, caches), stream].concat();
    for _ in 0..2 {
        reader.run(&after(ALL_CACHES, &read));
        writer.run(&after(SCALAR | VECTOR, &write));
    }
    assert!(
        reader
            .fails(&after(SCALAR | VECTOR, &read), Cause::StaleL2)
            .message
            .contains("another XCC")
    );
}

#[test]
fn dependent_launches_on_one_l2_need_no_l2_action() {
    for target in TARGETS {
        let bench = Bench::new(target, PUBLIC_VRAM);
        let (client, word) = (&bench.client, bench.client.buffer(4096, UNCACHED).address);
        let step = |number: u32| {
            let launch = bench.launch("scale", 0, 0, 2).packets();
            let barrier =
                [release(client, false, word, number.into(), None), wait(word, EQUAL, number)];
            [launch, barrier.concat(), acquire(client, SCALAR | VECTOR)].concat()
        };
        client.sdma().run(&sdma_fill(bench.buffers[0].address, 0, 252));
        client.compute().run(&[step(1), step(2), step(3)].concat());
        let counts = client.sim.statistics();
        assert_eq!(
            (bench.buffers[0].read(1), counts.l2_write_backs, counts.l2_invalidations),
            (vec![7], 1, 0)
        );
    }
}

#[test]
fn a_fence_before_a_conditional_interrupt_is_news_for_the_host() {
    let bench = Bench::new(Target::GFX1100, CACHED);
    let (client, word) = (&bench.client, bench.client.buffer(4096, UNCACHED).address);
    let wake = release(client, false, client.signal_slot(), 1, Some(client.signal));
    let skip = pm4(0x22, &[lo(word + 64), hi(word + 64), 0, wake.len() as u32]);
    let launch = bench.launch("scale", 1, 0, 2).packets();
    client.compute().submit(
        &[launch, release(client, false, word, 1, None), wait(word, EQUAL, 1), skip, wake].concat(),
    );
    client.stops_with(Cause::MissingRelease);
}

#[test]
fn the_host_may_read_back_arguments_in_place_of_a_flush_but_not_data() {
    let bench = Bench::new(Target::GFX942, PUBLIC_VRAM);
    let mut launch = bench.launch("scale", 1, 0, 2);
    bench.buffers[2].write(launch.arguments.read(5));
    launch.arguments = bench.buffers[2];
    bench.queue.run(&[Packet::dispatch(SYSTEM, &launch, 64)]);
    bench.buffers[0].write([5]);
    bench.queue.fails(&[Packet::dispatch(SYSTEM, &launch, 64)], Cause::UnflushedHostWrite);
}
