use super::*;

fn wait_in_poll(fence: kfd_fence) -> kfd_status {
    let fd = given(|out| kfd_fence_fd(fence, out));
    assert_eq!(given(|out| kfd_fence_fd(fence, out)), fd);
    assert!(is_readable(fd, PATIENCE));
    kfd_fence_wait(fence, 0)
}

#[test]
fn work_survives_the_release_of_all_that_it_uses() {
    let bench = Bench::new();
    let tail = given(|out| kfd_buffer_slice(bench.y, 4, 8, out));
    ok(unsafe { kfd_executable_initialize(bench.code, bench.queue) });
    let fence = given(|out| bench.launch(&bench.arguments(), out));
    ok(unsafe { kfd_executable_finalize(bench.code, bench.queue) });
    drop(bench);
    ok(wait_in_poll(fence));
    assert_eq!(download(tail), [24.0, 36.0]);
}

#[test]
fn addresses_and_packed_bytes_are_arguments_too() {
    let bench = Bench::new();
    let [y, x] = [bench.y, bench.x].map(|buffer| given(|out| kfd_buffer_address(buffer, out)));
    let uses = [
        argument(KFD_ARGUMENT_INDIRECT_WRITE, bench.y.id),
        argument(KFD_ARGUMENT_INDIRECT_READ, bench.x.id),
    ];
    let [at_y, at_x] = [y, x].map(|address| argument(KFD_ARGUMENT_ADDRESS, address));
    ok(bench.launch(&[at_y, uses[0], at_x, value(&2.0f32), value(&3u32), uses[1]], None));
    assert_eq!(download(bench.y), [12.0, 24.0, 36.0]);

    let packed = [y, x, 2 << 32 | u64::from(100.0f32.to_bits())];
    let packed = kfd_argument { kind: KFD_ARGUMENT_PACKED, ..value(&packed) };
    ok(bench.launch(&[packed, uses[0], uses[1]], None));
    ok(bench.launch(&bench.arguments(), None));
    assert_eq!(download(bench.y), [114.0, 228.0, 42.0]);
    assert_eq!(bench.text(KFD_DEVICE_PROBLEMS), "");
}

#[test]
fn a_batch_replays_with_its_updates() {
    let bench = Bench::new();
    let batch = given(|out| kfd_batch_create(bench.queue, out));
    let (list, grid) = (bench.arguments(), Some(&threads(1)));
    let step =
        given(|out| unsafe { kfd_batch_launch(batch, bench.saxpy, grid, list.as_ptr(), 4, out) });
    ok(kfd_queue_submit(bench.queue, batch, None));

    let wider = kfd_grid { groups: [2, 1, 1], ..threads(1) };
    ok(unsafe { kfd_batch_set_grid(batch, step, Some(&wider)) });
    ok(unsafe { kfd_batch_set_argument(batch, step, 2, value(&100.0f32)) });
    ok(kfd_queue_submit(bench.queue, batch, None));
    assert_eq!(download(bench.y), [112.0, 220.0, 30.0]);

    ok(unsafe { kfd_batch_set_argument(batch, step, 0, argument(KFD_ARGUMENT_WRITE, bench.x.id)) });
    ok(unsafe { kfd_batch_set_argument(batch, step, 1, argument(KFD_ARGUMENT_READ, bench.y.id)) });
    ok(kfd_fence_wait(given(|out| kfd_queue_submit(bench.queue, batch, out)), KFD_FOREVER));
    assert_eq!(download(bench.x), [11201.0, 22002.0, 3.0]);
    assert_eq!(bench.text(KFD_DEVICE_PROBLEMS), "");

    let status = unsafe { kfd_batch_set_argument(batch, 1, 2, value(&1.0f32)) };
    fails(status, KFD_ERROR_INVALID, "no launch 1");
    let status = unsafe { kfd_batch_set_argument(batch, step, 2, value(&1.0f64)) };
    fails(status, KFD_ERROR_LAUNCH, "argument 2");
}

