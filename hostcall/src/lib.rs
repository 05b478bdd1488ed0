#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod error;
pub mod fs;
#[cfg(any(feature = "fuzz", test))]
mod fuzz;
pub mod gcc;
mod host;
mod memory;
pub mod printf;
pub mod rocm;
pub mod rpc;
mod stream;
mod strings;

pub use error::Error;
pub use host::{Exit, Host, MAX_OPEN_FILES, Status};
pub use strings::string_array;

/// For the fuzz target in this repository. Any release may change it.
#[cfg(any(feature = "fuzz", test))]
#[doc(hidden)]
pub mod __private {
    pub use crate::fuzz::drive;
}
