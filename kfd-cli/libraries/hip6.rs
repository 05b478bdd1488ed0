//! `libamdhip64.so.6`. See build.rs.

#![cfg_attr(target_env = "gnu", no_main)]

#[cfg(target_env = "gnu")]
mod audit;

#[cfg(target_env = "gnu")]
const _: () = {
    use kfd_hip as _;

    // With an unwinder of its own, it needs libc alone.
    #[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive")]
    unsafe extern "C" {}
};

#[cfg(not(target_env = "gnu"))]
fn main() {}
