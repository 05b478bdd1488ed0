//! Scratch: given beforehand, asked for, and lent for one dispatch.

use super::*;

fn multiply(bench: &Bench, factor: u32) -> Packet {
    bench.buffers[0].write(0..0x4000);
    Packet::dispatch(SYSTEM, &bench.launch("multiply", 1, 0, factor), 0x4000)
}

#[track_caller]
fn check(bench: &Bench, factor: u32) {
    assert!(bench.buffers[1].read(0x4000).into_iter().eq((0..0x4000).map(|x| x * factor)));
}

#[test]
fn scratch_that_is_set_on_a_drained_queue_serves_every_xcc() {
    for target in TARGETS {
        let bench = Bench::new(target, UNCACHED);
        bench.queue.run(&[bench.scale(SYSTEM, 1, 0)]);
        bench.queue.set_scratch(bench.client.property("num_xcc").unwrap() as u32);
        bench.queue.update(100);
        bench.queue.run(&[multiply(&bench, 7)]);
        check(&bench, 7);
    }
}

#[test]
fn scratch_with_a_share_too_few_faults() {
    let bench = Bench::new(Target::GFX942, UNCACHED);
    let packet = multiply(&bench, 7);
    bench.queue.set_scratch(8);
    // Seven shares now end where the buffer does.
    let base = bench.queue.state + 160;
    let last = bench.client.host_memory(8 * 0x6_0000);
    bench.client.map(bench.client.allocate_at(last, 7 * 0x6_0000, VRAM).unwrap().handle).unwrap();
    poke(base, last);
    let address = bench.queue.fails(&[packet], Cause::PageFault).address.unwrap();
    assert_eq!((address - last) / 0x6_0000, 7);
}

#[test]
fn firmware_asks_for_scratch_and_gives_back_what_was_lent() {
    for (target, request) in [(Target::GFX90A, 1), (Target::GFX1030, 0x400)] {
        let bench = Bench::new(target, UNCACHED);
        let (queue, inactive) = (&bench.queue, Signal::new(&bench.client, 0));
        poke(queue.state + AqlQueue::INACTIVE_SIGNAL, inactive.0);
        let before = bench.scale(0, 2, 2);
        queue.submit_and_signal(&[multiply(&bench, 5), before]);
        until("scratch is asked for", || inactive.value() == request);
        assert_eq!((queue.read_index(), peek::<u8>(queue.slot(0))), (0, 2));

        queue.set_scratch(1);
        poke(queue.state + AqlQueue::PROPERTIES, 2_u32 | 16);
        inactive.set(0);
        until("scratch is given back", || inactive.value() == 0x200);
        check(&bench, 5);
        inactive.set(0);
        bench.settle();
        assert_eq!(queue.read_index(), 1);
        poke(queue.state + AqlQueue::PROPERTIES, 2_u32);
        bench.client.succeeds();
    }
}

#[test]
fn a_queue_that_cannot_ask_for_scratch_refuses_the_dispatch() {
    let bench = Bench::new(Target::GFX1100, UNCACHED);
    let report = bench.queue.fails(&[multiply(&bench, 1)], Cause::BadDispatch);
    assert!(report.message.contains("inactive signal"), "{report}");
}
