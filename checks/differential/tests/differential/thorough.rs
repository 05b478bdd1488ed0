//! Libraries that are only decoded, and are too large a download for CI.

use crate::library::{assert_every_instruction_executes, folder, objects_in};

#[test]
#[ignore = "needs cyllama-rocm's libggml-hip.so in KFD_GGML"]
fn every_instruction_of_ggml_executes() {
    let objects = objects_in(&folder("KFD_GGML").join("libggml-hip.so"));
    assert_every_instruction_executes("ggml", &objects);
}

#[test]
#[ignore = "needs Debian sid's librocrand1 in KFD_ROCRAND_SID"]
fn every_instruction_of_sids_random_library_executes() {
    let objects = objects_in(&folder("KFD_ROCRAND_SID").join("librocrand.so.1"));
    assert_every_instruction_executes("sid's rocRAND", &objects);
}
