//! Tests that run the `kfd` command.

mod clients;
mod decode;
mod info;
mod inspect;
mod reg;
mod run;
mod sim;
