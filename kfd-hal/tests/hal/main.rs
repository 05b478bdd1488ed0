//! The HAL against the running kernel, and against a scripted one.

mod accelerators;
mod fake;
mod fences;
mod ioctls;
mod linux;
mod machines;
mod opening;
mod parsing;
mod state;
mod topology;
mod wave_save;
