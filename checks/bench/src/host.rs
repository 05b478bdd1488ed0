//! What the runtime costs the host. The software GPU is stalled meanwhile, so it is a driver that
//! does nothing.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use kfd::{
    Batch, Buffer, ComputeQueue, Condition, Context, Device, GpuAddr, Grid, Kernel, QueueOptions,
    Target,
};
use kfd_sim::{Call, Sim};

use crate::{SAXPY, meter};

const SAXPY_GFX1030: &[u8] = include_bytes!("../generated/saxpy-gfx1030.hsaco");
const SAXPY_BUNDLE: &[u8] = include_bytes!("../../../kfd/generated/saxpy.hsaco");
const BASICS: &[u8] = include_bytes!("../../../kfd/tests/generated/basics.hsaco");
const SERVICES: &[u8] = include_bytes!("../../../kfd/tests/generated/services.hsaco");
const CALLS: u32 = 2000;
const N: u32 = 256;

struct Rig {
    sim: Arc<Sim>,
    gpu: Device,
    code: &'static [u8],
    saxpy: Kernel,
    under_callgrind: bool,
}

impl Rig {
    fn new(under_callgrind: bool) -> Result<Self> {
        Self::on(Target::GFX1100, SAXPY, under_callgrind)
    }

    fn on(target: Target, code: &'static [u8], under_callgrind: bool) -> Result<Self> {
        let sim = unchecked(target)?;
        let gpu = Context::with_os(sim.clone())?.device(0)?;
        let saxpy = gpu.load(code)?.kernel("saxpy")?;
        Ok(Self { sim, gpu, code, saxpy, under_callgrind })
    }

    /// Runs `work` on a queue that has room for all of it, and whose pages are already touched.
    fn with_queue(&self, work: impl FnOnce(&mut ComputeQueue) -> Result<()>) -> Result<()> {
        let options = QueueOptions::new().ring_bytes(4 << 20).argument_bytes(4 << 20);
        let mut queue = self.gpu.compute_queue_with(options)?;
        // Once round the ring and the argument memory, which only the times would notice.
        for _ in 0..if self.under_callgrind { 1 } else { (4 << 20) / 128 } {
            // SAFETY: an empty grid runs nothing.
            unsafe {
                queue.launch(
                    &self.saxpy,
                    Grid::new(0, 1),
                    (GpuAddr::NULL, GpuAddr::NULL, 0.0f32, 0u32),
                )
            }?;
        }
        queue.finish()?;
        self.sim.stall();
        work(&mut queue)?;
        queue.abort();
        self.sim.resume();
        Ok(())
    }

    /// Calls `step` once to warm up, and then measures `calls` more.
    fn measure(
        &self,
        key: &str,
        calls: u32,
        mut step: impl FnMut() -> kfd::Result<()>,
    ) -> Result<()> {
        self.measure_runs(key, calls, |calls| (0..calls).try_for_each(|_| step()))
    }

    /// Likewise, for a `run` that makes the given number of calls itself.
    fn measure_runs(
        &self,
        key: &str,
        calls: u32,
        mut run: impl FnMut(u32) -> kfd::Result<()>,
    ) -> Result<()> {
        run(1)?;
        let system_calls = self.sim.calls().total();
        let (allocations, started) = (meter::allocations(), meter::thread_time());
        meter::measured(&mut || run(calls))?;
        let (time, allocations) =
            (meter::thread_time() - started, meter::allocations() - allocations);
        let system_calls = self.sim.calls().total() - system_calls;
        if self.under_callgrind {
            println!("{key}_instructions {calls}");
        } else {
            let each = |total: u64| total as f64 / f64::from(calls);
            println!("{key}_ns {:.0}", each(time.as_nanos() as u64));
            println!("{key}_allocations {:.3}", each(allocations));
            println!("{key}_os_calls {:.3}", each(system_calls));
        }
        Ok(())
    }

    fn print(&self, key: &str, value: usize) {
        if !self.under_callgrind {
            println!("{key} {value}");
        }
    }

    fn buffer(&self) -> kfd::Result<Buffer<f32>> {
        self.gpu.alloc(N as usize)
    }

    /// Of a kernel with four arguments that declares host calls, and makes none.
    fn declared_service(&self) -> Result<()> {
        let prepared = self.gpu.load(SERVICES)?.kernel("request")?.prepare(Grid::new(1, 1))?;
        let mut reply = self.buffer()?;
        self.with_queue(|queue| {
            self.measure("hostcall_launch", CALLS, || {
                let arguments = (&mut reply, black_box(0u64), 0u64, 0u64);
                // SAFETY: asked for no service, it touches no memory.
                unsafe { queue.launch_prepared(black_box(&prepared), arguments) }.map(drop)
            })
        })
    }