#[test]
fn both_engines_copy_and_fill_at_once_and_in_batches() {
    for engine in ENGINES {
        let bench = Bench::new();
        let queue = given(|out| kfd_queue_create(bench.gpu, engine, out));
        ok(kfd_queue_wait_fence(queue, given(|out| bench.launch(&bench.arguments(), out))));
        ok(kfd_queue_copy(queue, bench.x, bench.y, None));
        ok(kfd_queue_fill(queue, bench.y, 0.5f32.to_bits(), None));
        assert_eq!([download(bench.x), download(bench.y)], [[12.0, 24.0, 36.0], [0.5; 3]]);

        let spare = given(|out| kfd_buffer_create(bench.gpu, KFD_MEMORY_VRAM, 12, out));
        let batch = given(|out| kfd_batch_create(queue, out));
        ok(kfd_batch_copy(batch, spare, bench.x));
        ok(kfd_batch_fill(batch, bench.y, 7.0f32.to_bits()));
        assert_eq!(download(spare), [0.0; 3]);
        fails(kfd_queue_submit(bench.queue, batch, None), KFD_ERROR_INVALID, "another queue");
        ok(kfd_queue_submit(queue, batch, None));
        assert_eq!([download(spare), download(bench.y)], [[12.0, 24.0, 36.0], [7.0; 3]]);
        assert_eq!(bench.text(KFD_DEVICE_PROBLEMS), "");
    }
}

#[test]
fn only_the_overlap_flag_drops_the_barrier_between_dependent_launches() {
    for (flags, ending) in [(0, KFD_OK), (KFD_GRID_OVERLAP, KFD_ERROR_FAULT)] {
        let bench = Bench::new();
        let batch = given(|out| kfd_batch_create(bench.queue, out));
        let (list, grid) = (bench.arguments(), Some(&kfd_grid { flags, ..threads(3) }));
        for _ in 0..2 {
            ok(unsafe { kfd_batch_launch(batch, bench.saxpy, grid, list.as_ptr(), 4, None) });
        }
        let fence = given(|out| kfd_queue_submit(bench.queue, batch, out));
        assert_eq!(kfd_fence_wait(fence, KFD_FOREVER), ending);
        assert_eq!(last_error().contains("hazard (stale-vector-cache)"), flags != 0);
        let hazards = bench.text(KFD_DEVICE_PROBLEMS);
        assert_eq!(hazards.is_empty(), flags == 0, "{hazards}");
    }
}

#[test]
fn threads_share_a_queue() {
    let bench = Bench::new();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..25).for_each(|_| ok(bench.launch(&bench.arguments(), None))));
        }
    });
    assert_eq!(download(bench.y), [210.0, 420.0, 630.0]);
}

#[test]
fn a_fault_makes_the_descriptor_readable_and_is_explained() {
    let bench = Bench::new();
    fails(wait_in_poll(bench.fault()), KFD_ERROR_FAULT, "dead000");
    assert!(bench.text(KFD_DEVICE_PROBLEMS).contains("dead000"));
}

#[test]
fn a_buffer_that_a_fault_has_spoilt_is_read_only_once_that_is_cleared() {
    let bench = Bench::new();
    let mut list = bench.arguments();
    list[0] = argument(KFD_ARGUMENT_WRITE, bench.x.id);
    list[1] = argument(KFD_ARGUMENT_ADDRESS, 0xdead000);
    ok(bench.launch(&list, None));
    let mut first = 0.0f32;
    let read = unsafe { kfd_buffer_read(bench.x, 0, (&raw mut first).cast(), 4) };
    fails(read, KFD_ERROR_FAULT, "dead000");
    ok(kfd_buffer_clear_fault(bench.x));
    assert_eq!(download(bench.x), [1.0, 2.0, 3.0]);
}

#[test]
fn a_device_describes_itself_and_cuts_text_to_fit() {
    let bench = Bench::new();
    assert_eq!(bench.text(KFD_DEVICE_TARGET), "gfx1030");
    let mut short = *b"......";
    let room = short.as_mut_ptr().cast();
    let length =
        given(|out| unsafe { kfd_device_text(bench.gpu, KFD_DEVICE_TARGET, room, 4, out) });
    assert_eq!((&short, length), (b"gfx\0..", 7));

    let number = |key| given(|out| kfd_device_number(bench.gpu, key, out));
    let free = number(KFD_DEVICE_FREE_BYTES);
    assert!(number(KFD_DEVICE_COMPUTE_UNITS) > 0 && free < number(KFD_DEVICE_VRAM_BYTES));
    given(|out| kfd_buffer_create(bench.gpu, KFD_MEMORY_VRAM, 4 << 20, out));
    assert!(number(KFD_DEVICE_FREE_BYTES) <= free - (4 << 20));
}

#[test]
fn a_finding_of_the_software_gpu_is_named_in_the_error() {
    let (bench, too_many) = (Bench::new(), 4u32);
    let mut list = bench.arguments();
    list[3] = value(&too_many);
    let grid = Some(&threads(4));
    let fence = given(|out| unsafe {
        kfd_queue_launch(bench.queue, bench.saxpy, grid, list.as_ptr(), 4, out)
    });
    fails(wait_in_poll(fence), KFD_ERROR_FAULT, "4 bytes past argument");
}
