//! The workloads behind `cargo xtask bench`. Each figure is printed as a line `KEY VALUE`.
//!
//! With the argument `instructions`, only the host's workloads run, and each prints `KEY CALLS`
//! for the count that callgrind dumps after [`meter::measured`]. With `simulator FOLDER [PART]...`,
//! the software GPU is compared with native code.

mod flushes;
mod host;
mod meter;
mod simulator;

const SAXPY: &[u8] = include_bytes!("../generated/saxpy.hsaco");

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [mode, folder, chosen @ ..] = &arguments[..]
        && mode == "simulator"
    {
        return simulator::suite::run(folder.as_ref(), chosen);
    }
    let under_callgrind = arguments.first().is_some_and(|mode| mode == "instructions");
    if !under_callgrind {
        host::start_up()?;
        host::waiting()?;
        simulator::all()?;
        flushes::all()?;
    }
    host::submissions(under_callgrind)
}
