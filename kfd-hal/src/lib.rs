//! The system calls and topology of the Linux KFD driver.

#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod errno;
#[cfg(all(target_os = "linux", not(feature = "std")))]
mod files;
#[cfg(target_os = "linux")]
mod linux;
mod os;
mod state;

pub use errno::Errno;
#[cfg(target_os = "linux")]
pub use linux::Linux;
pub use os::{Advice, Backing, Fd, OpenMode, Os, Ownership, Placement, Protection, Readiness};
pub use state::{State, StateSlot};
