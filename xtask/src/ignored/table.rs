//! Every ignored test of the workspace: what it needs, and when it runs.

use super::Row;
use super::When::{Ci, Named, Thorough};
use crate::needs::*;

const CLI: &str = "--test=cli";
const DIFFERENTIAL: &str = "--test=differential";
const LOADER: &str = "--test=loader";

/// A test belongs to the row of its binary with the longest prefix of its name.
#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    // The suite, when it runs, Cargo's option for the binary, the prefix, and the needs.
    Row::new("abi",          Ci,       "--test=abi",      "against_llvm::", &[]),
    Row::new("abi",          Ci,       "--bin=codegen",   "abi::c_check::", &[]),
    Row::new("code-objects", Ci,       LOADER,            "llvm::readelf::", &[]),
    Row::new("code-objects", Ci,       LOADER,            "llvm::toolchain::", &[]),
    Row::new("code-objects", Ci,       LOADER,            "llvm::third_party::bitsandbytes", &[BITSANDBYTES]),
    Row::new("code-objects", Ci,       LOADER,            "llvm::third_party::hsa_runtime", &[HSA_RUNTIME]),
    Row::new("code-objects", Ci,       LOADER,            "llvm::third_party::rocrand", &[ROCRAND]),
    Row::new("topologies",   Ci,       "--test=hal",      "machines::", &[TOPOLOGIES]),
    Row::new("libkfd",       Ci,       "--test=packets",  "libkfd::", &[VECTORS]),
    Row::new("kmd",          Ci,       "--test=kmd",      "real_files::", &[FIRMWARE]),
    Row::new("kmd",          Ci,       "--test=kmd",      "am::", &[FIRMWARE, TINYGRAD]),
    Row::new("isa",          Ci,       "--lib",           "decode::against_llvm::", &[]),
    Row::new("isa",          Ci,       "--test=isa",      "", &[]),
    Row::new("machine",      Ci,       "--test=machine",  "", &[]),
    Row::new("device",       Ci,       "--test=device",   "", &[]),
    Row::new("device",       Thorough, "--test=device",   "random_order::", &[]),
    Row::new("device",       Thorough, "--test=device",   "scale::after_100_000_launches", &[]),

    Row::new("differential", Ci,       DIFFERENTIAL,      "method::", &[]),
    Row::new("differential", Ci,       DIFFERENTIAL,      "bitsandbytes::", &[BITSANDBYTES]),
    Row::new("differential", Ci,       DIFFERENTIAL,      "device_libraries::", &[DEVICE_LIBRARIES]),
    Row::new("differential", Ci,       DIFFERENTIAL,      "rocrand::", &[ROCRAND]),
    Row::new("differential", Thorough, DIFFERENTIAL,      "thorough::every_instruction_of_ggml", &[CYLLAMA]),
    Row::new("differential", Thorough, DIFFERENTIAL,      "thorough::every_instruction_of_sids", &[ROCRAND_SID]),
    Row::new("hardware",     Named,    DIFFERENTIAL,      "committed::every_case_equals_the_host_on_real", &[GPU]),

    Row::new("command",      Ci,       CLI,               "launch::only_the_default_device", &[NO_GPU]),
    Row::new("command",      Ci,       CLI,               "selftest::", &[]),
    Row::new("command",      Ci,       CLI,               "toy_window::", &[]),
    Row::new("run",          Ci,       CLI,               "run::gcc::version_12", &[]),
    Row::new("run",          Ci,       CLI,               "run::gcc::version_14", &[GCC]),
    Row::new("run",          Ci,       CLI,               "run::llvm::", &[LIBC]),
    Row::new("run",          Ci,       "--test=hostcall", "llvm_client::", &[LIBC]),
    Row::new("manual",       Ci,       "--test=manual",   "commands::", &[MANUAL, HIP_HEADERS, LIBC, TRITON]),

    Row::new("device-suite", Ci,       CLI,               "clients::device_suite::", &[DEVICE_SUITE]),
    Row::new("hip",          Ci,       CLI,               "clients::hip::", &[HIP_HEADERS, ROCM]),
    Row::new("rocminfo",     Ci,       CLI,               "clients::rocminfo::", &[ROCMINFO, ROCM]),
    Row::new("rocr",         Ci,       CLI,               "clients::rocr::", &[ROCM]),
    Row::new("tinygrad",     Ci,       CLI,               "clients::tinygrad::", &[TINYGRAD, ROCM]),
    Row::new("tinygrad",     Thorough, CLI,               "clients::tinygrad::thorough::", &[TINYGRAD, ROCM]),
    Row::new("triton",       Ci,       CLI,               "clients::triton::", &[TRITON]),
    Row::new("triton",       Thorough, CLI,               "clients::triton::thorough::", &[TRITON]),
    // These need gigabytes, and take hours in full.
    Row::new("rocrand",      Named,    CLI,               "clients::rocm_libraries::rocrand::", &[ROCRAND_TESTS, ROCM]),
    Row::new("rocprim",      Named,    CLI,               "clients::rocm_libraries::rocprim::", &[ROCPRIM_TESTS, ROCM]),
    Row::new("ggml",         Named,    CLI,               "clients::rocm_libraries::ggml::", &[GGML, ROCM]),
    Row::new("llama",        Named,    CLI,               "clients::rocm_libraries::llama::", &[GGML, MODEL, ROCM]),
];
