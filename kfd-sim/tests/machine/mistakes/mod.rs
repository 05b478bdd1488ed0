//! Single mistakes, made on purpose. Each must stop a strict GPU with the right diagnosis.
//!
//! Where a test first runs the correct form, that shows the mistake alone to be the cause.

mod dispatches;
mod hardware;
mod ordering;
mod peers;
mod queues;

use kfd_abi::Target;
use kfd_abi::ioctl::*;
use kfd_hal::{Backing, Errno, Placement};
use kfd_sim::{Builder, Cause, Class, Driver, GpuOptions, Sim};

use crate::client::packets::*;
use crate::client::*;

/// A queue, the kernels, and two buffers of `flags` that the host can see.
struct Bench {
    client: Client,
    queue: Queue,
    program: Program,
    input: Buffer,
    output: Buffer,
}

impl Bench {
    fn new(target: Target, flags: u32) -> Self {
        Self::on(Sim::builder().gpu(target), flags)
    }

    fn on(builder: Builder, flags: u32) -> Self {
        let client = Client::on(builder);
        let (input, output) = (client.buffer(4096, flags), client.buffer(4096, flags));
        Self { queue: client.compute(), program: Program::new(&client), input, output, client }
    }

    fn launch(&self, kernel: &str) -> Launch {
        self.program.launch(kernel, self.output.address, self.input.address, 2)
    }

    fn acquiring(&self, caches: u32, launch: &Launch) -> Vec<u32> {
        [acquire(&self.client, caches), launch.packets()].concat()
    }
}

#[test]
fn a_bad_packet_reaches_an_enabled_runtime_through_the_save_area() {
    let client = Client::new(Target::GFX1100);
    client.call(kfd_ioctl_runtime_enable_args { mode_mask: 1, ..Default::default() }).unwrap();
    let (mut queue, error_word) = (client.compute(), client.host_memory(4096));
    poke(queue.args.ctx_save_restore_address + 24, error_word);
    poke(queue.args.ctx_save_restore_address + 32, client.signal);
    queue.submit(&pm4(0xee, &[0]));
    assert_eq!(
        (client.outcome(), peek::<u64>(error_word)),
        (Ok(()), 1 << (EC_QUEUE_PACKET_UNSUPPORTED - 1))
    );
}

#[test]
fn what_is_not_modelled_is_named_and_stops_even_a_lenient_gpu() {
    let client = Client::open(Sim::builder().gpu(Target::GFX1100).build().unwrap());
    let report = client.compute().fails(&pm4(0x16, &[0, 0, 1]), Cause::NotModelled);
    assert!(
        report.class() == Class::NotModelled && report.to_string().contains("DISPATCH_INDIRECT"),
        "{report}"
    );
}

#[test]
fn a_lenient_gpu_reports_a_hazard_once_and_goes_on_and_an_allowed_one_not_at_all() {
    let lenient = Sim::builder().gpu(Target::GFX1100);
    for (builder, reports) in
        [(lenient.clone(), 1), (lenient.strict(true).allow(Cause::StaleVectorCache), 0)]
    {
        let client = Client::open(builder.build().unwrap());
        let (mut queue, data) = (client.compute(), client.buffer(4096, UNCACHED));
        let launch = Program::new(&client).launch("scale", data.address, data.address, 1).packets();
        for _ in 0..4 {
            queue.submit_and_signal(&launch);
            client.outcome().unwrap();
        }
        assert_eq!((data.read(1), client.sim.problems().len()), (vec![4], reports));
    }
}
