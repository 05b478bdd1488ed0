//! What warm paths do not cost, and what long programs do not keep: allocations and `Os` calls.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use kfd::{ArgumentList, Condition, Context, Device, Grid, Kernel, QueueOptions, Target};
use kfd_sim::Sim;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    /// What this thread has allocated and no thread has freed, once it keeps count.
    static BYTES: Cell<Account> = const { Cell::new(None) };
}

type Account = Option<&'static AtomicIsize>;

struct Counting;

/// A block has its account after it, since the software GPU's thread may be the one to free it.
fn with_account(layout: Layout) -> (Layout, usize) {
    layout.extend(Layout::new::<Account>()).unwrap()
}

// SAFETY: it is the system's allocator, with a count beside it.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        let ((whole, offset), account) = (with_account(layout), BYTES.get());
        // SAFETY: the caller's promise, and the block has room for the account.
        unsafe {
            let block = System.alloc(whole);
            if !block.is_null() {
                block.add(offset).cast::<Account>().write(account);
                account.map(|bytes| bytes.fetch_add(layout.size() as isize, Relaxed));
            }
            block
        }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        let (whole, offset) = with_account(layout);
        // SAFETY: the caller's promise, by which `alloc` made the block.
        unsafe {
            let account = old.add(offset).cast::<Account>().read();
            account.map(|bytes| bytes.fetch_sub(layout.size() as isize, Relaxed));
            System.dealloc(old, whole);
        }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const ROOMY: QueueOptions = QueueOptions::new().ring_bytes(8 << 20).argument_bytes(8 << 20);

fn open(target: Target) -> (Arc<Sim>, Device, Kernel) {
    // The memory check would keep freed buffers from being reused, and remember each launch.
    let sim = Sim::builder()
        .gpu(target)
        .strict(true)
        .without_check(kfd_sim::Check::Memory)
        .build()
        .unwrap();
    let gpu = Context::with_os(sim.clone()).unwrap().device(0).unwrap();
    let saxpy =
        gpu.load(include_bytes!("../generated/saxpy.hsaco")).unwrap().kernel("saxpy").unwrap();
    (sim, gpu, saxpy)
}

/// This thread's allocations and everyone's `Os` calls during `work`.
fn cost(sim: &Sim, work: impl FnOnce()) -> (u64, u64) {
    let calls = sim.calls().total();
    let allocations = ALLOCATIONS.get();
    work();
    (ALLOCATIONS.get() - allocations, sim.calls().total() - calls)
}

#[test]
fn the_meter_sees_an_allocation_and_an_ioctl() {
    let (sim, gpu, _) = open(Target::GFX1100);
    assert_eq!(cost(&sim, || drop(std::hint::black_box(Box::new(1)))), (1, 0));
    assert_eq!(cost(&sim, || drop(gpu.clocks())).1, 1);
}

#[test]
fn ten_thousand_warm_launches_cost_no_allocation_and_no_os_call() {
    for target in [Target::GFX1100, Target::GFX900] {
        let (sim, gpu, saxpy) = open(target);
        let (x, mut y) = (gpu.upload(&[1.0f32]).unwrap(), gpu.zeroed::<f32>(1).unwrap());
        let (mut queue, grid) = (gpu.compute_queue_with(ROOMY).unwrap(), Grid::new(1, 1));
        let (prepared, mut list) = (saxpy.prepare(grid).unwrap(), ArgumentList::new());
        list.push(&mut y).push(&x).push(1.0f32).push(1u32);
        // SAFETY: the kernel touches the one element of each buffer.
        let mut launch = |round: u32| unsafe {
            match round % 3 {
                0 => queue.launch(&saxpy, grid, (&mut y, &x, 1.0f32, 1u32)),
                1 => queue.launch_prepared(&prepared, (&mut y, &x, 1.0f32, 1u32)),
                _ => queue.launch(&saxpy, grid, &list),
            }
        };
        launch(0).unwrap();
        assert_eq!(
            cost(&sim, || (0..10_000).for_each(|round| drop(launch(round).unwrap()))),
            (0, 0),
            "{target}"
        );
        assert_eq!(y.to_vec().unwrap(), [10_001.0]);
    }
}

