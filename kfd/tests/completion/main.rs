//! Futures, descriptors and callbacks, and other people's fences.

mod foreign;

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context as TaskContext, Poll, Wake, Waker};
use std::time::Duration;

use futures_lite::future::block_on;
use kfd::{Completion, Condition, Context, ErrorKind, FaultKind, SignalUpdate, Target};
use kfd_sim::{Call, Sim};

/// Far longer than anything here takes; reaching it is a hang.
const PATIENCE: Duration = Duration::from_secs(60);

fn open() -> (Arc<Sim>, Context) {
    let sim = Sim::new(Target::GFX1100).unwrap();
    (sim.clone(), Context::with_os(sim).unwrap())
}

fn is_readable(fd: impl std::os::fd::AsFd, timeout: Duration) -> bool {
    kfd::foreign::wait(fd, Some(timeout)).is_ok()
}

struct Woken(mpsc::Sender<()>);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

fn waker() -> (Waker, mpsc::Receiver<()>) {
    let (sender, receiver) = mpsc::channel();
    (Arc::new(Woken(sender)).into(), receiver)
}

fn poll(completion: &mut Completion, waker: &Waker) -> Poll<kfd::Result<()>> {
    Pin::new(completion).poll(&mut TaskContext::from_waker(waker))
}

#[test]
fn a_fence_completes_by_all_three_routes_and_not_before_its_work() {
    let (sim, context) = open();
    let gpu = context.device(0).unwrap();
    let (mut buffer, mut queue) = (gpu.zeroed::<u32>(100).unwrap(), gpu.compute_queue().unwrap());
    sim.stall();
    let fence = queue.fill(&mut buffer, 7).unwrap();

    let (mut future, (waker, woken)) = (fence.completion(), waker());
    assert!(poll(&mut future, &waker).is_pending());
    let fd = fence.completion().into_fd().unwrap();
    let (sender, called) = mpsc::channel();
    fence
        .completion()
        .on_done(move |outcome| sender.send(outcome.and_then(|()| buffer.to_vec())).unwrap())
        .unwrap();
    assert!(!is_readable(&fd, Duration::from_millis(150)) && fd.outcome().is_none());
    assert!(woken.try_recv().is_err() && called.try_recv().is_err());

    sim.resume();
    woken.recv_timeout(PATIENCE).unwrap();
    assert!(matches!(poll(&mut future, &waker), Poll::Ready(Ok(()))));
    assert!(is_readable(&fd, PATIENCE) && matches!(fd.outcome(), Some(Ok(()))));
    assert_eq!(called.recv_timeout(PATIENCE).unwrap().unwrap(), [7; 100]);
}

#[test]
fn a_fault_arrives_by_all_three_routes_for_fences_and_signals() {
    let (sim, context) = open();
    let (signal, mut queue) =
        (context.signal(0).unwrap(), context.device(0).unwrap().compute_queue().unwrap());
    let fence = queue.wait_signal(&signal, Condition::Equal(1)).unwrap();
    let sources: [&dyn Fn() -> Completion; 2] =
        [&|| fence.completion(), &|| signal.completion(Condition::Equal(1))];
    let (sender, called) = mpsc::channel();
    let waits = sources.map(|source| {
        let sender = sender.clone();
        source().on_done(move |outcome| sender.send(outcome).unwrap()).unwrap();
        (source(), source().into_fd().unwrap())
    });

    sim.reset(0).unwrap();
    for (future, fd) in waits {
        assert!(is_readable(&fd, PATIENCE));
        for outcome in
            [block_on(future), fd.outcome().unwrap(), called.recv_timeout(PATIENCE).unwrap()]
        {
            assert!(matches!(outcome.unwrap_err().fault().unwrap().kind, FaultKind::Reset { .. }));
        }
    }
}

#[test]
fn an_aborted_queue_fails_its_futures() {
    let (_sim, context) = open();
    let mut queue = context.device(0).unwrap().compute_queue().unwrap();
    let fence = queue.wait_signal(&context.signal(0).unwrap(), Condition::Equal(1)).unwrap();
    let fd = fence.completion().into_fd().unwrap();
    queue.abort();
    assert!(is_readable(&fd, PATIENCE));
    assert!(matches!(fd.outcome(), Some(Err(error)) if error.kind() == ErrorKind::Abandoned));
}

