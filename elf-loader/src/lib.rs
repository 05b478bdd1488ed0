#![doc = include_str!("../README.md")]
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

// Loading is rare and a program's size matters, so much-used helpers are `#[inline(never)]`.

#[cfg(any(feature = "arbitrary", feature = "compression"))]
extern crate alloc;

#[cfg(feature = "arbitrary")]
extern crate std;

mod arguments;
#[cfg(feature = "arbitrary")]
mod builder;
mod bytes;
mod code_object;
mod compatibility;
mod container;
mod error;
mod format;
mod header;
mod hidden;
mod isa;
mod kernel;
pub mod limits;
mod metadata;
mod name;
mod segments;
mod select;
mod symbols;

#[cfg(feature = "arbitrary")]
pub use builder::ObjectBuilder;
pub use code_object::CodeObject;
pub use code_object::relocation::Relocation;
pub use container::{Container, Found, for_each_object, stated_size};
pub use error::Error;
pub use hidden::{HiddenConstants, HiddenLayout, HiddenValues, ServiceBuffers, StandardLayout};
pub use isa::{DeviceIsa, Feature, TargetId, TargetSet};
pub use kernel::{Kernel, Kernels};
pub use metadata::{
    Argument, ArgumentError, ArgumentKind, ArgumentValue, Arguments, HiddenKind, KernelKind,
    Metadata, Slot,
};
pub use name::{Name, ShortName};
pub use select::{Selected, select, select_first};
pub use symbols::Symbol;
