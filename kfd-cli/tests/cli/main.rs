//! Tests that run the `kfd` command.

mod reg;
