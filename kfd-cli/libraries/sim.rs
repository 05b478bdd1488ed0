//! The library that `kfd sim` preloads. See build.rs.

#![cfg_attr(target_env = "gnu", no_main)]

#[cfg(target_env = "gnu")]
use kfd_sim_preload as _;

#[cfg(not(target_env = "gnu"))]
fn main() {}
