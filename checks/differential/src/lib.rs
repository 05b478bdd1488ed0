//! Runs C on the GPU and on the host, and compares every bit. `docs/internals/testing.md` has the method.

pub mod expected;
pub mod gpu;
pub mod host;
pub mod inputs;
pub mod layout;
pub mod random;
pub mod sweep;
pub mod tools;
