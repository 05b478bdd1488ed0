//! Our library answers questions and misuse as AMD's does, but for what is listed here.

use std::collections::BTreeSet;

use kfd_hip::sys::*;

use super::build;
use crate::clients::TARGETS;
use crate::clients::hip_library::Library;

/// The starts of questions whose answers differ on some GPU.
fn known() -> Vec<String> {
    let attributes = [
        // We have no textures.
        hipDeviceAttributeImageSupport,
        hipDeviceAttributeMaxSurface1D,
        hipDeviceAttributeMaxTexture1DWidth,
        hipDeviceAttributeMaxTexture1DLinear,
        hipDeviceAttributeMaxTexture1DMipmap,
        hipDeviceAttributeMaxTexture2DWidth,
        hipDeviceAttributeMaxTexture2DHeight,
        hipDeviceAttributeMaxTexture3DWidth,
        hipDeviceAttributeMaxTexture3DHeight,
        hipDeviceAttributeMaxTexture3DDepth,
        // Nor the functions that these announce.
        hipDeviceAttributeCooperativeMultiDeviceLaunch,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedFunc,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedGridDim,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedBlockDim,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedSharedMem,
        hipDeviceAttributeMemoryPoolSupportedHandleTypes,
        hipDeviceAttributeCanUseStreamWaitValue,
        // These are pointers to registers, which we do not give out.
        hipDeviceAttributeHdpMemFlushCntl,
        hipDeviceAttributeHdpRegFlushCntl,
        // AMD's answer is the sum over all multiprocessors.
        hipDeviceAttributeSharedMemPerMultiprocessor,
    ];
    let others = [
        "p.sharedMemPerMultiprocessor",
        // AMD's library is 6.3, and these came with 6.4.
        "error 911 ",
        "error 912 ",
        // In 6.3 the first is always 2, and the second checks nothing. We follow CLR's later source.
        "binary version of",
        "hipFuncSetAttribute(",
        // From GFX10 on, AMD's answer is for half of what it calls a multiprocessor.
        "occupancy on a pair",
    ];
    let attributes = attributes.map(|number| format!("attribute {number} "));
    attributes.into_iter().chain(others.map(String::from)).collect()
}

#[test]
#[ignore = "needs HIP and clang 22"]
fn properties_attributes_and_errors_are_those_of_amds_library() {
    let (program, known, mut unseen) = (build("answers"), known(), BTreeSet::from_iter(known()));
    for target in TARGETS {
        let [amds, ours] = [Library::Amds, Library::Ours].map(|library| {
            let ended = library.run(library.on(&[target; 2], 120).arg(&program)).expect(0, &[]);
            ended.stdout.lines().map(String::from).collect::<BTreeSet<_>>()
        });
        println!("{target}: {} of {} answers are the same", (&amds & &ours).len(), amds.len());
        assert!(amds.len() > 300);
        let mut differences: Vec<_> = amds.symmetric_difference(&ours).collect();
        differences.retain(|line| {
            let start = known.iter().find(|start| line.starts_with(*start));
            start.inspect(|start| _ = unseen.remove(*start)).is_none()
        });
        let said =
            |line: &&String| (if ours.contains(*line) { "ours" } else { "AMD's" }, (*line).clone());
        assert_eq!(differences.iter().map(said).collect::<Vec<_>>(), [], "on {target}");
    }
    assert_eq!(unseen, BTreeSet::new(), "these no longer differ");
}
