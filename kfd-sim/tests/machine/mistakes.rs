//! Single mistakes, made on purpose. Each must stop a strict GPU with the right diagnosis.
//!
//! Where a test first runs the correct form, that shows the mistake alone to be the cause.

use kfd_abi::Target;
use kfd_abi::ioctl::*;
use kfd_hal::{Backing, Placement};
use kfd_sim::{Builder, Cause, Class, Driver, Gpu, Sim};

use crate::client::packets::*;
use crate::client::*;

/// One of each family of cache controls.
const FAMILIES: [Target; 3] = [Target::GFX906, Target::GFX1030, Target::GFX1201];

/// A queue, the kernels, and two buffers of `flags` that the host can see.
struct Bench {
    client: Client,
    queue: Queue,
    program: Program,
    input: Buffer,
    output: Buffer,
}

impl Bench {
    fn new(target: Target, flags: u32) -> Self {
        Self::on(Sim::builder().gpu(target), flags)
    }

    fn on(builder: Builder, flags: u32) -> Self {
        let client = Client::on(builder);
        let (input, output) = (client.buffer(4096, flags), client.buffer(4096, flags));
        Self { queue: client.compute(), program: Program::new(&client), input, output, client }
    }

    fn launch(&self, kernel: &str) -> Launch {
        self.program.launch(kernel, self.output.address, self.input.address, 2)
    }

    fn acquiring(&self, caches: u32, launch: &Launch) -> Vec<u32> {
        [acquire(&self.client, caches), launch.packets()].concat()
    }
}

