//! What the runtime tells the checks of buffers, launches and queues.

use kfd::{Grid, Memory, QueueOptions, Target};
use kfd_sim::{Cause, Check, Driver, Sim};

use crate::{BUGGY, Bench, MENDED, counting, strict};

const POISON: u32 = 0x7ffb_ffad;

fn bench(code: &[u8]) -> kfd::Result<Bench> {
    Bench::new(strict(), Target::GFX1100, code)
}

impl Bench {
    /// Runs a kernel of `bugs.c` in one workgroup.
    fn run(&mut self, name: &str, arguments: impl kfd::Arguments) -> kfd::Result<()> {
        // SAFETY: the software GPU sees any mistake.
        unsafe { self.queue.launch(&self.code.kernel(name)?, Grid::new(1, 128), arguments) }?.wait()
    }

    fn causes(&self) -> Vec<Cause> {
        self.sim.problems().iter().map(|report| report.cause).collect()
    }
}

#[test]
fn the_callers_error_names_the_finding() -> kfd::Result<()> {
    let mut bench = bench(BUGGY)?;
    let (mut out, input) = (bench.gpu.zeroed::<u32>(100)?, bench.gpu.zeroed::<u32>(1)?);
    let error = bench.run("writes_past_end", (&mut out, &input, 100u32)).unwrap_err().to_string();
    for words in [
        "was stopped",
        "out-of-bounds",
        "4 bytes past argument 0",
        "wave 3, lane 4",
        "writes_past_end+0x",
        "bugs.c:",
    ] {
        assert!(error.contains(words), "{error}");
    }
    assert!(!error.contains("hang"), "{error}");
    Ok(())
}

#[test]
fn every_kind_of_buffer_has_exact_bounds() -> kfd::Result<()> {
    for memory in [Memory::vram().dedicated(), Memory::gtt(), Memory::pinned()] {
        for is_bare in [false, true] {
            let mut bench = bench(BUGGY)?;
            let mut out = bench.gpu.zeroed_in::<u32>(100, memory)?;
            let error = match is_bare {
                true => bench.run("writes_past_end", (out.address(), kfd::GpuAddr::NULL, 100u32)),
                false => bench.run("writes_past_end", (&mut out, kfd::GpuAddr::NULL, 100u32)),
            };
            let error = error.unwrap_err().to_string();
            assert!(error.contains("4 bytes past argument 0, a buffer of 400 bytes"), "{error}");
        }
    }
    Ok(())
}

#[test]
fn a_bare_pointer_may_reach_the_rest_of_a_sliced_buffer() -> kfd::Result<()> {
    let mut bench = bench(MENDED)?;
    let whole = bench.gpu.upload(&counting(200))?;
    bench.run("reads_past_end", (whole.slice(100..)?.address(), &whole.slice(..100)?, 100u32))?;
    assert_eq!(whole.to_vec()?[100..199], counting(100)[1..]);
    Ok(())
}

#[test]
fn a_large_buffers_address_is_not_reused_at_once() -> kfd::Result<()> {
    let mut bench = bench(MENDED)?;
    let stale = bench.gpu.zeroed::<u32>(1 << 20)?.address();
    let _next = bench.gpu.zeroed::<u32>(1 << 20)?;
    let error = bench.run("writes_past_end", (stale, stale, 1u32)).unwrap_err().to_string();
    assert!(error.contains("argument 0, an allocation of 4194304 bytes that was freed"), "{error}");
    Ok(())
}

#[test]
fn new_buffers_hold_poison_and_never_old_data() -> kfd::Result<()> {
    let gpu = Bench::new(strict().driver(Driver::Latest), Target::GFX1100, MENDED)?.gpu;
    for (len, memory) in [(1000, Memory::vram()), (1 << 20, Memory::vram()), (1000, Memory::gtt())]
    {
        drop(gpu.upload_in(&vec![7u32; len], memory)?);
        assert!(gpu.alloc_in::<u32>(len, memory)?.to_vec()?.iter().all(|&it| it == POISON));
    }
    Ok(())
}

