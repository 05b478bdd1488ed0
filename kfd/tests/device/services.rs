//! `printf`, `assert`, `malloc` and the grid barrier.

use std::sync::{Arc, Mutex, mpsc};

use kfd::{
    Compute, ComputeQueue, Executable, FaultKind, Fence, Grid, Kernel, OutputStream, QueueOptions,
    Target,
};
use kfd_sim::{Cause, GpuOptions, Sim};

use crate::harness::*;

const SERVICES: &[u8] = include_bytes!("../generated/services.hsaco");
/// The same OpenCL kernels, with another format under the same number.
const PRINTF_N: &[u8] = include_bytes!("../generated/printf-n.hsaco");
const PRINTF_M: &[u8] = include_bytes!("../generated/printf-m.hsaco");

const SOME: &[Target] =
    &[Target::GFX900, Target::GFX1030, Target::GFX1100, Target::GFX942, Target::GFX1201];
const HALT: &[Cause] = &[Cause::WaveHalted];

pub(crate) const CASES: &[Case] = &[
    case!(host_calls_are_written_before_the_fence),
    case!(a_printf_buffer_is_written_before_the_fence).on(SOME),
    case!(a_kernel_is_served_while_nobody_waits).on(FEW),
    case!(a_callback_may_wait_for_a_kernel_that_prints).once(),
    case!(a_sink_that_panics_stops_no_kernel).once(),
    case!(opencl_has_its_vectors_and_each_object_its_formats).on(SOME),
    case!(a_trap_carries_the_text_of_its_own_launch).on(SOME).provokes(HALT),
    case!(a_trap_does_not_lose_the_printf_buffer).on(FEW).provokes(HALT),
    case!(a_bad_call_stops_only_its_queue).on(FEW),
    case!(freed_blocks_are_used_again_and_then_returned)
        .on(FEW)
        .machine(|it| Sim::builder().gpu(GpuOptions::new(it).vram_bytes(256 << 20))),
    case!(blocks_are_aligned_and_outlive_their_launch).on(FEW),
    case!(every_workgroup_meets_at_the_grid_barrier),
    case!(work_that_would_miss_the_queues_gws_is_refused).on(&[Target::GFX90A]),
    case!(without_atomics_only_a_real_call_fails_and_says_why)
        .on(FEW)
        .machine(|it| Sim::builder().gpu(GpuOptions::new(it).pcie_atomics(false)))
        .provokes(&[Cause::PageFault]),
];

/// What kernels have written since it was last taken. Stderr's lines start with `!`.
struct Text(Arc<Mutex<String>>);

impl Text {
    fn of(rig: &Rig) -> Outcome<Self> {
        need(rig.gpu.has_host_atomics(), "PCIe atomics")?;
        let text = Arc::<Mutex<String>>::default();
        let theirs = text.clone();
        rig.context.set_output(move |stream, bytes| {
            // A fence that does not wait for the sink would be done meanwhile.
            std::thread::sleep(BRIEF / 10);
            let mark = if stream == OutputStream::Stderr { "!" } else { "" };
            *theirs.lock().unwrap() += &format!("{mark}{}", String::from_utf8_lossy(bytes));
        })?;
        Ok(Self(text))
    }

