//! Tests that run the `kfd` command.

mod info;
mod reg;