/// Dispatches `kernel` once, set up wrongly by `spoil`.
#[track_caller]
fn spoilt(
    target: Target,
    kernel: &str,
    cause: Cause,
    spoil: impl FnOnce(Launch) -> Launch,
) -> kfd_sim::Report {
    let mut bench = Bench::new(target, UNCACHED);
    let launch = spoil(bench.launch(kernel));
    bench.queue.fails(&launch.packets(), cause)
}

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
    bench.program.load(include_bytes!("../../generated/probes-changed.hsaco"));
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
fn a_download_after_a_barrier_that_wrote_nothing_back() {
    let mut bench = Bench::new(Target::GFX906, VRAM);
    let host = bench.client.buffer(4096, UNCACHED).address;
    bench.queue.submit(
        &[bench.launch("scale").packets(), partial_flush(), write_data(host + 512, 1)].concat(),
    );
    let download = [sdma_poll(host + 512, 1), sdma_copy(host, bench.output.address, 256)].concat();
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
fn a_buffer_unmapped_under_a_running_kernel() {
    let mut bench = Bench::new(Target::GFX1100, UNCACHED);
    bench.queue.submit_and_signal(&bench.launch("linger").packets());
    until("the kernel runs", || bench.input.read(2)[1] == 1);
    bench.client.unmap(bench.output.handle).unwrap();
    bench.input.write([1]);
    assert_eq!(bench.client.stops_with(Cause::UseAfterUnmap).kernel.as_deref(), Some("linger"));
    assert_eq!(bench.output.read(1), [0]);
}

#[test]
fn host_memory_taken_from_behind_a_user_pointer() {
    for packets in [|address| write_data(address, 1), |address| atomic(0x0f, address, 1, 0)] {
        let client = Client::new(Target::GFX1100);
        let pinned = client.buffer(4096, USERPTR);
        // Behind the machine's back, and so that nothing else can be mapped there.
        assert_eq!(unsafe { libc::mprotect(pinned.address as _, 4096, libc::PROT_NONE) }, 0);
        client.compute().fails(&packets(pinned.address), Cause::UseAfterUnmap);
    }
}

#[test]
fn a_pointer_to_host_memory_that_was_never_mapped() {
    let mut bench = Bench::new(Target::GFX1030, UNCACHED);
    let host = bench.client.host_memory(8192) + 4096;
    bench.queue.submit_and_signal(
        &bench.program.launch("scale", host + 40, bench.input.address, 1).packets(),
    );
    assert_eq!(
        bench.client.outcome(),
        Err(Ending::Fault { page: host, not_present: true, read_only: false })
    );
    assert_eq!(
        (bench.client.stops_with(Cause::PageFault).address, peek::<u32>(host + 40)),
        (Some(host + 40), 0)
    );
    // New queues are stopped too.
    bench.client.sdma().submit(&sdma_fence(bench.input.address, 1));
    assert_eq!(bench.client.wait(&[(bench.client.signal, 0)], 20).unwrap().map(drop), None);
    assert_eq!(bench.input.read(1), [0]);
}

#[test]
fn an_output_that_is_not_writable() {
    let mut bench = Bench::new(Target::GFX900, UNCACHED & !KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE);
    bench.queue.fails(&bench.launch("scale").packets(), Cause::ReadOnly);
    assert_eq!(
        bench.client.outcome(),
        Err(Ending::Fault { page: bench.output.address, not_present: false, read_only: true })
    );
}

#[test]
fn an_indirect_buffer_that_is_not_executable() {
    let mut bench = Bench::new(Target::GFX900, UNCACHED & !KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE);
    bench.input.write([0xffff_1002]);
    bench.queue.fails(&indirect(bench.input.address, 1), Cause::NotExecutable);
}

#[test]
fn more_submitted_than_the_ring_holds() {
    let client = Client::new(Target::GFX1100);
    client.sdma().fails(&[0; 1024], Cause::RingOverrun);
}

#[test]
fn a_pm4_doorbell_in_bytes() {
    let client = Client::new(Target::GFX1100);
    let mut queue = client.compute();
    queue.write(&acquire(&client, ALL_CACHES));
    queue.ring(queue.position * 4);
    assert!(client.stops_with(Cause::BadPacket).message.contains("in bytes"));
}

#[test]
fn an_sdma_doorbell_in_dwords() {
    for copies in [1, 4] {
        let client = Client::new(Target::GFX1100);
        let (mut queue, data) = (client.sdma(), client.buffer(4096, UNCACHED).address);
        queue.write(
            &[
                vec![0; copies - 1],
                sdma_copy(data, data + 64, 4).repeat(copies),
                vec![0; (copies - 1) / 3],
            ]
            .concat(),
        );
        queue.ring(queue.position);
        client.stops_with(Cause::WrongWritePointer);
    }
}

#[test]
fn a_32_bit_doorbell_store_once_the_count_passes_2_to_the_32() {
    let client = Client::new(Target::GFX1100);
    client.sim.start_rings_at((4 << 32) - 256);
    let mut queue = client.compute();
    queue.write(&pm4(0x10, &[0; 99]));
    poke(queue.args.write_pointer_address, queue.position);
    poke(queue.doorbell, queue.position as u32);
    assert!(client.stops_with(Cause::WrongWritePointer).message.contains("64 bits"));
}

#[test]
fn a_doorbell_rung_before_the_write_pointer_is_set() {
    let client = Client::new(Target::GFX1100);
    let mut queue = client.compute();
    queue.write(&acquire(&client, ALL_CACHES));
    poke(queue.doorbell, queue.position);
    client.stops_with(Cause::WrongWritePointer);
}

#[test]
fn an_sdma_packet_across_the_end_of_the_ring() {
    let client = Client::new(Target::GFX1100);
    let (mut queue, data) = (client.sdma(), client.buffer(4096, UNCACHED).address);
    queue.run(&[0; 900]);
    until("the ring is empty", || peek::<u64>(queue.args.read_pointer_address) == 960 * 4);
    queue.fails(&[vec![0; 62], sdma_fence(data, 1)].concat(), Cause::RingPadding);
}

#[test]
fn an_unpadded_sdma_submission_on_gfx900() {
    let client = Client::new(Target::GFX900);
    client.sdma().submit(&sdma_fence(client.signal_slot(), 1));
    client.stops_with(Cause::RingPadding);
}

#[test]
fn queue_buffers_that_the_driver_lets_pass() {
    type Spoiler = fn(&Client, &mut kfd_ioctl_create_queue_args);
    let cases: [(Driver, &str, Spoiler); 4] = [
        (Driver::Latest, "separate", |_, args| {
            args.read_pointer_address = args.write_pointer_address
        }),
        (Driver::Latest, "UNCACHED", |client, args| {
            args.ring_base_address = client.buffer(4096, CACHED).address
        }),
        (Driver::Latest, "aligned", |_, args| args.ring_base_address += 64),
        (Driver::Linux6_7, "save area", |client, args| {
            args.ctx_save_restore_address = client.buffer(1 << 20, VRAM).address
        }),
    ];
    for (driver, diagnosis, spoil) in cases {
        let client = Client::on(Sim::builder().gpu(Target::GFX1100).driver(driver));
        let mut args = client.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE, 4096);
        spoil(&client, &mut args);
        client.call(args).unwrap();
        assert!(client.stops_with(Cause::UnfitQueueBuffer).message.contains(diagnosis));
    }
}

#[test]
fn an_svm_save_area_unmapped_before_its_queue_is_destroyed() {
    let client = Client::new(Target::GFX1100);
    let (area, size) = (client.host_memory(0x2c02000), 0x2c02000);
    let args = kfd_ioctl_create_queue_args {
        ctx_save_restore_address: area,
        ..client.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE, 4096)
    };
    let attributes = [
        [KFD_IOCTL_SVM_ATTR_ACCESS, client.gpu_id],
        [KFD_IOCTL_SVM_ATTR_SET_FLAGS, KFD_IOCTL_SVM_FLAG_GPU_ALWAYS_MAPPED],
    ];
    client.svm(KFD_IOCTL_SVM_OP_SET_ATTR, area, size, attributes).unwrap();
    client.queue_with(args).unwrap().run(&[]);
    client.munmap(area, size);
    client.stops_with(Cause::UnfitQueueBuffer);
}