    /// Of a kernel with two arguments and a stack.
    fn scratch(&self, prefix: &str) -> Result<()> {
        let prepared = self.gpu.load(BASICS)?.kernel("stack_16")?.prepare(Grid::new(1, 1))?;
        let mut out = self.buffer()?;
        self.with_queue(|queue| {
            self.measure(&format!("{prefix}scratch_launch"), CALLS, || {
                // SAFETY: its one thread writes one dword.
                unsafe { queue.launch_prepared(black_box(&prepared), (&mut out, black_box(1u32))) }
                    .map(drop)
            })
        })
    }

    /// Each key begins with `prefix`.
    fn launches(&self, prefix: &str) -> Result<()> {
        let (x, mut y) = (self.buffer()?, self.buffer()?);
        let (saxpy, prepared) = (&self.saxpy, self.saxpy.prepare(Grid::covering(N, 256))?);
        let kernels = [saxpy, &self.gpu.load(self.code)?.kernel("saxpy")?];
        self.with_queue(|queue| {
            self.measure(&format!("{prefix}launch"), CALLS, || {
                // SAFETY: SAXPY touches `N` elements of each buffer.
                unsafe {
                    queue.launch_prepared(black_box(&prepared), (&mut y, &x, black_box(2.0f32), N))
                }
                .map(drop)
            })?;
            self.measure(&format!("{prefix}unprepared_launch"), CALLS, || {
                let grid = Grid::new(black_box(1), black_box(N));
                // SAFETY: as above.
                unsafe { queue.launch(black_box(saxpy), grid, (&mut y, &x, black_box(2.0f32), N)) }
                    .map(drop)
            })?;
            self.measure(&format!("{prefix}enqueue"), CALLS, || {
                let grid = Grid::new(black_box(1), black_box(N));
                // SAFETY: as above.
                unsafe { queue.enqueue(black_box(saxpy), grid, (&mut y, &x, black_box(2.0f32), N)) }
            })?;
            let mut turn = 0;
            self.measure(&format!("{prefix}mixed_enqueue"), CALLS, || {
                turn ^= 1;
                let (kernel, grid) = (kernels[turn], Grid::new(black_box(1), black_box(N)));
                // SAFETY: as above.
                unsafe { queue.enqueue(kernel, grid, (&mut y, &x, black_box(2.0f32), N)) }
            })?;
            queue.flush()?;
            let before = queue.unread_bytes()?;
            // SAFETY: as above.
            unsafe { queue.launch_prepared(&prepared, (&mut y, &x, 2.0f32, N)) }?;
            self.print(&format!("{prefix}launch_dwords"), (queue.unread_bytes()? - before) / 4);
            Ok(())
        })
    }

    fn batches(&self) -> Result<()> {
        let (x, y) = (self.buffer()?, self.gpu.alloc::<f32>(1001 * N as usize)?);
        let parts = (0..=1000).map(|part| y.slice(part * N as usize..(part + 1) * N as usize));
        let mut parts = parts.collect::<kfd::Result<Vec<_>>>()?;
        let prepared = self.saxpy.prepare(Grid::covering(N, 256))?;
        let record = |batch: &mut Batch, parts: &mut [Buffer<f32>]| {
            let (prepared, a) = black_box((&prepared, 2.0f32));
            for part in parts {
                // SAFETY: SAXPY touches `N` elements of each buffer.
                unsafe { batch.overlap().launch_prepared(prepared, (part, &x, a, N)) }?;
            }
            kfd::Result::Ok(())
        };
        self.with_queue(|queue| {
            // A first batch leaves memory in the pool, as in a program that records many.
            record(&mut queue.batch(), &mut parts)?;

            let (mut batch, mut done) = (queue.batch(), 0);
            self.measure_runs("batch_launch", 1000, |calls| {
                done += calls as usize;
                record(&mut batch, &mut parts[done - calls as usize..done])
            })?;
            let before = batch.dwords();
            record(&mut batch, &mut parts[..1])?;
            self.print("batch_launch_dwords", batch.dwords() - before);
            self.measure("replay", CALLS, || queue.submit(&mut batch).map(drop))?;

            (0..99).try_for_each(|_| record(&mut batch, &mut parts))?;
            self.measure("replay_100000", CALLS, || queue.submit(&mut batch).map(drop))
        })
    }

