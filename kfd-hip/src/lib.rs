#![doc = include_str!("../README.md")]
#![cfg(all(target_os = "linux", target_pointer_width = "64"))]
#![expect(non_upper_case_globals, reason = "HIP's constants are matched by their own names")]

// Each module imports only from those before it, but for `hipGetProcAddress`.

/// HIP's types and constants, under their C names.
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, missing_docs, nonstandard_style)]
#[allow(missing_debug_implementations)]
#[path = "generated/sys.rs"]
pub mod sys;

mod error;

mod thread;

mod handles;

mod pointers;

mod queues;

mod gpu;

mod properties;

mod memory;

mod code;

mod work;

mod capture;

mod stream;

mod event;

mod graph;

mod copy;

mod process;

mod runtime;

mod boundary;

mod api;

pub use crate::api::exports::*;
pub use crate::error::behave_as_hip_7;
pub use crate::runtime::{context, start_with};
