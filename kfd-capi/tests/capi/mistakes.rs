use super::*;

#[test]
fn null_stale_made_up_and_wrong_handles_are_told_apart() {
    let bench = Bench::new();
    let fill = |id| kfd_queue_fill(bench.queue, kfd_buffer { id }, 0, None);
    fails(fill(0), KFD_ERROR_HANDLE, "kfd_buffer is null");
    fails(fill(bench.saxpy.id), KFD_ERROR_HANDLE, "is a kfd_kernel, but a kfd_buffer");
    for id in [1, u64::MAX, bench.x.id ^ 1 << 32, bench.x.id ^ 1 << 63] {
        fails(fill(id), KFD_ERROR_HANDLE, "never made");
    }
    ok(kfd_release(bench.x.id));
    // This may take the released one's place in the table.
    given(|out| kfd_buffer_slice(bench.y, 0, 4, out));
    fails(fill(bench.x.id), KFD_ERROR_HANDLE, "released");
    fails(kfd_release(bench.x.id), KFD_ERROR_HANDLE, "released");
    fails(kfd_release(0), KFD_ERROR_HANDLE, "null");
    assert_eq!(download(bench.y), [10.0, 20.0, 30.0]);
}

#[test]
fn every_required_pointer_is_checked_for_null() {
    let bench = Bench::new();
    let Bench { gpu, code, saxpy, queue, x, .. } = bench;
    let null = |status, name| fails(status, KFD_ERROR_INVALID, &format!("`{name}` is null"));
    let (fence, batch) =
        (given(|out| kfd_queue_fill(queue, x, 0, out)), given(|out| kfd_batch_create(queue, out)));
    null(kfd_device_count(None), "out");
    null(kfd_device_open(0, None), "out");
    null(kfd_device_number(gpu, KFD_DEVICE_VRAM_BYTES, None), "out");
    null(kfd_buffer_create(gpu, KFD_MEMORY_VRAM, 4, None), "out");
    null(kfd_buffer_slice(x, 0, 4, None), "out");
    null(kfd_buffer_size(x, None), "out");
    null(kfd_buffer_address(x, None), "out");
    null(kfd_queue_create(gpu, KFD_ENGINE_COPY, None), "out");
    null(kfd_batch_create(queue, None), "out");
    null(kfd_fence_fd(fence, None), "out");
    let signal = bench.signal(0);
    null(kfd_signal_create(gpu, 0, None), "out");
    null(kfd_signal_read(signal, None), "out");
    null(kfd_signal_fd(signal, KFD_CONDITION_LESS, 0, None, unused!()), "fd");
    null(kfd_signal_fd(signal, KFD_CONDITION_LESS, 0, unused!(), None), "out");
    null(kfd_buffer_pointer(x, None), "out");
    null(kfd_buffer_export(x, None), "out");
    let (grid, (user, watch)) = (Some(&threads(1)), (ptr::null_mut(), ptr::null_mut()));
    unsafe {
        null(kfd_device_open_checked(ptr::null(), 0, unused!()), "target");
        null(kfd_device_output(gpu, None, user, unused!()), "output");
        null(kfd_fence_callback(fence, None, user, watch), "callback");
        null(kfd_signal_callback(signal, KFD_CONDITION_LESS, 0, None, user, watch), "callback");
        null(kfd_buffer_register(gpu, ptr::null_mut(), 4, unused!()), "data");
        null(kfd_buffer_import(gpu, 0, None), "out");
        null(kfd_queue_write(queue, x, 0, ptr::null(), 4, None), "data");
        null(kfd_batch_write(batch, x, 0, ptr::null(), 4), "data");
        null(kfd_device_open_software(ptr::null(), unused!()), "target");
        null(kfd_device_text(gpu, KFD_DEVICE_TARGET, ptr::null_mut(), 9, None), "text");
        null(kfd_buffer_write(x, 0, ptr::null(), 4), "data");
        null(kfd_buffer_read(x, 0, ptr::null_mut(), 4), "data");
        null(kfd_executable_load(gpu, ptr::null(), 4, unused!()), "file");
        null(kfd_executable_kernel(code, ptr::null(), unused!()), "name");
        null(kfd_executable_global(code, ptr::null(), unused!()), "name");
        null(kfd_queue_launch(queue, saxpy, None, ptr::null(), 0, None), "grid");
        null(kfd_queue_launch(queue, saxpy, grid, ptr::null(), 4, None), "arguments");
        null(kfd_batch_launch(batch, saxpy, None, ptr::null(), 0, None), "grid");
        null(kfd_batch_launch(batch, saxpy, grid, ptr::null(), 4, None), "arguments");
    }
}

