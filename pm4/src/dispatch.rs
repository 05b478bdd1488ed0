//! From a kernel descriptor to the packets that run it.
//!
//! A [`Program`] is made once for each kernel, and a [`Geometry`] once for each grid. A dispatch is
//! then written in two parts:
//!
//! - the *setup*, which a launch may share with the one before it on the same queue;
//! - the *launch*, whose length is fixed for each program, so that it can be rewritten in place.
//!
//! Together they write every register that a dispatch reads, except the CU masks, which are the
//! driver's. An [`Acquire`](crate::sequence::Acquire) must come before them.

#[cfg(feature = "arbitrary")]
mod fuzzing;
mod geometry;
mod program;
mod user_data;

pub use geometry::{Geometry, LaunchShape, Limits};
pub use program::Program;
pub use user_data::Bindings;

pub use crate::error::DispatchError;
