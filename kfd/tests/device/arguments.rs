//! What a kernel is given, and each way in which a launch is refused.

use kfd::{ArgumentList, Compute, GpuAddr, Grid, Indirect, Lds, Memory, Target, Value};
use zerocopy::{Immutable, IntoBytes};

use crate::harness::*;

const ARGUMENTS: &[u8] = include_bytes!("../generated/arguments.hsaco");
const OPENCL: &[u8] = include_bytes!("../generated/opencl.hsaco");
const PRELOAD: &[u8] = include_bytes!("../generated/preload.hsaco");
const PRELOADING: &[Target] = &[Target::GFX90A, Target::GFX942, Target::GFX950];

pub(crate) const CASES: &[Case] = &[
    case!(a_tuple_a_list_and_bytes_pass_the_same_values),
    case!(a_stored_pointer_is_followed),
    case!(a_grid_changes_in_flight_where_arguments_fill_their_slot).on(FEW),
    case!(the_dispatch_packet_and_hidden_arguments_describe_the_launch),
    case!(opencl_local_pointers_get_lds_of_their_own),
    case!(preloaded_arguments_arrive_and_can_be_updated).on(PRELOADING),
    case!(wrong_arguments_are_named).once(),
    case!(wrong_geometry_is_named).on(FEW),
    case!(arguments_too_large_for_the_queue_name_the_option).once(),
];

#[derive(Clone, Copy, Immutable, IntoBytes)]
#[repr(C)]
struct Pair {
    small: u32,
    ratio: f32,
    large: u64,
}

fn a_tuple_a_list_and_bytes_pass_the_same_values(rig: &Rig) -> Outcome {
    let (mixed, mut queue) = (rig.kernel(ARGUMENTS, "mixed")?, rig.queue::<Compute>()?);
    let (mut out, last) = (rig.gpu.alloc::<u64>(8)?, rig.gpu.upload(&[6u32])?);
    let pair = Pair { small: 3, ratio: 4.5, large: 1 << 40 };
    let expected = |last| [200, 1 << 33, -2i64 as u64, 3, 4, 1 << 40, 1, last];
    let (grid, big) = (Grid::new(1, 1), (1u64 << 33) as f64);

    let tuple = (&mut out, 200u8, big, -2i16, Value(pair), true, GpuAddr::NULL);
    // SAFETY: it writes eight words, and reads one unless the pointer is null.
    unsafe { queue.launch(&mixed, grid, tuple) }?;
    assert_eq!(out.to_vec()?, expected(404));

    let mut list = ArgumentList::new();
    list.push(&mut out).push(200u8).push(big).push(-2i16);
    list.push_bytes(pair.as_bytes()).push(true).push(&last);
    // SAFETY: as above.
    unsafe { queue.launch(&mixed, grid, &list) }?;
    assert_eq!(out.to_vec()?, expected(6));

    let (small_and_ratio, to) = (u64::from(4.5f32.to_bits()) << 32 | 3, out.address().get());
    let words = [to, 200, big.to_bits(), 0xfffe, small_and_ratio, 1 << 40, 1, 0];
    let mut list = ArgumentList::from_bytes(words.as_bytes());
    // SAFETY: as above.
    unsafe { queue.launch(&mixed, grid, &*list.push(Indirect(&mut out))) }?;
    assert_eq!(out.to_vec()?, expected(404));
    Ok(())
}

/// `mixed` takes 64 bytes and no hidden arguments, so only the packets change.
fn a_grid_changes_in_flight_where_arguments_fill_their_slot(rig: &Rig) -> Outcome {
    let (mixed, mut queue) = (rig.kernel(ARGUMENTS, "mixed")?, rig.queue::<Compute>()?);
    let (mut out, go) = (rig.gpu.zeroed::<u64>(8)?, rig.context.signal(0)?);
    let (mut batch, pair) = (queue.batch(), Pair { small: 0, ratio: 0.0, large: 0 });
    let arguments = (&mut out, 9u8, 0.0f64, 0i16, Value(pair), false, GpuAddr::NULL);
    batch.wait_signal(&go, kfd::Condition::Equal(1))?;
    // SAFETY: at most one thread runs, and it writes eight words.
    unsafe {
        let launch = batch.launch(&mixed, Grid::new(0, 1), arguments)?;
        for groups in [0, 0, 1] {
            batch.set_grid(launch, Grid::new(groups, 1))?;
            batch.set_grid(launch, Grid::new(groups, 1))?;
            queue.submit(&mut batch)?;
        }
    }
    go.store(1)?;
    assert_eq!(out.to_vec()?, [9, 0, 0, 0, 0, 0, 0, 404]);
    Ok(())
}

fn a_stored_pointer_is_followed(rig: &Rig) -> Outcome {
    let (follow, mut queue) = (rig.kernel(ARGUMENTS, "follow")?, rig.queue::<Compute>()?);
    let (from, mut to) = (rig.gpu.upload(&[41u32])?, rig.gpu.zeroed::<u32>(1)?);
    let table = rig.gpu.upload(&[from.address().get(), to.address().get()])?;
    // SAFETY: it reads the table and `from`, and writes `to`.
    unsafe {
        queue.launch(&follow, Grid::new(1, 1), (Indirect(&from), &table, Indirect(&mut to)))
    }?;
    drop((table, from));
    assert_eq!(to.to_vec()?, [42]);
    Ok(())
}

