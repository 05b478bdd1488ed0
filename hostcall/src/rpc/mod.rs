//! The server for LLVM libc's remote procedure calls.
//!
//! The device and the host share a block of *ports*. A wave claims a port and converses through
//! it: each turn passes one 64-byte [`Packet`] for each of its active lanes. The server keeps every
//! conversation as a future, so a slow or silent wave holds up nobody else.
//!
//! To launch a program, write [`Layout::client_image`] over its [`CLIENT_SYMBOL`], then run
//! `_begin(argc, argv, envp)` on one thread, `_start(argc, argv, envp, &result)` on the whole grid
//! and `_end()` on one thread, calling [`Server::poll`] all the while.

mod layout;
mod opcode;
mod port;
mod process_calls;
mod server;
mod stdio_calls;
mod test_calls;

pub use layout::{CLIENT_SYMBOL, Layout, OLD_CLIENT_SYMBOL, Protocol};
pub use port::{Packet, Port};
pub use server::{DEFAULT_DATA_LIMIT, DeviceHeap, HEAP_ALIGNMENT, Server};
