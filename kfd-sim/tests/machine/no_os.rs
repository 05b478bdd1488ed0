//! The stream of the example that has no operating system, alone in a bare ring.

use std::ptr::with_exposed_provenance_mut;

use kfd_abi::{GpuAddr, Target};
use kfd_no_os::{DONE, Gpu, RUN, Window, prepare};
use kfd_pm4::scratch::DeviceShape;

use crate::client::{Buffer, Client, PUBLIC_VRAM, UNCACHED, peek, until};

const WINDOW_BYTES: usize = 64 << 10;
const SCRATCH_BYTES: u64 = 1 << 20;

#[test]
fn a_stream_built_with_no_os_and_no_allocation_finds_the_medians_through_scratch() {
    let mut random = fastrand::Rng::with_seed(7);
    let runs: Vec<[u32; RUN]> = (0..150).map(|_| [(); RUN].map(|()| random.u32(..))).collect();
    let median = |mut run: [u32; RUN]| *run.select_nth_unstable(RUN / 2).1;
    let expected: Vec<_> = runs.iter().copied().map(median).collect();

    for name in ["gfx900", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1201"] {
        let target: Target = name.parse().unwrap();
        let client = Client::new(target);
        let number = |key| client.property(key).unwrap() as u32;
        let shape = DeviceShape::new(
            number("simd_count") / number("simd_per_cu"),
            number("array_count") / number("simd_arrays_per_engine"),
        )
        .with_xccs(number("num_xcc"))
        .with_slots_per_cu(number("max_slots_scratch_cu"));
        let scratch = client.buffer(SCRATCH_BYTES, PUBLIC_VRAM);
        let (scratch_bytes, base) = (SCRATCH_BYTES, GpuAddr::new(scratch.address));
        let gpu = Gpu { target, shape, scratch: base, scratch_bytes };

        let shared = client.buffer(WINDOW_BYTES as u64, UNCACHED);
        // The GPU does not touch the window before the doorbell rings.
        let start = with_exposed_provenance_mut(shared.address as usize);
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, WINDOW_BYTES) };
        let window = Window { bytes, address: GpuAddr::new(shared.address) };
        let mut stream = [0; 128];
        let (mut job, room) = (None, &mut stream);
        let heap = allocation_counter::measure(|| job = Some(prepare(&gpu, window, &runs, room)));
        let job = job.unwrap().unwrap();
        assert_eq!(heap.count_total, 0);

        client.compute().submit(job.stream);
        until("the fence is written", || {
            assert_eq!(client.sim.problems(), [], "on {name}");
            peek::<u64>(job.fence.get()) == DONE
        });
        let medians = Buffer { address: job.medians.get(), ..shared };
        assert_eq!(medians.read(runs.len()), expected, "on {name}");
        let spilled = scratch.read(SCRATCH_BYTES as usize / 4);
        assert!(spilled.iter().any(|word| expected[128..].contains(word)), "no scratch on {name}");
        assert_eq!(client.sim.problems(), [], "on {name}");
    }
}
