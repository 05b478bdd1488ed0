//! Any dwords as a submission to a PM4, SDMA or AQL queue of the software GPU.
//!
//! The first byte picks the target, the second holds flags, and the rest is the stream.

#![no_main]

mod client;

use kfd_abi::{GpuAddr, Target};
use kfd_hal::{MemoryFlags, QueueKind};
use kfd_sim::{Cause, Class, Report, Sim};
use zerocopy::IntoBytes;

use client::{Client, Mapping, PAGE, Queue, RING_BYTES};
use kfd_fuzz::streams::{self, DATA, ECHO, IMAGE, READ_ONLY, TARGETS, VRAM, dwords};
use kfd_fuzz::text::assert_clear;

const SDMA: u8 = 1;
const STRICT: u8 = 2;
/// The ring is near its end, and its counter near 2^32.
const WRAPPING: u8 = 4;
const AQL: u8 = 8;

/// Allocated, but never mapped on the GPU.
const UNMAPPED: GpuAddr = READ_ONLY.wrapping_add(PAGE as u64);
/// The host's own memory has this address, and the GPU has nothing there.
const HOST: GpuAddr = UNMAPPED.wrapping_add(PAGE as u64);

/// Turns that a stream gets before it is taken for endless.
const TURNS: u64 = 6;
const CANARY: [u8; PAGE] = [0xc5; PAGE];

kfd_fuzz::target!(run, seeds);

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (index, target) in (0..).zip(TARGETS) {
        for (engine, stream) in streams::all(target) {
            let flags = match engine {
                QueueKind::Sdma => SDMA,
                QueueKind::ComputeAql => AQL,
                _ => 0,
            };
            // A seed that the GPU turns away would leave all behind that check unfuzzed.
            let (is_consumed, problems) = submit(target, flags, &stream);
            let refusals: Vec<_> =
                problems.iter().filter(|it| it.class() != Class::Hazard).collect();
            assert!(is_consumed && refusals.is_empty(), "{target}: {stream:x?}: {refusals:?}");
            seeds.push([&[index, flags], stream.as_bytes()].concat());
        }
    }
    seeds
}

fn run(input: &[u8]) {
    if let [target, flags, stream @ ..] = input
        && stream.len() <= RING_BYTES / 2
    {
        let target = TARGETS[usize::from(*target) % TARGETS.len()];
        submit(target, *flags, &dwords(stream));
    }
}

/// Returns whether the stream was consumed, and what was found wrong with it.
fn submit(target: Target, flags: u8, stream: &[u32]) -> (bool, Vec<Report>) {
    let is_strict = flags & STRICT != 0;
    let machine = Sim::builder().gpu(target).gpu(Target::GFX1100).threads(1).strict(is_strict);
    let sim = machine.build().unwrap();
    let [mut gpu, mut bystander] = Client::open(&sim);
    // Queues take turns, so this one's progress counts the other's turns, on any host's load.
    let mut clock = bystander.queue(QueueKind::Sdma);
    let (kind, bytes_per_count) = match flags & (SDMA | AQL) {
        0 => (QueueKind::Compute, 4),
        AQL => (QueueKind::ComputeAql, 64),
        _ => (QueueKind::Sdma, 1),
    };
    if flags & WRAPPING != 0 {
        sim.start_rings_at((bytes_per_count << 32) - 256);
    }
    let mut queue = gpu.queue(kind);
    let canaries = furnish(&gpu, &bystander, target, stream);

    queue.submit(stream);
    let is_consumed = run_until_settled(&queue, &mut clock, &gpu);
    sim.stall();

    for (what, canary) in canaries {
        assert!(canary.read_page() == CANARY, "the stream wrote to {what}");
    }
    let problems = sim.problems();
    for problem in &problems {
        assert_clear(problem);
        assert_eq!(problem.gpu, Some(0), "{problem}");
    }
    // As on hardware, a wave that halts with no trap handler hangs unheard.
    let is_fatal = |problem: &Report| {
        is_strict || (problem.class() != Class::Hazard && problem.cause != Cause::WaveHalted)
    };
    assert_eq!(gpu.has_heard_of_a_stop(), problems.iter().any(is_fatal), "{problems:?}");
    (is_consumed, problems)
}

/// Sets up the memory that the stream knows of. Returns what it must leave alone.
fn furnish<'s>(
    gpu: &Client<'s>,
    bystander: &Client<'s>,
    target: Target,
    stream: &[u32],
) -> [(&'static str, Mapping<'s>); 4] {
    let (code, writable) = (MemoryFlags::GTT | MemoryFlags::EXECUTABLE, MemoryFlags::WRITABLE);
    let image = &streams::saxpy(target).image;
    gpu.buffer(IMAGE, image.len(), code).write(0, image);
    gpu.buffer(ECHO, RING_BYTES, code).write(0, stream.as_bytes());
    gpu.buffer(DATA, PAGE, code | writable).write(0, &streams::saxpy(target).kernarg);
    gpu.device_buffer(VRAM, PAGE, MemoryFlags::VRAM | writable);
    let canaries = [
        ("read-only memory", gpu.buffer(READ_ONLY, PAGE, code)),
        ("unmapped memory", gpu.unmapped_buffer(UNMAPPED, PAGE, code | writable)),
        ("the host's memory", gpu.host_page(HOST)),
        ("another GPU's memory", bystander.buffer(HOST, PAGE, code | writable)),
    ];
    canaries.iter().for_each(|(_, canary)| canary.write(0, &CANARY));
    canaries
}

fn run_until_settled(queue: &Queue<'_>, clock: &mut Queue<'_>, gpu: &Client<'_>) -> bool {
    let mut turns_once_consumed = 0;
    for _ in 0..TURNS {
        clock.submit(&[0]);
        while !clock.is_consumed() {
            // A stop may take the whole process's queues with it.
            if gpu.has_heard_of_a_stop() {
                return false;
            }
            std::thread::yield_now();
        }
        // Dispatches and releases outlast their packets.
        turns_once_consumed += u32::from(queue.is_consumed());
        if turns_once_consumed == 3 {
            break;
        }
    }
    turns_once_consumed > 0
}