    fn take(&self) -> String {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    fn take_sorted(&self) -> String {
        let text = self.take();
        let mut lines: Vec<_> = text.lines().collect();
        lines.sort_unstable();
        lines.join(" ")
    }
}

fn say<L: Launcher>(
    on: &mut L,
    kernel: &Kernel,
    groups: u32,
    first: u32,
) -> kfd::Result<L::Ticket> {
    // SAFETY: it touches only the runtime's buffers for services.
    unsafe { on.run(kernel, Grid::new(groups, 1), (first,)) }
}

fn every_way_to_launch_prints(rig: &Rig, file: &[u8]) -> Outcome {
    let (text, kernel) = (Text::of(rig)?, rig.kernel(file, "say")?);
    let mut queue = rig.small_queue::<Compute>()?;
    for first in [10, 20, 30] {
        say(&mut queue, &kernel, 2, first)?.wait()?;
        assert_eq!(text.take_sorted(), format!("n={first} n={}", first + 1));
    }
    (0..20).try_for_each(|number| say(&mut Enqueue(&mut queue), &kernel, 1, number))?;
    queue.flush()?.wait()?;
    assert_eq!(text.take(), (0..20).map(|number| format!("n={number}\n")).collect::<String>());

    let mut batch = queue.batch();
    let first = say(&mut batch, &kernel, 1, 1)?;
    // SAFETY: as in `say`.
    unsafe { batch.overlap().launch(&kernel, Grid::new(1, 1), (7u32,)) }?;
    queue.submit(&mut batch)?;
    // SAFETY: the same, whatever the grid and the number.
    unsafe { batch.set_grid(first, Grid::new(2, 1)).and(batch.set_argument(first, 0, 3u32)) }?;
    queue.submit(&mut batch)?.wait()?;
    assert_eq!(text.take_sorted(), "n=1 n=3 n=4 n=7 n=7");

    let flags = rig.gpu.upload(&[0u32, 1])?;
    batch.clear();
    for index in 0..2 {
        batch.when(&flags, index, |batch| say(batch, &kernel, 1, index as u32))?;
    }
    queue.submit(&mut batch)?.wait()?;
    assert_eq!(text.take(), "n=1\n");
    Ok(())
}

fn host_calls_are_written_before_the_fence(rig: &Rig) -> Outcome {
    every_way_to_launch_prints(rig, SERVICES)
}

fn a_printf_buffer_is_written_before_the_fence(rig: &Rig) -> Outcome {
    every_way_to_launch_prints(rig, PRINTF_N)
}

fn a_kernel_is_served_while_nobody_waits(rig: &Rig) -> Outcome {
    need(rig.gpu.has_host_atomics(), "PCIe atomics")?;
    let ((sender, lines), mut queue) = (mpsc::channel(), rig.queue::<Compute>()?);
    rig.context.set_output(move |_, text| drop(sender.send(text.to_vec())))?;
    for file in [SERVICES, PRINTF_N] {
        say(&mut queue, &rig.kernel(file, "say")?, 1, 5)?;
        assert_eq!(lines.recv_timeout(PATIENCE)?, b"n=5\n");
    }
    Ok(())
}

fn a_callback_may_wait_for_a_kernel_that_prints(rig: &Rig) -> Outcome {
    let (text, kernel) = (Text::of(rig)?, rig.kernel(SERVICES, "say")?);
    let ((sender, outcome), mut queue) = (mpsc::channel(), rig.queue::<Compute>()?);
    queue.fence().completion().on_done(move |_| {
        drop(sender.send(say(&mut queue, &kernel, 1, 8).and_then(|fence| fence.wait())));
    })?;
    outcome.recv_timeout(PATIENCE)??;
    assert_eq!(text.take(), "n=8\n");
    Ok(())
}

fn a_sink_that_panics_stops_no_kernel(rig: &Rig) -> Outcome {
    need(rig.gpu.has_host_atomics(), "PCIe atomics")?;
    let (kernel, mut queue) = (rig.kernel(SERVICES, "say")?, rig.queue::<Compute>()?);
    rig.context.set_output(|_, _| std::panic::resume_unwind(Box::new(())))?;
    say(&mut queue, &kernel, 3, 0)?.wait()?;
    let text = Text::of(rig)?;
    say(&mut queue, &kernel, 1, 9)?.wait()?;
    assert_eq!(text.take(), "n=9\n");
    Ok(())
}

fn opencl_has_its_vectors_and_each_object_its_formats(rig: &Rig) -> Outcome {
    let (text, mut queue) = (Text::of(rig)?, rig.queue::<Compute>()?);
    // Each object is dropped while its launch is pending.
    for file in [PRINTF_N, PRINTF_M, PRINTF_N] {
        say(&mut queue, &rig.kernel(file, "say")?, 1, 4)?;
    }
    // SAFETY: it touches only the printf buffer.
    unsafe { queue.launch(&rig.kernel(PRINTF_M, "formats")?, Grid::new(1, 1), (1.5f32, 7)) }?
        .wait()?;
    assert_eq!(
        text.take(),
        "n=4\nm=4\nn=4\n\
         a: 1.50\t|vwxyz|k -7 -30064771072 7.500000e-01 abcd\n\
         1.5,2.0,3.0,-4.0 -7,7 0x7,0,0xffff -1,7 1.500000,-0.000977\n"
    );
    Ok(())
}

fn a_trap_carries_the_text_of_its_own_launch(rig: &Rig) -> Outcome {
    let (text, kernel) = (Text::of(rig)?, rig.kernel(SERVICES, "complain")?);
    let complain = |queue: &mut ComputeQueue, number: u32, traps: u32| {
        // SAFETY: it touches only the host-call buffer.
        unsafe { queue.launch(&kernel, Grid::new(1, 1), (number, traps)) }?.wait()
    };
    let error = complain(&mut rig.queue()?, 13, 1).unwrap_err();
    let fault = error.fault().expect("it is a fault");
    assert_eq!((fault.kind, fault.message.as_deref()), (FaultKind::Abort, Some("n=13")));
    assert!(error.to_string().contains("(n=13)"), "{error}");

    let mut queue = rig.queue()?;
    complain(&mut queue, 14, 0)?;
    let silent = rig.basics()?.trap(&mut queue, "aborts", &mut rig.gpu.zeroed(1)?)?;
    assert_eq!(silent.wait().unwrap_err().fault().expect("it is a fault").message, None);
    assert_eq!(text.take(), "!n=13\n!n=14\n");
    Ok(())
}

fn a_trap_does_not_lose_the_printf_buffer(rig: &Rig) -> Outcome {
    let (text, mut queue) = (Text::of(rig)?, rig.queue::<Compute>()?);
    assert_refused!(say(&mut queue, &rig.kernel(PRINTF_N, "last_words")?, 1, 2)?.wait(), Fault);
    assert_eq!(text.take(), "last 2\n");
    Ok(())
}

const CALL: u64 = 1;
const MEMORY: u64 = 3;

fn request(
    code: &Executable,
    queue: &mut ComputeQueue,
    [service, a, b]: [u64; 3],
) -> kfd::Result<u64> {
    let (kernel, mut reply) = (code.kernel("request")?, code.device().zeroed::<u64>(1)?);
    // SAFETY: it writes one word of `reply`.
    let _: Fence = unsafe { queue.launch(&kernel, Grid::new(1, 1), (&mut reply, service, a, b)) }?;
    Ok(reply.to_vec()?[0])
}

fn a_bad_call_stops_only_its_queue(rig: &Rig) -> Outcome {
    let (text, code) = (Text::of(rig)?, rig.gpu.load(SERVICES)?);
    let mut bystander = rig.queue::<Compute>()?;
    for (call, words) in [
        ([CALL, 0x1234, 0], "call address 0x1234"),
        ([MEMORY, 0x7000, 0], "freed 0x7000"),
        ([77, 0, 0], "host call 0x0000004d"),
        ([2, 5 << 8, 0], "a message's id is 0x5"),
    ] {
        assert_refused!(request(&code, &mut rig.queue()?, call), Fault, "bad host call", words);
    }
    say(&mut bystander, &code.kernel("say")?, 1, 6)?.wait()?;
    assert_eq!(text.take(), "n=6\n");
    Ok(())
}

fn freed_blocks_are_used_again_and_then_returned(rig: &Rig) -> Outcome {
    let (kernel, mut queue) = (rig.kernel(SERVICES, "churn")?, rig.queue::<Compute>()?);
    let (mut rounds, bytes) = (rig.gpu.upload(&[20u64])?, 64u64 << 20);
    let before = rig.gpu.available_memory()?;
    // SAFETY: it touches one word of `rounds`, and its own blocks.
    unsafe { queue.launch(&kernel, Grid::new(1, 1), (&mut rounds, bytes)) }?;
    assert_eq!(rounds.to_vec()?, [20]);
    let started = std::time::Instant::now();
    while rig.gpu.available_memory()? + bytes / 2 < before {
        assert!(started.elapsed() < PATIENCE, "the heap keeps the block");
        std::thread::sleep(BRIEF);
    }
    Ok(())
}

fn blocks_are_aligned_and_outlive_their_launch(rig: &Rig) -> Outcome {
    need(rig.gpu.has_host_atomics(), "PCIe atomics")?;
    let (code, mut queue) = (rig.gpu.load(SERVICES)?, rig.queue()?);
    for (bytes, alignment) in [(3073, 4096), (3073, 4096), (20_000, 4096), (2 << 20, 2 << 20)] {
        let block = request(&code, &mut queue, [MEMORY, 0, bytes])?;
        assert!(block != 0 && block % alignment == 0, "{bytes} bytes at {block:#x}");
    }
    assert_eq!(request(&code, &mut queue, [MEMORY, 0, u64::MAX])?, 0);
    let block = request(&code, &mut rig.queue()?, [MEMORY, 0, 8192])?;
    request(&rig.gpu.load(SERVICES)?, &mut queue, [MEMORY, block, 0])?;
    assert_refused!(request(&code, &mut queue, [MEMORY, block, 0]), Fault, "already freed");
    Ok(())
}

fn every_workgroup_meets_at_the_grid_barrier(rig: &Rig) -> Outcome {
    let queue = rig.gpu.compute_queue_with(QueueOptions::new().cooperative());
    need(!queue.as_ref().is_err_and(|it| it.kind() == kfd::ErrorKind::Unsupported), "GWS")?;
    let (mut queue, kernel) = (queue?, rig.kernel(SERVICES, "meet")?);
    let mut out = rig.gpu.alloc::<u32>(10)?;
    let all_saw = |groups: usize| [vec![groups as u32; groups + 1], vec![0; 9 - groups]].concat();
    for groups in [9, 1, 4] {
        queue.fill(&mut out, 0)?;
        // SAFETY: it touches a word for each workgroup, and one more.
        unsafe { queue.launch(&kernel, Grid::new(groups, 1), (&mut out,)) }?;
        assert_eq!(out.to_vec()?, all_saw(groups as usize));
    }
    let mut batch = queue.batch();
    batch.fill(&mut out, 0)?;
    // SAFETY: as above.
    let launch = unsafe { batch.launch(&kernel, Grid::new(3, 1), (&mut out,)) }?;
    for groups in [3, 7] {
        // SAFETY: as above.
        unsafe { batch.set_grid(launch, Grid::new(groups, 1)) }?;
        queue.submit(&mut batch)?;
        queue.submit(&mut batch)?;
        assert_eq!(out.to_vec()?, all_saw(groups as usize));
    }
    Ok(())
}

fn work_that_would_miss_the_queues_gws_is_refused(rig: &Rig) -> Outcome {
    need(rig.gpu.node().target_properties().gws_grid_barrier, "a barrier in GWS")?;
    let mut queue = rig.gpu.compute_queue_with(QueueOptions::new().cooperative().aql())?;
    let (kernel, mut out) = (rig.kernel(SERVICES, "meet")?, rig.gpu.zeroed::<u32>(3)?);
    let (grid, mut batch) = (Grid::new(2, 1), queue.batch());
    // SAFETY: it touches a word for each workgroup, and one more.
    unsafe {
        let part = queue.launch(&kernel, grid.with_part([0; 3], 2), (&mut out,));
        assert_refused!(part, Unsupported, "grid barrier");
        batch.launch(&kernel, grid, (&mut out,))?;
    }
    queue.submit(&mut batch)?;
    batch.when(&out, 0, |_| Ok(()))?;
    assert_refused!(queue.submit(&mut batch), Unsupported, "grid barrier");
    assert_eq!(out.to_vec()?, [2; 3]);
    Ok(())
}

fn without_atomics_only_a_real_call_fails_and_says_why(rig: &Rig) -> Outcome {
    need(!rig.gpu.has_host_atomics(), "a GPU behind PCIe")?;
    let (code, mut queue) = (rig.gpu.load(SERVICES)?, rig.queue()?);
    assert_eq!(request(&code, &mut queue, [0; 3])?, 0);
    assert_refused!(request(&code, &mut queue, [MEMORY, 0, 8]), Fault, "needs PCIe atomics");
    Ok(())
}
