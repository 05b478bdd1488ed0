#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

mod map;
mod packed;
mod register;
#[path = "generated/tables.rs"]
mod tables;

pub use kfd_abi::{Target, UnsupportedTarget};
pub use map::{Neighbours, RegisterMap, TooFewBases};
pub use register::{Field, Register};
