//! Kernels on the software GPU, timed in turn with what they are compared to.

use std::ffi::{CString, c_void};
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use kfd::{Buffer, ComputeQueue, Context, GpuAddr, Grid, Kernel, Target};
use kfd_sim::{Builder, Check, Sim};

use super::problems::{FACTOR, KEYS, NAMES, Problem};
use crate::meter;

const RDNA: &[u8] = include_bytes!("../../generated/suite-gfx1100.hsaco");
const CDNA: &[u8] = include_bytes!("../../generated/suite-gfx942.hsaco");

const RUNS: usize = 9;
const NATIVE_PRODUCTS: usize = 24;
const COPIED_BYTES: usize = 200_000_000;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The CPU time of all threads, in milliseconds.
fn cpu_ms(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let before = meter::process_time();
    work()?;
    Ok((meter::process_time() - before).as_secs_f64() * 1e3)
}

/// The medians of two measurements and of their ratio. They alternate, so a slow spell hits both.
fn in_turn(
    runs: usize,
    mut first: impl FnMut() -> Result<f64>,
    mut second: impl FnMut() -> Result<f64>,
) -> Result<[f64; 3]> {
    let pairs = (0..=runs).map(|_| Ok((first()?, second()?))).collect::<Result<Vec<_>>>()?;
    let warm = |figure: fn(&(f64, f64)) -> f64| median(pairs[1..].iter().map(figure).collect());
    Ok([warm(|pair| pair.0), warm(|pair| pair.1), warm(|pair| pair.0 / pair.1)])
}

/// A problem that is ready to launch.
struct Simulated {
    queue: ComputeQueue,
    kernel: Kernel,
    grid: Grid,
    name: &'static str,
    output: Buffer<u32>,
    inputs: [Buffer<u8>; 2],
}

impl Simulated {
    fn new(problem: &Problem, folder: &Path, options: Builder) -> Result<Self> {
        let gpu = Context::with_os(options.gpu(problem.target).build()?)?.device(0)?;
        let (mut grid, is_attention) = (problem.grid, problem.name == "attention");
        let module = if is_attention {
            let lds = std::fs::read_to_string(folder.join("attention.lds"))?;
            grid = grid.with_lds_bytes(lds.parse()?);
            gpu.load(&std::fs::read(folder.join("attention.hsaco"))?)?
        } else {
            gpu.load(if problem.target == Target::GFX942 { CDNA } else { RDNA })?
        };
        Ok(Self {
            queue: gpu.compute_queue()?,
            kernel: module.kernel(problem.name)?,
            grid,
            name: problem.name,
            output: gpu.zeroed(problem.output_dwords)?,
            inputs: [gpu.upload(&problem.inputs[0])?, gpu.upload(&problem.inputs[1])?],
        })
    }

    fn run(&mut self) -> Result<()> {
        let Self { queue, kernel, grid, output, inputs: [a, b], .. } = self;
        // SAFETY: the buffers have the sizes that the kernels were written for.
        let fence = unsafe {
            match self.name {
                "attention" => {
                    let (length, none) = (KEYS as u32, GpuAddr::NULL);
                    queue.launch(kernel, *grid, (&*a, &*b, &*b, output, length, none, none))
                }
                "saxpy" => queue.launch(kernel, *grid, (output, &*a, FACTOR)),
                _ => queue.launch(kernel, *grid, (output, &*a, &*b)),
            }
        };
        Ok(fence?.wait()?)
    }
}

fn one_thread() -> Builder {
    Sim::builder().strict(true).threads(1)
}

type Native = unsafe extern "C" fn(*mut u32, *const u8, *const u8);

fn native(folder: &Path, name: &str) -> Result<Native> {
    let (path, name) = (folder.join("native.so"), CString::new(name)?);
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the library is kernels/speed/native.c, whose functions all have that type.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        ensure!(!library.is_null(), "cannot load {path:?}");
        let function = libc::dlsym(library, name.as_ptr());
        ensure!(!function.is_null(), "{path:?} has no {name:?}");
        Ok(std::mem::transmute::<*mut c_void, Native>(function))
    }
}

fn against_native(problem: &Problem, folder: &Path) -> Result<()> {
    let (name, mut simulated) = (problem.name, Simulated::new(problem, folder, one_thread())?);
    let (function, b) =
        problem.native.as_ref().map_or((name, &problem.inputs[1]), |(name, b)| (name, b));
    let (function, mut expected) = (native(folder, function)?, vec![0; problem.output_dwords]);
    let on_host = || {
        let before = meter::thread_time();
        // SAFETY: the buffers have the sizes that the function was written for.
        unsafe { function(expected.as_mut_ptr(), problem.inputs[0].as_ptr(), b.as_ptr()) };
        Ok((meter::thread_time() - before).as_secs_f64() * 1e3)
    };
    let [ours, theirs, ratio] = in_turn(RUNS, || cpu_ms(|| simulated.run()), on_host)?;
    // Triton rounds the weights to halves.
    let is_close =
        |a, b| name == "attention" && (f32::from_bits(a) - f32::from_bits(b)).abs() < 2e-3;
    let mut results = simulated.output.to_vec()?.into_iter().zip(expected);
    ensure!(results.all(|(a, b)| a == b || is_close(a, b)), "{name} differs from the host's");
    println!("sim_{name}_ms {ours:.2}\nsim_{name}_native_ms {theirs:.2}");
    println!("sim_{name}_times_native {ratio:.1}");
    Ok(())
}

