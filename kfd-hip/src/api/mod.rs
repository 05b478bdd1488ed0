//! HIP's functions, under their own names. `cargo xtask codegen hip` finds them here, and writes the
//! C entry points that call them.
//!
//! - One that takes the [`Runtime`](crate::runtime::Runtime) first sets the thread's last error.
//! - It may leave out the last parameters of the C function, if it ignores them.
//! - `pub(crate) use first as second;` gives one a second name.
//! - Where HIP's header leaves an error code open, it is that of AMD's library.

#![expect(non_snake_case, clippy::too_many_arguments, reason = "they are HIP's")]

pub(crate) mod allocate;
pub(crate) mod copy;
pub(crate) mod device;
pub(crate) mod event;
pub(crate) mod fill;
pub(crate) mod function;
pub(crate) mod graph;
pub(crate) mod launch;
pub(crate) mod library;
pub(crate) mod mapping;
pub(crate) mod module;
pub(crate) mod pointer;
pub(crate) mod pool;
pub(crate) mod register;
pub(crate) mod stream;

// Each function's contract is that of HIP's header, which is all that its body needs.
#[allow(clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks, missing_docs)]
#[allow(unused_unsafe, unused_variables)]
#[path = "../generated/exports.rs"]
pub(crate) mod exports;

/// What they all use.
mod prelude {
    pub(super) use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
    pub(super) use std::sync::Arc;

    pub(super) use crate::error::{Result, by_release, ensure, valid};
    pub(super) use crate::pointers::{Address, Out};
    pub(super) use crate::runtime::Runtime;
    pub(super) use crate::sys::*;
    pub(super) use crate::thread::THREAD;

    pub(super) const NULL_STREAM: hipStream_t = std::ptr::null_mut();
}
