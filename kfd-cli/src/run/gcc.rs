//! Launches a program that GCC built with newlib.

use anyhow::{Context, anyhow};
use kfd::{ArgumentList, Grid, Indirect, Memory};
use kfd_hostcall::{Error, Exit, Host, Status, gcc};

use super::session::{Server, Session};
use super::{Args, Ending};

/// What gcn-run gives.
const DEFAULT_STACK: u32 = 1 << 20;

impl Server for gcc::Server<'_> {
    fn poll(&mut self) -> Result<Status, Error> {
        self.poll()
    }

    fn drain(&mut self) -> Result<Status, Error> {
        self.finish_kernel()
    }
}

pub(super) fn run(args: &Args, session: &Session, host: Host) -> Result<Exit, Ending> {
    let device = session.device();
    if args.shape.grid() != Grid::new(1, 1) {
        Err(anyhow!("GCC's main runs on one thread; leave out --threads and --blocks"))?;
    }
    if !device.has_host_atomics() && session.variable(gcc::MAILBOX_SYMBOL)?.is_none() {
        Err(anyhow!(
            "newlib prints through atomics on host memory, which this GPU's PCIe link lacks; \
             link the program with the shim from `kfd run --print-shim`"
        ))?;
    }
    let stack_bytes = match (args.stack, std::env::var("GCN_STACK_SIZE")) {
        (Some(bytes), _) => bytes,
        (None, Ok(text)) => super::positive(&text).context("GCN_STACK_SIZE is not a size")?,
        (None, Err(_)) => DEFAULT_STACK,
    };

    let block = device.shared::<u32>(gcc::BLOCK_DWORDS)?;
    let mut server = gcc::Server::new(block.atomics()?, host)?;
    let (mut argv, mut envp) =
        (session.upload_strings(&args.command)?, session.upload_environment()?);
    // It grows upwards. In a mapping of its own, it overflows into a fault and not into a neighbour.
    let stack = device.alloc_in::<u8>(stack_bytes as usize, Memory::vram().dedicated());
    let mut stack = stack.context("no room for --stack")?;
    session.stack_end.set(Some(stack.address().get() + u64::from(stack_bytes)));
    let mut heap = device.alloc::<u8>(args.heap.saturating_add(8)).context("no room for --heap")?;
    heap.write(0, &(args.heap as u64).to_le_bytes())?;
    session.set_variable(gcc::MAILBOX_SYMBOL, gcc::mailbox_address(block.address().get()))?;
    session.set_variable("environ", envp.address().get())?;

    let mut fields = gcc::Arguments::default();
    (fields.argc, fields.argv) = (args.command.len() as u32, argv.address().get());
    (fields.block, fields.heap) = (block.address().get(), heap.address().get());
    (fields.stack, fields.stack_bytes) = (stack.address().get(), stack_bytes);
    let mut arguments = ArgumentList::from_bytes(&fields.to_bytes());
    arguments.push(Indirect(&block));
    for buffer in [&mut argv, &mut envp, &mut stack, &mut heap] {
        arguments.push(Indirect(buffer));
    }

    // The one thread of C is a wave, whose lanes GCC numbers along y.
    let mut run = |name| {
        let kernel = session.executable.kernel(name)?;
        session.run_kernel(&mut server, &kernel, Grid::new(1, (1, 64)), &arguments)?;
        Ok::<_, Ending>(server.result())
    };
    // A constructor may end the program itself.
    let exit = match run("_init_array")? {
        Ok(exit) => exit,
        Err(_) => run("main")??,
    };
    Ok(if exit == Exit::Abort { exit } else { run("_fini_array")?? })
}
