use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::*;

fn words(buffer: kfd_buffer) -> [u64; 2] {
    let mut words = [0; 2];
    ok(unsafe { kfd_buffer_read(buffer, 0, words.as_mut_ptr().cast(), 16) });
    words
}

#[test]
fn each_update_does_what_the_host_would() {
    let bench = Bench::new();
    let (queue, buffer) = (bench.queue, bench.buffer(KFD_MEMORY_VRAM, 16));
    let (old, new) = (0x8000_0001_0000_000cu64, 0x7fff_ffff_0000_000au64);
    let data = ptr::from_ref(&old).cast();
    for (update, expected, result) in [
        (KFD_UPDATE_SET, 0, new),
        (KFD_UPDATE_ADD, 0, old.wrapping_add(new)),
        (KFD_UPDATE_MIN, 0, old.min(new)),
        (KFD_UPDATE_MAX, 0, old.max(new)),
        (KFD_UPDATE_AND, 0, old & new),
        (KFD_UPDATE_OR, 0, old | new),
        (KFD_UPDATE_XOR, 0, old ^ new),
        (KFD_UPDATE_COMPARE_SWAP, old, new),
        (KFD_UPDATE_COMPARE_SWAP, new, old),
    ] {
        let batch = given(|out| kfd_batch_create(queue, out));
        ok(unsafe { kfd_batch_write(batch, buffer, 8, data, 8) });
        ok(kfd_batch_atomic(batch, buffer, 8, update, new, expected));
        ok(kfd_queue_submit(queue, batch, None));
        ok(unsafe { kfd_queue_write(queue, buffer, 0, data, 8, None) });
        ok(kfd_queue_atomic(queue, buffer, 0, update, new, expected, None));
        assert_eq!(words(buffer), [result; 2], "update {update}");
    }
}

#[test]
fn polls_wait_for_the_host_and_timestamps_show_how_long() {
    for engine in ENGINES {
        let bench = Bench::new();
        let queue = given(|out| kfd_queue_create(bench.gpu, engine, out));
        let (flags, times) =
            (bench.buffer(KFD_MEMORY_SHARED, 8), bench.buffer(KFD_MEMORY_HOST, 16));
        let host =
            unsafe { &*given(|out| kfd_buffer_pointer(flags, out)).cast::<[AtomicU32; 2]>() };
        let batch = given(|out| kfd_batch_create(queue, out));
        ok(kfd_batch_poll(batch, flags, 4, KFD_CONDITION_GREATER, 2));
        ok(kfd_batch_timestamp(batch, times, 8));

        let started = std::time::Instant::now();
        finish(given(|out| kfd_queue_timestamp(queue, times, 0, out)));
        let first = given(|out| kfd_queue_poll(queue, flags, 0, KFD_CONDITION_EQUAL, 1, out));
        let second = given(|out| kfd_queue_submit(queue, batch, out));
        is_pending(first);
        host[0].store(1, SeqCst);
        finish(first);
        is_pending(second);
        host[1].store(3, SeqCst);

        let [start, end] = words(times);
        let hz = given(|out| kfd_device_number(bench.gpu, KFD_DEVICE_TIMESTAMP_HZ, out));
        let seconds = (end - start) as f64 / hz as f64;
        // `is_pending` sleeps for 5 ms.
        assert!((0.01..started.elapsed().as_secs_f64()).contains(&seconds), "{seconds}");
    }
}

#[test]
fn a_wrong_command_names_its_cause_and_changes_nothing() {
    let bench = Bench::new();
    let (queue, buffer) = (bench.queue, bench.buffer(KFD_MEMORY_HOST, 16));
    let batch = given(|out| kfd_batch_create(queue, out));
    let (data, add, less) = ([1u8; 8].as_ptr().cast(), KFD_UPDATE_ADD, KFD_CONDITION_LESS);
    for (offset, words) in [(2, "aligned"), (16, "buffer of 16"), (usize::MAX, "buffer of 16")] {
        let refused = |status| fails(status, KFD_ERROR_INVALID, words);
        refused(unsafe { kfd_queue_write(queue, buffer, offset, data, 8, None) });
        refused(unsafe { kfd_batch_write(batch, buffer, offset, data, 8) });
        refused(kfd_queue_atomic(queue, buffer, offset, add, 1, 0, None));
        refused(kfd_batch_atomic(batch, buffer, offset, add, 1, 0));
        refused(kfd_queue_poll(queue, buffer, offset, less, 0, None));
        refused(kfd_batch_poll(batch, buffer, offset, less, 0));
        refused(kfd_queue_timestamp(queue, buffer, offset, None));
        refused(kfd_batch_timestamp(batch, buffer, offset));
    }
    fails(kfd_queue_atomic(queue, buffer, 0, 9, 1, 0, None), KFD_ERROR_INVALID, "KFD_UPDATE_");
    fails(kfd_batch_poll(batch, buffer, 0, 7, 0), KFD_ERROR_INVALID, "KFD_CONDITION_");
    let copier = given(|out| kfd_queue_create(bench.gpu, KFD_ENGINE_COPY, out));
    let status = kfd_queue_atomic(copier, buffer, 0, KFD_UPDATE_OR, 1, 0, None);
    fails(status, KFD_ERROR_UNSUPPORTED, "only atomic is Add");

    ok(kfd_queue_submit(queue, batch, None));
    assert_eq!(given(|out| kfd_device_number(bench.gpu, KFD_DEVICE_HOST_ATOMICS, out)), 1);
    ok(kfd_queue_atomic(copier, buffer, 8, add, 5, 0, None));
    assert_eq!(words(buffer), [0, 5]);
}