#[test]
fn completions_survive_dropped_interrupts() {
    let (sim, context) = open();
    let (signal, mut queue) =
        (context.signal(0).unwrap(), context.device(0).unwrap().sdma_queue().unwrap());
    sim.drop_interrupts(true);
    let fd = signal.completion(Condition::Equal(3)).into_fd().unwrap();
    sim.stall();
    let fence =
        queue.signal(&signal, SignalUpdate::Set(3)).unwrap().completion().into_fd().unwrap();
    sim.resume();
    assert!(is_readable(&fd, PATIENCE) && is_readable(&fence, PATIENCE));
}

#[test]
fn a_cancelled_callback_never_runs_and_is_dropped() {
    let (_sim, context) = open();
    let (signal, runs) = (context.signal(0).unwrap(), Arc::new(AtomicUsize::new(0)));
    let count = |runs: Arc<AtomicUsize>| {
        signal
            .completion(Condition::Equal(1))
            .on_done(move |_| _ = runs.fetch_add(1, SeqCst))
            .unwrap()
    };
    let (cancelled, kept) = (count(runs.clone()), count(runs.clone()));
    assert!(cancelled.cancel());
    assert_eq!(Arc::strong_count(&runs), 2);
    // Callbacks that are due together run in the order in which they were set.
    let after = signal.completion(Condition::Equal(1)).into_fd().unwrap();
    signal.store(1).unwrap();
    assert!(is_readable(&after, PATIENCE));
    assert!(!kept.cancel());
    assert_eq!(runs.load(SeqCst), 1);
}

#[test]
fn cancelling_waits_for_a_running_callback() {
    let (_sim, context) = open();
    let ((sender, started), finished) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
    let theirs = finished.clone();
    let callback = context.signal(1).unwrap().completion(Condition::Equal(1)).on_done(move |_| {
        sender.send(()).unwrap();
        std::thread::sleep(Duration::from_millis(50));
        theirs.store(true, SeqCst);
    });
    started.recv_timeout(PATIENCE).unwrap();
    assert!(!callback.unwrap().cancel());
    assert!(finished.load(SeqCst));
}

#[test]
fn a_callback_may_panic_block_cancel_itself_and_set_another() {
    let (_sim, context) = open();
    let (gpu, signal) = (context.device(0).unwrap(), context.signal(0).unwrap());
    let ready = || signal.completion(Condition::Equal(1));
    ready().on_done(|_| std::panic::resume_unwind(Box::new(()))).unwrap();
    let ((give, own), (sender, result)) = (mpsc::channel::<kfd::Callback>(), mpsc::channel());
    let callback = ready().on_done(move |_| {
        let cancelled = own.recv().unwrap().cancel();
        let (mut buffer, mut queue) =
            (gpu.upload(&[0u8; 4]).unwrap(), gpu.compute_queue().unwrap());
        let filled = queue.fill(&mut buffer, 9).unwrap().completion();
        filled
            .on_done(move |_| sender.send((cancelled, buffer.to_vec().unwrap())).unwrap())
            .unwrap();
    });
    give.send(callback.unwrap()).unwrap();
    signal.store(1).unwrap();
    assert_eq!(result.recv_timeout(PATIENCE).unwrap(), (false, vec![9; 4]));
}

#[test]
fn dropping_pending_completions_frees_everything() {
    let (sim, context) = open();
    drop((context.device(0), context));
    let idle = sim.census();
    let signal = Context::with_os(sim.clone()).unwrap().signal(0).unwrap();
    let mut future = signal.completion(Condition::Equal(1));
    assert!(poll(&mut future, Waker::noop()).is_pending());
    let fd = signal.completion(Condition::Equal(1)).into_fd().unwrap();
    // Meanwhile the thread goes to sleep in the driver.
    assert!(!is_readable(&fd, Duration::from_millis(20)));
    drop((fd, future, signal));
    assert_eq!((sim.census(), Arc::strong_count(&sim)), (idle, 1));
}

