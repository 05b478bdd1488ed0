//! Tests that run the `kfd` command.

mod decode;
mod info;
mod inspect;
mod reg;
mod run;