#[test]
fn uploaded_data_may_equal_the_poison() -> kfd::Result<()> {
    let mut bench = Bench::new(strict().check(Check::Init), Target::GFX1100, MENDED)?;
    let (mut out, input) = (bench.gpu.alloc::<u32>(100)?, bench.gpu.upload(&[POISON; 100])?);
    bench.run("launches_overlap", (&mut bench.gpu.zeroed::<u32>(100)?, &input, 100u32))?;
    bench.queue.copy(&mut out, &bench.gpu.alloc(100)?)?.wait()?;
    assert_eq!(bench.causes(), [], "a copy is no use");
    assert!(bench.run("launches_overlap", (&mut out, &input, 100u32)).is_err());
    assert_eq!(bench.causes(), [Cause::Uninitialised]);
    Ok(())
}

#[test]
fn a_replay_is_judged_by_the_arguments_that_it_was_submitted_with() -> kfd::Result<()> {
    let mut bench = bench(MENDED)?;
    let (mut long, mut short) = (bench.gpu.zeroed::<u32>(100)?, bench.gpu.zeroed::<u32>(10)?);
    let (kernel, mut batch) = (bench.code.kernel("writes_past_end")?, bench.queue.batch());
    // SAFETY: the software GPU sees any mistake.
    let launch = unsafe {
        batch.launch(&kernel, Grid::new(1, 128), (&mut long, kfd::GpuAddr::NULL, 100u32))
    }?;
    bench.sim.stall();
    let first = bench.queue.submit(&mut batch)?;
    // SAFETY: as above.
    unsafe { batch.set_argument(launch, 0, &mut short) }?;
    bench.sim.resume();
    first.wait()?;
    let error = bench.queue.submit(&mut batch)?.wait().unwrap_err().to_string();
    assert!(error.contains("4 bytes past argument 0, a buffer of 40 bytes"), "{error}");
    Ok(())
}

#[test]
fn launches_on_two_queues_race_unless_something_orders_them() -> kfd::Result<()> {
    for (is_ordered, aql) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut bench = Bench::new(strict().check(Check::Races), Target::GFX1100, MENDED)?;
        let (out, input) = (bench.gpu.zeroed::<u32>(100)?, bench.gpu.zeroed::<u32>(100)?);
        let mut out = if is_ordered { out } else { out.unordered() };
        let mut other = bench.gpu.compute_queue_with(if aql {
            QueueOptions::new().aql()
        } else {
            QueueOptions::new()
        })?;
        let (kernel, grid) = (bench.code.kernel("launches_overlap")?, Grid::new(1, 128));
        bench.sim.stall();
        // SAFETY: the software GPU sees any mistake.
        unsafe {
            // The second queue's launch starts only when the first has ended.
            let mut unrelated = bench.gpu.alloc::<u32>(100)?;
            other.launch(&kernel, grid, (&mut unrelated, &input, 100u32))?;
            bench.queue.launch(&kernel, grid, (&mut out, &input, 100u32))?;
            other.launch(&kernel, grid, (&mut out, &input, 100u32))?;
            bench.sim.resume();
            assert_eq!(other.finish().is_ok(), is_ordered, "{:?}", bench.sim.problems());
        }
        assert_eq!(bench.causes(), [Cause::Race][usize::from(is_ordered)..]);
    }
    Ok(())
}

#[test]
fn without_strict_mode_repeats_are_counted() -> kfd::Result<()> {
    let mut bench = Bench::new(Sim::builder().check(Check::Memory), Target::GFX1100, BUGGY)?;
    let mut out = bench.gpu.zeroed::<u32>(100)?;
    for _ in 0..3 {
        bench.run("writes_past_end", (&mut out, kfd::GpuAddr::NULL, 100u32))?;
    }
    let reports = bench.sim.problems();
    assert_eq!(
        reports.iter().map(|it| (it.cause, it.count)).collect::<Vec<_>>(),
        [(Cause::OutOfBounds, 3)]
    );
    Ok(())
}

#[test]
fn a_check_can_be_left_out_of_strict_mode() -> kfd::Result<()> {
    let mut bench = Bench::new(strict().without_check(Check::Memory), Target::GFX1100, BUGGY)?;
    bench.run("writes_past_end", (&mut bench.gpu.zeroed::<u32>(100)?, kfd::GpuAddr::NULL, 100u32))
}
