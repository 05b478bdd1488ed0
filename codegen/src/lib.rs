//! Writes the generated Rust from AMD's and LLVM's own files.
