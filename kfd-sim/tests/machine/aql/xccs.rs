//! One queue on eight XCCs.

use super::*;

fn mask(client: &Client, queue_id: u32, word: u32) {
    let cu_mask_ptr = (&raw const word).expose_provenance() as u64;
    client.call(kfd_ioctl_set_cu_mask_args { queue_id, num_cu_mask: 32, cu_mask_ptr }).unwrap();
}

#[test]
fn workgroups_go_round_the_xccs_and_a_pm4_queue_keeps_to_its_own() {
    let bench = Bench::new(Target::GFX942, UNCACHED);
    let (client, locate) = (&bench.client, bench.launch("locate", 1, 0, 0));
    for (first, queue) in [(0, &bench.queue), (1, &AqlQueue::new(client))] {
        queue.run(&[Packet::dispatch(SYSTEM, &locate, 20 * 64)]);
        assert!(bench.buffers[1].read(20).into_iter().eq((first..first + 20).map(|n| n % 8)));
    }
    let mut args = client.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE, 0x1000);
    args.queue_percentage |= 5 << 8;
    client.queue_with(args).unwrap().run(&locate.groups(20).packets());
    assert_eq!(bench.buffers[1].read(20), [5; 20]);
}

#[test]
fn a_grid_too_large_for_one_xcc_is_resident_on_eight() {
    let bench = Bench::new(Target::GFX942, UNCACHED);
    // One compute unit on each, which holds 32 waves.
    mask(&bench.client, bench.queue.args.queue_id, 0xff);
    bench.queue.run(&[Packet::dispatch(SYSTEM, &bench.launch("meet", 1, 0, 256), 256 * 64)]);
    assert_eq!(bench.buffers[0].read(1), [256]);
}

#[test]
fn a_mask_must_leave_each_xcc_a_compute_unit() {
    let bench = Bench::new(Target::GFX942, UNCACHED);
    mask(&bench.client, bench.queue.args.queue_id, 0xf7f7);
    assert!(
        bench.queue.fails(&[bench.scale(SYSTEM, 1, 0)], Cause::WrongXccs).message.contains("XCC 3")
    );
}

#[test]
fn an_atomic_happens_on_each_xcc_that_pred_exec_selects() {
    let sim = Sim::builder().gpu(Target::GFX942).build().unwrap();
    let bench = Bench::of(Client::open(sim), UNCACHED);
    let add = atomic(0x0f, bench.buffers[0].address, 1, 0);
    let guarded = [only_on(1, &add), only_on(0, &add), only_on(0x80, &add)].concat();
    bench.queue.run(&[Packet::pm4(&bench.client, SYSTEM, &guarded)]);
    assert_eq!(bench.buffers[0].read(1), [2]);
    bench.queue.submit_and_signal(&[Packet::pm4(&bench.client, SYSTEM, &add)]);
    bench.client.outcome().unwrap();
    assert_eq!(
        (bench.buffers[0].read(1), bench.client.sim.problems()[0].cause),
        (vec![10], Cause::WrongXccs)
    );
}

#[test]
fn pm4_that_suits_only_one_xcc_is_reported() {
    type Stream = fn(&Bench) -> Vec<u32>;
    fn fence(bench: &Bench) -> Vec<u32> {
        release(&bench.client, false, bench.buffers[2].address, 1, None)
    }
    fn scale(bench: &Bench) -> Vec<u32> {
        bench.launch("scale", 1, 0, 2).packets()
    }
    let cases: [(Stream, Cause); 5] = [
        (fence, Cause::WrongXccs),
        (|bench| only_on(1, &scale(bench)), Cause::WrongXccs),
        (|bench| [scale(bench), only_on(1, &fence(bench))].concat(), Cause::MissingBarrier),
        (|bench| bench.launch("multiply", 1, 0, 2).packets(), Cause::WrongScratch),
        (
            |bench| {
                let stream = scale(bench);
                let (registers, dispatch) = stream.split_at(stream.len() - 5);
                [&only_on(1, registers), dispatch].concat()
            },
            Cause::BadDispatch,
        ),
    ];
    for (stream, cause) in cases {
        let bench = Bench::new(Target::GFX942, UNCACHED);
        bench.queue.fails(&[Packet::pm4(&bench.client, SYSTEM, &stream(&bench))], cause);
    }
}

#[test]
fn pred_exec_is_only_for_chips_with_xccs() {
    let bench = Bench::new(Target::GFX1100, UNCACHED);
    let stream = only_on(1, &write_data(bench.buffers[0].address, 1));
    bench.queue.fails(&[Packet::pm4(&bench.client, SYSTEM, &stream)], Cause::UnreliablePacket);
}

#[test]
fn a_wait_on_one_xcc_holds_the_others_only_through_the_barrier_bit() {
    for is_in_one_packet in [false, true] {
        let bench = Bench::new(Target::GFX942, UNCACHED);
        let (client, word) = (&bench.client, bench.buffers[2].address);
        let (on_all, pm4_scale) = (wait(word, EQUAL, 0), bench.launch("scale", 1, 0, 2).packets());
        let (on_one, vendor) =
            (only_on(1, &on_all), |stream: &[u32]| Packet::pm4(client, SYSTEM, stream));
        let own_fence =
            only_on(1, &[release(client, false, word, 0, None), on_all.clone()].concat());
        bench.queue.run(&[vendor(&on_one), bench.scale(SYSTEM, 1, 0)]);
        bench.queue.run(&[vendor(&on_all), bench.scale(0, 1, 0)]);
        bench.queue.run(&[vendor(&own_fence), bench.scale(0, 1, 0)]);
        let packets = match is_in_one_packet {
            true => vec![vendor(&[on_one, pm4_scale].concat())],
            false => vec![vendor(&on_one), bench.scale(0, 1, 0)],
        };
        bench.queue.fails(&packets, Cause::MissingBarrier);
    }
}
