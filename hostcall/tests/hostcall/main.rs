//! The library against the host's C library, the host's kernel and LLVM's client.

mod device;
mod files;
mod gcc;
mod llvm_client;
mod printf;
mod rpc;
mod stdio;
