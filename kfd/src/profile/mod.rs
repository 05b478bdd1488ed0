//! Recording when a GPU did what, by its own timestamps.
//!
//! Invariants:
//! - While nothing records, no queue sends a packet for it and no launch tests for it: a queue
//!   hears of a recorder through its timeline's `needs_refresh`.
//! - Only the caller's handle keeps a [`Log`](log::Log) alive.
//! - A stamp's word is zero until a GPU writes it.
//!
//! Locks: `Recorder`.

pub(crate) mod log;
pub(crate) mod timeline;
