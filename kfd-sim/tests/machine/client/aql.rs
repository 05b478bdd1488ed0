//! An AQL producer. Packets and offsets are numbers, from `hsa.h`, `amd_hsa_queue.h`,
//! `amd_hsa_signal.h` and ROCr's `ExecutePM4`.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::ioctl::*;

use super::packets::{hi, indirect, lo, pm4};
use super::{Client, Launch, UNCACHED, VRAM, peek, poke, until};

pub(crate) const BARRIER: u32 = 1 << 8;
pub(crate) const ACQUIRE_AGENT: u32 = 1 << 9;
pub(crate) const ACQUIRE_SYSTEM: u32 = 2 << 9;
pub(crate) const RELEASE_AGENT: u32 = 1 << 11;
pub(crate) const RELEASE_SYSTEM: u32 = 2 << 11;
pub(crate) const AGENT: u32 = BARRIER | ACQUIRE_AGENT | RELEASE_AGENT;
pub(crate) const SYSTEM: u32 = BARRIER | ACQUIRE_SYSTEM | RELEASE_SYSTEM;

pub(crate) const SLOTS: u64 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Packet(pub(crate) [u32; 16]);

impl Packet {
    fn new(start: &[u32]) -> Self {
        Self(std::array::from_fn(|index| start.get(index).copied().unwrap_or(0)))
    }

    pub(crate) fn dispatch(header: u32, launch: &Launch, threads: u32) -> Self {
        let (kernel, arguments) = (launch.descriptor, launch.arguments.address);
        let [lds, private]: [u32; 2] = peek(kernel);
        let addresses = [lo(kernel), hi(kernel), lo(arguments), hi(arguments)];
        let shape = [2 | header | 1 << 16, 64 | 1 << 16, 1, threads, 1, 1, private, lds];
        Self::new(&[&shape[..], &addresses].concat())
    }

    pub(crate) fn barrier(kind: u32, header: u32, signals: &[Signal]) -> Self {
        let handles = signals.iter().flat_map(|signal| [lo(signal.0), hi(signal.0)]);
        Self::new(&[kind | header, 0].into_iter().chain(handles).collect::<Vec<_>>())
    }

    /// Only its header's order and fences.
    pub(crate) fn marker(header: u32) -> Self {
        Self::barrier(3, header, &[])
    }

    pub(crate) fn barrier_value(signal: Signal, condition: u32, value: i64, mask: u64) -> Self {
        let pairs = [signal.0, value as u64, mask].map(|word| [lo(word), hi(word)]);
        Self::new(&[&[2 << 16 | SYSTEM, 0], pairs.as_flattened(), &[condition]].concat())
    }

    pub(crate) fn pm4(client: &Client, header: u32, stream: &[u32]) -> Self {
        let buffer = client.buffer(4096, UNCACHED);
        buffer.write(stream.iter().copied());
        Self::new(
            &[vec![1 << 16 | header], indirect(buffer.address, stream.len()), vec![10]].concat(),
        )
    }

    pub(crate) fn with(mut self, dword: usize, value: u32) -> Self {
        self.0[dword] = value;
        self
    }

    pub(crate) fn signals(self, signal: Signal) -> Self {
        self.with(14, lo(signal.0)).with(15, hi(signal.0))
    }
}

/// `stream` under PRED_EXEC.
pub(crate) fn only_on(xccs: u32, stream: &[u32]) -> Vec<u32> {
    [&pm4(0x23, &[xccs << 24 | stream.len() as u32]), stream].concat()
}

/// `stream` for the first XCC, as AMD's clients send it to this GPU.
pub(crate) fn once(client: &Client, stream: &[u32]) -> Vec<u32> {
    if client.property("num_xcc") > Some(1) { only_on(1, stream) } else { stream.to_vec() }
}

#[derive(Clone, Copy)]
pub(crate) struct Signal(pub(crate) u64);

impl Signal {
    pub(crate) const NULL: Self = Self(0);

    pub(crate) fn new(client: &Client, value: i64) -> Self {
        let address = client.buffer(4096, UNCACHED).address;
        poke(address, [1, value]);
        Self(address)
    }

    /// One that fires the client's signal event.
    pub(crate) fn waking(client: &Client, value: i64) -> Self {
        let signal = Self::new(client, value);
        poke(signal.0 + 16, [client.signal_slot(), client.signal.into()]);
        signal
    }

    pub(crate) fn value(self) -> i64 {
        peek(self.0 + 8)
    }

