//! The manual's Rust examples, as doctests. They run in this package's folder, which has the
//! `saxpy.hsaco` that they load.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