/// The offsets are those of the HSA specification, and of LLVM's `AMDGPUUsage`.
fn the_dispatch_packet_and_hidden_arguments_describe_the_launch(rig: &Rig) -> Outcome {
    let (describe, mut queue) = (rig.kernel(ARGUMENTS, "describe")?, rig.queue::<Compute>()?);
    let (mut out, mut ids) = (rig.gpu.alloc::<u32>(51)?, Vec::new());
    let grid = Grid::new((5, 3), (8, 2)).with_lds_bytes(1000);
    let mut batch = queue.batch();
    // SAFETY: one thread writes 51 words.
    unsafe { batch.launch(&describe, grid, (&mut out,)) }?;
    for round in 0..3 {
        match round {
            2 => queue.submit(&mut batch)?,
            // SAFETY: as above.
            _ => unsafe { queue.launch(&describe, grid, (&mut out,)) }?,
        };
        let words = out.to_vec()?;
        let (packet, hidden) = (&words[..16], &words[16..48]);
        // A real packet's header also has its barrier bit and its fences.
        assert_eq!(packet[0] & !0xff00, 2 << 16 | 2);
        assert_eq!(packet[1..6], [2 << 16 | 8, 1, 40, 6, 1]);
        assert_eq!(packet[7], 1000);
        let descriptor = describe.descriptor_address();
        assert_eq!(packet[8..10], [descriptor.lo(), descriptor.hi()]);
        assert_eq!(hidden[..6], [5, 3, 1, 2 << 16 | 8, 1, 0]);
        assert_eq!((hidden[16] & 0xffff, hidden[30]), (2, 1000));
        assert_eq!(words[49], words[50], "the queue's LDS aperture is not the hardware's");
        ids.push(words[48]);
    }
    assert_ne!(ids[0], ids[1]);
    Ok(())
}

fn opencl_local_pointers_get_lds_of_their_own(rig: &Rig) -> Outcome {
    let (stage, mut queue) = (rig.kernel(OPENCL, "stage")?, rig.queue::<Compute>()?);
    assert_eq!(stage.required_block(), Some([32, 1, 1]));
    let (grid, expected) = (Grid::new(1, 32), (0..32).rev().map(|lane| lane * 0x01_01_01));
    let mut out = rig.gpu.zeroed::<u32>(64)?;
    let mut batch = queue.batch();
    // SAFETY: each of 32 threads writes a word of the buffer, a byte of LDS and 16 more.
    unsafe {
        queue.launch(&stage, grid, (&mut out, Lds(33), Lds(512)))?;
        batch.launch_prepared(&stage.prepare(grid)?, (&mut out.slice(32..)?, Lds(32), Lds(512)))?;
    }
    queue.submit(&mut batch)?;
    assert_eq!(out.to_vec()?, expected.clone().chain(expected).collect::<Vec<_>>());
    Ok(())
}

fn preloaded_arguments_arrive_and_can_be_updated(rig: &Rig) -> Outcome {
    need(PRELOADING.contains(&rig.gpu.target()), "kernarg preload")?;
    let (fold, mut queue) = (rig.kernel(PRELOAD, "fold")?, rig.queue::<Compute>()?);
    let (mut out, mut values) = (rig.gpu.zeroed::<u32>(2)?, counting(16));
    let mut list = ArgumentList::new();
    values.iter().fold(list.push(&mut out), |list, &value| list.push(value));
    let (mut batch, mut adds) = (queue.batch(), values.clone());
    // SAFETY: each of at most two threads changes a word of its own, whatever the values.
    unsafe {
        queue.launch(&fold, Grid::new(1, 1), &list)?;
        let launch = batch.launch(&fold, Grid::new(0, 1), &list)?;
        batch.set_argument(launch, 1, 0u32)?;
        queue.submit(&mut batch)?;
        batch.set_grid(launch, Grid::new(1, 1))?;
        let go = rig.context.signal(0)?;
        queue.wait_signal(&go, kfd::Condition::Equal(1))?;
        for index in [0, 3, 15] {
            values[index] += 100;
            batch.set_argument(launch, index + 1, values[index])?;
            queue.submit(&mut batch)?;
            adds.extend(&values);
        }
        go.store(1)?;
    }
    assert_eq!(out.to_vec()?, [stepped(&[0], adds)[0], 0]);
    Ok(())
}

