//! The device suite: every behaviour of the runtime, on software GPUs or on a real one.
//!
//! | `KFD_DEVICE` | Runs on |
//! | --- | --- |
//! | unset, or `sim` | the strict software GPU, for each target that a case lists |
//! | `sim:TARGET` | the same, every case on that one target |
//! | a number | that real GPU, one case at a time |
//!
//! With `KFD_AQL` set, compute queues take AQL. Without `KFD_DEVICE`, each case also runs that way
//! on its last target.
//!
//! A case that needs what its GPU lacks is shown as ignored. With neither variable set, exactly
//! those of `skipped.txt` must be.

mod addresses;
mod aql;
mod arguments;
mod batches;
mod caches;
mod code;
mod commands;
mod faults;
mod foreign;
mod fork;
mod hardware;
mod harness;
mod injection;
mod launches;
mod lifetimes;
mod lost;
mod machines;
mod memory;
mod ordering;
mod pitched;
mod pitfalls;
mod queues;
mod random_order;
mod runs;
mod scale;
mod services;
mod shortcuts;
mod signals;
mod timeline;
mod wakeups;

fn main() -> std::process::ExitCode {
    harness::main(&[
        addresses::CASES,
        aql::CASES,
        arguments::CASES,
        batches::CASES,
        caches::CASES,
        code::CASES,
        commands::CASES,
        faults::CASES,
        foreign::CASES,
        fork::CASES,
        hardware::CASES,
        injection::CASES,
        launches::CASES,
        lifetimes::CASES,
        lost::CASES,
        machines::CASES,
        memory::CASES,
        ordering::CASES,
        pitched::CASES,
        pitfalls::CASES,
        queues::CASES,
        random_order::CASES,
        runs::CASES,
        scale::CASES,
        services::CASES,
        shortcuts::CASES,
        signals::CASES,
        timeline::CASES,
        wakeups::CASES,
    ])
}
