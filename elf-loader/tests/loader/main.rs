//! The loader against clang's objects, LLVM's tools, and damaged files.

mod allocation;
mod arguments;
#[cfg(feature = "arbitrary")]
mod builder;
#[cfg(feature = "compression")]
mod compression;
#[cfg(feature = "compression")]
mod compressor;
mod containers;
mod files;
#[cfg(feature = "compression")]
mod kpack;
mod limits;
mod llvm;
mod mistakes;
mod mutation;
mod objects;
mod selection;
