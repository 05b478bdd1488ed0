//! Memory with a record of its uses.
//!
//! Invariants:
//! - Whoever submits work holds each [`Allocation`](allocation::Allocation) that it names until the
//!   work is marked. A dropped allocation's block is reused only once all of its marks are settled.
//! - An allocation is mapped on a GPU before a queue there may check or mark it.
//! - Dropping never waits.
//!
//! Locks: `Directory`, `Pools`. Nothing waits under them.

pub(crate) mod allocation;
pub(crate) mod allocator;
mod directory;
mod growth;
pub(crate) mod region;
