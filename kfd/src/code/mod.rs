//! Loaded code, and what a launch of it is made of.

pub(crate) mod arguments;
pub(crate) mod executable;
pub(crate) mod grid;
pub(crate) mod kernel;
pub(crate) mod list;
mod occupancy;
pub(crate) mod packer;
pub(crate) mod plan;
pub(crate) mod symbols;