    /// Batches on two queues in turn, which all write one buffer and all stay alive.
    fn many_batches(&self) -> Result<()> {
        let (queues, x) = ([self.gpu.compute_queue()?, self.gpu.compute_queue()?], self.buffer()?);
        for count in [100, 1000] {
            let (mut y, mut batches) = (self.buffer()?, Vec::new());
            self.measure(&format!("record_{count}_batches"), count, || {
                let mut batch = queues[batches.len() % 2].batch();
                // SAFETY: SAXPY touches `N` elements of each buffer.
                unsafe {
                    batch.launch(&self.saxpy, Grid::covering(N, 256), (&mut y, &x, 1.0f32, N))
                }?;
                batches.push(batch);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// As an inference engine makes one token.
    fn updated_replay(&self) -> Result<()> {
        let mut buffers = (0..600).map(|_| self.buffer()).collect::<kfd::Result<Vec<_>>>()?;
        self.with_queue(|queue| {
            let (mut batch, mut launches) = (queue.batch(), Vec::new());
            for [y, x] in buffers.as_chunks_mut().0 {
                // SAFETY: SAXPY touches `N` elements of each buffer, whatever the factor.
                launches.push(unsafe {
                    batch.launch(&self.saxpy, Grid::covering(N, 256), (y, &*x, 1.0f32, N))
                }?);
            }
            queue.submit(&mut batch)?;
            let (changed, mut token) =
                (launches.into_iter().step_by(30).collect::<Vec<_>>(), 0.0f32);
            self.measure("updated_replay", CALLS, || {
                token += 1.0;
                for &launch in &changed {
                    // SAFETY: as above.
                    unsafe { batch.set_argument(launch, 2, token) }?;
                }
                queue.submit(&mut batch).map(drop)
            })
        })
    }
}

pub(crate) fn submissions(under_callgrind: bool) -> Result<()> {
    let rig = Rig::new(under_callgrind)?;
    rig.launches("")?;
    let gfx1030 = Rig::on(Target::GFX1030, SAXPY_GFX1030, under_callgrind)?;
    gfx1030.launches("gfx1030_")?;
    gfx1030.scratch("gfx1030_")?;
    Rig::on(Target::GFX90A, SAXPY_BUNDLE, under_callgrind)?.launches("gfx90a_")?;
    // With several XCCs, its queues are AQL.
    Rig::on(Target::GFX942, SAXPY_BUNDLE, under_callgrind)?.launches("aql_")?;
    rig.batches()?;
    rig.updated_replay()?;
    rig.many_batches()?;
    rig.measure("small_buffer", CALLS, || rig.buffer().map(drop))?;
    let context = rig.gpu.context();
    rig.measure("signal", CALLS, || context.signal(0).map(drop))?;
    rig.scratch("")?;
    rig.declared_service()
}

/// From nothing to a compute queue.
pub(crate) fn start_up() -> Result<()> {
    let sim = unchecked(Target::GFX1100)?;
    let (threads, faults) = (meter::threads_not_named("kfd-sim")?, meter::page_faults());
    let _queue = Context::with_os(sim.clone())?.device(0)?.compute_queue()?;
    println!("start_up_touched_kb {}", (meter::page_faults() - faults) * 4);
    println!("start_up_ioctls {}", sim.calls().of(Call::Ioctl));
    // A new thread takes a moment to name itself.
    std::thread::sleep(Duration::from_millis(100));
    println!("start_up_threads {}", meter::threads_not_named("kfd-sim")?.saturating_sub(threads));
    Ok(())
}

pub(crate) fn waiting() -> Result<()> {
    let rig = Rig::new(false)?;
    let context = rig.gpu.context();
    let (signal, mut queue) = (context.signal(0)?, rig.gpu.compute_queue()?);
    let fence = queue.wait_signal(&signal, Condition::Equal(1))?;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(500));
            signal.store(1)
        });
        let started = meter::thread_time();
        fence.wait()?;
        println!("wait_500_ms_cpu_ms {:.2}", (meter::thread_time() - started).as_secs_f64() * 1e3);
        anyhow::Ok(())
    })?;

    let idle_cpu_ms = || {
        std::thread::sleep(Duration::from_millis(200));
        let started = meter::process_time();
        std::thread::sleep(Duration::from_secs(1));
        (meter::process_time() - started).as_secs_f64() * 1e3
    };
    println!("sim_idle_cpu_ms_per_s {:.2}", idle_cpu_ms());
    drop(queue);
    let pending =
        (0..10_000).map(|_| context.signal(0)?.completion(Condition::Equal(1)).on_done(drop));
    let pending = pending.collect::<kfd::Result<Vec<_>>>()?;
    println!("pending_10000_cpu_ms_per_s {:.2}", idle_cpu_ms());
    ensure!(
        pending.into_iter().all(kfd::Callback::cancel),
        "a callback ran though its signal never changed"
    );
    Ok(())
}

/// With no check on, the runtime does exactly what it does for a real GPU.
fn unchecked(target: Target) -> Result<std::sync::Arc<Sim>> {
    Ok(Sim::builder().gpu(target).strict(true).without_check(kfd_sim::Check::Memory).build()?)
}
