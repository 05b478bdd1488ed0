//! The software GPU, driven by a client that shares no code with the runtime.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the client's module explains them all")]

mod aql;
mod client;
mod driver;
mod engines;
mod events;
mod injection;
mod mistakes;
mod no_os;
mod process;
mod topology;
