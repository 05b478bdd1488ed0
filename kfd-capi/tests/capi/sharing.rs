use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::*;

fn register(bench: &Bench, data: *mut [f32; 3]) -> kfd_buffer {
    given(|out| unsafe { kfd_buffer_register(bench.gpu, data.cast(), 12, out) })
}

/// For `y = 2x + y`, with another `y`.
fn onto(bench: &Bench, y: kfd_buffer) -> [kfd_argument; 4] {
    let mut list = bench.arguments();
    list[0].number = y.id;
    list
}

#[track_caller]
fn has_ended(status: kfd_status) {
    fails(status, KFD_ERROR_HANDLE, "registered memory whose kfd_buffer was released");
}

#[test]
fn shared_memory_is_reached_through_its_pointer_and_outlives_its_first_buffer() {
    let bench = Bench::new();
    let whole = bench.buffer(KFD_MEMORY_SHARED, 16);
    let y = given(|out| kfd_buffer_slice(whole, 4, 12, out));
    let start = given(|out| kfd_buffer_pointer(whole, out));
    assert_eq!(start as u64, given(|out| kfd_buffer_address(whole, out)));
    assert_eq!(given(|out| kfd_buffer_pointer(y, out)), start.wrapping_byte_add(4));
    ok(kfd_release(whole.id));
    unsafe { start.cast::<f32>().add(2).write(100.0) };
    finish(given(|out| bench.launch(&onto(&bench, y), out)));
    assert_eq!(unsafe { start.cast::<[f32; 4]>().read() }, [0.0, 2.0, 104.0, 6.0]);
}

#[test]
fn queues_do_not_wait_for_each_other_over_shared_memory() {
    let bench = Bench::new();
    let flag = bench.buffer(KFD_MEMORY_SHARED, 4);
    let other = given(|out| kfd_queue_create(bench.gpu, KFD_ENGINE_COPY, out));
    let met = given(|out| kfd_queue_poll(bench.queue, flag, 0, KFD_CONDITION_EQUAL, 9, out));
    ok(kfd_queue_fill(other, flag, 9, None));
    finish(met);
}

#[test]
fn releasing_registered_memory_waits_for_its_work_or_keeps_the_handle() {
    let (bench, mut data) = (Bench::new(), [10.0, 20.0, 30.0]);
    let (y, go) = (register(&bench, &raw mut data), bench.hold());
    assert_eq!(given(|out| kfd_buffer_pointer(y, out)), (&raw mut data).cast());
    let slice = given(|out| kfd_buffer_slice(y, 0, 12, out));
    ok(bench.launch(&onto(&bench, slice), None));
    ok(kfd_release(slice.id));

    ok(kfd_device_set_timeout(bench.gpu, 1_000_000));
    fails(kfd_release(y.id), KFD_ERROR_TIMEOUT, "last use");
    ok(bench.launch(&onto(&bench, y), None));
    ok(kfd_device_set_timeout(bench.gpu, KFD_FOREVER));
    ok(kfd_signal_set(go, 1));
    ok(kfd_release(y.id));
    assert_eq!(data, [14.0, 28.0, 42.0]);
}

#[test]
fn slices_and_batches_cannot_reach_registered_memory_after_its_release() {
    let (bench, mut data) = (Bench::new(), [10.0, 20.0, 30.0]);
    let (queue, y) = (bench.queue, register(&bench, &raw mut data));
    let slice = given(|out| kfd_buffer_slice(y, 0, 12, out));
    let [fills, updated, declares, twice] =
        [(); 4].map(|()| given(|out| kfd_batch_create(queue, out)));
    let record = |batch, list: &[kfd_argument]| unsafe {
        ok(kfd_batch_launch(
            batch,
            bench.saxpy,
            Some(&threads(3)),
            list.as_ptr(),
            list.len(),
            None,
        ));
    };
    let set = |batch, launch, to: kfd_buffer| unsafe {
        kfd_batch_set_argument(batch, launch, 0, argument(KFD_ARGUMENT_WRITE, to.id))
    };
    ok(kfd_batch_fill(fills, slice, 0));
    record(updated, &bench.arguments());
    ok(set(updated, 0, y));
    let [indirect, other] = [y, bench.x].map(|it| [argument(KFD_ARGUMENT_INDIRECT_READ, it.id)]);
    record(declares, &[&indirect[..], &bench.arguments()].concat());
    record(twice, &[&other[..], &onto(&bench, y)].concat());
    record(twice, &onto(&bench, slice));
    ok(kfd_release(y.id));

    has_ended(kfd_queue_fill(queue, slice, 0, None));
    has_ended(bench.launch(&onto(&bench, slice), None));
    has_ended(unsafe { kfd_buffer_write(slice, 0, [0u8; 4].as_ptr().cast(), 4) });
    has_ended(kfd_buffer_pointer(slice, unused!()));
    has_ended(kfd_buffer_slice(slice, 0, 4, unused!()));
    has_ended(set(updated, 0, slice));
    ok(set(declares, 0, bench.y));
    ok(set(twice, 0, bench.y));
    for batch in [fills, updated, declares, twice] {
        has_ended(kfd_queue_submit(queue, batch, None));
    }
    ok(set(twice, 1, bench.y));
    ok(kfd_queue_submit(queue, twice, None));
    assert_eq!((download(bench.y), data), (vec![14.0, 28.0, 42.0], [10.0, 20.0, 30.0]));
}

