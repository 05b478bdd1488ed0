//! llama.cpp's kernels, as the cyllama-rocm wheel has them.

use crate::library;

#[test]
#[ignore = "needs cyllama-rocm's libggml-hip.so in KFD_GGML"]
fn every_instruction_executes() {
    let objects = library::objects_in(&library::folder("KFD_GGML").join("libggml-hip.so"));
    library::assert_every_instruction_executes("ggml", &objects);
}
