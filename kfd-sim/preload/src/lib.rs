#![doc = include_str!("../README.md")]
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]

// A hook may run in a signal handler, inside `malloc`, or between `fork` and `exec`. So until it
// knows that a call concerns the GPU, it takes no lock and allocates nothing.

mod devices;
mod files;
mod heap;
mod hook;
mod inside;
mod model;
mod paths;
mod status;
mod tool;
