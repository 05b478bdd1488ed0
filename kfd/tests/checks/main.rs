//! The software GPU's checks of kernels, through the runtime. The sources are in `kernels/checks`.

mod buffers;
mod bugs;
mod counts;
mod fast_path;
mod idioms;
mod same_value;

use std::sync::Arc;
use std::time::Duration;

use kfd::{Compute, Context, Device, Executable, Queue, Target};
use kfd_sim::{Builder, Sim};

/// One for each way that LLVM orders memory.
const TARGETS: [Target; 6] = [
    Target::GFX900,
    Target::GFX90A,
    Target::GFX942,
    Target::GFX1030,
    Target::GFX1100,
    Target::GFX1201,
];

const BUGGY: &[u8] = include_bytes!("../generated/bugs-buggy.hsaco");
const MENDED: &[u8] = include_bytes!("../generated/bugs-mended.hsaco");

struct Bench {
    queue: Queue<Compute>,
    code: Executable,
    gpu: Device,
    sim: Arc<Sim>,
}

impl Bench {
    fn new(builder: Builder, target: Target, code: &[u8]) -> kfd::Result<Self> {
        let sim = builder.gpu(target).build().unwrap();
        let gpu = Context::with_os(sim.clone())?.device(0)?;
        gpu.set_timeout(Some(Duration::from_secs(60)));
        Ok(Self { queue: gpu.compute_queue()?, code: gpu.load(code)?, gpu, sim })
    }
}

fn strict() -> Builder {
    Sim::builder().strict(true)
}

fn counting(len: u32) -> Vec<u32> {
    (0..len).collect()
}

/// The numbers of the lines of a source that end in this comment.
fn marked_lines(file: &str, comment: &str) -> Vec<u32> {
    let path = format!("{}/../kernels/checks/{file}", env!("CARGO_MANIFEST_DIR"));
    let (source, ending) = (std::fs::read_to_string(path).unwrap(), format!("// {comment}"));
    (1..).zip(source.lines()).filter(|(_, line)| line.ends_with(&ending)).map(|it| it.0).collect()
}
