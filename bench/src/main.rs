//! The workloads behind `cargo xtask bench`. Each figure is printed as a line `KEY VALUE`.
//!
//! With the argument `instructions`, only the host's workloads run, and each prints `KEY CALLS`
//! for the count that callgrind dumps after [`meter::measured`].

mod flushes;
mod host;
mod meter;
mod simulator;

const SAXPY: &[u8] = include_bytes!("../generated/saxpy.hsaco");

fn main() -> anyhow::Result<()> {
    let under_callgrind = std::env::args().nth(1).is_some_and(|mode| mode == "instructions");
    if !under_callgrind {
        host::start_up()?;
        host::waiting()?;
        simulator::all()?;
        flushes::all()?;
    }
    host::submissions(under_callgrind)
}
