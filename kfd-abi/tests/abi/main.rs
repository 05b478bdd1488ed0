//! Tests of the public interface.

mod against_llvm;
mod layouts;
mod targets;
