#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

mod block;
mod map;
mod name;
mod packed;
mod register;
#[path = "generated/tables.rs"]
mod tables;
mod typed;

pub use block::Block;
pub use kfd_abi::{Target, UnsupportedTarget};
pub use map::{Neighbours, RegisterMap, TooFewBases};
pub use name::without_prefix;
pub use register::{Field, Register};
pub use typed::{Location, TypedField, TypedRegister};
