//! Launches a program that is linked with LLVM's libc.

use anyhow::{Context, anyhow};
use kfd::{ArgumentList, Buffer, Grid, Indirect};
use kfd_hostcall::rpc::{self, CLIENT_SYMBOL, Layout, OLD_CLIENT_SYMBOL, Protocol};
use kfd_hostcall::{Error, Exit, Host, Status};

use super::heap::VramHeap;
use super::session::{Server, Session};
use super::{Args, Ending};

/// What llvm-gpu-loader gives.
const DEFAULT_STACK: u32 = 16 << 10;
/// Each port costs up to 4 KiB, and time at every poll. Further waves take turns.
const MOST_PORTS: u64 = 1024;

impl Server for rpc::Server<'_> {
    fn poll(&mut self) -> Result<Status, Error> {
        self.poll()
    }

    fn drain(&mut self) -> Result<Status, Error> {
        self.poll()
    }
}

pub(super) fn run(args: &Args, session: &Session, host: Host) -> Result<Exit, Ending> {
    let (device, executable) = (session.device(), &session.executable);
    let stack = args.stack.unwrap_or(DEFAULT_STACK);
    let (one_thread, grid) =
        (Grid::new(1, 1).with_stack_bytes(stack), args.shape.grid().with_stack_bytes(stack));
    let (protocol, mut client) = find_client(session)?;
    let start = executable.kernel("_start")?;
    // A grid that does not fit is refused before any constructor runs.
    start.prepare(grid)?;

    let lanes = start.descriptor().wave_lanes();
    let layout = Layout::new(protocol, waves(grid, lanes).min(MOST_PORTS) as u32, lanes)?;
    // Blocks are aligned to their size, up to a page, which is more than the protocol needs.
    let block = device.shared::<u32>(layout.dwords())?;
    let mut server = rpc::Server::new(layout, block.atomics()?, host)?;
    server.set_heap(VramHeap::new(device.clone()));
    client.write(0, &layout.client_image(block.address().get()))?;
    session.set_variable("__llvm_libc_clock_freq", device.info()?.counter_hz())?;

    let (mut argv, mut envp) =
        (session.upload_strings(&args.command)?, session.upload_environment()?);
    let mut status = device.zeroed::<i32>(1)?;
    let mut reachable = ArgumentList::new();
    reachable.push(Indirect(&block));
    let (mut begin, mut end) = (reachable.clone(), reachable);
    end.push(Indirect(&mut argv)).push(Indirect(&mut envp));
    begin.push(args.command.len() as i32).push(&mut argv).push(&mut envp);
    let mut main = begin.clone();
    main.push(&mut status);

    let (none, is_ours) = (ArgumentList::from_bytes(&[]), !protocol.runs_constructors());
    for kernel in executable.initializers().filter(|_| is_ours) {
        session.run_kernel(&mut server, &kernel?, Grid::new(1, 1), &none)?;
    }
    session.run_kernel(&mut server, &executable.kernel("_begin")?, one_thread, &begin)?;
    session.run_kernel(&mut server, &start, grid, &main)?;
    session.run_kernel(&mut server, &executable.kernel("_end")?, one_thread, &end)?;
    for kernel in executable.finalizers().filter(|_| is_ours) {
        session.run_kernel(&mut server, &kernel?, Grid::new(1, 1), &none)?;
    }
    Ok(Exit::Status(status.to_vec()?[0]))
}

fn find_client(session: &Session) -> anyhow::Result<(Protocol, Buffer<u8>)> {
    let (name, client) = match session.variable(OLD_CLIENT_SYMBOL)? {
        Some(old) => (OLD_CLIENT_SYMBOL, Some(old)),
        None => (CLIENT_SYMBOL, session.variable(CLIENT_SYMBOL)?),
    };
    let client = client.with_context(|| {
        format!("the program has `_start` but no `{name}`; link it with LLVM's crt1.o and libc")
    })?;
    let protocol = Protocol::of_client(name, client.len() as u64)?;
    if session.executable.kernel("_end")?.parameters().is_some_and(|it| !it.is_empty()) {
        return Err(anyhow!(
            "the program has the start code of LLVM 20 or 21 (its `_end` takes an argument); \
             rebuild it with the libc of LLVM 22 or later"
        ));
    }
    Ok((protocol, client))
}

fn waves(grid: Grid, lanes: u32) -> u64 {
    let product = |sizes: [u32; 3]| sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    product(grid.block()).div_ceil(lanes.into()).saturating_mul(product(grid.groups()))
}
