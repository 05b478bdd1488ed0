//! Whole workgroups, run on a flat memory.

mod arbitrary;
mod assembled;
mod assembly;
mod compiled;
mod gpu;
mod hazards;
mod lanes;
mod matrices;
mod memory;
mod rare;
mod transfers;
mod traps;
