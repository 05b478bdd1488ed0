//! Order within and between streams.

use super::*;

#[test]
fn thousands_of_streams_chain_through_a_few_queues() {
    for device in [0, 1] {
        let (rig, queues) = (Rig::on(device), SIM.census().queues);
        let (total, one, mut latest) = (number(0.0), number(1.0), recorded(NULL));
        for _ in 0..2000 {
            let next = stream(hipStreamNonBlocking);
            ok!(hipStreamWaitEvent(next, latest, 0));
            rig.add(next, total, one, 1.0);
            latest = recorded(next);
        }
        ok!(hipEventSynchronize(latest));
        assert_eq!(read(total, NULL), 2000.0);
        assert!(SIM.census().queues <= queues + 4);
    }
}

#[test]
fn a_host_function_that_blocks_holds_back_only_what_depends_on_it() {
    let rig = Rig::on(0);
    let (one, early, late) = (number(1.0), number(0.0), number(0.0));
    let held = [(); 8].map(|()| stream(hipStreamNonBlocking));
    let gate = hold(held[0]);
    // Every hardware queue gets streams that wait, and one that does not.
    for pair in held.windows(2) {
        rig.add(pair[0], late, one, 1.0);
        ok!(hipStreamWaitEvent(pair[1], recorded(pair[0]), 0));
    }
    for count in 1..=8 {
        let free = stream(hipStreamNonBlocking);
        rig.add(free, early, one, 1.0);
        assert_eq!(read(early, free), count as f32);
    }
    let end = recorded(held[7]);
    assert_eq!(unsafe { [hipStreamQuery(held[7]), hipEventQuery(end)] }, [hipErrorNotReady; 2]);
    assert_eq!(read(late, NULL), 0.0);
    held.into_iter().for_each(|stream| ok!(hipStreamDestroy(stream)));
    drop(gate);
    ok!(hipDeviceSynchronize());
    assert_eq!(read(late, NULL), 7.0);
}

#[test]
fn the_null_stream_and_blocking_streams_wait_for_each_other_even_when_destroyed() {
    let rig = Rig::on(0);
    let (one, value, first, second) = (number(1.0), number(0.0), stream(0), stream(0));
    let gate = hold(first);
    rig.add(first, value, one, 3.0);
    ok!(hipStreamDestroy(first));
    assert_eq!(unsafe { hipStreamQuery(NULL) }, hipErrorNotReady);
    rig.add(NULL, value, value, 1.0);
    rig.add(second, value, one, 1.0);
    assert_eq!(read(value, stream(hipStreamNonBlocking)), 0.0);
    drop(gate);
    assert_eq!(read(value, second), 7.0);
}

#[test]
fn a_stream_that_only_waits_is_busy_until_the_event() {
    let rig = Rig::on(0);
    let (value, [first, second]) = (number(1.0), [(); 2].map(|()| stream(hipStreamNonBlocking)));
    SIM.stall();
    rig.add(first, value, value, 1.0);
    ok!(hipStreamWaitEvent(second, recorded(first), 0));
    let status = unsafe { hipStreamQuery(second) };
    SIM.resume();
    assert_eq!((status, read(value, second)), (hipErrorNotReady, 2.0));
}

#[test]
fn a_per_thread_form_does_not_use_the_null_stream() {
    let _rig = Rig::on(0);
    let gate = hold(stream(0));
    assert_eq!(unsafe { hipStreamQuery_spt(NULL) }, hipSuccess);
    assert_eq!(unsafe { hipStreamQuery(NULL) }, hipErrorNotReady);
    drop(gate);
}

#[test]
fn a_host_function_that_waits_for_its_own_stream_gets_an_error() {
    unsafe extern "C" fn synchronize(status: *mut c_void) {
        unsafe { *status.cast() = hipDeviceSynchronize() };
    }
    let (_rig, mut status) = (Rig::on(0), hipSuccess);
    ok!(hipLaunchHostFunc(NULL, Some(synchronize), (&raw mut status).cast()));
    ok!(hipDeviceSynchronize());
    assert_eq!(status, hipErrorIllegalState);
}

#[test]
fn threads_mix_all_kinds_of_stream_and_lose_nothing() {
    let rig = Rig::on(0);
    let (saxpy, shared) = (rig.saxpy.addr(), stream(0).addr());
    let work = move |seed| {
        let (mut random, one, total) = (fastrand::Rng::with_seed(seed), number(1.0), number(0.0));
        let mut latest = recorded(NULL);
        for _ in 0..150 {
            let own = stream(random.u32(..2));
            let next = [NULL, STREAM_PER_THREAD as _, shared as _, own][random.usize(..4)];
            ok!(hipStreamWaitEvent(next, latest, 0));
            drop((random.u8(..8) == 0).then(|| hold(next)));
            assert_eq!(launch(saxpy as _, next, (total, one, 1.0)), hipSuccess);
            latest = recorded(next);
            ok!(hipStreamDestroy(own));
            if random.u8(..16) == 0 {
                ok!(hipFree(number(0.0)));
            }
        }
        ok!(hipEventSynchronize(latest));
        read(total, NULL)
    };
    let threads = [1, 2, 3, 4].map(|seed| std::thread::spawn(move || work(seed)));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [150.0; 4]);
}