#[test]
fn a_future_and_a_blocking_wait_hand_a_count_to_and_fro() {
    let (_sim, context) = open();
    let (ping, pong) = (context.signal(0).unwrap(), context.signal(0).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in 1..=2000 {
                block_on(ping.completion(Condition::Equal(round))).unwrap();
                pong.store(round).unwrap();
            }
        });
        for round in 1..=2000 {
            ping.store(round).unwrap();
            assert_eq!(pong.wait_timeout(Condition::Equal(round), PATIENCE).unwrap(), round);
        }
    });
}

fn completion_threads() -> usize {
    let name = |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("comm")).ok();
    let names = std::fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(name);
    names.filter(|name| name.trim() == "kfd-completions").count()
}

/// Other tests start threads too, so this one runs itself again in a process of its own.
#[test]
fn ten_thousand_futures_share_one_thread_that_starts_on_first_use() {
    const NAME: &str = "ten_thousand_futures_share_one_thread_that_starts_on_first_use";
    if std::env::var_os("ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output = alone.args(["--exact", NAME]).env("ALONE", "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
    }
    let (sim, context) = open();
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let (mut queue, signals) = (
        context.device(0).unwrap().compute_queue().unwrap(),
        [(); 5000].map(|()| context.signal(0).unwrap()),
    );
    queue.signal(&signals[0], SignalUpdate::Set(0)).unwrap().wait().unwrap();
    block_on(queue.fence().completion()).unwrap();
    assert_eq!(completion_threads(), 0);
    let before = threads();

    let gate = queue.wait_signal(&signals[0], Condition::Equal(1)).unwrap();
    let pairs = signals
        .iter()
        .flat_map(|signal| [signal.completion(Condition::Equal(1)), gate.completion()]);
    let (mut futures, (waker, woken)) = (pairs.collect::<Vec<_>>(), waker());
    assert!(futures.iter_mut().all(|future| poll(future, &waker).is_pending()));
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!((completion_threads(), threads()), (1, before + 1));

    // Idle, it enters the driver once for each periodic look, however long this sleep really takes.
    let (started, calls) = (std::time::Instant::now(), sim.calls().of(Call::Ioctl));
    std::thread::sleep(Duration::from_millis(300));
    assert!(
        u128::from(sim.calls().of(Call::Ioctl) - calls) <= started.elapsed().as_millis() / 50 + 20
    );

    signals.iter().for_each(|signal| signal.store(1).unwrap());
    futures.iter().for_each(|_| woken.recv_timeout(PATIENCE).unwrap());
    assert!(futures.iter_mut().all(|future| matches!(poll(future, &waker), Poll::Ready(Ok(())))));
}

#[test]
fn a_fault_handler_hears_of_a_fault_that_nobody_waits_for() {
    let (sim, context) = open();
    let (sender, called) = mpsc::channel();
    context.next_fault().unwrap().on_done(move |outcome| sender.send(outcome).unwrap()).unwrap();
    sim.reset(0).unwrap();
    let error = called.recv_timeout(PATIENCE).unwrap().unwrap_err();
    assert!(matches!(error.fault().unwrap().kind, FaultKind::Reset { .. }));
}

#[test]
fn a_kernel_can_complete_a_signal_with_no_interrupt_for_it() {
    let (_sim, context) = open();
    let (gpu, signal) = (context.device(0).unwrap(), context.signal(0).unwrap());
    let saxpy =
        gpu.load(include_bytes!("../../generated/saxpy.hsaco")).unwrap().kernel("saxpy").unwrap();
    let (x, mut queue) = (gpu.upload(&[3.0f32]).unwrap(), gpu.compute_queue().unwrap());
    let fd = signal.completion(Condition::Equal(6.0f32.to_bits().into())).into_fd().unwrap();
    // SAFETY: the kernel touches one element of `x`, and the low half of the signal.
    unsafe { queue.launch(&saxpy, kfd::Grid::new(1, 1), (&signal, &x, 2.0f32, 1u32)) }.unwrap();
    assert!(is_readable(&fd, PATIENCE));
    // The driver takes its own number back.
    assert_eq!(context.kfd().set_cu_mask(queue.id().unwrap(), &[3]), Ok(()));
}
