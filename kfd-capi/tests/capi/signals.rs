use super::*;

fn read(signal: kfd_signal) -> u64 {
    given(|out| kfd_signal_read(signal, out))
}

fn descriptor(signal: kfd_signal, value: u64) -> (c_int, kfd_watch) {
    let mut fd = MaybeUninit::uninit();
    let watch = given(|out| kfd_signal_fd(signal, KFD_CONDITION_EQUAL, value, Some(&mut fd), out));
    (unsafe { fd.assume_init() }, watch)
}

#[test]
fn the_host_sets_adds_and_reads() {
    let signal = Bench::new().signal(5);
    assert_eq!(given(|out| kfd_signal_add(signal, -7, out)), 5);
    assert_eq!(read(signal), u64::MAX - 1);
    ok(kfd_signal_set(signal, 1 << 40));
    ok(kfd_signal_add(signal, 2, None));
    assert_eq!(read(signal), (1 << 40) + 2);
}

#[test]
fn each_condition_is_the_comparison_of_its_name() {
    let signal = Bench::new().signal(5);
    for (condition, compare) in [
        (KFD_CONDITION_LESS, u64::lt as fn(&u64, &u64) -> bool),
        (KFD_CONDITION_AT_MOST, u64::le),
        (KFD_CONDITION_EQUAL, u64::eq),
        (KFD_CONDITION_NOT_EQUAL, u64::ne),
        (KFD_CONDITION_AT_LEAST, u64::ge),
        (KFD_CONDITION_GREATER, u64::gt),
    ] {
        for value in [4, 5, 6, u64::MAX] {
            let wait = |seen: Option<&mut _>| kfd_signal_wait(signal, condition, value, 0, seen);
            match compare(&5, &value) {
                true => assert_eq!(given(wait), 5),
                false => fails(wait(None), KFD_ERROR_TIMEOUT, "a signal"),
            }
        }
    }
}

#[test]
fn queues_and_batches_of_both_engines_wait_and_signal() {
    for engine in ENGINES {
        let bench = Bench::new();
        let queue = given(|out| kfd_queue_create(bench.gpu, engine, out));
        let (go, done) = (bench.signal(0), bench.signal(1));
        let reaches = |value| kfd_signal_wait(done, KFD_CONDITION_EQUAL, value, KFD_FOREVER, None);
        ok(kfd_queue_wait_signal(queue, go, KFD_CONDITION_GREATER, 0, None));
        is_pending(given(|out| kfd_queue_signal(queue, done, KFD_UPDATE_SET, 10, out)));
        assert_eq!(read(done), 1);
        ok(kfd_signal_set(go, 1));
        ok(reaches(10));

        let batch = given(|out| kfd_batch_create(queue, out));
        ok(kfd_batch_wait_signal(batch, go, KFD_CONDITION_AT_LEAST, 2));
        ok(kfd_batch_signal(batch, done, KFD_UPDATE_ADD, (-3i64).cast_unsigned()));
        ok(kfd_queue_submit(queue, batch, None));
        is_pending(given(|out| kfd_queue_submit(queue, batch, out)));
        ok(kfd_signal_add(go, 1, None));
        ok(reaches(4));
        assert_eq!(bench.text(KFD_DEVICE_PROBLEMS), "");
    }
}

#[test]
fn a_kernel_can_be_given_a_signal() {
    let bench = Bench::new();
    let [first, second] = [10.0f32, 20.0].map(|y| bench.signal(y.to_bits().into()));
    let mut list = bench.arguments();
    (list[0], list[3]) = (argument(KFD_ARGUMENT_SIGNAL, first.id), value(&1u32));
    let batch = given(|out| kfd_batch_create(bench.queue, out));
    ok(unsafe { kfd_batch_launch(batch, bench.saxpy, Some(&threads(1)), list.as_ptr(), 4, None) });
    ok(unsafe { kfd_batch_set_argument(batch, 0, 0, argument(KFD_ARGUMENT_SIGNAL, second.id)) });
    ok(bench.launch(&list, None));
    finish(given(|out| kfd_queue_submit(bench.queue, batch, out)));
    assert_eq!([first, second].map(|it| f32::from_bits(read(it) as u32)), [12.0, 22.0]);
}

#[test]
fn a_descriptor_remembers_that_its_signal_was_met() {
    let signal = Bench::new().signal(0);
    let (fd, watch) = descriptor(signal, 7);
    assert!(!is_readable(fd, Duration::from_millis(5)));
    fails(kfd_watch_status(watch), KFD_ERROR_TIMEOUT, "not been met");
    ok(kfd_signal_set(signal, 7));
    assert!(is_readable(fd, PATIENCE));
    ok(kfd_signal_set(signal, 8));
    ok(kfd_watch_status(watch));
    ok(kfd_release(watch.id));
    fails(kfd_watch_status(watch), KFD_ERROR_HANDLE, "released");
}

#[test]
fn a_fault_ends_the_waits_for_a_signal() {
    let bench = Bench::new();
    let (go, done) = (bench.hold(), bench.signal(0));
    let (fd, watch) = descriptor(done, 1);
    bench.fault();
    ok(kfd_queue_signal(bench.queue, done, KFD_UPDATE_SET, 1, None));
    ok(kfd_signal_set(go, 1));
    assert!(is_readable(fd, PATIENCE));
    fails(kfd_watch_status(watch), KFD_ERROR_FAULT, "dead000");
    let status = kfd_signal_wait(done, KFD_CONDITION_EQUAL, 1, KFD_FOREVER, None);
    fails(status, KFD_ERROR_FAULT, "dead000");
}

#[test]
fn wrong_conditions_updates_and_signals_name_their_cause() {
    let bench = Bench::new();
    let (queue, signal) = (bench.queue, bench.signal(0));
    let batch = given(|out| kfd_batch_create(queue, out));
    let unknown = |status| fails(status, KFD_ERROR_INVALID, "0 is not a KFD_CONDITION_");
    unknown(kfd_signal_wait(signal, 0, 0, 0, None));
    unknown(kfd_queue_wait_signal(queue, signal, 0, 0, None));
    unknown(kfd_batch_wait_signal(batch, signal, 0, 0));
    let mut fd = MaybeUninit::new(0);
    unknown(kfd_signal_fd(signal, 0, 0, Some(&mut fd), unused!()));
    assert_eq!(unsafe { fd.assume_init() }, -1);
    fails(kfd_queue_signal(queue, signal, KFD_UPDATE_XOR, 1, None), KFD_ERROR_INVALID, "neither");
    fails(kfd_batch_signal(batch, signal, 0, 1), KFD_ERROR_INVALID, "neither");
    fails(kfd_signal_set(kfd_signal { id: queue.id }, 1), KFD_ERROR_HANDLE, "a kfd_signal is");

    let foreign = Bench::new().signal(0);
    fails(kfd_queue_signal(queue, foreign, KFD_UPDATE_SET, 1, None), KFD_ERROR_INVALID, "another");
    let copier = given(|out| kfd_queue_create(bench.gpu, KFD_ENGINE_COPY, out));
    let status = kfd_queue_wait_signal(copier, signal, KFD_CONDITION_LESS, 1 << 32, None);
    fails(status, KFD_ERROR_INVALID, "32 bits");
}
