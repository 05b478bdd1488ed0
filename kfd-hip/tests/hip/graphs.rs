//! Captures, and what their graphs do.

use super::*;

fn capture(stream: hipStream_t, record: impl FnOnce()) -> hipGraph_t {
    ok!(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
    record();
    made!(|graph| hipStreamEndCapture(stream, graph))
}

fn instantiate(graph: hipGraph_t) -> hipGraphExec_t {
    made!(|executable| hipGraphInstantiateWithFlags(executable, graph, 0))
}

#[test]
fn an_update_changes_later_launches_and_no_earlier_one() {
    for device in [0, 1] {
        let (rig, queue) = (Rig::on(device), stream(0));
        let (total, one, two) = (number(0.0), number(1.0), number(2.0));
        let adding = |x, factor| capture(queue, || rig.add(queue, total, x, factor));
        let executable = instantiate(adding(one, 1.0));
        let update = |graph| {
            made!(|outcome| hipGraphExecUpdate(executable, graph, &mut null_mut(), outcome));
            ok!(hipGraphLaunch(executable, queue));
        };
        ok!(hipGraphLaunch(executable, queue));
        update(adding(two, 5.0));
        let gate = hold(queue);
        update(adding(one, 100.0));
        update(adding(two, 500.0));
        ok!(hipGraphLaunch(executable, stream(hipStreamNonBlocking)));
        ok!(hipGraphExecDestroy(executable));
        drop(gate);
        ok!(hipDeviceSynchronize());
        assert_eq!(read(total, NULL), 2111.0);
    }
}

#[test]
fn each_launch_reads_plain_memory_anew_and_has_its_own_allocations() {
    let (rig, queue, any) = (Rig::on(0), stream(0), hipMemcpyDefault);
    let (total, mut numbers) = (number(0.0), [0.0f32; 2]);
    let (from, to) = (&raw mut numbers[0], &raw mut numbers[1]);
    let graph = capture(queue, || {
        let between = made!(|pointer| hipMallocAsync(pointer, 4, queue));
        ok!(hipMemcpyAsync(between, from.cast(), 4, any, queue));
        rig.add(queue, total, between, 1.0);
        ok!(hipFreeAsync(between, queue));
        ok!(hipMemcpyAsync(to.cast(), total, 4, any, queue));
    });
    let executable = instantiate(graph);
    ok!(hipGraphDestroy(graph));
    let bystander = number(9.0);
    for (added, sum) in [(1.0, 1.0), (20.0, 21.0)] {
        unsafe { from.write(added) };
        ok!(hipGraphLaunch(executable, queue));
        ok!(hipStreamSynchronize(queue));
        assert_eq!(unsafe { to.read() }, sum);
    }
    assert_eq!(read(bystander, NULL), 9.0);
}

#[test]
fn a_branch_that_is_not_joined_is_an_error_and_its_stream_is_free_again() {
    let (rig, origin, branch) = (Rig::on(0), stream(0), stream(0));
    let value = number(1.0);
    ok!(hipStreamBeginCapture(origin, hipStreamCaptureModeGlobal));
    ok!(hipStreamWaitEvent(branch, recorded(origin), 0));
    rig.add(branch, value, value, 1.0);
    let end = |stream| unsafe { hipStreamEndCapture(stream, &mut null_mut()) };
    assert_eq!(
        [branch, origin].map(end),
        [hipErrorStreamCaptureUnmatched, hipErrorStreamCaptureUnjoined]
    );
    rig.add(branch, value, value, 2.0);
    assert_eq!(read(value, NULL), 3.0);
}
