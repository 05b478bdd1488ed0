//! Caches, releases, barriers and flushes.

use super::*;

/// One of each family of cache controls.
const FAMILIES: [Target; 3] = [Target::GFX906, Target::GFX1030, Target::GFX1201];

#[test]
fn reused_arguments_without_a_scalar_invalidation() {
    for target in FAMILIES {
        let mut bench = Bench::new(target, UNCACHED);
        let launch = bench.launch("scale");
        for value in [3, 4] {
            poke(launch.arguments.address + 16, value);
            bench.queue.run(&bench.acquiring(SCALAR | VECTOR, &launch));
        }
        poke(launch.arguments.address + 16, 5);
        let report = bench
            .queue
            .fails(&bench.acquiring(ALL_CACHES - SCALAR, &launch), Cause::StaleScalarCache);
        assert_eq!(report.address, Some(launch.arguments.address + 16));
        assert!(report.instruction.unwrap().starts_with("s_load"));
    }
}

#[test]
fn new_input_without_a_vector_invalidation_and_the_report_says_where() {
    for target in FAMILIES {
        let mut bench = Bench::new(target, UNCACHED);
        let launch = bench.launch("scale").groups(3);
        bench.queue.run(&launch.packets());
        let changed = bench.input.address + 4 * (2 * 64 + 5);
        poke(changed, 1);
        let report = bench
            .queue
            .fails(&bench.acquiring(ALL_CACHES - VECTOR, &launch), Cause::StaleVectorCache);
        assert_eq!((report.queue, report.kernel.as_deref()), (Some(0), Some("scale")));
        assert_eq!(
            (report.workgroup, report.lane, report.address),
            (Some([2, 0, 0]), Some(5), Some(changed))
        );
        let text = report.to_string();
        assert!(
            text.contains("DISPATCH_DIRECT at ring dword") && text.contains("global_load"),
            "{text}"
        );
    }
}

#[test]
fn a_barrier_without_a_new_acquire() {
    let mut bench = Bench::new(Target::GFX1100, UNCACHED);
    let in_place =
        bench.program.launch("scale", bench.input.address, bench.input.address, 2).packets();
    bench
        .queue
        .fails(&[in_place.clone(), partial_flush(), in_place].concat(), Cause::StaleVectorCache);
}

#[test]
fn an_invalidation_of_the_wrong_range() {
    let mut bench = Bench::new(Target::GFX1100, UNCACHED);
    let launch = bench.launch("scale").packets();
    let only = |base: u64| {
        [pm4(0x58, &[0, 16, 0, lo(base >> 8), hi(base >> 8), 10, 3 << 8 | 2 << 2]), launch.clone()]
            .concat()
    };
    for value in [1, 2] {
        bench.input.write([value]);
        bench.queue.run(&only(bench.input.address));
    }
    bench.input.write([3]);
    bench.queue.fails(&only(bench.output.address), Cause::StaleVectorCache);
}

#[test]
fn host_writes_to_cached_memory_without_an_l2_invalidation() {
    for target in FAMILIES {
        let mut bench = Bench::new(target, CACHED);
        let launch = bench.launch("scale");
        for value in [1, 2] {
            bench.input.write([value]);
            bench.queue.run(&bench.acquiring(ALL_CACHES, &launch));
        }
        bench.input.write([3]);
        bench.queue.fails(&bench.acquiring(ALL_CACHES - L2, &launch), Cause::StaleL2);
    }
}

#[test]
fn an_sdma_upload_without_an_l2_invalidation() {
    let mut bench = Bench::new(Target::GFX90A, VRAM);
    let launch = bench.launch("scale");
    bench.queue.run(&launch.packets());
    bench.client.sdma().run(&sdma_fill(bench.input.address, 9, 252));
    bench.queue.fails(&bench.acquiring(SCALAR | VECTOR, &launch), Cause::StaleL2);
}

#[test]
fn coherent_without_uncached_is_enough_on_gfx11_but_not_on_gfx12() {
    let rewrite = |target| {
        let mut bench = Bench::new(target, CACHED | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT);
        let stream = bench.acquiring(SCALAR | VECTOR, &bench.launch("scale"));
        bench.queue.run(&stream);
        bench.input.write([3]);
        bench.queue.submit_and_signal(&stream);
        bench.client
    };
    rewrite(Target::GFX1100).succeeds();
    rewrite(Target::GFX1200).stops_with(Cause::StaleL2);
}

#[test]
fn new_code_without_an_instruction_invalidation() {
    let mut bench = Bench::new(Target::GFX1100, UNCACHED);
    let launch = bench.launch("scale");
    bench.queue.run(&launch.packets());
    bench.program.load(include_bytes!("../../../generated/probes-changed.hsaco"));
    bench.queue.run(&bench.acquiring(INSTRUCTIONS, &launch));
    assert_eq!(bench.output.read(1), [2]);
    bench.program.load(PROBES);
    bench
        .queue
        .fails(&bench.acquiring(ALL_CACHES - INSTRUCTIONS, &launch), Cause::StaleInstructionCache);
}

#[test]
fn telling_the_host_without_a_write_back() {
    for target in FAMILIES {
        let mut bench = Bench::new(target, CACHED);
        let bare =
            release(&bench.client, false, bench.client.signal_slot(), 1, Some(bench.client.signal));
        bench.queue.submit(&[bench.launch("scale").packets(), bare].concat());
        assert_eq!(
            bench.client.stops_with(Cause::MissingRelease).address,
            Some(bench.output.address)
        );
    }
}

