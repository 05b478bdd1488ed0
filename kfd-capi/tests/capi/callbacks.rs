use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use super::*;

/// What a C program would allocate for a callback, and free in it.
struct Request {
    watch: kfd_watch,
    body: Box<dyn FnOnce(kfd_watch, kfd_status) + Send>,
}

unsafe extern "C" fn call(user: *mut c_void, status: kfd_status) {
    let Request { watch, body } = *unsafe { Box::from_raw(user.cast()) };
    body(watch, status);
}

/// Has `set` make `body` a callback, which is given its own watch. Gives what that returns.
fn request<T: Send + 'static>(
    set: impl FnOnce(kfd_callback, *mut c_void, *mut kfd_watch) -> kfd_status,
    body: impl FnOnce(kfd_watch, kfd_status) -> T + Send + 'static,
) -> Receiver<T> {
    let (sender, results) = channel();
    let body = Box::new(move |watch, status| drop(sender.send(body(watch, status))));
    let request = Box::into_raw(Box::new(Request { watch: kfd_watch::default(), body }));
    ok(set(Some(call), request.cast(), unsafe { &raw mut (*request).watch }));
    results
}

/// The same for when a signal is 1, with the watch kept outside.
fn watch<T: Send + 'static>(
    signal: kfd_signal,
    body: impl FnOnce(kfd_status) -> T + Send + 'static,
) -> (kfd_watch, Receiver<T>) {
    let mut watch = kfd_watch::default();
    let set = |callback, user, _| unsafe {
        kfd_signal_callback(signal, KFD_CONDITION_EQUAL, 1, callback, user, &raw mut watch)
    };
    let results = request(set, |_, status| body(status));
    (watch, results)
}

fn result<T>(results: &Receiver<T>) -> T {
    results.recv_timeout(PATIENCE).unwrap()
}

#[test]
fn a_callback_outlives_its_fence_and_may_launch_and_wait() {
    let bench = Arc::new(Bench::new());
    let (go, theirs) = (bench.hold(), bench.clone());
    let fence = given(|out| bench.launch(&bench.arguments(), out));
    let results = request(
        |callback, user, _| unsafe { kfd_fence_callback(fence, callback, user, ptr::null_mut()) },
        move |_, status| (status, theirs.launch(&theirs.arguments(), None), download(theirs.y)),
    );
    ok(kfd_release(fence.id));
    assert_eq!(results.recv_timeout(Duration::from_millis(5)), Err(RecvTimeoutError::Timeout));
    ok(kfd_signal_set(go, 1));
    assert_eq!(result(&results), (KFD_OK, KFD_OK, vec![14.0, 28.0, 42.0]));
}

#[test]
fn a_callback_that_is_due_at_once_can_release_its_own_watch() {
    let bench = Bench::new();
    let fence = given(|out| bench.launch(&bench.arguments(), out));
    finish(fence);
    for _ in 0..200 {
        let results = request(
            |callback, user, watch| unsafe { kfd_fence_callback(fence, callback, user, watch) },
            |watch, status| [status, kfd_release(watch.id), kfd_release(watch.id)],
        );
        assert_eq!(result(&results), [KFD_OK, KFD_OK, KFD_ERROR_HANDLE]);
    }
}

#[test]
fn a_callback_may_release_the_last_handles_of_its_gpu() {
    let bench = Bench::new();
    let signal = bench.signal(1);
    let results = request(
        |callback, user, watch| unsafe {
            kfd_signal_callback(signal, KFD_CONDITION_EQUAL, 1, callback, user, watch)
        },
        move |watch, _| {
            drop(bench);
            [signal.id, watch.id].map(|id| kfd_release(id))
        },
    );
    assert_eq!(result(&results), [KFD_OK; 2]);
}

#[test]
fn a_callback_hears_of_a_fault_and_its_cause() {
    let bench = Bench::new();
    let results = request(
        |callback, user, watch| unsafe { kfd_fence_callback(bench.fault(), callback, user, watch) },
        |_, status| (status, last_error()),
    );
    let (status, cause) = result(&results);
    assert!(status == KFD_ERROR_FAULT && cause.contains("dead000"), "{status}: {cause}");
}

#[test]
fn releasing_a_watch_first_calls_its_callback_as_cancelled() {
    let signal = Bench::new().signal(0);
    let (cancelled, results) = watch(signal, |status| (status, std::thread::current().id()));
    fails(kfd_watch_status(cancelled), KFD_ERROR_INVALID, "kfd_signal_fd");
    ok(kfd_release(cancelled.id));
    assert!(last_error().contains("kfd_signal_fd"));
    assert_eq!(results.try_recv(), Ok((KFD_ERROR_CANCELLED, std::thread::current().id())));
}

#[test]
fn releasing_a_watch_waits_for_its_running_callback() {
    let ((started, has_started), has_ended) = (channel(), Arc::new(AtomicBool::new(false)));
    let theirs = has_ended.clone();
    let (running, _results) = watch(Bench::new().signal(1), move |_| {
        started.send(()).unwrap();
        std::thread::sleep(Duration::from_millis(30));
        theirs.store(true, SeqCst);
    });
    result(&has_started);
    ok(kfd_release(running.id));
    assert!(has_ended.load(SeqCst));
}

#[test]
fn a_callback_that_races_with_its_release_runs_exactly_once() {
    use std::sync::atomic::AtomicU32;
    static CALLS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: *mut c_void, _: kfd_status) {
        CALLS.fetch_add(1, SeqCst);
    }

    let (signal, mut racing) = (Bench::new().signal(0), kfd_watch::default());
    for round in 1..=300 {
        let (condition, user) = (KFD_CONDITION_AT_LEAST, ptr::null_mut());
        ok(unsafe {
            kfd_signal_callback(signal, condition, round, Some(count), user, &raw mut racing)
        });
        ok(kfd_signal_set(signal, round));
        std::thread::sleep(Duration::from_micros(round % 4 * 20));
        ok(kfd_release(racing.id));
        assert_eq!(u64::from(CALLS.load(SeqCst)), round);
    }
}

#[test]
fn a_refused_callback_is_never_called_and_has_a_null_watch() {
    extern "C" fn mark(user: *mut c_void, _: kfd_status) {
        unsafe { user.cast::<bool>().write(true) };
    }

    let (signal, mut was_called, mut watch) = (Bench::new().signal(0), false, kfd_watch { id: 7 });
    let (user, out) = ((&raw mut was_called).cast(), &raw mut watch);
    let status = unsafe { kfd_signal_callback(signal, 9, 0, Some(mark), user, out) };
    fails(status, KFD_ERROR_INVALID, "KFD_CONDITION_");
    let status = unsafe { kfd_fence_callback(kfd_fence { id: signal.id }, Some(mark), user, out) };
    fails(status, KFD_ERROR_HANDLE, "a kfd_fence is needed");
    assert_eq!((was_called, watch.id), (false, 0));
}
