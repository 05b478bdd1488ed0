//! Tests that run the `kfd` command.

mod bench;
mod checks;
mod clients;
mod command;
mod decode;
mod hip;
mod info;
mod inspect;
mod launch;
mod reg;
mod run;
mod selftest;
mod sim;
mod streams;
mod timeline;
mod toy;
mod toy_window;