#[test]
fn an_interrupt_that_names_no_event_needs_no_write_back() {
    let mut bench = Bench::new(Target::GFX1100, CACHED);
    let drain = pm4(0x49, &[0x514, 2 << 24, 0, 0, 0, 0, 0]);
    bench.queue.run(&[bench.launch("scale").packets(), drain].concat());
    assert_eq!(bench.client.sim.problems(), []);
}

#[test]
fn a_download_after_a_barrier_that_wrote_nothing_back() {
    let mut bench = Bench::new(Target::GFX906, VRAM);
    let host = bench.client.buffer(4096, UNCACHED).address;
    bench.queue.submit(
        &[bench.launch("scale").packets(), partial_flush(), write_data(host + 512, 1)].concat(),
    );
    let download =
        [sdma_poll(host + 512, 1).repeat(2), sdma_copy(host, bench.output.address, 256)].concat();
    assert!(bench.client.sdma().fails(&download, Cause::MissingRelease).message.contains("scale"));
}

#[test]
fn dependent_dispatches_with_an_acquire_but_no_barrier() {
    let mut bench = Bench::new(Target::GFX1100, VRAM);
    let first = bench.acquiring(ALL_CACHES, &bench.launch("scale"));
    let second = bench.acquiring(
        ALL_CACHES,
        &bench.program.launch("reverse", bench.input.address + 2048, bench.output.address, 0),
    );
    let report = bench.queue.fails(&[first, second].concat(), Cause::MissingBarrier);
    assert_eq!(
        (report.kernel.as_deref(), report.address),
        (Some("reverse"), Some(bench.output.address))
    );
    assert!(report.message.contains("scale"), "{report}");
}

#[test]
fn a_release_taken_for_a_barrier() {
    let mut bench = Bench::new(Target::GFX942, VRAM);
    let word = bench.client.buffer(4096, UNCACHED).address;
    let first = bench.acquiring(ALL_CACHES, &bench.launch("scale"));
    let second = bench.acquiring(
        ALL_CACHES,
        &bench.program.launch("scale", bench.input.address, bench.output.address, 2),
    );
    let released =
        |value| [first.clone(), release(&bench.client, true, word, value, None)].concat();
    bench.queue.run(&[released(1), wait(word, EQUAL, 1), second.clone()].concat());
    bench.queue.fails(&[released(2), second].concat(), Cause::MissingBarrier);
}

#[test]
fn a_copy_of_results_that_are_not_there_yet() {
    let mut bench = Bench::new(Target::GFX1030, UNCACHED);
    let copy = dma_copy(bench.input.address + 2048, bench.output.address, 256);
    bench.queue.fails(&[bench.launch("scale").packets(), copy].concat(), Cause::MissingBarrier);
}

/// Mesa's `radv_cs_emit_cp_dma` sets no CP_SYNC on a compute queue, which "always syncs".
#[test]
fn a_kernel_after_a_copy_needs_no_barrier() {
    let mut bench = Bench::new(Target::GFX1030, UNCACHED);
    poke(bench.input.address + 2048, 20u32);
    let copy = dma_copy(bench.input.address, bench.input.address + 2048, 256);
    bench.queue.run(&[copy, bench.launch("scale").packets()].concat());
    assert_eq!(bench.output.read(1), [41]);
}

#[test]
fn first_cpu_writes_to_vram_without_a_flush() {
    let mut bench = Bench::new(Target::GFX1100, PUBLIC_VRAM);
    bench.input.write([0, 0, 7]);
    let report = bench
        .queue
        .fails(&bench.acquiring(ALL_CACHES, &bench.launch("scale")), Cause::UnflushedHostWrite);
    assert_eq!(report.lane, Some(2));
}

#[test]
fn later_cpu_writes_to_vram_with_a_flush_of_mask_zero() {
    let mut bench = Bench::new(Target::GFX1100, PUBLIC_VRAM);
    let client = bench.client.clone();
    let offset = client.allocate(4096, KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP).unwrap().mmap_offset;
    let flush_register =
        client.mmap(Placement::Anywhere, 4096, Backing::Shared { fd: client.kfd, offset }).unwrap();
    let stream = bench.acquiring(ALL_CACHES, &bench.launch("scale"));
    for value in [1, 2] {
        bench.input.write([value]);
        bench.queue.run(&[hdp_flush(!0), stream.clone()].concat());
        bench.input.write([value + 10]);
        poke(flush_register, 0);
        bench.queue.run(&stream);
    }
    bench.input.write([3]);
    bench.queue.fails(&[hdp_flush(0), stream].concat(), Cause::UnflushedHostWrite);
}

#[test]
fn a_single_sdma_poll_on_gfx908() {
    let client = Client::new(Target::GFX908);
    let (mut queue, host) = (client.sdma(), client.buffer(4096, UNCACHED).address);
    let (poll, copy) = (sdma_poll(host, 0), sdma_copy(host + 256, host + 512, 64));
    queue.run(&[&poll[..], &poll, &copy].concat());
    queue.fails(&[poll, copy].concat(), Cause::UnreliablePacket);
}
