//! Sets what only the linker can give the shared library.

fn main() {
    // The number changes only if a symbol ever goes or changes its meaning.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libkfd_capi.so.0");
    // The completion thread may outlive `dlclose`, so its code must too.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
