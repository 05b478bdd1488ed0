#![doc = include_str!("../README.md")]
#![allow(non_camel_case_types, reason = "types have the names that C sees")]

mod arguments;
mod batch;
mod buffer;
mod code;
mod commands;
mod device;
mod fence;
mod handles;
mod loan;
mod output;
mod pointers;
mod queue;
mod sharing;
mod signal;
mod status;
mod watch;

pub use arguments::*;
pub use batch::*;
pub use buffer::*;
pub use code::*;
pub use commands::*;
pub use device::*;
pub use fence::*;
pub use handles::kfd_release;
pub use output::*;
pub use queue::*;
pub use sharing::*;
pub use signal::*;
pub use status::*;
pub use watch::*;

/// The library's version, such as "0.1.0". The text lasts for good.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