#[test]
fn a_wrong_launch_submits_nothing_and_gives_a_null_fence() {
    let bench = Bench::new();
    for (wrong, status, words) in [
        (value(&2.0f64), KFD_ERROR_LAUNCH, "argument 2"),
        (argument(KFD_ARGUMENT_LDS, 4), KFD_ERROR_LAUNCH, "argument 2"),
        (argument(0, 0), KFD_ERROR_INVALID, "argument 2: 0 is not a KFD_ARGUMENT_ kind"),
        (argument(KFD_ARGUMENT_VALUE, 4), KFD_ERROR_INVALID, "`data` is null"),
        (argument(KFD_ARGUMENT_LDS, 1 << 32), KFD_ERROR_INVALID, "limit"),
        (kfd_argument { number: u64::MAX, ..value(&0) }, KFD_ERROR_INVALID, "limit"),
        (kfd_argument { kind: KFD_ARGUMENT_PACKED, ..value(&0) }, KFD_ERROR_INVALID, "first"),
        (argument(KFD_ARGUMENT_READ, bench.queue.id), KFD_ERROR_HANDLE, "is a kfd_queue"),
    ] {
        let (mut list, mut fence) = (bench.arguments(), MaybeUninit::new(kfd_fence { id: 7 }));
        list[2] = wrong;
        fails(bench.launch(&list, Some(&mut fence)), status, words);
        assert_eq!(unsafe { fence.assume_init() }.id, 0);
    }
    let list = bench.arguments();
    fails(bench.launch(&list[..3], None), KFD_ERROR_LAUNCH, "4 arguments");
    let launch = |queue, grid, count| unsafe {
        kfd_queue_launch(queue, bench.saxpy, Some(&grid), list.as_ptr(), count, None)
    };
    fails(launch(bench.queue, threads(2048), 4), KFD_ERROR_LAUNCH, "2048");
    fails(launch(bench.queue, threads(3), usize::MAX), KFD_ERROR_INVALID, "cannot be an array");
    let dirty = kfd_grid { reserved: [1; 7], ..threads(3) };
    fails(launch(bench.queue, dirty, 4), KFD_ERROR_INVALID, "reserved");
    let copier = given(|out| kfd_queue_create(bench.gpu, KFD_ENGINE_COPY, out));
    fails(launch(copier, threads(3), 4), KFD_ERROR_INVALID, "copy queue");
    fails(launch(bench.queue, kfd_grid { flags: 2, ..threads(3) }, 4), KFD_ERROR_INVALID, "flags");

    ok(launch(bench.queue, threads(3), 4));
    assert_eq!(download(bench.y), [12.0, 24.0, 36.0]);
}

#[test]
fn wrong_sizes_kinds_names_and_files_name_their_cause() {
    let bench = Bench::new();
    let Bench { gpu, code, queue, x, y, .. } = bench;
    fails(kfd_buffer_create(gpu, 9, 4, unused!()), KFD_ERROR_INVALID, "KFD_MEMORY_");
    fails(kfd_buffer_create(gpu, 0, 1 << 40, unused!()), KFD_ERROR_EXHAUSTED, "out of memory");
    fails(kfd_buffer_create(gpu, 0, usize::MAX, unused!()), KFD_ERROR_INVALID, "overflow");
    fails(kfd_queue_create(gpu, 9, unused!()), KFD_ERROR_INVALID, "KFD_ENGINE_");
    fails(kfd_device_number(gpu, KFD_DEVICE_TARGET, unused!()), KFD_ERROR_INVALID, "key");
    fails(kfd_buffer_slice(x, 8, usize::MAX, unused!()), KFD_ERROR_INVALID, "buffer of 12");
    let odd = given(|out| kfd_buffer_slice(x, 1, 4, out));
    fails(kfd_queue_fill(queue, odd, 0, None), KFD_ERROR_INVALID, "aligned to 4");
    fails(kfd_queue_copy(queue, y, odd, None), KFD_ERROR_INVALID, "slice one");
    fails(kfd_queue_copy(queue, y, Bench::new().x, None), KFD_ERROR_INVALID, "another");
    unsafe {
        let mut kept = [7u8; 16];
        fails(kfd_buffer_read(x, 0, kept.as_mut_ptr().cast(), 16), KFD_ERROR_INVALID, "0..16");
        assert_eq!(kept, [7; 16]);
        let status = kfd_device_open_software(c"gfx\x1b1".as_ptr(), unused!());
        assert!(status == KFD_ERROR_INVALID && !last_error().contains('\x1b'));
        let status = kfd_executable_load(gpu, SAXPY.as_ptr().cast(), 100, unused!());
        fails(status, KFD_ERROR_CODE, "cut off");
        let status = kfd_executable_kernel(code, c"saxpi".as_ptr(), unused!());
        fails(status, KFD_ERROR_NOT_FOUND, "saxpy");
        let status = kfd_executable_global(code, c"\xff".as_ptr(), unused!());
        fails(status, KFD_ERROR_INVALID, "UTF-8");
    }
}

#[test]
fn each_thread_has_its_own_error() {
    fails(kfd_release(0), KFD_ERROR_HANDLE, "null");
    assert_eq!(std::thread::spawn(last_error).join().unwrap(), "");
}

#[test]
fn a_forked_child_cannot_use_or_free_its_parents_handles() {
    let bench = Bench::new();
    // The child takes no lock but the library's own and malloc's, which both prepare for a fork.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let statuses = [bench.launch(&bench.arguments(), None), kfd_release(bench.queue.id)];
        unsafe { libc::_exit((statuses != [KFD_ERROR_HANDLE; 2]).into()) }
    }
    let mut status = -1;
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    ok(bench.launch(&bench.arguments(), None));
    assert_eq!(download(bench.y), [12.0, 24.0, 36.0]);
}