#[test]
fn an_updated_replay_costs_no_allocation_and_no_os_call() {
    let (sim, gpu, saxpy) = open(Target::GFX1100);
    let (x, mut y) = (gpu.upload(&[1.0f32]).unwrap(), gpu.zeroed::<f32>(1).unwrap());
    let mut queue = gpu.compute_queue_with(ROOMY).unwrap();
    let mut batch = queue.batch();
    // SAFETY: the kernel touches the one element of each buffer, whatever the factor and the grid.
    let mut record =
        || unsafe { batch.launch(&saxpy, Grid::new(1, 1), (&mut y, &x, 0.0f32, 1u32)) };
    let launches = [(); 10].map(|()| record().unwrap());
    sim.stall();
    queue.submit(&mut batch).unwrap();
    let replays = || {
        for (factor, launch) in (1..=100u8).zip(launches.into_iter().cycle()) {
            // SAFETY: as above.
            unsafe { batch.set_argument(launch, 2, f32::from(factor)) }.unwrap();
            // SAFETY: as above.
            unsafe { batch.set_grid(launch, Grid::new(u32::from(factor % 3 + 1), 1)) }.unwrap();
            queue.submit(&mut batch).unwrap();
        }
    };
    assert_eq!(cost(&sim, replays), (0, 0));
    sim.resume();
    // Each replay adds the ten latest factors.
    let sum: i32 = (1..=100).flat_map(|latest| (latest - 9).max(1)..=latest).sum();
    assert_eq!(y.to_vec().unwrap(), [sum as f32]);
}

#[test]
fn a_warm_small_buffer_or_signal_costs_no_os_call() {
    let (sim, gpu, _) = open(Target::GFX1100);
    let context = gpu.context();
    let make = || (gpu.alloc::<f32>(1000).unwrap(), context.signal(0).unwrap());
    drop(make());
    assert_eq!(cost(&sim, || (0..1000).for_each(|_| drop([make(), make(), make()]))).1, 0);
}

/// The bytes that this thread keeps for each of `count` calls, after as many to warm up.
fn growth(count: isize, mut work: impl FnMut()) -> isize {
    let bytes = BYTES.get().unwrap_or_else(|| Box::leak(Box::default()));
    BYTES.set(Some(bytes));
    (0..count).for_each(|_| work());
    let before = bytes.load(Relaxed);
    (0..count).for_each(|_| work());
    (bytes.load(Relaxed) - before) / count
}

#[test]
fn dropped_batches_leave_nothing_with_an_idle_one() {
    let (_sim, gpu, _) = open(Target::GFX1100);
    let (first, mut second) = (gpu.compute_queue().unwrap(), gpu.compute_queue().unwrap());
    let (mut idle, mut data) = (first.batch(), gpu.zeroed::<u32>(1).unwrap());
    idle.fill(&mut data, 0).unwrap();
    let short_lived = || {
        let mut batch = second.batch();
        batch.fill(&mut data, 1).unwrap();
        second.submit(&mut batch).unwrap().wait().unwrap();
    };
    assert!(growth(300, short_lived) < 8);
}

#[test]
fn each_batch_that_shares_a_buffer_takes_the_same_memory() {
    let (_sim, gpu, _) = open(Target::GFX1100);
    let (queues, mut data) =
        ([(); 2].map(|()| gpu.compute_queue().unwrap()), gpu.zeroed::<u32>(1).unwrap());
    let mut batches = Vec::with_capacity(2200);
    let mut record = || {
        let mut batch = queues[batches.len() % 2].batch();
        batch.fill(&mut data, 1).unwrap();
        batches.push(batch);
    };
    let (few, many) = (growth(100, &mut record), growth(1000, &mut record));
    assert!(many < few * 5 / 4, "{few} bytes each, and then {many}");
}

#[test]
fn aborted_queues_leave_nothing_behind() {
    let (_sim, gpu, _) = open(Target::GFX1100);
    let (never, mut data) = (gpu.context().signal(0).unwrap(), gpu.zeroed::<u32>(1).unwrap());
    let mut idle = gpu.compute_queue().unwrap().batch();
    idle.fill(&mut data, 0).unwrap();
    let abort = || {
        let mut queue = gpu.compute_queue().unwrap();
        queue.wait_signal(&never, Condition::Equal(1)).unwrap();
        queue.fill(&mut data, 1).unwrap();
        queue.abort();
    };
    let kept = growth(300, abort);
    assert!(kept < 32, "{kept} bytes for each");
}
