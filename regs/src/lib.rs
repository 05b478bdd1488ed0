#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

mod block;
mod map;
mod packed;
mod register;
mod typed;

pub use block::Block;
pub use kfd_abi::{Target, UnsupportedTarget};
pub use map::name::without_prefix;
pub use map::{Neighbours, RegisterMap, TooFewBases};
pub use register::{Field, Register};
pub use typed::{Location, TypedField, TypedRegister};
