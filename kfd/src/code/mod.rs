//! Loaded code, and the checks of a launch that need no queue.
//!
//! Invariants:
//! - A [`Plan`](plan::Plan) exists only for a grid that its kernel and GPU can run.
//! - Packing writes only inside the kernel's `slot_bytes`, and records nothing.
//! - An image is announced to every queue before any of its kernels can be launched.
//!
//! Locks: none of its own.

pub(crate) mod arguments;
pub(crate) mod declare;
pub(crate) mod grid;
pub(crate) mod image;
pub(crate) mod kernel;
pub(crate) mod list;
pub(crate) mod near;
mod occupancy;
pub(crate) mod packer;
pub(crate) mod plan;
pub(crate) mod signature;