#[test]
fn a_release_on_a_queue_without_an_eop_buffer() {
    let client = Client::new(Target::GFX1100);
    let args = kfd_ioctl_create_queue_args {
        eop_buffer_address: 0,
        ..client.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE, 4096)
    };
    assert!(client.queue_with(args).unwrap().fails(&[], Cause::PageFault).message.contains("EOP"));
}

#[test]
fn a_64_bit_release_to_an_odd_dword() {
    let mut bench = Bench::new(Target::GFX1100, UNCACHED);
    bench
        .queue
        .fails(&release(&bench.client, true, bench.output.address + 4, 1, None), Cause::BadPacket);
}

#[test]
fn the_acquire_of_another_generation() {
    Client::new(Target::GFX1100)
        .compute()
        .fails(&acquire(&Client::new(Target::GFX900), L2), Cause::BadPacket);
}

#[test]
fn predicated_execution_in_the_ring() {
    Client::new(Target::GFX942).compute().fails(&pm4(0x23, &[1 << 24]), Cause::BadPacket);
}

#[test]
fn atomics_in_forms_that_gfx9_loses_or_stalls_on() {
    for control in [0x6f, 0x2f | 2 << 8] {
        let mut bench = Bench::new(Target::GFX906, UNCACHED);
        bench.queue.fails(&atomic(control, bench.output.address, 1, 0), Cause::UnreliablePacket);
    }
}

#[test]
fn counts_that_are_too_large_or_in_the_wrong_form() {
    let client = Client::new(Target::GFX900);
    let data = client.buffer(16 << 20, VRAM).address;
    client.compute().fails(&dma_copy(data, data + (8 << 20), 1 << 21), Cause::UnreliablePacket);
    let client = Client::new(Target::GFX1010);
    let data = client.buffer(16 << 20, VRAM).address;
    client.sdma().fails(&sdma_copy(data, data + (8 << 20), (4 << 20) + 1), Cause::UnreliablePacket);
    let client = Client::new(Target::GFX1200);
    client
        .sdma()
        .fails(&sdma_fill(client.buffer(4096, VRAM).address, 0, 256 - 1), Cause::UnreliablePacket);
}

#[test]
fn an_atomic_on_host_memory_without_pcie_atomics() {
    let mut bench =
        Bench::on(Sim::builder().gpu(Gpu::new(Target::GFX1030).pcie_atomics(false)), UNCACHED);
    bench.queue.run(&atomic(0x2f, bench.client.buffer(4096, VRAM).address, 1, 0));
    bench.client.sdma().fails(&sdma_add(bench.output.address, 1), Cause::UnsupportedAtomic);
}

#[test]
fn an_argument_pointer_that_is_never_written() {
    spoilt(Target::GFX1201, "scale", Cause::RegisterNeverSet, |launch| {
        launch.without(Launch::USER_DATA + 1)
    });
}

#[test]
fn start_registers_skipped_because_they_are_zero() {
    spoilt(Target::GFX1100, "scale", Cause::RegisterNeverSet, |launch| {
        launch.without(Launch::START_X)
    });
}

#[test]
fn no_program_address() {
    spoilt(Target::GFX1100, "scale", Cause::BadDispatch, |launch| launch.without(Launch::PGM_LO));
}

#[test]
fn a_workgroup_of_2048_threads() {
    spoilt(Target::GFX1100, "scale", Cause::BadDispatch, |launch| {
        launch.change(Launch::NUM_THREAD_X + 1, |_| 32)
    });
}

#[test]
fn rsrc3_at_gfx10s_address_on_gfx90a() {
    spoilt(Target::GFX90A, "scale", Cause::WrongRsrc3, |launch| {
        let value = launch.registers[&Launch::RSRC3_GFX90A];
        launch.without(Launch::RSRC3_GFX90A).change(Launch::RSRC3, |_| value)
    });
}

#[test]
fn rsrc3_skipped_on_gfx11() {
    spoilt(Target::GFX1100, "scale", Cause::WrongRsrc3, |launch| launch.without(Launch::RSRC3));
}

#[test]
fn no_priv_on_gfx11_0() {
    spoilt(Target::GFX1100, "scale", Cause::WrongPriv, |launch| {
        launch.change(Launch::RSRC1, |old| old & !(1 << 20))
    });
}

