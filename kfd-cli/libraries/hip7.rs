//! `libamdhip64.so.7`. See build.rs.

#![cfg_attr(target_env = "gnu", no_main)]

#[cfg(target_env = "gnu")]
const _: () = {
    // With an unwinder of its own, it needs libc alone.
    #[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive")]
    unsafe extern "C" {}

    extern "C" fn at_load() {
        kfd_hip::behave_as_hip_7();
    }

    #[used]
    #[unsafe(link_section = ".init_array")]
    static AT_LOAD: extern "C" fn() = at_load;
};

#[cfg(not(target_env = "gnu"))]
fn main() {}