fn checks(problem: &Problem, folder: &Path) -> Result<()> {
    let mut bare = Simulated::new(problem, folder, one_thread().without_check(Check::Memory))?;
    for (key, check, runs) in [("memory", Check::Memory, RUNS), ("all", Check::All, 3)] {
        let mut checked = Simulated::new(problem, folder, one_thread().check(check))?;
        let [.., ratio] = in_turn(runs, || cpu_ms(|| checked.run()), || cpu_ms(|| bare.run()))?;
        println!("sim_{}_check_{key}_times {ratio:.2}", problem.name);
    }
    Ok(())
}

fn two_threads(folder: &Path) -> Result<()> {
    let problem = Problem::new("tiled");
    let timed = |threads| {
        let mut simulated = Simulated::new(&problem, folder, one_thread().threads(threads))?;
        anyhow::Ok(move || {
            let started = Instant::now();
            simulated.run().map(|()| started.elapsed().as_secs_f64())
        })
    };
    println!("sim_two_threads_speed_up {:.2}", in_turn(RUNS, timed(1)?, timed(2)?)?[2]);

    // The machine's own limit: as much native work, of which the threads share nothing that they write.
    let (function, [a, b]) = (native(folder, "tiled")?, &problem.inputs);
    let on_host = |threads: usize| {
        let work = || {
            let mut output = vec![0; problem.output_dwords];
            for _ in 0..NATIVE_PRODUCTS / threads {
                // SAFETY: the buffers have the sizes that the function was written for.
                unsafe { function(output.as_mut_ptr(), a.as_ptr(), b.as_ptr()) };
            }
        };
        let started = Instant::now();
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        Ok(started.elapsed().as_secs_f64())
    };
    let [.., ratio] = in_turn(RUNS, || on_host(1), || on_host(2))?;
    println!("sim_two_threads_native_speed_up {ratio:.2}");
    Ok(())
}

fn copies() -> Result<()> {
    let gpu = Context::with_os(one_thread().gpu(Target::GFX1100).build()?)?.device(0)?;
    let (mut data, mut back) = (vec![0; COPIED_BYTES], vec![1; COPIED_BYTES]);
    fastrand::Rng::with_seed(1).fill(&mut data);
    let (mut queue, mut times) = (gpu.compute_queue()?, [const { Vec::new() }; 5]);
    for _ in 0..3 {
        let (mut from, mut to) = (gpu.alloc::<u8>(COPIED_BYTES)?, gpu.zeroed::<u8>(COPIED_BYTES)?);
        queue.fill(&mut to, 0)?.wait()?;
        times[0].push(cpu_ms(|| Ok(from.write(0, &data)?))?);
        times[1].push(cpu_ms(|| Ok(from.write(0, &data)?))?);
        times[2].push(cpu_ms(|| Ok(queue.copy(&mut to, &from)?.wait()?))?);
        times[3].push(cpu_ms(|| Ok(to.read(0, &mut back)?))?);
        ensure!(back == data, "the copies changed the data");
        let mut fresh = Vec::with_capacity(COPIED_BYTES);
        times[4].push(cpu_ms(|| {
            black_box(&mut fresh).extend_from_slice(&data);
            Ok(())
        })?);
    }
    let keys = ["first_upload", "upload", "on_device", "download", "native_first"];
    for (key, times) in keys.into_iter().zip(times) {
        println!("sim_copy_{key}_gb_per_s {:.2}", COPIED_BYTES as f64 / median(times) / 1e6);
    }
    Ok(())
}

/// Measures the `chosen` parts, or all. `folder` holds what `cargo xtask bench` compiles.
pub(crate) fn run(folder: &Path, chosen: &[String]) -> Result<()> {
    let wants = |name: &str| chosen.is_empty() || chosen.iter().any(|it| it == name);
    let is_there = |name: &&str| *name != "attention" || folder.join("attention.hsaco").exists();
    for problem in NAMES.into_iter().filter(|name| wants(name)).filter(is_there).map(Problem::new) {
        against_native(&problem, folder)?;
        if wants("checks") {
            checks(&problem, folder)?;
        }
    }
    if wants("threads") {
        two_threads(folder)?;
    }
    if wants("copy") {
        copies()?;
    }
    Ok(())
}
