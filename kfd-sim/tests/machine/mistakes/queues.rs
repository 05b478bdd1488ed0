//! Memory, rings and packets.

use super::*;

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

/// kfdtest's `PlacePacket` and ROCr's `CanWriteUpto` both leave a gap.
#[test]
fn a_ring_filled_to_its_last_dword() {
    for (kind, nop) in [(KFD_IOC_QUEUE_TYPE_COMPUTE, 0xffff_1002), (KFD_IOC_QUEUE_TYPE_SDMA, 0)] {
        let client = Client::new(Target::GFX1100);
        let mut queue = client.queue_with(client.queue_args(kind, 4096)).unwrap();
        queue.submit(&[nop; 1023]);
        until("the ring is read", || client.sim.statistics().ring_dwords == 1023);
        assert_eq!(client.sim.problems(), []);
        queue.submit(&[nop; 1024]);
        client.stops_with(Cause::RingOverrun);
    }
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
    let mut bench = Bench::on(
        Sim::builder().gpu(GpuOptions::new(Target::GFX1030).pcie_atomics(false)),
        UNCACHED,
    );
    bench.queue.run(&atomic(0x2f, bench.client.buffer(4096, VRAM).address, 1, 0));
    bench.client.sdma().fails(&sdma_add(bench.output.address, 1), Cause::UnsupportedAtomic);
}
