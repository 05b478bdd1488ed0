//! The handles that programs hold. They add types and documentation to the layers below, and little
//! else.
//!
//! Invariants:
//! - Every handle keeps alive all that it needs, so safe code may drop or forget any in any order.
//! - Every call checks for `fork` before it takes a lock or touches mapped memory.
//! - The completion thread runs a caller's code with no lock held.
//!
//! Locks: `Devices` and `DeviceServices`; and the completion thread's own, which come before all others.

pub(crate) mod address_range;
mod addresses;
mod arguments;
pub(crate) mod batch;
pub(crate) mod buffer;
#[cfg(feature = "std")]
pub(crate) mod completion;
pub(crate) mod context;
pub(crate) mod device;
#[cfg(test)]
mod epoch_tests;
pub(crate) mod executable;
pub(crate) mod fence;
#[cfg(feature = "foreign")]
pub mod foreign;
mod foreign_memory;
pub(crate) mod kernel;
pub(crate) mod overlap;
mod pitched;
mod process;
pub(crate) mod queue;
pub(crate) mod recorder;
mod services;
pub(crate) mod shared;
pub(crate) mod signal;
pub(crate) mod svm;