#[test]
fn trap_present_on_gfx12() {
    spoilt(Target::GFX1200, "scale", Cause::WrongTrapPresent, |launch| {
        launch.change(Launch::RSRC2, |old| old | 1 << 6)
    });
}

#[test]
fn a_wave32_kernel_started_as_wave64() {
    spoilt(Target::GFX1030, "scale", Cause::DescriptorMismatch, |launch| Launch {
        initiator: 1,
        ..launch
    });
}

#[test]
fn a_recomputed_user_sgpr_count() {
    spoilt(Target::GFX1100, "scale", Cause::DescriptorMismatch, |launch| {
        launch.change(Launch::RSRC2, |old| old & !0x3e | 2 << 1)
    });
}

#[test]
fn too_few_vgprs() {
    spoilt(Target::GFX900, "multiply", Cause::RegisterBeyondAllocation, |launch| {
        launch.change(Launch::RSRC1, |old| old & !0x3f)
    });
}

#[test]
fn the_lds_size_left_as_the_descriptor_has_it() {
    spoilt(Target::GFX1100, "reverse", Cause::LdsBeyondSize, |launch| {
        launch.change(Launch::RSRC2, |old| old & !(0x1ff << 15))
    });
}

#[test]
fn lds_counted_in_gfx950s_unit_elsewhere() {
    spoilt(Target::GFX942, "reverse", Cause::LdsBeyondSize, |launch| {
        launch.change(Launch::RSRC2, |old| old & !(0x1ff << 15) | 4 << 15)
    });
}

#[test]
fn scratch_sized_in_gfx10s_unit_on_gfx11() {
    spoilt(Target::GFX1100, "multiply", Cause::WrongScratch, |launch| {
        launch.change(Launch::TMPRING_SIZE, |old| old & 0xfff | 5 << 12)
    });
}

#[test]
fn a_scratch_descriptor_without_the_swizzle_bit() {
    spoilt(Target::GFX1030, "multiply", Cause::WrongScratch, |launch| {
        launch.change(Launch::USER_DATA + 1, |old| old & !(1 << 31))
    });
}

#[test]
fn a_new_scratch_layout_without_draining() {
    let mut bench = Bench::new(Target::GFX1100, UNCACHED);
    let first = bench.launch("multiply");
    let second = first.clone().change(Launch::TMPRING_SIZE, |old| old - (8 << 12));
    bench.queue.run(&[first.packets(), partial_flush(), second.packets()].concat());
    bench.queue.fails(&[first.packets(), second.packets()].concat(), Cause::WrongScratch);
}

#[test]
fn a_trap_with_no_handler_to_report_it() {
    assert_eq!(
        spoilt(Target::GFX1030, "crash", Cause::WaveHalted, |launch| launch).kernel.as_deref(),
        Some("crash")
    );
}

#[test]
fn a_bad_packet_reaches_an_enabled_runtime_through_the_save_area() {
    let client = Client::new(Target::GFX1100);
    client.call(kfd_ioctl_runtime_enable_args { mode_mask: 1, ..Default::default() }).unwrap();
    let (mut queue, error_word) = (client.compute(), client.host_memory(4096));
    poke(queue.args.ctx_save_restore_address + 24, error_word);
    poke(queue.args.ctx_save_restore_address + 32, client.signal);
    queue.submit(&pm4(0xee, &[0]));
    assert_eq!(
        (client.outcome(), peek::<u64>(error_word)),
        (Ok(()), 1 << (EC_QUEUE_PACKET_UNSUPPORTED - 1))
    );
}

#[test]
fn what_is_not_modelled_is_named_and_stops_even_a_lenient_gpu() {
    let client = Client::open(Sim::builder().gpu(Target::GFX1100).build().unwrap());
    let report = client.compute().fails(&pm4(0x16, &[0, 0, 1]), Cause::NotModelled);
    assert!(
        report.class() == Class::NotModelled && report.to_string().contains("DISPATCH_INDIRECT"),
        "{report}"
    );
}

#[test]
fn a_lenient_gpu_reports_a_hazard_once_and_goes_on_and_an_allowed_one_not_at_all() {
    let lenient = Sim::builder().gpu(Target::GFX1100);
    for (builder, reports) in
        [(lenient.clone(), 1), (lenient.strict(true).allow(Cause::StaleVectorCache), 0)]
    {
        let client = Client::open(builder.build().unwrap());
        let (mut queue, data) = (client.compute(), client.buffer(4096, UNCACHED));
        let launch = Program::new(&client).launch("scale", data.address, data.address, 1).packets();
        for _ in 0..4 {
            queue.submit_and_signal(&launch);
            client.outcome().unwrap();
        }
        assert_eq!((data.read(1), client.sim.problems().len()), (vec![4], reports));
    }
}
