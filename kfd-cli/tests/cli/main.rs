//! Tests that run the `kfd` command.

mod info;
mod inspect;
mod reg;