#[test]
fn a_release_that_races_with_submissions_comes_after_all_that_were_accepted() {
    let (bench, mut data) = (Bench::new(), [0.0; 3]);
    let y = register(&bench, &raw mut data);
    let slice = given(|out| kfd_buffer_slice(y, 0, 12, out));
    let (started, has_started) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        let launches = scope.spawn(|| {
            let is_accepted = |_: &u16| bench.launch(&onto(&bench, slice), None) == KFD_OK;
            (0..2000).take_while(is_accepted).inspect(|_| started.send(()).unwrap()).count()
        });
        has_started.recv_timeout(PATIENCE).unwrap();
        ok(kfd_release(y.id));
        let at_release = unsafe { (&raw const data).read_volatile() };
        assert_eq!(at_release[0], 2.0 * launches.join().unwrap() as f32);
    });
}

#[test]
fn registered_memory_that_a_fault_has_spoilt_can_still_be_released() {
    let (bench, mut data) = (Bench::new(), [0.0; 3]);
    let y = register(&bench, &raw mut data);
    let mut list = onto(&bench, y);
    list[1] = argument(KFD_ARGUMENT_ADDRESS, 0xdead000);
    let fence = given(|out| bench.launch(&list, out));
    ok(kfd_release(y.id));
    fails(kfd_fence_wait(fence, 0), KFD_ERROR_FAULT, "dead000");
}

#[test]
fn a_buffer_is_not_copied_onto_its_own_bytes() {
    let (bench, mut data) = (Bench::new(), [1.0, 2.0, 3.0]);
    let (y, start) = (register(&bench, &raw mut data), (&raw mut data).cast::<c_void>());
    unsafe {
        fails(kfd_buffer_read(y, 0, start, 12), KFD_ERROR_INVALID, "overlaps");
        fails(kfd_buffer_write(y, 4, start, 8), KFD_ERROR_INVALID, "overlaps");
        ok(kfd_buffer_write(y, 4, start, 4));
    }
    ok(kfd_release(y.id));
    assert_eq!(data, [1.0, 1.0, 3.0]);
}

#[test]
fn a_dma_buf_carries_memory_past_its_buffer_and_its_descriptor() {
    for kind in [KFD_MEMORY_VRAM, KFD_MEMORY_HOST, KFD_MEMORY_SHARED] {
        let bench = Bench::new();
        let export =
            |buffer| unsafe { OwnedFd::from_raw_fd(given(|out| kfd_buffer_export(buffer, out))) };
        let import =
            |fd: OwnedFd| given(|out| unsafe { kfd_buffer_import(bench.gpu, fd.as_raw_fd(), out) });
        let first = bench.buffer(kind | KFD_MEMORY_EXPORTABLE, 12);
        finish(given(|out| kfd_queue_copy(bench.queue, first, bench.y, out)));
        let fd = export(first);
        ok(kfd_release(first.id));
        let second = import(fd);
        finish(given(|out| bench.launch(&onto(&bench, second), out)));
        let page = download(import(export(second)));
        assert_eq!((page.len(), &page[..3]), (1024, &[12.0, 24.0, 36.0][..]));
    }
}

#[test]
fn what_cannot_be_shared_is_refused_with_the_reason() {
    let bench = Bench::new();
    let exportable = bench.buffer(KFD_MEMORY_VRAM | KFD_MEMORY_EXPORTABLE, 16);
    for buffer in [bench.y, given(|out| kfd_buffer_slice(exportable, 4, 4, out))] {
        let mut fd = MaybeUninit::new(0);
        fails(kfd_buffer_export(buffer, Some(&mut fd)), KFD_ERROR_INVALID, "KFD_MEMORY_EXPORTABLE");
        assert_eq!(unsafe { fd.assume_init() }, -1);
    }
    fails(kfd_buffer_pointer(bench.x, unused!()), KFD_ERROR_INVALID, "KFD_MEMORY_SHARED");

    let import = |fd| unsafe { kfd_buffer_import(bench.gpu, fd, unused!()) };
    fails(import(-1), KFD_ERROR_INVALID, "not an open descriptor");
    let file = std::fs::File::open(env!("CARGO_MANIFEST_PATH")).unwrap();
    fails(import(file.as_raw_fd()), KFD_ERROR_INVALID, "not a dma-buf");

    // These are refused before anything is written.
    let lend = |data, size| unsafe { kfd_buffer_register(bench.gpu, data, size, unused!()) };
    let constant = SAXPY.as_ptr().cast_mut().cast();
    fails(lend(constant, 16), KFD_ERROR_INVALID, "writable");
    fails(lend(constant, usize::MAX), KFD_ERROR_INVALID, "cannot be an array");
    fails(lend(ptr::without_provenance_mut(8), 4), KFD_ERROR_INVALID, "null page");
}