    pub(crate) fn set(self, value: i64) {
        poke(self.0 + 8, value);
    }

    /// When its packet started and ended.
    pub(crate) fn times(self) -> [u64; 2] {
        peek(self.0 + 32)
    }
}

#[derive(Clone)]
pub(crate) struct AqlQueue {
    client: Client,
    pub(crate) args: kfd_ioctl_create_queue_args,
    /// The `amd_queue_t`.
    pub(crate) state: u64,
    pub(crate) doorbell: u64,
}

impl AqlQueue {
    pub(crate) const PROPERTIES: u64 = 180;
    pub(crate) const INACTIVE_SIGNAL: u64 = 192;

    pub(crate) fn new(client: &Client) -> Self {
        let mut args = client.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE_AQL, SLOTS as u32 * 64);
        let state = args.read_pointer_address;
        (args.write_pointer_address, args.read_pointer_address) = (state + 56, state + 128);
        poke(state + 136, 128_u32);
        poke(state + Self::PROPERTIES, 2_u32);
        (0..SLOTS).for_each(|slot| poke(args.ring_base_address + 64 * slot, 1_u32));
        let queue = client.queue_with(args).unwrap();
        Self { client: client.clone(), args: queue.args, state, doorbell: queue.doorbell }
    }

    pub(crate) fn read_index(&self) -> u64 {
        peek(self.state + 128)
    }

    pub(crate) fn slot(&self, index: u64) -> u64 {
        self.args.ring_base_address + index % SLOTS * 64
    }

    pub(crate) fn claim(&self, count: u64) -> u64 {
        let index = with_exposed_provenance_mut(self.state as usize + 56);
        unsafe { AtomicU64::from_ptr(index) }.fetch_add(count, SeqCst)
    }

    pub(crate) fn fill(&self, index: u64, Packet([first, rest @ ..]): Packet) {
        until("the ring has room", || index < self.read_index() + SLOTS);
        poke(self.slot(index) + 4, rest);
        poke(self.slot(index), first);
    }

    pub(crate) fn submit(&self, packets: &[Packet]) {
        let first = self.claim(packets.len() as u64);
        (first..).zip(packets).for_each(|(index, packet)| self.fill(index, *packet));
        poke(self.doorbell, first + packets.len() as u64 - 1);
    }

    /// Submits `packets`, and then one that publishes their results and fires the signal event.
    pub(crate) fn submit_and_signal(&self, packets: &[Packet]) {
        let end = Packet::marker(BARRIER | RELEASE_SYSTEM).signals(Signal::waking(&self.client, 1));
        self.submit(&[packets, &[end]].concat());
    }

    #[track_caller]
    pub(crate) fn run(&self, packets: &[Packet]) {
        self.submit_and_signal(packets);
        self.client.succeeds();
    }

    #[track_caller]
    pub(crate) fn fails(&self, packets: &[Packet], cause: kfd_sim::Cause) -> kfd_sim::Report {
        self.submit_and_signal(packets);
        self.client.stops_with(cause)
    }

    pub(crate) fn update(&self, queue_percentage: u32) {
        let kfd_ioctl_create_queue_args { queue_id, ring_base_address, ring_size, .. } = self.args;
        let args = kfd_ioctl_update_queue_args {
            ring_base_address,
            queue_id,
            ring_size,
            queue_percentage,
            queue_priority: 7,
        };
        self.client.call(args).unwrap();
    }

    /// Gives each XCC 24 waves of 16 KiB, in a buffer with room for `shares` XCCs.
    pub(crate) fn set_scratch(&self, shares: u32) {
        const WAVE: u32 = 16 << 10;
        let client = &self.client;
        let base = client.buffer((WAVE * 24 * shares).into(), VRAM).address;
        let engines = client.property("array_count").unwrap()
            / client.property("simd_arrays_per_engine").unwrap();
        let tmpring = match client.target.gfx_target_version().unwrap() {
            ..110_000 => (WAVE / 1024) << 12 | 24,
            _ => (WAVE / 256) << 12 | (24 / engines as u32),
        };
        let word3 = if client.is_gfx9() { 0x00ea_4fac } else { 0x2181_4fac };
        let descriptor = [lo(base), hi(base) | 1 << 31, WAVE * 24, word3];
        poke(self.state + 140, tmpring);
        poke(self.state + 144, descriptor);
        poke(self.state + 160, base);
        poke(self.state + 176, WAVE / 64);
    }
}
