//! AQL queues.

mod caches;
mod packets;
mod scratch;
mod xccs;

use kfd_abi::Target;
use kfd_abi::ioctl::*;
use kfd_sim::{Cause, Sim};

use crate::client::aql::*;
use crate::client::packets::*;
use crate::client::*;

const TARGETS: [Target; 6] = [
    Target::GFX906,
    Target::GFX90A,
    Target::GFX942,
    Target::GFX1030,
    Target::GFX1100,
    Target::GFX1201,
];

/// A queue, the kernels, and three buffers of `flags`.
struct Bench {
    client: Client,
    queue: AqlQueue,
    program: Program,
    buffers: [Buffer; 3],
}

impl Bench {
    fn new(target: Target, flags: u32) -> Self {
        Self::of(Client::new(target), flags)
    }

    fn of(client: Client, flags: u32) -> Self {
        let buffers = [(); 3].map(|()| client.buffer(0x10000, flags));
        Self { queue: AqlQueue::new(&client), program: Program::new(&client), buffers, client }
    }

    /// A kernel from the buffer `from` to the buffer `to`.
    fn launch(&self, kernel: &str, to: usize, from: usize, value: u32) -> Launch {
        self.program.launch(kernel, self.buffers[to].address, self.buffers[from].address, value)
    }

    /// Stores twice each input and 1, in 16 workgroups.
    fn scale(&self, header: u32, to: usize, from: usize) -> Packet {
        Packet::dispatch(header, &self.launch("scale", to, from, 2), 1024)
    }

    /// A vendor packet whose PM4 runs on one XCC.
    fn once(&self, header: u32, stream: &[u32]) -> Packet {
        Packet::pm4(&self.client, header, &once(&self.client, stream))
    }

    /// Gives the GPU time to do all that it can, by a round trip through a new queue.
    fn settle(&self) {
        let (other, signal) = (AqlQueue::new(&self.client), Signal::new(&self.client, 2));
        for left in [1, 0] {
            other.submit(&[Packet::marker(0).signals(signal)]);
            until("another queue has had its turn", || signal.value() == left);
        }
    }
}