fn wrong_arguments_are_named(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (step, stage, grid) = (&kernels.step, &rig.kernel(OPENCL, "stage")?, Grid::new(1, 32));
    let (mut out, data) = (rig.gpu.zeroed::<u32>(32)?, rig.gpu.upload(&[1u32])?);
    let mut fixed = rig.gpu.alloc_in::<u32>(1, Memory::gtt().read_only())?;
    let mut batch = queue.batch();
    macro_rules! refused {
        ($kernel:expr, $arguments:expr, $($how:tt)*) => {
            // SAFETY: it is refused, so nothing runs.
            assert_refused!(unsafe { queue.launch($kernel, grid, $arguments) }, $($how)*);
            // SAFETY: as above.
            assert_refused!(unsafe { batch.launch($kernel, grid, $arguments) }, $($how)*);
        };
    }
    refused!(step, (), Arguments, "step takes 4 arguments, but 0 were given");
    refused!(step, (&data,), Arguments, "1 was given", "a pointer, a pointer, a value of 4 bytes");
    refused!(step, (&mut out, &data, 1u32, 1u32, 1u32), Arguments, "but 5 were given");
    refused!(step, (&mut out, &data, 1u64, 1u32), Arguments, "argument 2", "4 bytes", "8 bytes");
    refused!(step, (&mut out, 0u64, 1u32, 1u32), Arguments, "argument 1", "is a pointer");
    refused!(step, (&mut out, &data, &data, 1u32), Arguments, "argument 2", "a buffer was");
    refused!(step, (&mut out, &data, 1u32, GpuAddr::NULL), Arguments, "an address was");
    refused!(step, (&mut out, Lds(4), 1u32, 1u32), Arguments, "step", "argument 1");
    refused!(step, (&mut fixed, &data, 1u32, 1u32), Invalid, "read-only");
    refused!(step, &ArgumentList::from_bytes(&[0; 20]), Arguments, "takes 24 bytes", "20 were");
    refused!(step, &*ArgumentList::from_bytes(&[0; 24]).push(1u32), Arguments, "only Indirect");
    refused!(stage, (&mut out, 4u32, Lds(4)), Arguments, "is an LDS size");
    refused!(stage, (&mut out, Lds(4), Lds(u32::MAX)), Arguments, "stage", "LDS");
    refused!(stage, (&mut out, Lds(4), Lds(1 << 20)), Geometry, "stage", "LDS exceed");

    assert_eq!((queue.depth()?, batch.dwords()), (0, 0));
    kernels.step(&mut batch, (&out, &data), 4)?;
    queue.submit(&mut batch)?;
    assert_eq!(out.to_vec()?[..2], [7, 0]);
    Ok(())
}

fn wrong_geometry_is_named(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let lds = rig.gpu.node().properties().lds_size_in_kb * 1024;
    for (grid, words) in [
        (Grid::new(1, 1025), "1025x1x1 threads is not from 1 to the 1024"),
        (Grid::new(1, (32, 32, 2)), "32x32x2"),
        (Grid::new(1, (1 << 16, 1 << 16, 1)), "65536x65536x1"),
        (Grid::covering(10, 0), "0x1x1"),
        (Grid::new(u32::MAX, 2), "4294967295 workgroups in x"),
        (Grid::new((1, 1, 1 << 31), (1, 1, 4)), "workgroups in z"),
        (
            Grid::new(4, 1).with_part([3, 0, 0], 2),
            "2 workgroups from x = 3 are not part of a grid of 4",
        ),
        (Grid::new(4, 1).with_part([0, u32::MAX, 0], 1), "from y = 4294967295"),
        (Grid::new(1, 1).with_lds_bytes(lds + 1), &format!("exceed the GPU's {lds}")),
        (Grid::new(0, 1).with_lds_bytes(u32::MAX), "4294967295 of dynamic LDS"),
    ] {
        assert_refused!(kernels.nothing(&mut queue, grid), Geometry, words);
        assert_refused!(kernels.nothing(&mut queue.batch(), grid), Geometry, words);
        assert_refused!(kernels.code.kernel("nothing")?.prepare(grid), Geometry, words);
    }
    let stage = rig.kernel(OPENCL, "stage")?;
    assert_refused!(stage.prepare(Grid::new(1, 64)), Geometry, "32x1x1 threads, not 64x1x1");
    let (recurse, mut out) = (kernels.code.kernel("recurse")?, rig.gpu.alloc::<u32>(1)?);
    // SAFETY: it is refused, so nothing runs.
    let deep = unsafe {
        queue.launch(&recurse, Grid::new(1, 1).with_stack_bytes(u32::MAX), (&mut out, 0u32))
    };
    assert_refused!(deep, Geometry, "recurse: a stack of");
    Ok(kernels.nothing(&mut queue, Grid::new(1, 1024).with_lds_bytes(lds))?.wait()?)
}

fn arguments_too_large_for_the_queue_name_the_option(rig: &Rig) -> Outcome {
    let (large, mut out) = (rig.kernel(ARGUMENTS, "large")?, rig.gpu.alloc::<u32>(1)?);
    let (mut small, mut usual) = (rig.small_queue::<Compute>()?, rig.queue::<Compute>()?);
    let page: [u32; 256] = std::array::from_fn(|index| index as u32 + 1);
    // SAFETY: it writes one word.
    unsafe {
        let refused = small.launch(&large, Grid::new(1, 1), (&mut out, page));
        assert_refused!(refused, Arguments, "allows 512", "argument_bytes");
        usual.launch(&large, Grid::new(1, 1), (&mut out, page))?;
    }
    assert_eq!(out.to_vec()?, [257]);
    Ok(())
}
