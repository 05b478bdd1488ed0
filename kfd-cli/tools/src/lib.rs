#![doc = include_str!("../README.md")]
// The standard macros panic if their stream is closed.
#![warn(clippy::print_stdout, clippy::print_stderr)]

pub mod bench;
pub mod decode;
pub mod inspect;
pub mod object_file;
pub mod output;
pub mod picture;
pub mod saxpy;
