//! Capturing graphs, and running them.

use super::prelude::*;
use crate::capture::Capture;
use crate::graph::{Executable, Graph};

pub(crate) fn hipStreamBeginCapture(
    runtime: &Runtime,
    stream: hipStream_t,
    mode: hipStreamCaptureMode,
) -> Result {
    let stream = runtime.stream(stream)?;
    ensure(!stream.is_null(), hipErrorStreamCaptureUnsupported)?;
    valid(mode <= hipStreamCaptureModeRelaxed)?;
    let (device, mut is_new) = (stream.gpu.ordinal, false);
    stream.join_capture(|| {
        is_new = true;
        runtime.captures.begin((stream.id, device, stream.is_blocking()), mode)
    });
    runtime.devices[device].streams.note_capture();
    ensure(is_new, hipErrorIllegalState)
}

pub(crate) fn hipStreamEndCapture(
    runtime: &Runtime,
    stream: hipStream_t,
    graph: Out<hipGraph_t>,
) -> Result {
    graph.set(std::ptr::null_mut())?;
    let stream = runtime.stream(stream)?;
    let capture = stream.capture().ok_or(hipErrorIllegalState)?;
    let nodes = runtime.captures.end(&capture, stream.id)?.into();
    graph.set(runtime.graphs.insert(Graph { gpu: stream.gpu, nodes }))
}

pub(crate) fn hipStreamGetCaptureInfo(
    runtime: &Runtime,
    stream: hipStream_t,
    status: Out<hipStreamCaptureStatus>,
    id: Out<u64>,
) -> Result {
    status.check()?;
    let stream = runtime.stream(stream)?;
    let blocks = |capture: &Capture| capture.is_blocking && capture.device == stream.gpu.ordinal;
    ensure(!(stream.is_null() && runtime.captures.any(blocks)), hipErrorStreamCaptureImplicit)?;
    let capture = stream.capture().inspect(|capture| id.set_if_wanted(capture.id));
    status.set(capture.map_or(hipStreamCaptureStatusNone, |capture| capture.status()))
}

pub(crate) fn hipStreamIsCapturing(
    runtime: &Runtime,
    stream: hipStream_t,
    status: Out<hipStreamCaptureStatus>,
) -> Result {
    hipStreamGetCaptureInfo(runtime, stream, status, Out::to(&mut 0))
}

pub(crate) fn hipThreadExchangeStreamCaptureMode(
    _: &Runtime,
    mode: Out<hipStreamCaptureMode>,
) -> Result {
    let new = mode.get()?;
    valid(new <= hipStreamCaptureModeRelaxed)?;
    mode.set(THREAD.with(|thread| thread.capture_mode.replace(new)))
}

pub(crate) fn hipGraphCreate(runtime: &Runtime, graph: Out<hipGraph_t>, flags: c_uint) -> Result {
    valid(!graph.is_null() && flags == 0)?;
    graph.set(runtime.graphs.insert(Graph { gpu: runtime.current().gpu, nodes: [].into() }))
}

pub(crate) fn hipGraphDestroy(runtime: &Runtime, graph: hipGraph_t) -> Result {
    valid(!graph.is_null())?;
    runtime.graphs.remove(graph).map(drop).ok_or(hipErrorIllegalState)
}

fn find(runtime: &Runtime, graph: hipGraph_t) -> Result<Arc<Graph>> {
    runtime.graphs.get(graph).ok_or(hipErrorInvalidValue)
}

fn find_executable(runtime: &Runtime, executable: hipGraphExec_t) -> Result<Arc<Executable>> {
    runtime.executables.get(executable).ok_or(hipErrorInvalidValue)
}

pub(crate) fn hipGraphInstantiate(
    runtime: &Runtime,
    executable: Out<hipGraphExec_t>,
    graph: hipGraph_t,
) -> Result {
    executable.check()?;
    executable.set(runtime.executables.insert(Executable::new(&*find(runtime, graph)?)))
}

/// A graph's memory is allocated once, so none needs freeing before a launch.
pub(crate) fn hipGraphInstantiateWithFlags(
    runtime: &Runtime,
    executable: Out<hipGraphExec_t>,
    graph: hipGraph_t,
    flags: u64,
) -> Result {
    let known = hipGraphInstantiateFlagAutoFreeOnLaunch | hipGraphInstantiateFlagUseNodePriority;
    valid(flags & !u64::from(known) == 0)?;
    hipGraphInstantiate(runtime, executable, graph)
}

pub(crate) fn hipGraphExecDestroy(runtime: &Runtime, executable: hipGraphExec_t) -> Result {
    runtime.executables.remove(executable).map(drop).ok_or(hipErrorInvalidValue)
}

pub(crate) fn hipGraphLaunch(
    runtime: &Runtime,
    executable: hipGraphExec_t,
    stream: hipStream_t,
) -> Result {
    find_executable(runtime, executable)?.launch(&*runtime.stream(stream)?)
}

pub(crate) fn hipGraphExecUpdate(
    runtime: &Runtime,
    executable: hipGraphExec_t,
    graph: hipGraph_t,
    node: Out<hipGraphNode_t>,
    outcome: Out<hipGraphExecUpdateResult>,
) -> Result {
    outcome.check().and(node.set(std::ptr::null_mut()))?;
    let updated = find_executable(runtime, executable)?.update(&*find(runtime, graph)?);
    outcome.set(updated)?;
    ensure(updated == hipGraphExecUpdateSuccess, hipErrorGraphExecUpdateFailure)
}
